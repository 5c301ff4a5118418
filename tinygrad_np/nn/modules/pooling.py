"""Layers that shrink or enlarge a signal or an image."""

from __future__ import annotations

from collections.abc import Sequence

from .. import functional as F
from ..functional.pooling import OutputSize
from ..functional.spatial import Sizes, repeated
from .helpers import describe
from .stateless import Stateless

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AvgPool1d", "AvgPool2d",
    "MaxPool1d", "MaxPool2d", "Upsample",
]  # fmt: skip


class _MaxPool(Stateless):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        stride = kernel_size if stride is None else stride
        self._tg_configure(kernel_size, stride, padding, dilation, ceil_mode, return_indices)

    def extra_repr(self) -> str:
        return describe(self, "kernel_size", "stride", "padding", "dilation", "ceil_mode")


class MaxPool1d(_MaxPool, function=F.max_pool1d): ...


class MaxPool2d(_MaxPool, function=F.max_pool2d): ...


class _AvgPool(Stateless):
    def extra_repr(self) -> str:
        return describe(self, "kernel_size", "stride", "padding")


class AvgPool1d(_AvgPool, function=F.avg_pool1d):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        sizes = kernel_size, kernel_size if stride is None else stride, padding
        self._tg_configure(*(repeated(each, 1) for each in sizes), ceil_mode, count_include_pad)


class AvgPool2d(_AvgPool, function=F.avg_pool2d):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        self._tg_configure(kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


class _AdaptiveAvgPool(Stateless):
    def __init__(self, output_size: OutputSize) -> None:
        self._tg_configure(output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPool, function=F.adaptive_avg_pool1d): ...


class AdaptiveAvgPool2d(_AdaptiveAvgPool, function=F.adaptive_avg_pool2d): ...


class _AdaptiveMaxPool(Stateless):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        self._tg_configure(output_size, return_indices)

    def extra_repr(self) -> str:
        return describe(self, "output_size")


class AdaptiveMaxPool1d(_AdaptiveMaxPool, function=F.adaptive_max_pool1d): ...


class AdaptiveMaxPool2d(_AdaptiveMaxPool, function=F.adaptive_max_pool2d): ...


class Upsample(Stateless, function=F.interpolate):
    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        if isinstance(scale_factor, Sequence):
            scale_factor = tuple(map(float, scale_factor))
        elif scale_factor is not None:
            scale_factor = float(scale_factor)
        self._tg_configure(size, scale_factor, mode, align_corners, recompute_scale_factor)

    def extra_repr(self) -> str:
        return describe(self, "size" if self.scale_factor is None else "scale_factor", "mode")
