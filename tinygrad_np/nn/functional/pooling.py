"""Pooling. Along each dim, the windows are a table with a column of input positions for each output."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import Op, apply, run, state, wrap
from ...core.arrays import CACHE_ELEMENTS, Shape, chunks_of
from ...core.dispatch import in_numpy
from ...ops.arguments import cast, require_floating, variant
from .resampling import LinearMap, adaptive_average, adaptive_windows, pad_with, resample, spatially_named
from .spatial import Sizes, per_dim, repeated, spatial_size

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d", "avg_pool1d",
    "avg_pool2d", "max_pool1d", "max_pool2d",
]  # fmt: skip

OutputSize = int | Sequence[int | None]  # None keeps the input's size
Settings = tuple[tuple[Any, ...], ...]  # for each dim, the arguments of a function that gives its windows
_MOST_SLICES = 49


def _sliding_windows(length: int, kernel: int, stride: int, padding: int, dilation: int, ceil_mode: bool) -> Any:
    """A column of sources for each window, and which of them are inside the input."""
    span = (kernel - 1) * dilation + 1
    if padding > kernel // 2:
        raise RuntimeError(f"pad should be at most half of the kernel size, but got pad={padding} and size={kernel}")
    count = (length + 2 * padding - span + (stride - 1) * ceil_mode) // stride + 1
    count -= ceil_mode and (count - 1) * stride >= length + padding  # no window starts after the input
    if count < 1:
        raise RuntimeError(f"Output size is too small: a window of {span} on a size of {length}, padded by {padding}")
    sources = np.arange(count) * stride - padding + np.arange(0, span, dilation)[:, None]
    return sources, (sources >= 0) & (sources < length)


def _sliding(
    size: Shape, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> Settings:
    """The arguments of `_sliding_windows` for each dim."""
    dims = len(size)
    kernel = per_dim("kernel_size", kernel_size, dims, 1)
    stride = kernel if stride is None or not repeated(stride, 1) else per_dim("stride", stride, dims, 1)
    settings = kernel, stride, per_dim("padding", padding, dims, 0), per_dim("dilation", dilation, dims, 1)
    return tuple(zip(size, *settings, [bool(ceil_mode)] * dims))


def _adaptive(size: Shape, output_size: OutputSize) -> tuple[tuple[int, int], ...]:
    """The arguments of `adaptive_windows` for each dim."""
    wanted = repeated(output_size, len(size))
    if len(wanted) != len(size):
        raise RuntimeError(f"output_size must have {len(size)} entries, got {output_size}")
    filled = [old if new is None else new for old, new in zip(size, wanted)]
    return tuple(zip(size, per_dim("output_size", filled, len(size), 0)))


# Maximum


@functools.lru_cache(maxsize=16)
def _window_table(windows: Any, settings: Settings) -> Any:
    """(tap, *output): the indices in a flattened plane that each window holds. Padding repeats one of the others."""
    table = np.zeros(1, np.int64)
    for each in settings:
        sources, inside = windows(*each)
        first = np.take_along_axis(sources, inside.argmax(0)[None], 0).clip(0, each[0] - 1)
        table = np.moveaxis(np.add.outer(table * each[0], np.where(inside, sources, first)), -2, 1)
        table = table.reshape(len(table) * len(sources), *table.shape[2:])
    return table


def _taps_by_table(planes: Any, windows: Any, settings: Settings) -> Iterator[tuple[Any, ...]]:
    """For each chunk of planes: stacks of what its windows hold, of how far each index is from an end, and that end."""
    area = math.prod(planes.shape[1:])
    for chunk in chunks_of(len(planes), _window_table(windows, settings).size, CACHE_ELEMENTS // 2):
        indices, ranks = _chunk_table(windows, settings, chunk.stop - chunk.start)
        values = planes[chunk].take(indices, mode="wrap")  # they are in range, and this mode is the fastest
        yield chunk, [values], [ranks], np.int64(chunk.stop * area)


def _taps_by_slices(planes: Any, windows: Any, settings: Settings) -> Iterator[tuple[Any, ...]]:
    """The same with a strided slice for each tap. NumPy is slow on their short rows, but they compile to one loop."""
    table, area = _window_table(windows, settings), math.prod(planes.shape[1:])
    pads, slices = [], []
    for count, (length, kernel, stride, padding, dilation, _) in zip(table.shape[1:], settings):
        reach = (count - 1) * stride + 1
        pads.append((padding, max(reach + (kernel - 1) * dilation - padding - length, 0)))
        slices.append([slice(tap * dilation, tap * dilation + reach, stride) for tap in range(kernel)])
    padded = pad_with(planes, ((0, 0), *pads), -np.inf) if np.any(pads) else planes
    ends = np.arange(1, len(planes) + 1).reshape(-1, *[1] * len(settings)) * area
    ranks = (area - table[:, None, None]).astype(np.promote_types(np.min_scalar_type(area), np.uint32))
    yield slice(None), [padded[(None, ..., *tap)] for tap in itertools.product(*slices)], ranks, ends


def _maximum(stacks: Iterable[Any]) -> Any:
    return functools.reduce(np.maximum, map(np.maximum.reduce, stacks))


def _max_and_argmax(x: Any, windows: Any, settings: Settings, locate: bool) -> tuple[Any, Any]:
    """Each window's largest value, or NaN. With `locate`, also where it first occurs in the flattened `x`."""
    (taps, *size), dims = _window_table(windows, settings).shape, len(settings)
    planes = x.reshape(-1, *x.shape[-dims:])
    by_slices = not in_numpy(x) and windows is _sliding_windows and taps <= _MOST_SLICES and x.dtype.kind == "f"
    out = np.empty_like(x, order="C", shape=(len(planes), *size))
    indices = np.empty_like(out, np.int64) if locate else None
    for chunk, stacks, ranks, end in (_taps_by_slices if by_slices else _taps_by_table)(planes, windows, settings):
        maxima = _maximum(stacks)
        out[chunk] = maxima.reshape(-1, *size)
        if indices is not None:
            has_nan = not in_numpy(x) or np.isnan(maxima).any()
            wins = [(each == maxima) | (each != each) if has_nan else each == maxima for each in stacks]
            np.subtract(end, _maximum(map(operator.mul, wins, ranks)), out=indices[chunk].reshape(maxima.shape))
    shape = (*x.shape[:-dims], *size)
    return out.reshape(shape), None if indices is None else indices.reshape(shape)


