"""How an op is defined, and `apply`: the one function that runs an op on tensors and records it."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Literal

from .dispatch import Array, Kernel, is_eager
from .graph import record
from .modes import state
from .plan import Plan, check_names
from .tensor import TensorBase, is_tensor, wrap
from .views import tie_to_base

if TYPE_CHECKING:
    from .._tensor import Tensor


class Op:
    """A function of arrays, with a derivative rule (a vector-Jacobian product) for each differentiable input.

        Op("mul", np.multiply, x=lambda g, y: g * y, y=lambda g, x: g * x)

    A rule has the name of its input; a ufunc's inputs are `x` and `y`. A rule's parameters say what is saved for it:
    any of the forward's parameters, `g` (the result's gradient), `out`, `shape` (of the first input), and the
    intermediates in `keeps`, which the forward returns after its result. `joint` is one rule that returns a gradient
    for every argument. The backward pass undoes broadcasting and casts. `grad_fn` is PyTorch's name for the node.
    `is_view` says that the result shows the memory of the first input.
    """

    def __init__(
        self,
        name: str,
        forward: Kernel,
        /,
        *,
        grad_fn: str | None = None,
        keeps: tuple[str, ...] = (),
        joint: Kernel | None = None,
        is_view: bool | Literal["if possible"] = False,
        **rules: Kernel,
    ) -> None:
        self.name, self.forward, self.rules, self.joint = name, forward, rules, joint
        self.keeps, self.is_view = keeps, is_view
        self.grad_fn = grad_fn or "".join(word.capitalize() for word in name.split("_")) + "Backward0"
        check_names(self)
        # plan(*needs_input_grad), with a bool for each argument, gives the Plan for such a call.
        self.plan = functools.lru_cache(maxsize=64)(functools.partial(Plan, self))

    @functools.cache  # noqa: B019 (ops live as long as the program)
    def named(self, name: str, grad_fn: str | None = None) -> Op:
        """The same op under another name."""
        return Op(
            name, self.forward, grad_fn=grad_fn, keeps=self.keeps, joint=self.joint, is_view=self.is_view, **self.rules
        )

    def __call__(self, *args: Any) -> Array:
        """Runs on arrays or on Tensors, whichever it is given. This is how rules use other ops."""
        if not is_eager(args[0]) and any(map(is_tensor, args)):
            return apply(self, *args)
        return self.forward(*args)


def apply(op: Op, *args: Any, keep_in: list[Any] | None = None) -> Tensor:
    """Runs `op` on the arrays in `args`, and records it if an input needs a gradient. `keep_in` gets what it keeps."""
    arrays, needs_input_grad = unwrap(args)
    try:
        out, kept = state.runner().run(op.forward, *arrays), ()  # `modes.run`, with one call less
    except (ValueError, TypeError) as error:
        operands = ", ".join(f"{each.dtype}{list(each.shape)}" for each in arrays if is_eager(each))
        raise RuntimeError(f"{op.name}({operands}): {error}") from None
    if op.keeps:
        out, kept = out[0], out[1:]
        if keep_in is not None:
            keep_in += kept

    result = wrap(out)
    if op.is_view:
        tie_to_base(result, op, args)
    if True in needs_input_grad and state.grad_enabled and (plan := op.plan(*needs_input_grad)).edges:
        result._node, result._requires_grad = record(plan, args, result, kept), True
    for listener in state.listeners:
        listener(op, args, result)
    return result


def unwrap(args: tuple[Any, ...]) -> tuple[list[Any], list[bool]]:
    """The arguments with arrays in place of tensors, and whether each needs a gradient."""
    arrays, needs_input_grad = [], []
    for arg in args:
        if isinstance(arg, TensorBase):
            if arg._view is not None:
                arg._view.refresh(arg)
            arrays.append(arg._array)
            needs_input_grad.append(arg._requires_grad)
        else:
            arrays.append(arg)
            needs_input_grad.append(False)
    return arrays, needs_input_grad
