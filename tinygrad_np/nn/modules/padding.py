"""Layers that pad the last dims. `padding` is one number, or a pair for each dim from the last to the first."""

from __future__ import annotations

from typing import ClassVar

from ..._tensor import Tensor
from .. import functional as F
from ..functional.spatial import Sizes, repeated
from .module import Module

__all__ = ["ReflectionPad1d", "ReflectionPad2d", "ReplicationPad1d", "ReplicationPad2d", "ZeroPad1d", "ZeroPad2d"]


class _Pad(Module):
    _tg_dims: ClassVar[int]
    _tg_mode: ClassVar[str]

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = repeated(padding, 2 * self._tg_dims)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._tg_mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class ZeroPad1d(_Pad):
    """Pads a signal with zeros."""

    _tg_dims, _tg_mode = 1, "constant"


class ZeroPad2d(_Pad):
    """Pads an image with zeros."""

    _tg_dims, _tg_mode = 2, "constant"


class ReflectionPad1d(_Pad):
    """Pads a signal with its mirror image."""

    _tg_dims, _tg_mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads an image with its mirror image."""

    _tg_dims, _tg_mode = 2, "reflect"


class ReplicationPad1d(_Pad):
    """Pads a signal with copies of its edge."""

    _tg_dims, _tg_mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads an image with copies of its edge."""

    _tg_dims, _tg_mode = 2, "replicate"
