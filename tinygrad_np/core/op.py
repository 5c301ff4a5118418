"""How an op is defined, and `apply`: the one function that runs an op on tensors and records it."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from .modes import enable_grad, state
from .node import GRAD, OUT, SHAPE, Constant, Node, Saved, new_node
from .tensor_base import TensorBase, set_history, wrap

if TYPE_CHECKING:
    from .._tensor import Tensor

Array: TypeAlias = Any  # an ndarray or a Tensor: rules use only what the two have in common
Kernel = Callable[..., Any]
Steps = tuple[Any, ...]  # a linked list of view ops: (earlier steps, op, its arguments), or () for none


class Op:
    """A function of arrays, with a derivative rule for each differentiable input.

        Op("mul", np.multiply, x=lambda g, y: g * y, y=lambda g, x: g * x)

    A rule has the name of its input; a ufunc's inputs are `x` and `y`. A rule's parameters say what is saved for it:
    any of the forward's parameters, `g` (the result's gradient), `out`, `shape` (of the first input), and the
    intermediates in `keeps`, which the forward returns after its result. `joint` is one rule that returns a gradient
    for every argument. Rules get ndarrays, or Tensors under `create_graph`. The engine undoes broadcasting and casts.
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
        self.forward, self.rules, self.keeps, self.joint, self.is_view = forward, rules, keeps, joint, is_view
        self.name = name
        self.grad_fn = grad_fn or "".join(word.capitalize() for word in name.split("_")) + "Backward0"
        self.plan = functools.lru_cache(maxsize=64)(functools.partial(Plan, self))

    @functools.cache  # noqa: B019 (ops live as long as the program)
    def named(self, name: str, grad_fn: str | None = None) -> Op:
        """The same op under another name."""
        return Op(
            name, self.forward, grad_fn=grad_fn, keeps=self.keeps, joint=self.joint, is_view=self.is_view, **self.rules
        )

    def __call__(self, *args: Any) -> Array:
        """Runs on arrays or on Tensors, whichever it is given. This is how rules use other ops."""
        if type(args[0]) is not np.ndarray and any(isinstance(arg, TensorBase) for arg in args):
            return apply(self, *args)
        return self.forward(*args)


def _parameters(function: Kernel) -> list[str]:
    if isinstance(function, np.ufunc):
        return ["x", "y"][: function.nin]
    code = inspect.unwrap(function).__code__
    return list(code.co_varnames[: code.co_argcount + bool(code.co_flags & inspect.CO_VARARGS)])


class Plan:
    """What backward does for one op, worked out once for each choice of inputs that need a gradient.

    `pattern` has a bit set for each such input, and one more above the last input. A rule picks its arguments from
    the list [*inputs, *kept, shape, out, g].
    """

    __slots__ = ("op", "operands", "edges", "rules", "joint", "saves", "saves_out", "reads_operand", "reads_shape")

    def __init__(self, op: Op, pattern: int) -> None:
        self.op, arity = op, pattern.bit_length() - 1
        names = _parameters(op.forward) if op.rules or op.joint else [""]
        names = (names + names[-1:] * arity)[:arity]  # a `*args` parameter stands for all the remaining inputs
        places: dict[str, list[int]] = {"shape": [SHAPE], "out": [OUT], "g": [GRAD]}
        for position, name in enumerate([*names, *op.keeps]):
            places.setdefault(name, []).append(position)
        read: set[int] = set()

        def bound(rule: Kernel) -> tuple[Kernel, Kernel]:
            picked = [position for name in _parameters(rule) for position in places.get(name, ())]
            read.update(picked)
            return rule, operator.itemgetter(*picked) if len(picked) > 1 else operator.itemgetter(slice(GRAD, None))

        self.operands = [at for at, name in enumerate(names) if op.joint or name in op.rules]
        self.edges = [at for at in self.operands if pattern >> at & 1]
        self.joint = op.joint and bound(op.joint)
        self.rules = [] if op.joint else [(at, *bound(op.rules[names[at]])) for at in self.edges]
        # With intermediates, a second derivative runs the forward again, which takes all the inputs.
        self.saves = [at for at in range(arity) if at in read or op.keeps]
        self.reads_operand = any(names[at] in op.rules for at in self.saves)
        self.saves_out, self.reads_shape = OUT in read, SHAPE in read


def apply(op: Op, *args: Any, keep_in: list[Any] | None = None) -> Tensor:
    """Runs `op` on the arrays in `args` and records it if an input needs a gradient. `keep_in` gets what it keeps."""
    values, inputs = [*args], [*args]
    position = pattern = 0
    constants = []
    for arg in args:
        if isinstance(arg, TensorBase):
            values[position] = arg._array
            if arg._view is not None:
                arg._view.refresh(arg)
            if arg._requires_grad:
                pattern += 1 << position
                inputs[position] = arg._node or arg
            else:
                constants.append(position)
        position += 1  # noqa: SIM113 (enumerate costs a tenth of a small op)

    try:
        out = state.context().run(op.forward, *values)
    except (ValueError, TypeError) as error:
        operands = ", ".join(f"{each.dtype}{list(each.shape)}" for each in values if isinstance(each, np.ndarray))
        raise RuntimeError(f"{op.name}({operands}): {error}") from None
    kept = ()
    if op.keeps:
        out, kept = out[0], out[1:]
        if keep_in is not None:
            keep_in += kept
    result = wrap(out)
    if op.is_view and (op.is_view is True or np.may_share_memory(out, values[0]) or out.size == 0):
        result._counter, result._view = args[0]._counter, View(args[0], op, args[1:])

    if pattern and state.grad_enabled and (plan := op.plan(pattern + (1 << position))).edges:
        saved: tuple[Saved, ...] = ()
        for position in plan.saves:
            arg = args[position]
            if isinstance(arg, TensorBase):
                saved += ((position, arg._array, arg._counter, arg._counter[0]),)
        if plan.saves_out:
            saved += ((OUT, result._array, result._counter, result._counter[0]),)
        for position in constants:
            inputs[position] = Constant.of(args[position])
        result._node = new_node(Node, plan, inputs, saved, kept, out)
        result._requires_grad = True
    if state.listeners:
        for listener in state.listeners:
            listener(op, args, result)
    return result


class View:
    """Ties a tensor to the base whose memory it shows, by the view ops that lead from one to the other."""

    __slots__ = ("base", "steps", "base_node", "tracked")

    def __init__(self, source: Tensor, op: Op, args: tuple[Any, ...]) -> None:
        parent = source._view
        self.base: Tensor = parent.base if parent else source
        self.steps: Steps = (parent.steps if parent else (), op, args)
        self.base_node = self.base._node
        self.tracked: bool = state.grad_enabled and (parent is None or parent.tracked)

    def refresh(self, tensor: TensorBase) -> None:
        """Rebuilds the view's history if a write has given the base a new one."""
        if self.base._node is not self.base_node and self.tracked:
            self.base_node = self.base._node
            with enable_grad():
                set_history(tensor, replay(self.steps, self.base)._node)


def replay(steps: Steps, x: Array) -> Array:
    """Takes the same view of `x`."""
    pending = []
    while steps:
        steps, op, args = steps
        pending.append((op, args))
    for op, args in reversed(pending):
        x = op(x, *args)
    return x
