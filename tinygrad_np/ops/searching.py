"""Finding and counting elements. The shape of many of these results depends on the values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import Op, apply, is_tensor, run, wrap
from .arguments import Dims, Operand, axis, dense, operand, promote_all, public, refuse
from .creation import tensor
from .indexing import take
from .rearrange import broadcast_tensors
from .selection import require_mask, where

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "argwhere", "bincount", "bucketize", "count_nonzero", "isin", "masked_select", "nonzero", "searchsorted", "unique",
]  # fmt: skip


@public
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the nonzero elements: a row for each element, or with `as_tuple` a vector for each dim."""
    return where(input) if as_tuple else argwhere(input)


_argwhere = Op("nonzero", lambda x: dense(np.argwhere(x != 0)))


@public
def argwhere(input: Tensor) -> Tensor:
    """A row of indices for each nonzero element."""
    return apply(_argwhere, input.detach())


@public
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero."""
    return input.bool().sum(dim)


@public
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where `mask` holds."""
    return apply(take.named("masked_select"), *broadcast_tensors(input, require_mask("masked_select", mask)))


def _distinct(x: Any, dim: int | None, inverse: bool, counts: bool) -> list[Any]:
    found = np.unique(x, False, inverse, counts, dim, equal_nan=False)  # type: ignore[call-overload]
    parts = list(found) if inverse or counts else [found]
    if inverse:
        parts[1] = parts[1].reshape(x.shape if dim is None else -1)
    return [dense(part) for part in parts]


@public
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or entries along `dim`, always sorted; on request, where each went and how many."""
    dim = None if dim is None else axis(dim, input._array.ndim)
    parts = tuple(map(wrap, run(_distinct, input._array, dim, return_inverse, return_counts)))
    return parts if len(parts) > 1 else parts[0]


def _tally(x: Any, weights: Any, minlength: int) -> Any:
    counts = np.bincount(x, weights, minlength)
    return counts if weights is None or weights.dtype != np.float32 or not x.size else counts.astype(np.float32)


_bincount, _isin = Op("bincount", _tally), Op("isin", lambda x, among, invert: dense(np.isin(x, among, invert=invert)))


@public
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector of integers, or the sum of its `weights`."""
    if input._array.ndim != 1 or input._array.dtype.kind not in "iu":
        raise RuntimeError(f"bincount() expects a vector of integers, got {input.dtype} of shape {list(input.shape)}")
    return apply(_bincount, input, weights, minlength)


@public
def isin(elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Which of `elements` are among `test_elements`."""
    return apply(_isin, *promote_all(elements, test_elements), invert)


def _insertion_points(rows: Any, values: Any, side: str) -> Any:
    if rows.ndim == 1:
        return rows.searchsorted(values, side)
    found = np.empty(values.shape, np.int64)
    for at in np.ndindex(rows.shape[:-1]):
        found[at] = rows[at].searchsorted(values[at], side)
    return found


_searchsorted = Op("searchsorted", _insertion_points)


@public
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: None = None,
) -> Tensor:
    """Where each value would go in a sorted vector, or in its own row of a batch of them."""
    refuse("searchsorted", sorter=sorter)
    rows, values = promote_all(sorted_sequence, operand(input))
    values = values if is_tensor(values) else tensor(values, dtype=rows.dtype)
    if rows.ndim != 1 and (rows.ndim == 0 or rows.shape[:-1] != values.shape[:-1]):
        raise RuntimeError(f"searchsorted(): rows {list(rows.shape)} don't match values {list(values.shape)}")
    found = apply(_searchsorted, rows, values, side or ("right" if right else "left"))
    return found.int() if out_int32 else found


@public
def bucketize(input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each value, given the sorted boundaries between buckets."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
