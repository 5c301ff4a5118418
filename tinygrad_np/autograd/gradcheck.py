"""Checking gradients against central differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core import is_tensor, wrap
from ..core.modes import enable_grad
from ..engine import grad
from ..ops.arguments import refuse, repeats_elements
from ..ops.sampling import rand
from ..random import Generator
from .functional import as_tuple, jacobian_blocks

Values = np.ndarray[Any, np.dtype[Any]]


class GradcheckError(RuntimeError):
    """A gradient disagrees with its numerical estimate."""


def _values(result: Any) -> Values:
    return np.array(result.numpy(force=True) if is_tensor(result) else result, np.float64)


def _central_differences(evaluate: Callable[[], Values], x: Values, steps: Values) -> Values:
    """Moves each element of `x` both ways, in place, and puts it back. The result's shape is output + input."""
    if x.dtype.kind != "f" or repeats_elements(x):
        raise RuntimeError(f"numerical differentiation needs a floating-point input that isn't expanded, got {x.dtype}")
    slopes = np.empty(evaluate().shape + x.shape)
    for at in np.ndindex(x.shape):
        centre = x[at]
        try:
            x[at] = centre + steps[at]
            above, right = evaluate(), float(x[at])
            x[at] = centre - steps[at]
            below, left = evaluate(), float(x[at])
        finally:
            x[at] = centre
        with np.errstate(all="ignore"):
            slopes[..., *at] = (above - below) / (right - left)  # the step as rounded, not as asked for
    return slopes


def numerical_gradient(f: Callable[[Any], Any], x: Any, eps: float | None = None) -> Any:
    """The gradient of `f(x)` by central differences: a Tensor for a Tensor `x`, and an array for an array.

    `x` is moved in place and restored, so `f` may read it as a model's parameter. If `f` returns several values,
    this is their Jacobian. The default step suits the dtype and the size of each element.
    """
    array = x._array if is_tensor(x) else x
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        raise TypeError("numerical_gradient() expects a floating-point Tensor or ndarray")
    steps = np.finfo(array.dtype).eps ** (1 / 3) * np.maximum(abs(array), 1) if eps is None else np.full(x.shape, eps)
    slopes = _central_differences(lambda: _values(f(x)), array, steps).astype(array.dtype)
    return wrap(slopes) if is_tensor(x) else slopes


def _floating_outputs(func: Callable[..., Any], inputs: Sequence[Any]) -> dict[int, Tensor]:
    return {at: out for at, out in enumerate(as_tuple(func(*inputs))) if is_tensor(out) and out.is_floating_point()}


def _tracked_inputs(inputs: Sequence[Any]) -> dict[int, Tensor]:
    tracked = {at: x for at, x in enumerate(inputs) if is_tensor(x) and x.requires_grad}
    if not tracked:
        raise ValueError("gradcheck expects at least one input tensor to require gradient, but none of them does")
    for at, x in tracked.items():
        if x._array.dtype != np.float64:
            warnings.warn(f"input {at} is {x.dtype}, so this check will likely fail; use .double()", stacklevel=4)
    return tracked


def _mismatch(output: int, input: int, out_ndim: int, analytic: Values, numerical: Values, wrong: Values) -> str:
    errors = np.where(wrong, np.nan_to_num(abs(analytic - numerical), nan=np.inf), -1)
    worst = tuple(int(at) for at in np.unravel_index(errors.argmax(), errors.shape))
    return (
        f"Jacobian mismatch for output {output} with respect to input {input}: {wrong.sum()} of {wrong.size} entries "
        f"differ. The worst is output element {worst[:out_ndim]} by input element {worst[out_ndim:]}: "
        f"analytic {analytic[worst]:.8g}, numerical {numerical[worst]:.8g}"
    )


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
) -> bool:
    """Compares the whole Jacobian of `func` from backprop with central differences. Use float64 inputs."""
    refuse("gradcheck", check_batched_grad=check_batched_grad, check_forward_ad=check_forward_ad, masked=masked)
    refuse("gradcheck", check_batched_forward_grad=check_batched_forward_grad, check_backward_ad=not check_backward_ad)
    refuse("gradcheck", fast_mode=fast_mode)
    inputs = as_tuple(inputs)
    tracked, outputs = _tracked_inputs(inputs), _floating_outputs(func, inputs)

    def evaluate() -> Values:
        return np.concatenate([[], *(_values(out).ravel() for out in _floating_outputs(func, inputs).values())])

    def analytic_jacobians() -> list[list[Values]]:
        return [list(map(_values, jacobian_blocks(out, list(tracked.values()), False))) for out in outputs.values()]

    analytic, again = analytic_jacobians(), analytic_jacobians()
    differentiable = any(out.requires_grad for out in outputs.values())
    problems = []
    for column, (at, x) in enumerate(tracked.items()):
        slopes = _central_differences(evaluate, x._array, np.full(x.shape, eps))
        blocks = np.split(slopes, np.cumsum([out.numel() for out in outputs.values()], dtype=int))
        for row, (which, out) in enumerate(outputs.items()):
            got, numerical = analytic[row][column], blocks[row].reshape(out.shape + x.shape)
            wrong = ~np.isclose(got, numerical, rtol, atol)
            if wrong.any() and (out.requires_grad or not differentiable):
                problems.append(_mismatch(which, at, out.ndim, got, numerical, wrong))
            elif not np.allclose(got, again[row][column], 0, nondet_tol):
                problems.append(f"Backward is not reentrant: two passes give input {at} different gradients")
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
        return [out for out in _floating_outputs(func, args).values() if out.requires_grad]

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
    return gradcheck(gradients, inputs + as_tuple(grad_outputs), **options)
