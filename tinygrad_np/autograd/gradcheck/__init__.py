"""Checking the gradients of a function, or of a whole model, against central differences."""

from __future__ import annotations

import contextlib
import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..._tensor import Tensor
from ...core import is_tensor
from ...core.differentiate import grad, same_rounding
from ...core.dtypes import float64, get_default_dtype, set_default_dtype
from ...core.modes import enable_grad
from ...ops.arguments import refuse
from ...ops.random import rand
from ...random import Generator
from ..functional import as_tuple
from ..models import arguments, isolated, tensors_in
from ..table import format_table
from .comparison import Finding, Tolerances, compare_jacobians, compare_projections, floating_outputs
from .undefined import undefined_grad_problems

if TYPE_CHECKING:
    from ...nn import Module

MAX_ELEMENTS, MAX_ENTRIES = 100_000, 50_000_000  # of a model checked in full, and of its Jacobian


class GradcheckError(RuntimeError):
    """A gradient disagrees with its numerical estimate."""


@dataclass(repr=False)
class GradcheckReport:
    """What `gradcheck` found in a model, by parameter name. It is true if all passed, and prints as a table."""

    findings: dict[str, Finding]

    def __bool__(self) -> bool:
        return not any(finding.problems for finding in self.findings.values())

    def __repr__(self) -> str:
        rows = [("Name", "Shape", "Analytic", "Numerical", "Error", "Result")]
        for name, (shape, analytic, numerical, problems) in self.findings.items():
            numbers = f"{analytic:.6g}", f"{numerical:.6g}", f"{abs(analytic - numerical):.1e}"
            rows.append((name, str(list(shape)), *numbers, "FAILED" if problems else "ok"))
        failures = [problem for finding in self.findings.values() for problem in finding.problems]
        return format_table(rows, "<<>>><", failures or [f"All {len(self.findings)} gradients agree."])


def _tracked_inputs(inputs: Sequence[Any]) -> dict[str, Tensor]:
    tracked = {f"input {at}": x for at, x in enumerate(inputs) if is_tensor(x) and x.requires_grad}
    if not tracked:
        raise ValueError("gradcheck expects at least one input tensor to require gradient, but none of them does")
    for name, x in tracked.items():
        if x.dtype != float64:
            warnings.warn(f"{name} is {x.dtype}, so this check will likely fail; use .double()", stacklevel=4)
    return tracked


def _in_float64(value: Any) -> Any:
    """A copy of a model or an input, in which each tensor is a new leaf, and float64 if it is floating-point."""
    holders = [vars(module) for module in value.modules()] if hasattr(value, "modules") else value
    copies: dict[int, Any] = {}
    for tensor in tensors_in(holders):
        twin = tensor.detach().to(float64 if tensor.is_floating_point() else tensor.dtype).clone()
        twin.__class__ = type(tensor)
        copies[id(tensor)] = twin
    return copy.deepcopy(value, copies)


@same_rounding()
def _compare(
    call: Callable[[], Any], tracked: dict[str, Tensor], tolerances: Tolerances, fast: bool, undefined: bool
) -> dict[str, Finding]:
    findings = (compare_projections if fast else compare_jacobians)(call, tracked, tolerances)
    if undefined and GradcheckReport(findings):
        for name, problem in undefined_grad_problems(call, tracked).items():
            findings[name].problems.append(problem)
    return findings


