"""Padding and interpolation. With average pooling, they make each output a weighted sum of inputs, dim by dim."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import Op, apply, is_eager
from ...core.arrays import Shape, chunks_of
from ...core.dispatch import Frozen
from ...core.dtypes import NumpyDtype
from ...ops.arguments import apply_wide, cast, integers, refuse, require_floating, require_tensor
from ...ops.elementwise.selection import as_element
from ...ops.movement.shape import along
from .spatial import Sizes, repeated

__all__ = ["interpolate", "pad"]


_MOST_RUNS = 24


class LinearMap(Frozen):
    """A linear map along a dim of `length`: out[i] is the sum of weights[:, i] * x[sources[:, i]].

    Without weights there is one row of sources, which are simply copied.
    """

    def __init__(self, length: int, sources: Any, weights: Any = None) -> None:
        self.length, self.sources, self.weights = length, sources.clip(0, length - 1), weights
        self.matrix = functools.cache(self._matrix)

    @functools.cached_property
    def runs(self) -> list[tuple[slice, slice, Any]]:
        """The same map as a few terms `out[targets] += weights * x[sources]`."""
        weights, found = np.broadcast_to(1 if self.weights is None else self.weights, self.sources.shape), []
        for sources, row in zip(self.sources, weights):
            ways = ([run for at in range(n) for run in _runs(sources, row, at, n)] for n in (1, 2, 4))
            shortest = min(ways, key=len)
            found += shortest
        return found

    def _matrix(self, dtype: NumpyDtype, transposed: bool) -> Any:
        from scipy import sparse  # slow to import

        targets = np.indices(self.sources.shape)[1]
        weights = np.broadcast_to(1 if self.weights is None else self.weights, targets.shape).astype(dtype)
        used = weights != 0  # or an infinity outside a window would make it NaN
        matrix = sparse.csr_array((weights[used], (targets[used], self.sources[used])), (targets.shape[1], self.length))
        return matrix.T.tocsr() if transposed else matrix


def _runs(sources: Any, weights: Any, start: int, period: int) -> Iterator[tuple[slice, slice, Any]]:
    """Among every `period`th target: the stretches of weights that aren't 0, and whose sources rise evenly."""
    while start < len(sources):
        stop, step = start + period, 0
        while stop < len(sources) and weights[start] and weights[stop]:
            if not 0 < (rise := int(sources[stop] - sources[stop - period])) == (step or rise):
                break
            stop, step = stop + period, rise
        if weights[start]:
            targets, first = slice(start, stop, period), int(sources[start])
            yield targets, slice(first, int(sources[stop - period]) + 1, step or 1), weights[targets]
        start = stop


def _apply_maps(x: Any, maps: tuple[LinearMap, ...], transposed: bool) -> Any:
    """Applies a linear map, or its transpose, along each of the last dims."""
    if not is_eager(x) and all(len(each.runs) <= _MOST_RUNS for each in maps):  # NumPy is slow on their short rows
        for dim, each in enumerate(maps, x.ndim - len(maps)):
            size = each.length if transposed else each.sources.shape[1]
            out = np.zeros((*x.shape[:dim], size, *x.shape[dim + 1 :]), x.dtype, like=x)
            for *places, weights in each.runs:
                targets, sources = places[::-1] if transposed else places
                part = out[along(dim, targets)]
                part += x[along(dim, sources)] * weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - dim - 1))
            x = out
        return x
    if not transposed and all(each.weights is None for each in maps):
        for dim, each in enumerate(reversed(maps), 1):
            x = x.take(each.sources[0], -dim)
        return x
    matrices = [each.matrix(x.dtype, transposed) for each in maps]
    size, old = zip(*(matrix.shape for matrix in matrices))
    planes = x.reshape(math.prod(x.shape[: -len(old)]), *old)
    out = np.zeros((len(planes), math.prod(size)), x.dtype)
    for chunk in chunks_of(len(planes) if out.size and x.size else 0, max(math.prod(size), math.prod(old))):
        part = planes[chunk]
        for matrix in reversed(matrices):  # each product moves the last dim to the front
            part = matrix @ part.reshape(-1, matrix.shape[1]).T
        out[chunk] = part.reshape(out.shape[1], -1).T
    return out.reshape(*x.shape[: -len(size)], *size)


