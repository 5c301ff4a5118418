"""Convolution on arrays: first its definition, and then the fast kernels, which the tests hold against it."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core import is_eager
from ...core.arrays import Shape, as_contiguous, chunks_of, row_major_copy, sum_over
from ...core.blas import product
from ...core.dispatch import in_numpy


class Geometry(NamedTuple):
    """The sizes of a convolution. All but `groups` have an entry for each spatial dim."""

    input_size: Shape
    output_size: Shape
    kernel: Shape
    stride: Shape
    padding: Shape  # before the input; after it comes as much as the windows need
    dilation: Shape
    groups: int


def conv_definition(x: Any, weight: Any, conv: Geometry) -> Any:
    """y[n, f, p] = sum(weight[f, c, k] * x[n, c, i]) over the kernel's taps k and the channels c of f's group."""
    x, weight = x.reshape(len(x), conv.groups, -1, *conv.input_size), weight.reshape(conv.groups, -1, *weight.shape[1:])
    y = np.zeros((len(x), *weight.shape[:2], *conv.output_size), x.dtype)
    for p, k in itertools.product(np.ndindex(conv.output_size), np.ndindex(conv.kernel)):
        i = np.multiply(p, conv.stride) + np.multiply(k, conv.dilation) - conv.padding
        if all(i >= 0) and all(i < conv.input_size):  # the padding is zero
            y[..., *p] += np.einsum("gfc,ngc->ngf", weight[..., *k], x[..., *i])
    return y.reshape(len(x), -1, *conv.output_size)


# The fast kernels copy each window into a column (im2col), so that the sum is a matrix product: y = filters @ columns.
#
# grid   NumPy is fast on long runs of memory, and an image's rows are short. So a chunk of the batch lies end to end on
#        a flat grid, and what a tap sees is that whole run, shifted. A tap that passes the end of a row lands in the
#        padding of the next, and the cells that belong to no window are dropped.
# phase  With a stride of s, the pixels are dealt into s phases along each dim, and each tap sees one phase.
# band   A shift can also follow the product (kn2row). The columns then hold only the kernel's first row of taps, and
#        each row of the kernel is a band of filters whose products are shifted and added.

_COLUMN_ELEMENTS, _LEAST_COLUMNS = 2**20, 1024  # few enough for the cache, but a wide matrix for BLAS
_TRACED_ELEMENTS = 2**19  # of x and y, that compiled code works on at a time


def conv_forward(x: Any, weight: Any, bias: Any, conv: Geometry) -> Any:
    """y = filters @ im2col(x) + bias."""
    if _is_pointwise(conv):
        return _mix_channels(weight.reshape(weight.shape[:2]), x, bias)
    y = np.empty((len(x), len(weight), *conv.output_size), x.dtype, like=x)
    bands = _band_count(x, x.shape[1], len(weight), conv)
    filters = _filters(weight, bands, conv)
    for chunk, grid in _grids(x, len(weight), bands, conv):
        products = np.empty((*filters.shape[:2], grid.cells), x.dtype, like=x)
        for span, columns in grid.im2col(x[chunk]):
            product(filters, columns, out=products[..., span])
        y[chunk] = grid.from_bands(products, bias)
    return y


def conv_grad_input(grad_y: Any, weight: Any, bias: Any, conv: Geometry) -> Any:
    """grad_x = col2im(filters.T @ grad_y). With a `bias`, this is the forward of a transposed convolution."""
    if _is_pointwise(conv):
        return _mix_channels(weight.reshape(weight.shape[:2]).T, grad_y, bias)
    grad_x = np.empty((len(grad_y), weight.shape[1] * conv.groups, *conv.input_size), grad_y.dtype, like=grad_y)
    bands = _band_count(grad_y, grad_x.shape[1], len(weight), conv)
    if not in_numpy(grad_y) and max(conv.stride) == 1:  # a band for each tap puts every shift before the product
        bands = math.prod(conv.kernel)
    filters = _filters(weight, bands, conv)
    for chunk, grid in _grids(grad_x, len(weight), bands, conv):
        grad_bands = grid.to_bands(grad_y[chunk])
        for span in grid.spans:
            grid.col2im(span, product(filters.mT, _stacked(grad_bands, span)))
        if bias is not None:
            grid.x += bias.reshape(-1, *[1] * len(grid.y_shape))
        for pixels, cells in grid.pairs(grad_x[chunk]):
            pixels[...] = cells
    return grad_x


def conv_grad_weight(x: Any, grad_y: Any, conv: Geometry) -> Any:
    """grad_filters.T = im2col(x) @ grad_y.T."""
    filters, channels, taps = grad_y.shape[1], x.shape[1] // conv.groups, math.prod(conv.kernel)
    if _is_pointwise(conv, 0):
        x, grad_y = _planes(x), _planes(grad_y)
        if 2 * x.shape[2] < min(filters, channels):  # a product for each sample would mostly write its result
            x, grad_y = (each.swapaxes(0, 1).reshape(each.shape[1], len(each) * each.shape[2]) for each in (x, grad_y))
        grad = product(grad_y, x.mT)
        return (grad if grad.ndim == 2 else sum_over(grad, (0,), False)).reshape(filters, channels, *conv.kernel)
    grad = np.zeros((conv.groups, taps * channels, filters // conv.groups), x.dtype, like=x)
    for chunk, grid in _grids(x, filters, 1, conv):
        grad_bands = grid.to_bands(grad_y[chunk])
        for span, columns in grid.im2col(x[chunk]):
            grad += product(columns, _stacked(grad_bands, span).mT)
    # Two transpositions miss the cache less than one of all three dims: 3% of a wide layer.
    return row_major_copy(grad.mT).reshape(filters, taps, channels).mT.copy().reshape(filters, channels, *conv.kernel)


def _is_pointwise(conv: Geometry, least_pixels: int = 64) -> bool:
    """Whether each sample is its own columns, and wide enough for a product by itself."""
    is_plain = max(*conv.kernel, *conv.stride, conv.groups) == 1 and conv.input_size == conv.output_size
    return is_plain and math.prod(conv.input_size) >= least_pixels


def _planes(x: Any) -> Any:
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _mix_channels(matrix: Any, x: Any, bias: Any) -> Any:
    y = as_contiguous(product(matrix, _planes(x)))
    if bias is not None:
        y += bias[:, None]
    return y.reshape(*y.shape[:2], *x.shape[2:])


@functools.lru_cache(maxsize=64)
def _layout(conv: Geometry) -> tuple[Shape, list[tuple[Shape, Any]]]:
    """The shape of one sample on the grid, and each tap's phase and offset."""
    shape = tuple(
        max(n, math.ceil(max(pad + size, (n - 1) * stride + (k - 1) * dilation + 1 - pad) / stride))
        for size, n, k, stride, pad, dilation in zip(*conv[:-1])
    )
    offsets = [np.divmod(np.multiply(tap, conv.dilation), conv.stride) for tap in np.ndindex(conv.kernel)]
    return shape, [(tuple(phase.tolist()), offset.tolist()) for offset, phase in offsets]


