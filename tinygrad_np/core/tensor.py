"""What a tensor holds. `Tensor` adds the methods, once the ops exist."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .dispatch import HELD_TYPES

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from .._tensor import Tensor
    from .graph import Node
    from .views import ViewInfo

_allocate = object.__new__
_tensor_class: type[Tensor]


class TensorBase:
    __slots__ = ("_array", "_version_counter", "_requires_grad", "_node", "_view", "_grad", "_hooks")

    _array: np.ndarray[Any, np.dtype[Any]]
    _version_counter: list[int]  # one number, shared by all aliases: how often this memory was written to
    _requires_grad: bool
    _node: Node | None  # the op that made this tensor; None for a leaf
    _view: ViewInfo | None  # None unless this is a view of another tensor
    _grad: Tensor | None
    _hooks: dict[object, Callable[[Tensor], Tensor | None]] | None  # a leaf's; other tensors keep them on their node

    def __init_subclass__(cls) -> None:
        """Notes `Tensor` for `wrap`. It can't be imported here, since its methods import the core."""
        global _tensor_class
        if TensorBase in cls.__bases__:
            _tensor_class = cls  # type: ignore[assignment]


def is_tensor(obj: object, /) -> TypeIs[Tensor]:
    """Whether `obj` is a Tensor."""
    return isinstance(obj, TensorBase)


def wrap(array: Any, cls: type[Tensor] | None = None) -> Tensor:
    """A new leaf around `array`, without a copy."""
    tensor = _allocate(cls or _tensor_class)
    tensor._array = array if type(array) in HELD_TYPES else np.asarray(array)  # NumPy turns 0-d results into scalars
    tensor._version_counter = [0]
    tensor._requires_grad = False
    tensor._node = tensor._view = tensor._grad = tensor._hooks = None
    return tensor


def alias(array: Any, counter: list[int], node: Node | None = None) -> Tensor:
    """A tensor on memory that another one owns, with `node` as its history."""
    tensor = wrap(array)
    tensor._version_counter, tensor._node, tensor._requires_grad = counter, node, node is not None
    return tensor


def set_history(tensor: TensorBase, node: Node | None) -> None:
    """Makes `node` the op that made `tensor`, after a write. A `retain_grad` request moves along."""
    if node is not None and tensor._node is not None:
        tensor._node.retained, node.retained = None, tensor._node.retained
    tensor._node, tensor._requires_grad = node, node is not None


def requires_grad(tensor: TensorBase) -> bool:
    """Whether `tensor` needs a gradient. A view can come to need one through a write to its base."""
    if tensor._view is not None:
        tensor._view.refresh(tensor)
    return tensor._requires_grad
