"""Views: tensors that show the memory of another, their base, and whose history follows writes to it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .dispatch import Array
from .modes import enable_grad, state
from .tensor import TensorBase, set_history

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .op import Op

ViewChain = tuple[Any, ...]  # a linked list of view ops: (the earlier chain, op, its arguments), or () for none


class ViewInfo:
    """A view's base, and the view ops that lead from there to the view."""

    __slots__ = ("base", "chain", "base_node", "tracked")

    def __init__(self, source: Tensor, op: Op, args: tuple[Any, ...]) -> None:
        parent = source._view
        self.base: Tensor = parent.base if parent else source
        self.chain: ViewChain = (parent.chain if parent else (), op, args)
        self.base_node = self.base._node  # as it was when the view's history was built
        # A view that was taken under `no_grad` never gets a history.
        self.tracked: bool = state.grad_enabled and (parent is None or parent.tracked)

    def refresh(self, view: TensorBase) -> None:
        """Rebuilds the view's history if a write has given the base a new one."""
        if self.base._node is not self.base_node and self.tracked:
            self.base_node = self.base._node
            with enable_grad():
                set_history(view, same_view(self.chain, self.base)._node)


def tie_to_base(result: Tensor, op: Op, args: tuple[Any, ...]) -> None:
    """Makes `result` a view of the op's first argument, unless the op had to copy."""
    source, array, out = args[0], args[0]._array, result._array
    if op.is_view is True or out.base is array or (out.base is array.base is not None) or out.size == 0:
        result._version_counter, result._view = source._version_counter, ViewInfo(source, op, args[1:])


def same_view(chain: ViewChain, x: Array) -> Array:
    """Takes of `x` the view that `chain` describes."""
    pending = []
    while chain:
        chain, op, args = chain
        pending.append((op, args))
    for op, args in reversed(pending):
        x = op(x, *args)
    return x
