"""Autograd itself, which docs/autograd.md builds in miniature.

Read in this order: tensor, dispatch, op, plan, graph, backward, accumulate; and then views. The rest is support.
"""

from .dispatch import Array, is_eager
from .graph import Constant, Node, identity
from .modes import run, state
from .op import Op, apply
from .tensor import TensorBase, alias, is_tensor, requires_grad, set_history, wrap

__all__ = [
    "Array", "Constant", "Node", "Op", "TensorBase", "alias", "apply", "identity", "is_eager", "is_tensor",
    "requires_grad", "run", "set_history", "state", "wrap",
]  # fmt: skip