def _check_model(model: Module, inputs: Any, tolerances: Tolerances, fast: bool, undefined: bool) -> GradcheckReport:
    twin = _in_float64(model)
    args, kwargs = _in_float64(arguments(tuple(inputs) if isinstance(inputs, list) else inputs, twin))
    given = {f"input {at}": x for at, x in enumerate(tensors_in(args))}
    given |= {f"input {name}": x for name, x in kwargs.items() if is_tensor(x)}
    tracked = {name: x for name, x in given.items() if x.isfinite().all()}  # a mask of -inf has no derivative
    tracked |= dict(twin.named_parameters())
    tracked = {name: x.requires_grad_() for name, x in tracked.items() if x.is_floating_point()}
    if not tracked:
        raise ValueError(f"gradcheck found no floating-point parameter or input of {type(model).__name__} to check")

    with isolated(twin) as rewind, contextlib.ExitStack() as stack:
        stack.callback(set_default_dtype, get_default_dtype())
        set_default_dtype(float64)  # for the tensors that `forward` creates

        def call() -> list[Tensor]:
            rewind()  # the same dropout masks and running statistics each time
            own = [x.clone() if is_tensor(x) else x for x in args]  # the first layer may work in place
            return tensors_in(twin(*own, **kwargs))

        elements = sum(x.numel() for x in tracked.values())
        outputs = sum(out.numel() for out in floating_outputs(call()).values())
        if not outputs:
            raise ValueError(
                f"gradcheck has nothing to check: {type(model).__name__} returned no floating-point values"
            )
        if not fast and (elements > MAX_ELEMENTS or elements * outputs > MAX_ENTRIES):
            raise ValueError(
                f"checking {outputs:,} outputs by {elements:,} parameter and input elements one at a time is past the "
                f"limit of {MAX_ELEMENTS:,} elements or {MAX_ENTRIES:,} pairs: pass fast_mode=True"
            )
        return GradcheckReport(_compare(call, tracked, tolerances, fast, undefined))


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool | GradcheckReport:
    """Compares gradients from backprop with central differences: the whole Jacobian, or random projections of it.

    For a function, give float64 inputs; the result is a bool. For a Module, every parameter and input is checked on a
    float64 copy, with dropout masks and running statistics held fixed; the result is a `GradcheckReport`.
    """
    from ...nn import Module

    refuse("gradcheck", check_batched_grad=check_batched_grad, check_forward_ad=check_forward_ad, masked=masked)
    refuse("gradcheck", check_batched_forward_grad=check_batched_forward_grad, check_backward_ad=not check_backward_ad)
    tolerances = Tolerances(eps, atol, rtol, nondet_tol)
    if isinstance(func, Module):
        report = _check_model(func, inputs, tolerances, fast_mode, check_undefined_grad)
        if not report and raise_exception:
            raise GradcheckError(f"gradients of {type(func).__name__} disagree with central differences\n{report}")
        return report

    inputs = as_tuple(inputs)
    findings = _compare(lambda: func(*inputs), _tracked_inputs(inputs), tolerances, fast_mode, check_undefined_grad)
    problems = [problem for finding in findings.values() for problem in finding.problems]
    if problems and raise_exception:
        raise GradcheckError("\n".join(problems))
    return not problems


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """`gradcheck` of the gradient of `func`, with its options. `grad_outputs` count as further inputs."""
    refuse("gradgradcheck", check_fwd_over_rev=check_fwd_over_rev, check_rev_over_rev=not check_rev_over_rev)
    refuse("gradgradcheck", gen_non_contig_grad_outputs=gen_non_contig_grad_outputs)
    inputs = as_tuple(inputs)

    def differentiable_outputs(args: Sequence[Any]) -> list[Tensor]:
        return [out for out in floating_outputs(func(*args)).values() if out.requires_grad]

    def gradients(*args: Any) -> Any:
        own, seeds = args[: len(inputs)], args[len(inputs) :]
        tracked = [x for x in own if is_tensor(x) and x.requires_grad]
        return grad(differentiable_outputs(own), tracked, seeds, create_graph=True, materialize_grads=True)

    if grad_outputs is None:
        generator = Generator()  # its own, so that a check leaves the user's random stream alone
        shapes = [(out.shape, out.dtype) for out in differentiable_outputs(inputs)]
        grad_outputs = [
            (rand(shape, generator=generator, dtype=dtype) + 0.5).requires_grad_() for shape, dtype in shapes
        ]
    return bool(gradcheck(gradients, inputs + as_tuple(grad_outputs), **options))
