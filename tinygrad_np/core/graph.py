"""A node of the graph: one application of an op, with what its derivative needs."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .dispatch import Array
from .dtypes import NumpyDtype
from .tensor import TensorBase, alias, is_tensor

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .backward import BackwardPass
    from .op import Op
    from .plan import Plan

Target: TypeAlias = "Node | Tensor"  # where a gradient goes: the node that made a tensor, or a leaf
Saved = tuple[int, Array, list[int], int]  # a position among the values, the array, its version counter, its version
next_order = itertools.count(0, -1).__next__  # downwards, since a heap pops the lowest and backward wants the newest


def identity(g: Array) -> Array:
    """The rule of an input whose gradient is the result's."""
    return g


class Constant(NamedTuple):
    """Stands for an input that needs no gradient, so that the graph can be drawn without keeping its memory."""

    shape: tuple[int, ...]
    dtype: NumpyDtype
    tensor: weakref.ref[Tensor]


class Node:
    """One application of an op. It points only at older nodes and never at its result, so there are no cycles."""

    __slots__ = ("plan", "inputs", "saved", "kept", "shape", "dtype", "order", "hooks", "retained", "__weakref__")

    plan: Plan
    inputs: list[Any]  # for each argument: the Node that made it, a leaf, a Constant or a plain value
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
        """The chain rule: from `g`, the gradient of the result, finds that of each input and sends it there."""
        plan, values = self.plan, self.values(g, engine.create_graph)
        try:
            for position, rule, pick in plan.rules:
                if engine.wanted is None or self.inputs[position] in engine.wanted:
                    grad = g if rule is identity else engine.run(rule, *pick(values))
                    engine.grads.add(self.inputs[position], grad, grad is not g)
            if plan.joint:
                rule, pick = plan.joint
                self.send_all(engine.run(rule, *pick(values)), engine)
        except Exception as error:
            runs_on = ", whose rules get Tensors under create_graph" if engine.create_graph else ""
            error.add_note(f"In the backward of {self.op.name}{runs_on}.")
            raise
        # As in PyTorch, a second pass fails if a rule reads an operand, even one that is a plain number.
        if (self.saved or plan.reads_operand) and not engine.retain_graph:
            self.saved, self.kept = None, ()

    def send_all(self, grads: Sequence[Array], engine: BackwardPass) -> None:
        """Sends on what a joint rule gave: a gradient or None for each argument."""
        for at in self.plan.edges:
            if grads[at] is not None and (engine.wanted is None or self.inputs[at] in engine.wanted):
                engine.grads.add(self.inputs[at], grads[at])

    def values(self, g: Array, as_tensors: bool) -> list[Any]:
        """What the rules pick their arguments from, in the order of `Plan.names`."""
        if self.saved is None:
            raise self.freed_error()
        inputs = self.inputs
        # Each tensor's place starts out with its source, which for `out` is this node. The saved ones are then put in.
        values = [*inputs, self, *self.kept, inputs[0].shape if self.plan.reads_shape else None, g]
        for position, array, counter, version in self.saved:
            if counter[0] != version:
                raise self.modified_error(array, counter[0], version)
            values[position] = with_history(array, counter, values[position]) if as_tensors else array
        if as_tensors and self.kept:  # kept arrays would be constants to a second derivative
            values[len(inputs) + 1 : -2] = self.op.forward(*values[: len(inputs)])[1:]
        return values

    def freed_error(self) -> RuntimeError:
        return RuntimeError(
            f"Trying to backward through the graph a second time: the values that {self.op.name} saved have been "
            "freed. Pass retain_graph=True to the first backward() or grad(), or detach() what you carry over."
        )

    def modified_error(self, array: Any, version: int, expected: int) -> RuntimeError:
        return RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace operation: "
            f"the {array.dtype} tensor of shape {list(array.shape)} that {self.op.name} ({self.op.grad_fn}) saved is "
            f"at version {version}; expected version {expected}. Change a clone() of it, or use the out-of-place op."
        )


def record(
    plan: Plan, args: tuple[Any, ...], result: Tensor, kept: tuple[Any, ...] = (), node: Node | None = None
) -> Node:
    """Fills in the node for a result: a new one, or `node`, by which a custom Function brings its subclass.

    It is no `Node.__init__`, since that call would add 4% to a small op.
    """
    node = node or Node()
    node.plan, node.kept, node.order = plan, kept, next_order()
    node.shape, node.dtype = result._array.shape, result._array.dtype
    node.hooks = node.retained = None

    node.inputs = []
    for arg in args:
        if not isinstance(arg, TensorBase):
            node.inputs.append(arg)
        elif arg._requires_grad:
            node.inputs.append(arg._node or arg)
        else:  # Constant(...) would take twice as long
            node.inputs.append(tuple.__new__(Constant, (arg._array.shape, arg._array.dtype, weakref.ref(arg))))

    node.saved = ()
    for position in plan.saves:
        value = args[position] if position < len(args) else result
        if isinstance(value, TensorBase):
            node.saved += ((position, value._array, value._version_counter, value._version_counter[0]),)
    return node


def with_history(array: Array, counter: list[int], source: Any) -> Tensor:
    """A saved array as a tensor in the graph, so that what a rule computes from it is differentiable too."""
    return source if is_tensor(source) else alias(array, counter, source if isinstance(source, Node) else None)


def nodes_below(roots: Iterable[Target]) -> list[Node]:
    """All the nodes of the graph that ends in `roots`, newest first."""
    found, stack = set(), list(roots)
    while stack:
        node = stack.pop()
        if isinstance(node, Node) and node not in found:
            found.add(node)
            stack += map(node.inputs.__getitem__, node.plan.edges)
    return sorted(found, key=operator.attrgetter("order"))
