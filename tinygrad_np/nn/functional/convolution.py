"""Convolutions.

A convolution ties together three arrays: the images, the weights and the responses. One op finds each from the other
two, so the derivatives of each op are the other two, and a transposed convolution is the op that finds the images.
"""

from __future__ import annotations

from ..._tensor import Tensor
from ...core import Array, Op
from ...core.accumulate import sum_op
from ...core.arrays import Shape
from ...ops.arguments import apply_wide, require_same_dtype
from .convolution_kernels import Geometry, conv_forward, conv_grad_input, conv_grad_weight
from .spatial import Sizes, per_dim, spatial_size

__all__ = ["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"]


def _per_channel_total(g: Array) -> Array:
    return sum_op(g, (0, *range(2, g.ndim)), False)


_responses: Op = Op(
    "convolution",
    conv_forward,
    x=lambda g, weight, at: _images(g, weight, None, at),
    weight=lambda g, x, at: _weight(x, g, at),
    bias=_per_channel_total,
)
_images: Op = Op(
    "conv_transpose",
    conv_grad_input,
    grad_fn="ConvolutionBackward0",
    y=lambda g, weight, at: _responses(g, weight, None, at),
    weight=lambda g, y, at: _weight(g, y, at),
    bias=_per_channel_total,
)
_weight: Op = Op(
    "convolution_backward",
    conv_grad_weight,
    x=lambda g, y, at: _images(y, g, None, at),
    y=lambda g, x, at: _responses(x, g, None, at),
)


def _check_operands(name: str, dims: int, input: Tensor, weight: Tensor, bias: Tensor | None, groups: int) -> None:
    require_same_dtype(name, input, weight, bias)
    shape = weight._array.shape
    if len(shape) != dims + 2 or 0 in shape or groups < 1 or shape[0] % groups:
        raise RuntimeError(f"{name}() needs a {dims + 2}-D weight that splits into {groups} groups, got {list(shape)}")
    takes, gives = (shape[0], shape[1] * groups) if "transpose" in name else (shape[1] * groups, shape[0])
    if input._array.shape[-dims - 1] != takes:
        raise RuntimeError(
            f"Given groups={groups}, weight of size {list(shape)}, expected input{list(input.shape)} to have "
            f"{takes} channels, but got {input.shape[-dims - 1]} channels instead"
        )
    if bias is not None and bias._array.shape != (gives,):
        raise RuntimeError(f"{name}() with {gives} output channels got a bias of shape {list(bias.shape)}")


def _batched(op: Op, input: Tensor, weight: Tensor, bias: Tensor | None, at: Geometry) -> Tensor:
    if input._array.ndim == weight._array.ndim:
        return apply_wide(op, input, weight, bias, at)
    return apply_wide(op, input.unsqueeze(0), weight, bias, at).squeeze(0)


def padding_pairs(padding: Sizes | str, kernel: Shape, stride: Shape, dilation: Shape) -> list[tuple[int, int]]:
    """The padding before and after each spatial dim."""
    if not isinstance(padding, str):
        return [(pad, pad) for pad in per_dim("padding", padding, len(kernel), 0)]
    if padding not in ("same", "valid") or (padding == "same" and max(stride) > 1):
        raise RuntimeError(f"padding may be 'valid', or 'same' with a stride of 1; got {padding!r} and stride {stride}")
    spare = [(k - 1) * gap * (padding == "same") for k, gap in zip(kernel, dilation)]
    return [(each // 2, each - each // 2) for each in spare]


def convolve(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    name = f"conv{dims}d"
    size = spatial_size(name, input, dims)
    _check_operands(name, dims, input, weight, bias, groups)
    kernel = weight._array.shape[2:]
    stride, dilation = per_dim("stride", stride, dims, 1), per_dim("dilation", dilation, dims, 1)
    pads = padding_pairs(padding, kernel, stride, dilation)
    positions = tuple(
        (n + sum(pad) - (k - 1) * gap - 1) // step + 1
        for n, k, step, pad, gap in zip(size, kernel, stride, pads, dilation)
    )
    if min(positions) < 1:
        raise RuntimeError(
            f"Kernel size can't be greater than actual input size: {name}() got a kernel of {kernel} with dilation "
            f"{dilation}, and an input of {size} with padding {padding}"
        )
    at = Geometry(size, positions, kernel, stride, tuple(before for before, _ in pads), dilation, groups)
    return _batched(_responses, input, weight, bias, at)


def transposed_size(positions: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape) -> list[int]:
    """The smallest image on which a convolution has that many windows."""
    return [
        (n - 1) * step + (k - 1) * gap + 1 - 2 * pad
        for n, k, step, pad, gap in zip(positions, kernel, stride, padding, dilation)
    ]


def convolve_transposed(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    name = f"conv_transpose{dims}d"
    positions = spatial_size(name, input, dims)
    _check_operands(name, dims, input, weight, bias, groups)
    stride, dilation = per_dim("stride", stride, dims, 1), per_dim("dilation", dilation, dims, 1)
    windows = weight._array.shape[2:], stride, per_dim("padding", padding, dims, 0), dilation
    extra = per_dim("output_padding", output_padding, dims, 0)
    if any(more >= max(step, gap) for more, step, gap in zip(extra, stride, dilation)):
        raise RuntimeError(f"output padding {extra} must be smaller than either stride {stride} or dilation {dilation}")
    size = tuple(least + more for least, more in zip(transposed_size(positions, *windows), extra))
    if min(size) < 1:
        raise RuntimeError(f"{name}() of an input of {positions} gives an output of {size}, which is too small")
    return _batched(_images, input, weight, bias, Geometry(size, positions, *windows, groups))


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slides filters of shape (out_channels, C / groups, kL) over (N, C, L) signals."""
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slides filters of shape (out_channels, C / groups, kH, kW) over (N, C, H, W) images."""
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv1d` for its input. The weight has shape (C, out_channels / groups, kL)."""
    return convolve_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv2d` for its input. The weight has shape (C, out_channels / groups, kH, kW)."""
    return convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)