def _cells_read(windows: int, kernel: int, stride: int, dilation: int) -> list[list[int]]:
    """Along one dim, the stretches of cells that the windows read: each one's phase, start and stop."""
    stretches: list[list[int]] = []
    for phase, start in sorted(divmod(tap * dilation, stride)[::-1] for tap in range(kernel)):
        if stretches and stretches[-1][0] == phase and stretches[-1][2] >= start:
            stretches[-1][2] = start + windows
        else:
            stretches.append([phase, start, start + windows])
    return stretches


@functools.lru_cache(maxsize=128)
def _pieces(conv: Geometry, only_read: bool) -> list[tuple[Shape, Any, Any]]:
    """Where the pixels lie on the grid: each piece's phase, its pixels, and the cells that they fill.

    `only_read` leaves out those that no window reads. They meet only gradients of zero, but 0 * NaN is NaN.
    """
    by_dim = []
    for size, n, k, s, pad, dilation in zip(*conv[:-1]):
        stretches = _cells_read(n, k, s, dilation) if only_read else [[phase, 0, size + pad] for phase in range(s)]
        pieces = []
        for phase, start, stop in stretches:
            start, stop = max(start, math.ceil((pad - phase) / s)), min(stop, math.ceil((size + pad - phase) / s))
            if start < stop:
                pieces.append((phase, slice(start * s + phase - pad, stop * s + phase - pad, s), slice(start, stop)))
        by_dim.append(pieces)
    combined = (zip(*each) for each in itertools.product(*by_dim))
    return [(phase, (..., *pixels), (..., *cells)) for phase, pixels, cells in combined]