_resample: Op = Op("resample", _apply_maps, x=lambda g, maps, transposed: _resample(g, maps, not transposed))


@functools.cache
def spatially_named(op: Op, name: str, dims: int, suffix: str = "") -> Op:
    """`op` under PyTorch's names: avg_pool becomes avg_pool2d and AvgPool2DBackward0."""
    return op.named(f"{name}{dims}d", f"{name.title().replace('_', '')}{dims}D{suffix}Backward0")


def resample(name: str, input: Tensor, maps: Sequence[LinearMap]) -> Tensor:
    return apply_wide(spatially_named(_resample, name, len(maps)), input, tuple(maps), False)


def pad_with(x: Any, pairs: tuple[tuple[int, int], ...], value: Any) -> Any:
    size = [before + n + after for n, (before, after) in zip(x.shape, pairs)]
    kept = x[tuple(slice(max(-before, 0), max(n + after, 0)) for n, (before, after) in zip(x.shape, pairs))]
    out = np.empty(size, x.dtype, like=x)
    out.fill(value)
    out[tuple(slice(max(before, 0), max(before, 0) + n) for n, (before, _) in zip(kept.shape, pairs))] = kept
    return out


_constant_pad: Op = Op(
    "constant_pad_nd", pad_with, x=lambda g, pairs: _constant_pad(g, tuple((-a, -b) for a, b in pairs), 0)
)
_PADDINGS = {"reflect": "reflection_pad", "replicate": "replication_pad", "circular": "circular_pad"}


@functools.lru_cache(maxsize=64)
def _padding(length: int, before: int, after: int, mode: str) -> LinearMap:
    limit = {"reflect": length - 1, "circular": length}.get(mode, math.inf)
    if max(before, after) > limit or length == 0:
        raise RuntimeError(f"a {mode} padding of ({before}, {after}) is too large for a dim of size {length}")
    sources = np.arange(-before, length + after)[None]
    if mode == "reflect":
        sources = length - 1 - abs(length - 1 - abs(sources))
    elif mode == "circular":  # it wraps around what negative padding leaves
        first, last = max(-before, 0), length + min(after, 0)
        sources = (sources - first) % max(last - first, 1) + first
    return LinearMap(length, sources)


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pads the last dim by pad[0] before and pad[1] after, the dim before it by the next two, and so on.

    The modes are "constant", "reflect", "replicate" and "circular". A negative amount crops.
    """
    shape, amounts = require_tensor("pad", input)._array.shape, integers((pad,))
    pairs = tuple(zip(amounts[-2::-2], amounts[::-2]))
    spare = len(shape) - len(pairs)
    if len(amounts) % 2 or spare < 0 or any(n + sum(pair) < 0 for n, pair in zip(shape[spare:], pairs)):
        raise RuntimeError(f"pad() takes two amounts for each padded dim; {amounts} doesn't fit shape {list(shape)}")
    if mode == "constant":
        return apply(_constant_pad, input, ((0, 0),) * spare + pairs, as_element(value or 0, input._array.dtype))
    if mode not in _PADDINGS or spare not in (1, 2) or not pairs:
        raise NotImplementedError(f"pad() has no mode {mode!r} for {len(pairs)} of the dims of shape {list(shape)}")
    if value:
        raise RuntimeError(f'Padding mode "{mode}" doesn\'t take in value argument')
    return resample(_PADDINGS[mode], input, [_padding(n, *pair, mode) for n, pair in zip(shape[spare:], pairs)])


def adaptive_windows(length: int, size: int) -> tuple[Any, Any]:
    """`size` windows that cover `length` evenly: a column of sources for each, and which of them are inside it."""
    edges = np.arange(size + 1) * length
    starts, ends = edges[:-1] // max(size, 1), -(-edges[1:] // max(size, 1))
    sources = starts + np.arange((ends - starts).max(initial=1))[:, None]
    return sources, sources < ends


@functools.lru_cache(maxsize=64)
def adaptive_average(length: int, size: int) -> LinearMap:
    sources, inside = adaptive_windows(length, size)
    return LinearMap(length, sources, inside / inside.sum(0))


def _cubic(distance: Any, a: float = -0.75) -> Any:
    """Keys' cubic convolution kernel, up to a distance of 2."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, a * (((distance - 5) * distance + 8) * distance - 4))


