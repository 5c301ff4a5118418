"""Sorting and searching: order statistics, and ops whose result has a size that depends on the data."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..core import Op, apply, is_eager, is_tensor, run, wrap
from ..core.arrays import as_contiguous
from .arguments import Dims, Operand, axis, operand, promote_all, public, refuse, require_floating, require_same_dtype
from .creation import tensor
from .elementwise.selection import require_mask, where
from .movement.indexing import take
from .movement.rearrange import broadcast_tensors
from .reduce.reduction import ValuesAndIndices, pick, share_among_ties

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "argsort", "argwhere", "bincount", "bucketize", "count_nonzero", "isin", "kthvalue", "masked_select", "median",
    "nonzero", "quantile", "searchsorted", "sort", "topk", "unique",
]  # fmt: skip


def _stable_order(x: Any) -> Any:
    """The indices that sort the last dim, with equal values in their first order."""
    if not is_eager(x) or x.dtype != np.float32 or not 1024 < x.size < 2**32:
        return x.argsort(-1, kind="stable")
    # NumPy's plain sort is vectorised and its stable one is not, so sort words made of a value and its position.
    bits = (x + 0).view(np.int32)  # adding 0 turns -0.0 into 0.0
    ranks = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # integers in the order of the floats
    ranks[x != x] = 0x7FFFFFFF
    words = np.left_shift(ranks, 32, dtype=np.int64, order="C")
    words |= np.arange(x.shape[-1])
    words.sort()
    words &= 0xFFFFFFFF
    return words


def _few_largest(rows: Any, count: int) -> Any:
    """Knocks out the largest value `count` times, since argmax is vectorised. None if a row runs down to -inf."""
    rest = rows.copy().reshape(-1, rows.shape[-1])
    each_row, found = np.arange(len(rest)), []
    for _ in range(count):
        found.append(rest.argmax(1))
        if (rest[each_row, found[-1]] == -np.inf).any():
            return None
        rest[each_row, found[-1]] = -np.inf
    return np.stack(found, 1).reshape(*rows.shape[:-1], count)


def _first_in_order(x: Any, dim: int, descending: bool, count: int) -> Any:
    """The indices of the first `count` values in sorted order."""
    rows = x.swapaxes(dim, -1)
    size, candidates = rows.shape[-1], None
    few_of_many = is_eager(x) and descending and 0 < count <= 8 and size >= 64 and x.dtype.kind == "f"
    if few_of_many and (order := _few_largest(rows, count)) is not None:
        return as_contiguous(order.swapaxes(dim, -1))
    if 0 < count < size // 8:
        split = rows.argpartition(size - count if descending else count - 1)
        candidates = np.sort(split[..., -count:] if descending else split[..., :count])
        rows = np.take_along_axis(rows, candidates, -1)
    order = rows.shape[-1] - 1 - _stable_order(rows[..., ::-1])[..., ::-1] if descending else _stable_order(rows)
    order = order[..., :count] if candidates is None else np.take_along_axis(candidates, order, -1)
    return as_contiguous(order.swapaxes(dim, -1))


_argsort = Op("argsort", _first_in_order)


def _order(x: Tensor, dim: int, descending: bool, count: int | None = None) -> Tensor:
    dim = axis(dim, x._array.ndim)
    if x._array.ndim == 0:
        return tensor(0)
    return apply(_argsort, x, dim, descending, x._array.shape[dim] if count is None else count)


def _length(x: Tensor, dim: int) -> int:
    return (x._array.shape or (1,))[axis(dim, x._array.ndim)]


@public
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    """The indices that sort along `dim`. Equal values always keep their order."""
    return _order(input, dim, descending)


@public
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> ValuesAndIndices:
    """The sorted values along `dim`, and where they came from. Equal values always keep their order."""
    return pick("sort", input, dim, _order(input, dim, descending), True, "SortBackward1" if stable else None)


@public
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The `k` largest or smallest values along `dim`, always in order, and their indices."""
    k = operator.index(k)
    if not 0 <= k <= _length(input, dim):
        raise RuntimeError(f"selected index k out of range: k is {k}, and dim {dim} has size {_length(input, dim)}")
    if k == 1 and largest:
        return pick("topk", input, dim, input.argmax(dim, True), True)
    return pick("topk", input, dim, _order(input, dim, largest, k), True)


