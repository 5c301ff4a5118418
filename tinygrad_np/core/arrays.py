"""Array routines for the cases that NumPy's own are slow at. Each gives what the plain NumPy call would."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .dispatch import is_eager
from .dtypes import NumpyDtype

Shape = tuple[int, ...]
LARGE = 4096  # from this many elements on, a few more calls cost less than a slow loop
SHORT = 256  # this many float32 terms, added one after another as BLAS may do, are off by a few parts in a million
SHORT_ROW = 8 * SHORT  # as good along contiguous memory, where each lane of a vector keeps a sum of its own
CACHE_ELEMENTS = 2**17  # what a kernel works on at a time, so that its temporaries stay in the processor's cache
CHUNK = 2**16  # elements whose arrays stay in the cache from one NumPy call to the next
_ALL = slice(None)

# glibc returns large freed blocks to the system, so each large temporary would fault its pages in anew, which takes
# longer than the arithmetic. It keeps blocks up to the size of the largest yet freed (at most 32 MiB): free one now.
np.empty(2**25 - 2**16, np.uint8)


def row_major_copy(x: Any) -> Any:
    """x.copy(). A large transpose goes in strips, which stay in the cache."""
    if not is_eager(x) or x.size < 2**17 or x.shape[-1] < 256 or x.strides[-1] < 1024:
        return x.copy()
    out = np.empty(x.shape, x.dtype)
    for start in range(0, x.shape[-1], 32):
        out[..., start : start + 32] = x[..., start : start + 32]
    return out


def chunks_of(count: int, each: int, budget: int = CACHE_ELEMENTS) -> list[slice]:
    """Splits `count` items of `each` elements into chunks of about `budget` elements."""
    step = max(budget // max(each, 1), 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def own_copy(x: Any) -> Any:
    return row_major_copy(x[...])  # the index turns a NumPy scalar into an array


def as_contiguous(x: Any) -> Any:
    """`x` laid out row by row. PyTorch's results are, and `view` relies on it; NumPy's follow their inputs."""
    return row_major_copy(x) if isinstance(x, np.ndarray) and not x.flags.c_contiguous else x


def repeats_elements(x: Any) -> bool:
    """Whether several elements of an array lie at one address, as after `expand`."""
    return 0 in x.strides and x.size > 0 and any(step == 0 and size > 1 for step, size in zip(x.strides, x.shape))


def astype(x: Any, target: NumpyDtype) -> Any:
    return x.astype(target, order="C" if repeats_elements(x) else "K")


@functools.lru_cache(maxsize=256)
def kept_shape(shape: Shape, dims: Shape) -> Shape:
    """The shape after reducing `dims` to size 1."""
    return tuple(1 if at in dims else size for at, size in enumerate(shape))


@functools.lru_cache(maxsize=256)
def count(shape: Shape, dims: Shape) -> int:
    """How many elements each result combines."""
    return math.prod([shape[at] for at in dims])


@functools.lru_cache(maxsize=256)
def _ones_for(shape: Shape, dims: Shape, keepdim: bool, dtype: NumpyDtype) -> Any:
    """The ones that sum a matrix along one short dim, in a product; None for any other sum."""
    if len(shape) != 2 or len(dims) != 1 or dtype.char not in "fd" or shape[dims[0]] > SHORT_ROW:
        return None
    return np.ones(kept_shape(shape[::-1], dims) if keepdim else shape[dims[0]], dtype)


def sum_over(x: Any, dims: Shape, keepdim: bool) -> Any:
    """x.sum(dims), to float32's full accuracy in any layout."""
    ones = _ones_for(x.shape, dims, keepdim, x.dtype)
    # BLAS is several times faster than a reduction over short rows.
    if ones is not None and (ones.size <= SHORT or (is_eager(x) and x.strides[dims[0]] == x.itemsize)):
        return x.dot(ones) if dims[0] else ones.dot(x) if is_eager(x) else np.dot(ones, x)
    if x.size > SHORT or x.dtype.char == "e":
        # NumPy adds pairwise, and so accurately, only along contiguous memory.
        pairwise = x.flags.c_contiguous and dims == tuple(range(x.ndim - len(dims), x.ndim))
        limit = SHORT if is_eager(x) else SHORT_ROW  # up to here, the compiler has a quicker way
        is_long = not pairwise and count(x.shape, dims) > limit
        is_plain = is_eager(x) and x.dtype.char in "fd" and x.flags.c_contiguous
        if is_plain and dims and (is_long or x.size >= 4 * LARGE):
            out = _sum_by_products(x, dims)
            return out if keepdim else out.squeeze(dims).copy()
        if x.dtype.char == "e" or (x.dtype.char == "f" and is_long):
            return x.sum(dims, np.float64, keepdims=keepdim).astype(x.dtype, order="C")
    return as_contiguous(np.add.reduce(x, dims, x.dtype, keepdims=keepdim))  # type: ignore[call-overload]


def _sum_by_products(x: Any, dims: tuple[int, ...]) -> Any:
    """x.sum(dims, keepdims=True) of contiguous floats, as products with ones, for each run of neighbouring dims."""
    pending = list(dims)
    while pending:
        start = stop = pending.pop()
        while pending and pending[-1] == start - 1:
            start = pending.pop()
        before, after = x.shape[:start], x.shape[stop + 1 :]
        x = _sum_middle(x.reshape(math.prod(before), -1, math.prod(after)))
        x = x.reshape(*before, *[1] * (stop + 1 - start), *after)
    return x


