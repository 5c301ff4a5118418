"""Convolutions, as matrix products of the weights with the input's windows.

A convolution ties together three arrays: the images, the weights and the responses. One op finds each from the other
two, so the derivatives of each op are the other two, and a transposed convolution is the op that finds the images.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Op
from ...ops.arguments import Shape, apply_wide, require_same_dtype
from ...ops.reduction import total
from .spatial import Sizes, blocks, per_dim, spatial_size

__all__ = ["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"]

_COLUMN_ELEMENTS, _LEAST_COLUMNS = 2**20, 1024


class Geometry(NamedTuple):
    """How the windows lie on an image. All but `groups` have an entry for each spatial dim."""

    size: Shape
    positions: Shape  # how many windows there are
    kernel: Shape
    stride: Shape
    padding: Shape  # before the image; after it comes as much as the windows need
    dilation: Shape
    groups: int


def _extent(at: Geometry) -> list[int]:
    """How far the windows reach, from the start of the padding."""
    return [(n - 1) * step + (k - 1) * gap + 1 for _, n, k, step, _, gap in zip(*at[:-1])]


def _inside(at: Geometry) -> tuple[Any, ...]:
    """The index of the image within its padding."""
    return (..., *(slice(pad, pad + size) for pad, size in zip(at.padding, at.size)))


def _runs(count: int, positions: int, window: int) -> list[slice]:
    """Runs of images or rows, each with `positions` windows, whose columns fit the cache but make a wide matrix."""
    return blocks(count, positions, max(_COLUMN_ELEMENTS // window, _LEAST_COLUMNS))


def _columns(x: Any, at: Geometry) -> Iterator[tuple[tuple[slice, ...], Any]]:
    """For each part of the responses: its index, and its windows as (group, channel * tap, image * position)."""
    window, channels = x.shape[1] * math.prod(at.kernel), x.shape[1]
    extent = [max(reach, pad + size) for reach, pad, size in zip(_extent(at), at.padding, at.size)]
    padded: Any = None
    for images in _runs(len(x), math.prod(at.positions), window):
        count = images.stop - images.start
        if padded is None or len(padded) != count:
            padded = np.zeros((count, channels, *extent), x.dtype)
            image, channel, *pixel = padded.strides
            strides = channel, *map(operator.mul, pixel, at.dilation), image, *map(operator.mul, pixel, at.stride)
            windows = np.ndarray((channels, *at.kernel, count, *at.positions), x.dtype, padded, 0, strides)
        padded[_inside(at)] = x[images]
        for rows in _runs(at.positions[0], math.prod(at.positions[1:]), window):
            part = windows[(slice(None),) * (len(extent) + 2) + (rows,)]
            if at.stride[-1] == 1:  # NumPy copies a short row three times faster as a single element
                part = part.view(f"V{part.shape[-1] * x.itemsize}")
            yield (images, slice(None), rows), part.copy().view(x.dtype).reshape(at.groups, window // at.groups, -1)


def _by_filter(y: Any, at: Geometry) -> Any:
    """Responses as (group, filter, image * position)."""
    return y.swapaxes(0, 1).reshape(at.groups, y.shape[1] // at.groups, -1)


def _find_responses(x: Any, weight: Any, bias: Any, at: Geometry) -> Any:
    y = np.empty((len(x), len(weight), *at.positions), x.dtype)
    filters = weight.reshape(at.groups, len(weight) // at.groups, -1)
    offsets = 0 if bias is None else bias.reshape(-1, *[1] * (x.ndim - 1))
    for part, columns in _columns(x, at):
        target = y[part].swapaxes(0, 1)
        np.add((filters @ columns).reshape(target.shape), offsets, out=target)
    return y


def _find_weight(x: Any, y: Any, at: Geometry) -> Any:
    width = x.shape[1] // at.groups
    filters = np.zeros((at.groups, width * math.prod(at.kernel), y.shape[1] // at.groups), x.dtype)
    for part, columns in _columns(x, at):
        filters += columns @ _by_filter(y[part], at).mT
    return filters.mT.reshape(y.shape[1], width, *at.kernel)


def _find_images(y: Any, weight: Any, bias: Any, at: Geometry) -> Any:
    """Adds each response's filter to the pixels of its window.

    With a stride of s, the pixels fall into s phases along each dim. The responses and each phase are laid on one
    flat grid, so that a tap of the kernel adds one long run of values to one phase, at a shift. What runs over the end
    of a row lands in the padding of the next.
    """
    groups, width, taps = at.groups, weight.shape[1], math.prod(at.kernel)
    grid = [
        max(n, -(-max(pad + size, reach - pad) // step))
        for size, n, step, pad, reach in zip(at.size, at.positions, at.stride, at.padding, _extent(at))
    ]
    landings = _landings(at, tuple(grid))
    filters = weight.reshape(groups, -1, width, taps).transpose(0, 3, 2, 1).reshape(groups, taps * width, -1)
    product = np.multiply if filters.shape[-1] == 1 else np.matmul  # depthwise: the same, and much faster
    x = np.empty((len(y), groups * width, *at.size), y.dtype)
    for images in _runs(len(y), math.prod(grid), groups * width * taps):
        count = images.stop - images.start
        gridded = np.zeros((y.shape[1], count, *grid), y.dtype)
        gridded[(..., *map(slice, at.positions))] = y[images].swapaxes(0, 1)
        responses = gridded.reshape(groups, y.shape[1] // groups, -1)
        length = groups * width * responses.shape[-1]
        phases = np.zeros((*at.stride, length + landings[-1][1]), y.dtype)
        for span in _runs(responses.shape[-1], 1, groups * width * taps):
            columns = product(filters, responses[..., span]).reshape(groups, taps, width, -1)
            for tap, (phase, shift) in enumerate(landings):
                phases[phase][shift : shift + length].reshape(groups, width, -1)[..., span] += columns[:, tap]
        for phase in itertools.product(*map(range, at.stride)):
            firsts = [(start - pad) % step for start, pad, step in zip(phase, at.padding, at.stride)]
            pixels = x[(images, ..., *(slice(first, None, step) for first, step in zip(firsts, at.stride)))]
            starts = [(first + pad) // step for first, pad, step in zip(firsts, at.padding, at.stride)]
            cells = (..., *(slice(start, start + n) for start, n in zip(starts, pixels.shape[2:])))
            pixels[...] = phases[phase][:length].reshape(-1, count, *grid).swapaxes(0, 1)[cells]
    if bias is not None:
        x += bias.reshape(-1, *[1] * len(at.size))
    return x


@functools.lru_cache(maxsize=64)
def _landings(at: Geometry, grid: Shape) -> list[tuple[Shape, int]]:
    """For each tap of the kernel: the phase that it adds to, and its shift along the flat grid."""
    pitches = [math.prod(grid[dim + 1 :]) for dim in range(len(grid))]
    found = [np.divmod(np.multiply(tap, at.dilation), at.stride) for tap in np.ndindex(at.kernel)]
    return [(tuple(phase.tolist()), int(shifts @ pitches)) for shifts, phase in found]


def _per_channel_total(g: Array) -> Array:
    images, channels, *size = g.shape
    return total(
        total(g.reshape(images * channels, math.prod(size)), (1,), False).reshape(images, channels), (0,), False
    )


_responses: Op = Op(
    "convolution",
    _find_responses,
    x=lambda g, weight, at: _images(g, weight, None, at),
    weight=lambda g, x, at: _weight(x, g, at),
    bias=_per_channel_total,
)
_images: Op = Op(
    "conv_transpose",
    _find_images,
    grad_fn="ConvolutionBackward0",
    y=lambda g, weight, at: _responses(g, weight, None, at),
    weight=lambda g, y, at: _weight(g, y, at),
    bias=_per_channel_total,
)
_weight: Op = Op(
    "convolution_backward",
    _find_weight,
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