def _kth_index(x: Tensor, k: int, dim: int, keepdim: bool) -> Tensor:
    if not 1 <= k <= _length(x, dim):
        error = RuntimeError if _length(x, dim) else IndexError
        raise error(f"there is no value number {k} along dim {dim} of a tensor of shape {list(x.shape)}")
    order = _order(x, dim, False, k)
    if x._array.ndim == 0:
        return order
    return (order.narrow(dim, k - 1, 1) if keepdim else order.select(dim, k - 1)).contiguous()


@public
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The k-th smallest value along `dim`, counting from 1, and its index."""
    return pick("kthvalue", input, dim, _kth_index(input, k, dim, keepdim), keepdim)


def _middle(x: Any) -> Any:
    if x.size == 0 or (x != x).any():
        return np.array(np.nan).astype(x.dtype)
    return np.partition(x, (x.size - 1) // 2, axis=None)[(x.size - 1) // 2]


_median = Op("median", _middle, x=lambda g, x, out: share_among_ties(g, x, out, tuple(range(x.ndim))))


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@public
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value, or the lower of two; along a dim, with its index. A NaN makes it NaN."""
    if dim is None:
        return apply(_median, input)
    middle, missing = _kth_index(input, (_length(input, dim) + 1) // 2, dim, keepdim), input.isnan()
    indices = missing.argmax(dim, keepdim).where(missing.any(dim, keepdim), middle)
    return pick("median", input, dim, indices, keepdim, "MedianBackward1")


@public
def quantile(
    input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The value below which the fraction `q` of the elements lie. A vector of fractions adds a first dim."""
    if interpolation not in ("linear", "lower", "higher", "midpoint", "nearest"):
        raise RuntimeError(f"quantile() has no interpolation {interpolation!r}")
    q = q if is_tensor(q) else tensor(float(q), dtype=input.dtype)
    require_same_dtype("quantile", require_floating("quantile", input), q)
    if input._array.size == 0 or q.ndim > 1 or not ((q >= 0) & (q <= 1)).all():
        raise RuntimeError(f"quantile() expects a non-empty input, and a number or vector q in [0, 1], got q={q}")
    rows = input.reshape(-1) if dim is None or input.ndim == 0 else input.movedim(dim, -1)
    rows, last = sort(rows).values, rows.shape[-1] - 1
    ranks = (q.reshape(-1) * last).masked_fill(rows[..., -1:].isnan(), last)
    below, above = ranks.floor(), ranks.ceil()
    if interpolation in ("linear", "midpoint"):
        weight = ranks - below.detach() if interpolation == "linear" else 0.5
        found = rows.gather(-1, below.long()).lerp(rows.gather(-1, above.long()), weight)
    else:
        found = rows.gather(-1, {"lower": below, "higher": above, "nearest": ranks.round()}[interpolation].long())
    shape = list(rows.shape[:-1])
    if keepdim:
        shape = [1 if dim is None or at == axis(dim, input.ndim) else size for at, size in enumerate(input.shape)]
    return found.movedim(-1, 0).contiguous().reshape(*q.shape, *shape)


@public
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the nonzero elements: a row for each element, or with `as_tuple` a vector for each dim."""
    return where(input) if as_tuple else argwhere(input)


_argwhere = Op("nonzero", lambda x: as_contiguous(np.argwhere(x != 0)))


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
    return [as_contiguous(part) for part in parts]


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


_bincount = Op("bincount", _tally)
_isin = Op("isin", lambda x, among, invert: as_contiguous(np.isin(x, among, invert=invert)))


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
