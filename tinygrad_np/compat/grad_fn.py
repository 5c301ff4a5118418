"""A node of the graph as PyTorch shows it in `tensor.grad_fn`."""

from __future__ import annotations

import functools
import weakref
from typing import TYPE_CHECKING, Any

from ..core import Node, is_tensor

if TYPE_CHECKING:
    from .._tensor import Tensor

_in_use: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # so that `is` works, by a source's id


class GradFn:
    def __init__(self, node: Node) -> None:
        self.node = node

    def name(self) -> str:
        """PyTorch's name for the node, such as `MulBackward0`."""
        return self.node.op.grad_fn

    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]:
        """Where the gradient of each operand goes."""
        operands = [self.node.inputs[at] for at in self.node.plan.operands]
        return tuple((grad_fn(each), 0) for each in operands if each is not None)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"


class AccumulateGrad(GradFn):
    """How a leaf appears in `next_functions`."""

    next_functions = ()

    def __init__(self, variable: Tensor) -> None:
        self.variable = variable

    def name(self) -> str:
        return "torch::autograd::AccumulateGrad"


@functools.cache
def _class_named(name: str) -> Any:
    """Programs that print graphs read `type(grad_fn).__name__`."""
    return type(name, (GradFn,), {})


def grad_fn(source: Any) -> Any:
    """For a node or a leaf; None for anything else."""
    if isinstance(source, Node):
        return _in_use.setdefault(id(source), _class_named(source.op.grad_fn)(source))
    return _in_use.setdefault(id(source), AccumulateGrad(source)) if is_tensor(source) else None
