"""Counting values by bins. Counts have no gradient."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core import Op, apply, is_tensor
from .arguments import public, require_floating, require_same_dtype, titled

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["histc", "histogram"]


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: Tensor


def _bin_count(bins: int) -> int:
    if bins <= 0:
        raise RuntimeError(f"bins must be > 0, got {bins}")
    return operator.index(bins)


def _ends(x: Any, given: tuple[float, ...] | None, margin: float) -> Any:
    """The outer edges: those given, or else the extremes of `x`. If they are equal, each moves by `margin`."""
    low, high = given or (float(x.min()), float(x.max()))
    if not -np.inf < low <= high < np.inf:
        raise ValueError(f"the range [{low}, {high}] must be finite and in order")
    return np.array([low - margin, high + margin] if low == high else [low, high], x.dtype)


def _count_evenly(x: Any, bins: int, given: tuple[float, ...] | None) -> Any:
    wide = x.astype(np.promote_types(x.dtype, np.float32), copy=False)  # float16 would overflow
    low, high = _ends(wide, given, 1)
    places = np.minimum((wide - low) * bins / ((high - low) or 1), bins - 1)
    places = np.where((wide >= low) & (wide <= high), places, bins)  # one more bin takes what lies outside
    return np.bincount(places.astype(np.int64).reshape(-1), minlength=bins + 1)[:bins].astype(x.dtype)


def _even_edges(x: Any, bins: int, given: tuple[float, ...] | None) -> Any:
    """Measured from the nearer end with a rounded step, as in PyTorch: that decides the bin of a value on an edge."""
    (low, high), at = _ends(x, given, 0.5), np.arange(bins + 1, dtype=np.longdouble)  # to round only once
    step = (high - low) / bins
    return np.where(at < (bins + 1) // 2, low + step * at, high - step * (bins - at)).astype(x.dtype)


def _count_between(x: Any, edges: Any, weight: Any, density: bool) -> Any:
    counts = np.histogram(x, edges, weights=None if weight is None else weight.astype(np.float64))[0]
    return (counts / counts.sum() / np.diff(edges) if density else counts).astype(x.dtype)


_histc, _edges, _histogram = Op("histc", _count_evenly), Op("histogram", _even_edges), Op("histogram", _count_between)


@public
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equal bins from `min` to `max`; if those are equal, from the least element to the greatest."""
    given = None if min == max and input._array.size else (float(min), float(max))
    return apply(_histc, require_floating("histc", input), _bin_count(bins), given)


@public
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """The count, or the sum of `weight`, in each bin, and the edges. `bins` is a number of equal bins, or the edges."""
    require_same_dtype("histogram", require_floating("histogram", input), weight, bins if is_tensor(bins) else None)
    if weight is not None and weight.numel() == input.numel():
        weight = weight.reshape(input.shape)
    if not is_tensor(bins):
        given = tuple(map(float, range)) if range is not None else None if input.numel() else (0.0, 1.0)
        edges = apply(_edges, input, _bin_count(bins), given)
    elif range is not None:
        raise TypeError("histogram() takes a range only with a number of bins, not with their edges")
    elif bins.ndim != 1 or len(bins) < 2:
        raise RuntimeError(f"histogram() expects a vector of two or more edges, got shape {list(bins.shape)}")
    else:
        edges = bins.detach().clone()
    return titled("histogram", Histogram(apply(_histogram, input, edges, weight, density), edges))
