"""A node of the graph: one application of an op, with what its derivative needs."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from ..dtypes import NumpyDtype
from .tensor_base import alias, is_tensor

if TYPE_CHECKING:
    from .._tensor import Tensor
    from ..engine import BackwardPass
    from .op import Array, Op, Plan

SHAPE, OUT, GRAD = -3, -2, -1  # places in the list that a rule picks its arguments from; see Plan
next_order = itertools.count(0, -1).__next__
AnyNode = TypeVar("AnyNode", bound="Node")

Saved = tuple[int, Any, list[int], int]  # position in that list, array, its version counter, the count when saved


def unchanged(g: Array) -> Array:
    """The rule of an input whose gradient is the result's."""
    return g


class Constant(NamedTuple):
    """Stands for an input that needs no gradient, so that the graph can be drawn without keeping its memory."""

    shape: tuple[int, ...]
    dtype: NumpyDtype
    tensor: weakref.ref[Tensor]

    @classmethod
    def of(cls, tensor: Tensor) -> Constant:
        return tuple.__new__(cls, (tensor._array.shape, tensor._array.dtype, weakref.ref(tensor)))


class Node:
    """A tensor's `grad_fn`. It points only at older nodes and never at its result, so the graph has no cycles."""

    __slots__ = ("plan", "inputs", "saved", "kept", "shape", "dtype", "order", "hooks", "retained", "__weakref__")

    plan: Plan
    inputs: list[Any]  # for each argument: the Node that made it, a leaf Tensor, a Constant or a plain value
    saved: tuple[Saved, ...] | None  # None once freed
    kept: tuple[Any, ...]  # the intermediates that `op.keeps` names
    shape: tuple[int, ...]
    dtype: NumpyDtype
    order: int  # the newest node has the lowest
    hooks: dict[object, Callable[[Tensor], Tensor | None]] | None
    retained: weakref.ref[Tensor] | None  # the result, if it asked to keep its gradient

    @property
    def op(self) -> Op:
        return self.plan.op

    @property
    def sources(self) -> list[Any]:
        """The nodes and leaves that this one sends a gradient to."""
        return [self.inputs[at] for at in self.plan.edges]

    def backward(self, g: Array, engine: BackwardPass) -> None:
        """Sends each input its share of `g`, the gradient of this node's result."""
        plan, inputs, saved = self.plan, self.inputs, self.saved
        if saved is None:
            raise self.freed_error()
        values = [*inputs, *self.kept, inputs[0].shape if plan.reads_shape else None, None, g]
        for position, array, counter, version in saved:
            if counter[0] != version:
                raise self.modified_error(array, counter[0], version)
            values[position] = self._as_tensor(position, array, counter) if engine.create_graph else array
        if self.kept and engine.create_graph:  # kept arrays would be constants to a second derivative
            values[len(inputs) : SHAPE] = self.op.forward(*values[: len(inputs)])[1:]

        wanted, run = engine.wanted, engine.run
        for position, rule, pick in plan.rules:
            if wanted is None or inputs[position] in wanted:
                grad = g if rule is unchanged else run(rule, *pick(values))
                engine.send(inputs[position], grad, grad is not g)
        if plan.joint:
            rule, pick = plan.joint
            self.send_all(run(rule, *pick(values)), engine)
        if (saved or plan.reads_operand) and not engine.retain_graph:  # PyTorch frees an operand even if it's a number
            self.saved, self.kept = None, ()

    def send_all(self, grads: Sequence[Array], engine: BackwardPass) -> None:
        for at in self.plan.edges:
            if grads[at] is not None and (engine.wanted is None or self.inputs[at] in engine.wanted):
                engine.send(self.inputs[at], grads[at])

    def _as_tensor(self, position: int, array: Any, counter: list[int]) -> Any:
        """A saved value with its history, so that what a rule computes from it is differentiable too."""
        source = self if position == OUT else self.inputs[position]
        return source if is_tensor(source) else alias(array, counter, source if isinstance(source, Node) else None)

    def freed_error(self) -> RuntimeError:
        return RuntimeError(
            f"Trying to backward through the graph a second time: the values that {self.op.name} saved have been "
            "freed. Pass retain_graph=True to the first backward() or grad(), or detach() what you carry over."
        )

    def modified_error(self, array: Any, version: int, expected: int) -> RuntimeError:
        return RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace operation: "
            f"the {array.dtype} tensor of shape {list(array.shape)} that {self.op.name} ({self.name()}) saved is at "
            f"version {version}; expected version {expected}. Change a clone() of it, or use the out-of-place op."
        )

    def typed(self) -> Node:
        """This node, now of a class with its name: programs that print graphs read `type(grad_fn).__name__`."""
        if type(self).__name__ != self.name():
            self.__class__ = _subclass(cast(Any, type(self)), self.name())
        return self

    def name(self) -> str:
        """PyTorch's name for this node, such as `MulBackward0`."""
        return self.op.grad_fn

    @property
    def next_functions(self) -> tuple[tuple[Node | AccumulateGrad | None, int], ...]:
        """Where the gradient of each operand goes, in PyTorch's form."""
        operands = [each for at, each in enumerate(self.inputs) if at in self.plan.operands and each is not None]
        return tuple(
            (AccumulateGrad(each) if is_tensor(each) else each.typed() if isinstance(each, Node) else None, 0)
            for each in operands
        )

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"


@functools.cache
def _subclass(base: Any, name: str) -> type[Node]:
    return type(name, (base,), {"__slots__": ()})


def new_node(
    cls: type[AnyNode], plan: Plan, inputs: list[Any], saved: tuple[Saved, ...], kept: Any, out: Any
) -> AnyNode:
    """A function in place of `__init__`, which costs twice as much to call."""
    node = cls()
    node.plan = plan
    node.inputs = inputs
    node.saved = saved
    node.kept = kept
    node.shape = out.shape
    node.dtype = out.dtype
    node.order = next_order()
    node.hooks = node.retained = None
    return node


class AccumulateGrad:
    """How a leaf appears in `next_functions`."""

    next_functions = ()

    def __init__(self, variable: Tensor) -> None:
        self.variable = variable

    def name(self) -> str:
        return "torch::autograd::AccumulateGrad"

    def __repr__(self) -> str:
        return f"<AccumulateGrad object at {id(self):#x}>"