def _sum_middle(x: Any) -> Any:
    before, terms, after = x.shape
    if terms <= (SHORT_ROW if after == 1 else SHORT):
        return _ones_times(x)
    while terms > 32:  # sums of short sums stay accurate: one product adds 32 slabs
        whole = terms - terms % 32
        partial = _ones_times(x[:, :whole].reshape(before, 32, -1)).reshape(before, -1, after)
        if whole < terms:
            partial[:, 0] += _ones_times(x[:, whole:])
        x, terms = partial, whole // 32
    return _ones_times(x)


@functools.lru_cache(maxsize=64)
def _ones(length: int, dtype: np.dtype[Any]) -> Any:
    return np.ones(length, dtype)


def _ones_times(x: Any) -> Any:
    ones = _ones(x.shape[-2], x.dtype)
    return (x[..., 0] @ ones)[..., None] if x.shape[-1] == 1 else ones @ x


def accumulate(ufunc: np.ufunc, x: Any, dim: int, working: Any) -> Any:
    """ufunc.accumulate(x, dim) in the `working` dtype. NumPy pays for each line, so many lines go side by side."""
    length = x.shape[dim]
    if not is_eager(x) or not 0 < 256 * length <= x.size or (dim == x.ndim - 1 and length > 16):
        return ufunc.accumulate(x, dim, working).astype(x.dtype, "C", copy=False)
    out = np.empty(x.shape, x.dtype)
    sources, targets = np.moveaxis(x, dim, 0), np.moveaxis(out, dim, 0)
    targets[0] = so_far = sources[0].astype(working)
    for at in range(1, length):
        targets[at] = ufunc(so_far, sources[at], out=so_far)
    return out


def _as_rows(x: Any, key: tuple[Any, ...]) -> tuple[Any, Any, tuple[int, ...]] | None:
    """For a key of whole dims and then index arrays: `x` as (before, rows, after), the rows, and x[key].shape."""
    if not is_eager(x) or not x.flags.c_contiguous or not x.size or not 0 < len(key) <= x.ndim:
        return None
    first = next((at for at, part in enumerate(key) if type(part) is not slice or part != _ALL), 0)
    rows: Any = None
    for part, size in zip(key[first:], x.shape[first:]):
        if not is_eager(part) or part.dtype.kind != "i" or not part.size:
            return None
        part = part.astype(np.int64, copy=False)
        if part.view(np.uint64).max() >= size:  # negative or out of range: NumPy knows what to do
            return None
        rows = part if rows is None else rows * size + part
    before, after = x.shape[:first], x.shape[len(key) :]
    return x.reshape(math.prod(before), -1, math.prod(after)), rows.reshape(-1), (*before, *rows.shape, *after)


def _is_large(x: Any, key: tuple[Any, ...]) -> bool:
    """False for a key that picks only a few elements."""
    return any(x.size >= LARGE if type(part) is slice else getattr(part, "size", 0) >= LARGE // 4 for part in key)


def take_from(x: Any, *key: Any) -> Any:
    """x[key] for index arrays, laid out row by row."""
    if len(key) == 1 and key[0].dtype != bool and x.flags.c_contiguous:
        return x.take(key[0], axis=0)
    if _is_large(x, key) and (found := _as_rows(x, key)):
        table, rows, shape = found
        return table.take(rows, 1, mode="clip").reshape(shape)  # the rows are checked, and "clip" is faster
    out = x[key]
    return out if out.flags.c_contiguous else out.copy()


def add_into(x: Any, values: Any, *key: Any) -> Any:
    """x[key] += values, where an index that repeats counts each time."""
    if not any(isinstance(part, np.ndarray) and part.dtype != bool for part in key):
        x[key] += values
    elif values.size >= 128 and (found := _as_rows(x, key)) and values.shape == found[2]:
        _add_rows(found[0], found[1], values)
    else:
        np.add.at(x, key, values)
    return x


def _add_rows(table: Any, rows: Any, values: Any) -> None:
    before, count, width = table.shape
    if before == 1 and width >= 16 and values.size >= 2**18 and table.dtype.char in "fd":
        from scipy import sparse  # its import takes 0.1 s and 12 MB, which less work would not repay

        # A product with a matrix that has a single 1 in each column adds whole rows at a time.
        touched, rows = np.unique(rows, return_inverse=True) if count > len(rows) else (_ALL, rows)
        one_hot = sparse.csc_array((np.ones(len(rows), table.dtype), rows, np.arange(len(rows) + 1)))
        sums = one_hot @ values.reshape(-1, width)
        table[0, slice(len(sums)) if touched is _ALL else touched] += sums
        return
    if before > 1:  # np.add.at is fast only on flat arrays
        rows = np.arange(0, before * count, count)[:, None] + rows
    if width % 2 == 0 and table.dtype.char in "fd":  # as complex numbers, two elements share an index
        pair, width = table.dtype.char.upper(), width // 2
        table, values = table.view(pair), np.ascontiguousarray(values, table.dtype).ravel().view(pair)
    if width > 1:
        rows = rows[..., None] * width + np.arange(width)
    np.add.at(table.reshape(-1), rows.reshape(-1), values.reshape(-1))