def _column_chunks(count: int, columns_each: int, height: int) -> list[slice]:
    """Splits `count` samples or cells into the chunks whose columns are made at once."""
    return chunks_of(count, columns_each, max(_COLUMN_ELEMENTS // height, _LEAST_COLUMNS))


class _Grid:
    """Memory for `count` samples, with the views of it that the kernels need. Its padding stays zero between uses."""

    def __init__(self, count: int, channels: int, bands: int, like: Any, conv: Geometry) -> None:
        sample, offsets = _layout(conv)
        # Where many rows have no window, the samples lie side by side. Those rows then come last, and leaving them
        # out saves a tenth of the time on small images.
        batch_dim = int(bands == 1 < len(sample) and 8 * conv.output_size[0] < 7 * sample[0])
        shape = [*sample[:batch_dim], count, *sample[batch_dim:]]
        pitches = [math.prod(shape[dim + 1 :]) for dim in range(len(shape)) if dim != batch_dim]
        taps = [(phase, sum(map(operator.mul, offset, pitches))) for phase, offset in offsets]
        self.band_shifts, taps = [shift for _, shift in taps[:: len(taps) // bands]], taps[: len(taps) // bands]
        self.conv, self.count = conv, count
        self.y_shape = [conv.output_size[0], *shape[1:]] if batch_dim else shape
        self.batch_first = batch_dim + 1, *(dim for dim in range(len(shape) + 1) if dim != batch_dim + 1)
        cells, self.cells = math.prod(shape), math.prod(self.y_shape)
        length = channels * cells
        memory = np.zeros((*conv.stride, length + taps[-1][1]), like.dtype, like=like)
        self.x = memory[..., :length].reshape(*conv.stride, channels, *shape)
        self.taps = [
            memory[phase][shift : shift + length].reshape(conv.groups, -1, cells)[..., : self.cells]
            for phase, shift in taps
        ]
        self.spans = _column_chunks(self.cells, 1, channels * len(taps) if is_eager(like) else channels)
        self.first_tap_covers_all = len(self.spans) == 1 == max(conv.stride) and self.cells == cells
        self.bands: list[Any] = []

    def pairs(self, x: Any, only_read: bool = False) -> list[tuple[Any, Any]]:
        """Two views of each piece: in `x`, and on the grid."""
        pieces = _pieces(self.conv, only_read)
        return [(x[pixels], self.x[phase].transpose(self.batch_first)[cells]) for phase, pixels, cells in pieces]

    def im2col(self, x: Any) -> Iterator[tuple[slice, Any]]:
        """Each span of cells, with its windows of `x` as (group, tap * channel, cell)."""
        for pixels, cells in self.pairs(x, only_read=True):
            cells[...] = pixels
        for span in self.spans:
            yield span, _stacked(self.taps, span)

    def col2im(self, span: slice, columns: Any) -> None:
        """The transpose of `im2col`: adds each window to where it came from. It takes the spans in order."""
        grads = columns.reshape(self.conv.groups, len(self.taps), -1, columns.shape[-1]).swapaxes(0, 1)
        if span.start == 0 and not self.first_tap_covers_all:
            self.x.fill(0)
        for tap, grad in zip(self.taps, grads):
            if self.first_tap_covers_all and tap is self.taps[0]:  # two passes fewer: 6% of a depthwise layer
                tap[...] = grad
            else:
                part = tap[..., span]
                part += grad

    def _crop(self, y: Any) -> Any:
        return y.reshape(-1, *self.y_shape).transpose(self.batch_first)[(..., *map(slice, self.conv.output_size))]

    def from_bands(self, products: Any, bias: Any) -> Any:
        """Adds up products (group, band * filter, cell), in place, to y (sample, filter, *position)."""
        bands = products.reshape(self.conv.groups, len(self.band_shifts), -1)
        for band, shift in enumerate(self.band_shifts[1:], 1):
            first = bands[:, 0, :-shift]
            first += bands[:, band, shift:]
        y = self._crop(bands[:, 0].reshape(1, -1, products.shape[-1]))
        if bias is not None:
            y += bias.reshape(-1, *[1] * (y.ndim - 2))
        return y

    def to_bands(self, y: Any) -> list[Any]:
        """The transpose of `from_bands`: for each band, (group, filter, cell)."""
        if not self.bands:
            margin = self.band_shifts[-1]
            memory = np.zeros(margin + y.shape[1] * self.cells, y.dtype, like=y)
            shifted = [memory[margin - shift : len(memory) - shift] for shift in self.band_shifts]
            self.bands = [each.reshape(self.conv.groups, -1, self.cells) for each in shifted]
        self._crop(self.bands[0])[...] = y
        return self.bands


def _stacked(parts: list[Any], span: slice) -> Any:
    return np.concatenate([part[..., span] for part in parts], 1) if parts[1:] else parts[0][..., span]


def _band_count(like: Any, channels: int, filters: int, conv: Geometry) -> int:
    """A band for each row of the kernel where that moves less memory, which makes a depthwise layer 3x as fast."""
    rows, taps = conv.kernel[0], math.prod(conv.kernel)
    is_less = taps // rows * channels + rows * filters < taps * channels + filters
    return rows if in_numpy(like) and conv.stride[0] == 1 and is_less else 1  # compiled code never makes the columns


def _grids(x: Any, filters: int, bands: int, conv: Geometry) -> Iterator[tuple[slice, _Grid]]:
    """Each chunk of the batch, with a grid for it."""
    channels, cells = x.shape[1], math.prod(_layout(conv)[0])
    if is_eager(x):
        chunks = _column_chunks(len(x), cells, channels * math.prod(conv.kernel) // bands + filters * bands)
    else:
        count = max(_TRACED_ELEMENTS // (cells * (channels + filters)), _LEAST_COLUMNS // cells, len(x) // 16, 2)
        # A power of two from all over the batch, so that each thread meets the samples that it has in other layers.
        step = math.ceil(len(x) / (1 << (count.bit_length() - 1)))
        chunks = [slice(start, None, step) for start in range(step)]
    grid = None
    for chunk in chunks:
        count = len(range(len(x))[chunk])
        grid = grid if grid and grid.count == count else _Grid(count, channels, bands, x, conv)
        yield chunk, grid


def _filters(weight: Any, bands: int, conv: Geometry) -> Any:
    """The weight as (group, band * filter, tap * channel)."""
    split = weight.reshape(conv.groups, len(weight) // conv.groups, weight.shape[1], bands, -1)
    return split.transpose(0, 3, 1, 4, 2).reshape(conv.groups, bands * split.shape[1], -1)