@functools.lru_cache(maxsize=64)
def _interpolation(length: int, size: int, scale: float | None, mode: str, corners: bool) -> LinearMap:
    step, targets = 1 / scale if scale else length / size, np.arange(size)
    if mode.startswith("nearest"):  # PyTorch rounds these in single precision
        centres = (targets + 0.5 * (mode != "nearest")).astype(np.float32) * np.float32(step)
        return LinearMap(length, centres.astype(np.int64)[None])
    centres = targets * ((length - 1) / max(size - 1, 1)) if corners else (targets + 0.5) * step - 0.5
    if size == length and mode != "bicubic":
        centres = targets * 1.0
    reach = 2 if mode == "bicubic" else 1
    sources = np.floor(centres).astype(np.int64) + np.arange(1 - reach, 1 + reach)[:, None]
    distance = abs(sources - centres)
    return LinearMap(length, sources, _cubic(distance) if mode == "bicubic" else 1 - distance)


_SMOOTH_MODE_DIMS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def _target_size(old: Shape, size: Sizes | None, scale_factor: Any) -> tuple[Shape, tuple[Any, ...]]:
    if (size is None) == (scale_factor is None):
        raise ValueError("exactly one of size and scale_factor should be defined")
    given = repeated(scale_factor if size is None else size, len(old))
    if len(given) != len(old):
        raise ValueError(f"Input and output must have the same number of spatial dimensions, got {old} and {given}")
    new = integers(given) if scale_factor is None else tuple(int(n * float(scale)) for n, scale in zip(old, given))
    if min(old + new) < 1:
        raise RuntimeError(f"Input and output sizes should be greater than 0, but got {old} and {new}")
    return new, (None,) * len(old) if scale_factor is None else tuple(map(float, given))


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dims after the batch and the channels.

    The modes are "nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic" and "trilinear".
    """
    refuse("interpolate", antialias=antialias)
    old = require_tensor("interpolate", input)._array.shape[2:]
    copies = mode in ("nearest", "nearest-exact")
    if len(old) not in ((1, 2, 3) if copies or mode == "area" else (_SMOOTH_MODE_DIMS.get(mode),)):
        raise NotImplementedError(f"interpolate() has no mode {mode!r} for an input of shape {list(input.shape)}")
    if align_corners is not None and mode not in _SMOOTH_MODE_DIMS:
        raise ValueError(f"align_corners can only be set with the modes {', '.join(_SMOOTH_MODE_DIMS)}")
    if recompute_scale_factor and size is not None:
        raise ValueError("recompute_scale_factor is not meaningful with an explicit size.")
    new, scales = _target_size(old, size, scale_factor)
    if input._array.dtype == np.uint8 and not copies:
        smooth = interpolate(input.float(), size, scale_factor, mode, align_corners, recompute_scale_factor)
        return cast(smooth.round().clamp(0, 255), input._array.dtype)
    if not copies:
        require_floating("interpolate", input)
    if mode == "area":
        return resample("adaptive_avg_pool", input, list(map(adaptive_average, old, new)))
    if mode == "nearest" and len(old) == 2 and sum(new) <= 128:  # on small images PyTorch snaps to 1x and 2x
        scales = tuple(None if n in (length, 2 * length) else scale for length, n, scale in zip(old, new, scales))
    maps = [
        _interpolation(length, n, None if recompute_scale_factor else scale, mode, bool(align_corners))
        for length, n, scale in zip(old, new, scales)
    ]
    return resample(f"upsample_{mode.replace('-', '_')}", input, maps)
