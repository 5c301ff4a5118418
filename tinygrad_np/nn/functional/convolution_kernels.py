"""Convolution on arrays, as matrix products of the weights with columns of windows, a few images at a time.

NumPy is fast on long runs of memory, and the rows of an image are short. So the images are laid end to end on a flat
grid, with a response in each cell. What one tap of the kernel sees is then that whole run, shifted. A tap that passes
the end of a row lands in the padding of the next, and the cells that belong to no window are dropped. With a stride
of s, the pixels are dealt into s phases along each dim, and each tap sees one phase.

A shift can be made before the product or after it. Where that moves less memory, the columns hold only the kernel's
first row of taps, and each row of the kernel is a band of filters whose products are shifted and added.
Compiled code never makes the columns, so there every shift comes before the product.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core import is_eager
from ...core.arrays import Shape, chunks_of, row_major_copy

_COLUMN_ELEMENTS, _LEAST_COLUMNS = 2**20, 1024  # few enough for the cache, but a wide matrix for BLAS
_FEW_PRODUCTS, _SHORT_ROW = 1200, 512  # up to here, OpenBLAS has a kernel that copies nothing
_TRACED_ELEMENTS = 2**19  # of the images and responses that compiled code works on at a time


class Geometry(NamedTuple):
    """How the windows lie on an image. All but `groups` have an entry for each spatial dim."""

    size: Shape
    positions: Shape  # how many windows there are
    kernel: Shape
    stride: Shape
    padding: Shape  # before the image; after it comes as much as the windows need
    dilation: Shape
    groups: int


@functools.lru_cache(maxsize=64)
def _layout(at: Geometry) -> tuple[Shape, list[tuple[Shape, Any]]]:
    """The grid's shape, and each tap's phase and offset."""
    grid = tuple(
        max(n, math.ceil(max(pad + size, (n - 1) * step + (k - 1) * gap + 1 - pad) / step))
        for size, n, k, step, pad, gap in zip(*at[:-1])
    )
    offsets = [np.divmod(np.multiply(tap, at.dilation), at.stride) for tap in np.ndindex(at.kernel)]
    taps = [(tuple(phase.tolist()), offset.tolist()) for offset, phase in offsets]
    return grid, taps


def _cells_read(positions: int, kernel: int, stride: int, dilation: int) -> list[list[int]]:
    """Along one dim, the stretches of cells that the windows read: each one's phase, start and stop."""
    stretches: list[list[int]] = []
    for phase, start in sorted(divmod(tap * dilation, stride)[::-1] for tap in range(kernel)):
        if stretches and stretches[-1][0] == phase and stretches[-1][2] >= start:
            stretches[-1][2] = start + positions
        else:
            stretches.append([phase, start, start + positions])
    return stretches


@functools.lru_cache(maxsize=128)
def _pieces(at: Geometry, only_read: bool) -> list[tuple[Shape, Any, Any]]:
    """Where the pixels lie on the grid: each piece's phase, its pixels, and the cells that they fill.

    `only_read` leaves out those that no window reads. They meet only responses of zero, but 0 * NaN is NaN.
    """
    by_dim = []
    for size, n, k, step, pad, gap in zip(*at[:-1]):
        stretches = _cells_read(n, k, step, gap) if only_read else [[phase, 0, size + pad] for phase in range(step)]
        pieces = []
        for phase, start, stop in stretches:
            start, stop = max(start, math.ceil((pad - phase) / step)), min(stop, math.ceil((size + pad - phase) / step))
            if start < stop:
                pixels = slice(start * step + phase - pad, stop * step + phase - pad, step)
                pieces.append((phase, pixels, slice(start, stop)))
        by_dim.append(pieces)
    combined = (zip(*each) for each in itertools.product(*by_dim))
    return [(phase, (..., *pixels), (..., *cells)) for phase, pixels, cells in combined]


