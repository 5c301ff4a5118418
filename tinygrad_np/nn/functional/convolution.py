"""Convolutions.

y = conv(x, weight) is linear in both. One op finds y, one the gradient for x and one that for the weight, and the rules
of each are the other two. A transposed convolution is the second op.
"""

from __future__ import annotations

from ..._tensor import Tensor
from ...core import Array, Op
from ...core.accumulate import sum_op
from ...core.arrays import Shape
from ...ops.arguments import apply_wide, require_same_dtype, variant
from .convolution_kernels import Geometry, conv_forward, conv_grad_input, conv_grad_weight
from .spatial import Sizes, per_dim, spatial_size

__all__ = ["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"]


def _grad_bias(g: Array) -> Array:
    return sum_op(g, (0, *range(2, g.ndim)), False)


_forward: Op = Op(
    "convolution",
    conv_forward,
    x=lambda g, weight, conv: _grad_input(g, weight, None, conv),
    weight=lambda g, x, conv: _grad_weight(x, g, conv),
    bias=_grad_bias,
)
_grad_input: Op = Op(
    "conv_transpose",
    conv_grad_input,
    grad_fn="ConvolutionBackward0",
    grad_y=lambda g, weight, conv: _forward(g, weight, None, conv),
    weight=lambda g, grad_y, conv: _grad_weight(g, grad_y, conv),
    bias=_grad_bias,
)
_grad_weight: Op = Op(
    "convolution_backward",
    conv_grad_weight,
    x=lambda g, grad_y, conv: _grad_input(grad_y, g, None, conv),
    grad_y=lambda g, x, conv: _forward(x, g, None, conv),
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


def _batched(op: Op, input: Tensor, weight: Tensor, bias: Tensor | None, conv: Geometry) -> Tensor:
    if input._array.ndim == weight._array.ndim:
        return apply_wide(op, input, weight, bias, conv)
    return apply_wide(op, input.unsqueeze(0), weight, bias, conv).squeeze(0)


def padding_pairs(padding: Sizes | str, kernel: Shape, stride: Shape, dilation: Shape) -> list[tuple[int, int]]:
    """The padding before and after each spatial dim."""
    if not isinstance(padding, str):
        return [(pad, pad) for pad in per_dim("padding", padding, len(kernel), 0)]
    if padding not in ("same", "valid") or (padding == "same" and max(stride) > 1):
        raise RuntimeError(f"padding may be 'valid', or 'same' with a stride of 1; got {padding!r} and stride {stride}")
    spare = [(k - 1) * d * (padding == "same") for k, d in zip(kernel, dilation)]
    return [(each // 2, each - each // 2) for each in spare]


def convolve(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    name = f"conv{dims}d"
    size = spatial_size(name, input, dims)
    _check_operands(name, dims, input, weight, bias, groups)
    kernel = weight._array.shape[2:]
    stride, dilation = per_dim("stride", stride, dims, 1), per_dim("dilation", dilation, dims, 1)
    pads = padding_pairs(padding, kernel, stride, dilation)
    windows = tuple(
        (n + sum(pad) - (k - 1) * d - 1) // s + 1 for n, k, s, pad, d in zip(size, kernel, stride, pads, dilation)
    )
    if min(windows) < 1:
        raise RuntimeError(
            f"Kernel size can't be greater than actual input size: {name}() got a kernel of {kernel} with dilation "
            f"{dilation}, and an input of {size} with padding {padding}"
        )
    conv = Geometry(size, windows, kernel, stride, tuple(before for before, _ in pads), dilation, groups)
    return _batched(_forward, input, weight, bias, conv)


def transposed_size(windows: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape) -> list[int]:
    """The smallest input on which a convolution has that many windows."""
    return [
        (n - 1) * s + (k - 1) * d + 1 - 2 * pad for n, k, s, pad, d in zip(windows, kernel, stride, padding, dilation)
    ]


def convolve_transposed(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    name = f"conv_transpose{dims}d"
    windows = spatial_size(name, input, dims)
    _check_operands(name, dims, input, weight, bias, groups)
    stride, dilation = per_dim("stride", stride, dims, 1), per_dim("dilation", dilation, dims, 1)
    settings = weight._array.shape[2:], stride, per_dim("padding", padding, dims, 0), dilation
    extra = per_dim("output_padding", output_padding, dims, 0)
    if any(more >= max(s, d) for more, s, d in zip(extra, stride, dilation)):
        raise RuntimeError(f"output padding {extra} must be smaller than either stride {stride} or dilation {dilation}")
    size = tuple(least + more for least, more in zip(transposed_size(windows, *settings), extra))
    if min(size) < 1:
        raise RuntimeError(f"{name}() of an input of {windows} gives an output of {size}, which is too small")
    return _batched(_grad_input, input, weight, bias, Geometry(size, windows, *settings, groups))


conv1d = variant("conv1d", convolve, 1, "Slides a weight (out_channels, C / groups, kL) over (N, C, L) signals.")
conv2d = variant("conv2d", convolve, 2, "Slides a weight (out_channels, C / groups, kH, kW) over (N, C, H, W) images.")
conv_transpose1d = variant("conv_transpose1d", convolve_transposed, 1, "The gradient of `conv1d` for its input.")
conv_transpose2d = variant("conv_transpose2d", convolve_transposed, 2, "The gradient of `conv2d` for its input.")
