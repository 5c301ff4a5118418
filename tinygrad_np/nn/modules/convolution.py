"""Convolutional layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ..._tensor import Tensor
from ...core import dtypes
from ...core.devices import Device
from ...ops.arguments import require_tensor
from .. import functional as F
from ..functional.convolution import convolve, convolve_transposed, padding_pairs, transposed_size
from ..functional.spatial import Sizes, repeated
from .helpers import add_parameter, changed
from .linear import Weighted

__all__ = ["Conv1d", "Conv2d", "ConvTranspose1d", "ConvTranspose2d"]


class _ConvNd(Weighted):
    _tg_dims: ClassVar[int]
    _tg_padding_modes: ClassVar[tuple[str, ...]] = ("zeros", "reflect", "replicate", "circular")
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{in_channels=} and {out_channels=} must be divisible by a positive {groups=}")
        if padding_mode not in self._tg_padding_modes:
            raise ValueError(f"padding_mode must be one of {self._tg_padding_modes}, but got {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation, self.output_padding = (
            repeated(each, self._tg_dims) for each in (kernel_size, stride, dilation, 0)
        )
        if isinstance(padding, str) and padding != "valid" and (padding != "same" or max(self.stride) > 1):
            raise ValueError(f"padding may be 'valid', or 'same' with a stride of 1; got {padding!r} and {stride=}")
        self.padding = padding if isinstance(padding, str) else repeated(padding, self._tg_dims)
        self.padding_mode = padding_mode
        first, second = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        add_parameter(self, "weight", (first, second // groups, *self.kernel_size), device, dtype)
        add_parameter(self, "bias", out_channels, device, dtype, bias)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            pairs = padding_pairs(padding, self.kernel_size, self.stride, self.dilation)
            input, padding = F.pad(input, [amount for pair in pairs[::-1] for amount in pair], self.padding_mode), 0
        return convolve(self._tg_dims, input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        none, ones = (0,) * self._tg_dims, (1,) * self._tg_dims
        return ", ".join([
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}",
            *changed(self, padding=none, dilation=ones, output_padding=none, groups=1),
            *["bias=False"] * (self.bias is None),
            *changed(self, padding_mode="zeros"),
        ])  # fmt: skip


class Conv1d(_ConvNd):
    """y[n, f, p] = bias[f] + sum(weight[f, c, k] * x[n, c, p * stride + k * dilation - padding]) over c and k."""

    _tg_dims = 1


class Conv2d(_ConvNd):
    """`Conv1d` over (N, C, H, W) images: the position p and the tap k are pairs."""

    _tg_dims = 2


class _ConvTransposeNd(_ConvNd):
    _tg_padding_modes = ("zeros",)
    transposed = True
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode, device, dtype
        )
        self.output_padding = repeated(output_padding, self._tg_dims)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        dims, input = self._tg_dims, require_tensor(type(self).__name__, input)
        extra = self._output_padding(
            input, output_size, self.stride, self.padding, self.kernel_size, dims, self.dilation
        )
        return convolve_transposed(
            dims, input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _output_padding(
        self, input: Tensor, output_size: Sequence[int] | None, stride: Any, padding: Any, kernel_size: Any,
        num_spatial_dims: int, dilation: Any = None,
    ) -> Sequence[int]:  # fmt: skip
        if output_size is None:
            return self.output_padding
        dims = num_spatial_dims
        least = transposed_size(input.shape[-dims:], kernel_size, stride, padding, dilation or (1,) * dims)
        extra = [wanted - size for wanted, size in zip(output_size[-dims:], least)]
        if len(output_size) not in (dims, input.ndim) or not all(0 <= a < b for a, b in zip(extra, stride)):
            raise ValueError(f"output_size {list(output_size)} must be {least}, plus less than the stride")
        return extra


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of `Conv1d`: y[n, f, p * stride + k * dilation - padding] += weight[c, f, k] * x[n, c, p]."""

    _tg_dims = 1


class ConvTranspose2d(_ConvTransposeNd):
    """`ConvTranspose1d` over (N, C, H, W) images: the position p and the tap k are pairs."""

    _tg_dims = 2