@functools.lru_cache(maxsize=16)
def _chunk_table(windows: Any, settings: Settings, planes: int) -> tuple[Any, Any]:
    """The table for several planes in a row, as (tap, output); and how far from their end each index lies."""
    table, area = _window_table(windows, settings), math.prod(each[0] for each in settings)
    indices = (table.reshape(len(table), 1, -1) + np.arange(planes)[:, None] * area).reshape(len(table), -1)
    return indices, (planes * area - indices).astype(np.min_scalar_type(planes * area))


def _scatter(values: Any, indices: Any, size: Shape) -> Any:
    out = np.zeros(size, values.dtype, like=values[...])
    np.add.at(out.reshape(-1), indices.reshape(-1), values.reshape(-1))
    return out


_take: Op = Op(
    "take", lambda x, indices: x.take(indices, mode="wrap"), x=lambda g, indices, shape: _unpool(g, indices, shape)
)
_unpool: Op = Op("max_unpool", _scatter, values=lambda g, indices: _take(g, indices))
_max_pool_op = Op("max_pool", lambda x, indices, maxima: maxima, x=_take.rules["x"])  # `_take`, with its result at hand


def _pool_max(op: Op, input: Tensor, windows: Any, settings: Any, return_indices: bool) -> Any:
    locate = return_indices or (input.requires_grad and state.grad_enabled)
    maxima, indices = run(_max_and_argmax, input._array, windows, settings, locate)
    out = apply(op, input, wrap(indices) if locate else None, wrap(maxima))
    return (out, wrap(indices) % math.prod(each[0] for each in settings)) if return_indices else out


def _max_pool(
    dims: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    op = spatially_named(_max_pool_op, "max_pool", dims, "WithIndices")
    windows = _sliding(spatial_size(op.name, input, dims), kernel_size, stride, padding, dilation, ceil_mode)
    return _pool_max(op, input, _sliding_windows, windows, return_indices)


def _adaptive_max_pool(dims: int, input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    op = spatially_named(_max_pool_op, "adaptive_max_pool", dims)
    windows = _adaptive(spatial_size(op.name, input, dims), output_size)
    return _pool_max(op, input, adaptive_windows, windows, return_indices)


max_pool1d = variant("max_pool1d", _max_pool, 1, "The maximum of each window of (N, C, L). A tie goes to the first.")
max_pool2d = variant("max_pool2d", _max_pool, 2, "The maximum of each window of (N, C, H, W). A tie goes to the first.")
adaptive_max_pool1d = variant("adaptive_max_pool1d", _adaptive_max_pool, 1, "`max_pool1d` to a given size.")
adaptive_max_pool2d = variant("adaptive_max_pool2d", _adaptive_max_pool, 2, "`max_pool2d` to a given size.")

# Average


@functools.lru_cache(maxsize=64)
def _sliding_average(settings: tuple[Any, ...], count_include_pad: bool, divisor: int | None) -> LinearMap:
    (sources, inside), (length, _, _, padding, *_) = _sliding_windows(*settings), settings
    counted = sources < length + padding if count_include_pad else inside
    return LinearMap(length, sources, inside / (divisor or counted.sum(0)))


def _avg_pool(
    dims: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    if divisor_override == 0:
        raise RuntimeError("divisor must be not zero")
    windows = _sliding(spatial_size(f"avg_pool{dims}d", input, dims), kernel_size, stride, padding, 1, ceil_mode)
    divisors = [divisor_override, *[divisor_override and 1] * (dims - 1)]
    maps = [_sliding_average(each, count_include_pad, by) for each, by in zip(windows, divisors)]
    if input.is_floating_point():
        return resample("avg_pool", input, maps)
    # Integers are truncated, but three thirds must make a whole.
    return cast(resample("avg_pool", input.double(), maps).round(decimals=6), input._array.dtype)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (N, C, L) signals."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def _adaptive_avg_pool(dims: int, input: Tensor, output_size: OutputSize) -> Tensor:
    name = f"adaptive_avg_pool{dims}d"
    windows = _adaptive(spatial_size(name, input, dims), output_size)
    if input.numel():
        require_floating(name, input)
    if all(size == 1 for _, size in windows):
        return input.mean(tuple(range(-dims, 0)), keepdim=True)
    return resample("adaptive_avg_pool", input, [adaptive_average(*each) for each in windows])


avg_pool2d = variant("avg_pool2d", _avg_pool, 2, "The mean of each window of (N, C, H, W) images.")
adaptive_avg_pool1d = variant("adaptive_avg_pool1d", _adaptive_avg_pool, 1, "`avg_pool1d` to a given size.")
adaptive_avg_pool2d = variant("adaptive_avg_pool2d", _adaptive_avg_pool, 2, "`avg_pool2d` to a given size.")