def _runs(count: int, cells: int, window: int) -> list[slice]:
    """Splits `count` items, each with so many cells, into the runs whose columns are made at once."""
    return chunks_of(count, cells, max(_COLUMN_ELEMENTS // window, _LEAST_COLUMNS))


def _is_traced(x: Any) -> bool:
    """Compiled products read the shifted runs where they lie, so columns cost nothing, and sums of shifts do."""
    return not is_eager(x)


class _Grid:
    """Memory for `count` images, with the views of it that the kernels need. Its padding stays zero between uses."""

    def __init__(self, count: int, channels: int, bands: int, like: Any, at: Geometry) -> None:
        grid, offsets = _layout(at)
        # Where many rows have no window, the images lie side by side: those rows then come last, and are left out.
        lead = int(bands == 1 < len(grid) and 8 * at.positions[0] < 7 * grid[0])
        shape = [*grid[:lead], count, *grid[lead:]]
        pitches = [math.prod(shape[dim + 1 :]) for dim in range(len(shape)) if dim != lead]
        taps = [(phase, sum(map(operator.mul, offset, pitches))) for phase, offset in offsets]
        self.band_shifts, taps = [shift for _, shift in taps[:: len(taps) // bands]], taps[: len(taps) // bands]
        self.at, self.count = at, count
        self.shape = [at.positions[0], *shape[1:]] if lead else shape  # of the responses
        self.order = lead + 1, *(dim for dim in range(len(shape) + 1) if dim != lead + 1)
        cells, self.cells = math.prod(shape), math.prod(self.shape)
        length = channels * cells
        memory = np.zeros((*at.stride, length + taps[-1][1]), like.dtype, like=like)
        self.images = memory[..., :length].reshape(*at.stride, channels, *shape)
        self.taps = [
            memory[phase][shift : shift + length].reshape(at.groups, -1, cells)[..., : self.cells]
            for phase, shift in taps
        ]
        self.spans = _runs(self.cells, 1, channels if _is_traced(like) else channels * len(taps))
        self.is_one_run = len(self.spans) == 1 == max(at.stride) and self.cells == cells
        self.bands: list[Any] = []

    def pairs(self, x: Any, only_read: bool = False) -> list[tuple[Any, Any]]:
        """Views of each piece: in the images `x`, and here."""
        pieces = _pieces(self.at, only_read)
        return [(x[pixels], self.images[phase].transpose(self.order)[cells]) for phase, pixels, cells in pieces]

    def columns(self, x: Any) -> Iterator[tuple[slice, Any]]:
        """Each span of cells, with its windows of `x` as (group, tap * channel, cell)."""
        for pixels, cells in self.pairs(x, only_read=True):
            _copy(cells, pixels)
        for span in self.spans:
            yield span, _joined(self.taps, span)

    def _crop(self, responses: Any) -> Any:
        return responses.reshape(-1, *self.shape).transpose(self.order)[(..., *map(slice, self.at.positions))]

    def collect(self, products: Any, bias: Any) -> Any:
        """Adds up products (group, band * filter, cell), in place, to responses (image, filter, *position)."""
        bands = products.reshape(self.at.groups, len(self.band_shifts), -1)
        for band, shift in enumerate(self.band_shifts[1:], 1):
            first = bands[:, 0, :-shift]
            first += bands[:, band, shift:]
        flat = bands[:, 0].reshape(1, -1, products.shape[-1])
        responses = self._crop(flat)
        if bias is not None:
            biased = responses if _is_traced(flat) else flat  # the former fuses with the copy that follows
            biased += bias.reshape(-1, *[1] * (biased.ndim - 2))
        return responses

    def spread(self, y: Any) -> list[Any]:
        """The transpose of `collect`: for each band, (group, filter, cell)."""
        # BLAS reads a single band in place, and lines that its threads hold are slow to overwrite one row at a time.
        if not self.bands or (len(self.bands) == 1 and not _is_traced(y)):
            cells, margin = self.cells, self.band_shifts[-1]
            memory = np.zeros(margin + y.shape[1] * cells, y.dtype, like=y)
            runs = [memory[margin - shift : len(memory) - shift] for shift in self.band_shifts]
            self.bands = [run.reshape(self.at.groups, -1, cells) for run in runs]
        _copy(self._crop(self.bands[0]), y)
        return self.bands

    def add_up(self, span: slice, columns: Any) -> None:
        """The transpose of `columns`, for each span in order."""
        shares = columns.reshape(self.at.groups, len(self.taps), -1, columns.shape[-1]).swapaxes(0, 1)
        if span.start == 0 and not self.is_one_run:
            self.images.fill(0)
        for tap, share in zip(self.taps, shares):
            if self.is_one_run and tap is self.taps[0]:  # it covers all
                tap[...] = share
            else:
                part = tap[..., span] if self.spans[1:] else tap
                part += share


def _joined(runs: list[Any], span: slice) -> Any:
    runs = runs if span.stop - span.start == runs[0].shape[-1] else [run[..., span] for run in runs]
    return np.concatenate(runs, 1) if runs[1:] else runs[0]


def _copy(target: Any, source: Any) -> None:
    if is_eager(target) and target.size and target.strides[-1] == source.strides[-1] == target.itemsize:
        row = f"V{target.shape[-1] * target.itemsize}"  # NumPy copies a short row three times faster as one element
        target, source = target.view(row), source.view(row)
    target[...] = source


def _bands(like: Any, channels: int, filters: int, at: Geometry, finds_images: bool = False) -> int:
    rows, taps = at.kernel[0], math.prod(at.kernel)
    if _is_traced(like):
        return taps if finds_images and max(at.stride) == 1 else 1
    return rows if at.stride[0] == 1 and taps // rows * channels + rows * filters < taps * channels + filters else 1


def _grids(x: Any, filters: int, bands: int, at: Geometry) -> Iterator[tuple[slice, _Grid]]:
    channels, cells = x.shape[1], math.prod(_layout(at)[0])
    if _is_traced(x):
        count = max(_TRACED_ELEMENTS // (cells * (channels + filters)), _LEAST_COLUMNS // cells, len(x) // 16, 2)
        # A power of two from all over the batch, so that each thread meets the images that it has in other layers.
        step = math.ceil(len(x) / (1 << (count.bit_length() - 1)))
        runs = [slice(start, None, step) for start in range(step)]
    else:
        runs = _runs(len(x), cells, channels * math.prod(at.kernel) // bands + filters * bands)
    grid = None
    for images in runs:
        count = len(range(len(x))[images])
        grid = grid if grid and grid.count == count else _Grid(count, channels, bands, x, at)
        yield images, grid


def _filters(weight: Any, bands: int, at: Geometry) -> Any:
    """The weights as (group, band * filter, tap * channel)."""
    count, width = len(weight) // at.groups, weight.shape[1]
    return (
        weight.reshape(at.groups, count, width, bands, -1)
        .transpose(0, 3, 1, 4, 2)
        .reshape(at.groups, bands * count, -1)
    )


def _inner_products(a: Any, b: Any) -> Any:
    """a @ b.mT for long rows, in the form that BLAS is fastest at."""
    (groups, height, length), width = a.shape, b.shape[1]
    if _is_traced(a) or 1 in (height, width):
        return a @ b.mT
    if height * width > _FEW_PRODUCTS or length < 4 * _SHORT_ROW:
        return a @ b.mT if height >= width else (b @ a.mT).mT
    rest = length % _SHORT_ROW
    short_a, short_b = (x[..., rest:].reshape(groups, x.shape[1], -1, _SHORT_ROW).swapaxes(1, 2) for x in (a, b))
    return (short_a @ short_b.mT).sum(1) + a[..., :rest] @ b[..., :rest].mT


def conv_forward(x: Any, weight: Any, bias: Any, at: Geometry) -> Any:
    bands = _bands(x, x.shape[1], len(weight), at)
    y, filters = np.empty((len(x), len(weight), *at.positions), x.dtype, like=x), _filters(weight, bands, at)
    for images, grid in _grids(x, len(weight), bands, at):
        products = np.empty((*filters.shape[:2], grid.cells), x.dtype, like=x)
        for span, columns in grid.columns(x[images]):
            np.matmul(filters, columns, out=products[..., span])
        _copy(y[images], grid.collect(products, bias))
    return y


def conv_grad_weight(x: Any, y: Any, at: Geometry) -> Any:
    count, width, taps = y.shape[1] // at.groups, x.shape[1] // at.groups, math.prod(at.kernel)
    filters = np.zeros((at.groups, taps * width, count), x.dtype, like=x)
    for images, grid in _grids(x, y.shape[1], 1, at):
        responses = grid.spread(y[images])
        for span, columns in grid.columns(x[images]):
            filters += _inner_products(columns, _joined(responses, span))
    # One transposition of all three dims would miss the cache.
    return row_major_copy(filters.mT).reshape(y.shape[1], taps, width).mT.copy().reshape(-1, width, *at.kernel)


def conv_grad_input(y: Any, weight: Any, bias: Any, at: Geometry) -> Any:
    x = np.empty((len(y), weight.shape[1] * at.groups, *at.size), y.dtype, like=y)
    bands = _bands(y, x.shape[1], y.shape[1], at, finds_images=True)
    filters = _filters(weight, bands, at)
    product = np.multiply if filters.shape[1] == 1 else np.matmul  # with one filter the same, and much faster
    for images, grid in _grids(x, y.shape[1], bands, at):
        responses = grid.spread(y[images])
        for span in grid.spans:
            grid.add_up(span, product(filters.mT, _joined(responses, span)))
        if bias is not None:
            grid.images += bias.reshape(-1, *[1] * len(grid.shape))
        for pixels, cells in grid.pairs(x[images]):
            _copy(pixels, cells)
    return x
