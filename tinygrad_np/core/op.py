"""How an op is defined, and `apply`: the one function that runs an op on tensors and records it."""

from __future__ import annotations

import copy
import functools
import inspect
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .modes import enable_grad, state
from .node import GRAD, OUT, SHAPE, Constant, Node, Saved
from .tensor_base import TensorBase, set_history, wrap

if TYPE_CHECKING:
    from .._tensor import Tensor

Array: TypeAlias = Any  # an ndarray or a Tensor: rules use only what the two have in common
Kernel = Callable[..., Any]
Steps = tuple[Any, ...]  # a linked list of view ops: (earlier steps, op, its arguments), or () for none
_NEVER_WRITTEN = [0]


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
        is_view: bool = False,
        **rules: Kernel,
    ) -> None:
        self.forward, self.keeps, self.joint, self.is_view = forward, keeps, joint, is_view
        self.name, self.grad_fn = name, grad_fn or _backward_name(name)
        self._functions = rules
        self.rules = functools.lru_cache(maxsize=16)(self._rules)
        self.reads_shape = any("shape" in _parameters(rule) for rule in rules.values())

    def _rules(self, arity: int) -> list[Any]:
        """The Rule, or None, for each of `arity` arguments. A `*args` parameter stands for all the remaining ones."""
        names = _parameters(self.forward) if self._functions or self.joint else [""]
        names = (names + names[-1:] * arity)[:arity]
        if self.joint:
            return [Rule(self.joint, names, self.keeps)] * arity
        return [Rule(self._functions[name], names, self.keeps) if name in self._functions else None for name in names]

    def named(self, name: str, grad_fn: str | None = None) -> Op:
        """The same op under another name."""
        twin = copy.copy(self)
        twin.name, twin.grad_fn = name, grad_fn or _backward_name(name)
        return twin

    def __call__(self, *args: Any) -> Array:
        """Runs on arrays or on Tensors, whichever it is given. This is how rules use other ops."""
        for arg in args:
            if isinstance(arg, TensorBase):
                return apply(self, *args)
        return self.forward(*args)


def _backward_name(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_")) + "Backward0"


def _parameters(function: Kernel) -> list[str]:
    if isinstance(function, np.ufunc):
        return ["x", "y"][: function.nin]
    code = inspect.unwrap(function).__code__
    return list(code.co_varnames[: code.co_argcount + bool(code.co_flags & inspect.CO_VARARGS)])


class Rule:
    """A derivative rule, with the places of its arguments in [*inputs, *kept, out, shape, g]."""

    __slots__ = ("function", "pick", "saves", "saves_out")

    def __init__(self, function: Kernel, inputs: list[str], keeps: tuple[str, ...]) -> None:
        places: dict[str, list[int]] = {"g": [GRAD], "out": [OUT], "shape": [SHAPE]}
        for position, name in enumerate([*inputs, *keeps]):
            places.setdefault(name, []).append(position)
        picked = [position for name in _parameters(function) for position in places.get(name, ())]
        self.function = function
        self.pick = operator.itemgetter(*picked) if len(picked) > 1 else operator.itemgetter(slice(GRAD, None))
        # With intermediates, a second derivative runs the forward again, which takes all the inputs.
        self.saves = [position for position in range(len(inputs)) if keeps or position in picked]
        self.saves_out = OUT in picked


def apply(op: Op, *args: Any, kept: list[Any] | None = None) -> Tensor:
    """Runs `op` on the arrays in `args` and records it if an input needs a gradient. `kept` collects intermediates."""
    values, inputs, edges, constants = [*args], [*args], [], []
    rules = op.rules(len(args))
    for position, arg in enumerate(args):
        if isinstance(arg, TensorBase):
            values[position] = arg._array
            if arg._view is not None:
                arg._view.refresh(arg)
            if arg._requires_grad and rules[position]:
                edges.append(position)
                inputs[position] = arg._node or arg
            else:
                constants.append(position)

    try:
        out = state.context().run(op.forward, *values)
    except (ValueError, TypeError) as error:
        operands = ", ".join(f"{each.dtype}{list(each.shape)}" for each in values if isinstance(each, np.ndarray))
        raise RuntimeError(f"{op.name}({operands}): {error}") from None
    intermediates = ()
    if op.keeps:
        out, intermediates = out[0], out[1:]
        if kept is not None:
            kept += intermediates
    result = wrap(out)
    if op.is_view and (np.may_share_memory(out, values[0]) or out.size == 0):
        result._counter, result._view = args[0]._counter, View(args[0], op, args[1:])
    if not (edges and state.grad_enabled):
        return result

    saved: list[Saved] = []
    for edge in edges[:1] if op.joint else edges:
        rule = rules[edge]
        for position in rule.saves:
            arg = args[position]
            if isinstance(arg, TensorBase):
                saved.append((position, arg._array, arg._counter, arg._counter[0]))
            elif rules[position] and not op.joint:  # a number as an operand: PyTorch saves and frees it too
                saved.append((position, arg, _NEVER_WRITTEN, 0))
        if rule.saves_out:
            saved.append((OUT, result._array, result._counter, result._counter[0]))
    for position in constants:
        inputs[position] = Constant.of(args[position])
    result._node, result._requires_grad = Node(op, inputs, edges, saved, intermediates, out), True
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
