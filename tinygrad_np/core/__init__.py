"""The graph: what a tensor holds, how an op is defined, and how applying one is recorded."""

from .modes import run, state
from .node import Constant, Node, unchanged
from .op import Array, Op, apply
from .tensor_base import TensorBase, alias, is_tensor, own_grad, requires_grad, set_history, wrap

__all__ = [
    "Array", "Constant", "Node", "Op", "TensorBase", "alias", "apply", "is_tensor", "own_grad", "requires_grad", "run",
    "set_history", "state", "unchanged", "wrap",
]  # fmt: skip
