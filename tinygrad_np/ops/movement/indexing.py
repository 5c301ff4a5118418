"""Reading parts of a tensor: `x[key]`, and the ops that are special cases of it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Op, TensorBase, apply, is_eager, run, wrap
from ...core.accumulate import SliceGrad
from ...core.arrays import take_from
from ..arguments import axis, public, refuse
from .shape import along

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["chunk", "gather", "index_select", "narrow", "select", "split", "unbind"]

Key = tuple[Any, ...]
_ALL = slice(None)


_slice = Op("slice", lambda x, key: x[key], is_view=True, x=lambda g, key: SliceGrad(g, key))
_select, _split, _unbind = _slice.named("select"), _slice.named("split"), _slice.named("unbind")
_NAMED_BY_PART = {int: _select, type(None): _slice.named("unsqueeze"), type(...): _slice.named("alias")}
_BASIC = {slice, *_NAMED_BY_PART}
take = Op("index", take_from, x=lambda g, *key: SliceGrad(g, key))
_gather, _index_select = take.named("gather"), take.named("index_select")


def _index_part(part: Any) -> Any:
    """One part of a key as an int, a slice, None, an Ellipsis, or a Tensor of indices or booleans."""
    if type(part) is int or part is None or part is ...:
        return part
    if type(part) is slice:
        start, stop, step = part.start, part.stop, part.step
        if step is not None and (step := operator.index(step)) <= 0:
            raise ValueError("step must be greater than zero")
        return slice(
            start if start is None else operator.index(start), stop if stop is None else operator.index(stop), step
        )
    if not isinstance(part, TensorBase):
        array = np.array(part)
        part = wrap(array if array.size or isinstance(part, np.ndarray) else array.astype(np.int64))
    if part._array.dtype == np.uint8:  # PyTorch's old spelling of a mask
        return part != 0
    if part._array.dtype.kind not in "biu":
        raise IndexError(
            f"indices must be integers, slices, None, ... or integer or bool tensors, not {part._array.dtype}"
        )
    is_number = part._array.ndim == 0 and part._array.dtype != bool and is_eager(part._array)  # not under `vmap`
    return operator.index(part) if is_number else part


def _dims_used(part: Any) -> int:
    if isinstance(part, TensorBase) and part._array.dtype == bool:
        return part._array.ndim
    return part is not None and part is not ...


def split_key(key: Any, ndim: int) -> tuple[Key, Key]:
    """A key as two steps: a view, then a pick by tensors. Unlike NumPy, PyTorch applies integers in the first step."""
    if type(key) is list and len(key) < 32 and not all(isinstance(part, int | np.generic) for part in key):
        key = tuple(key)  # PyTorch reads a short list of more than numbers as one index for each dim
    parts = list(map(_index_part, key if isinstance(key, tuple) else (key,)))
    basic: list[Any] = parts
    advanced: list[Any] = []
    if not _BASIC.issuperset(map(type, parts)):
        basic, rest = [], ndim - sum(map(_dims_used, parts))
        for part in parts:
            if isinstance(part, TensorBase):
                basic += [_ALL] * _dims_used(part)
                advanced.append(part)
            else:
                basic.append(part)
                advanced += [_ALL] * (rest if part is ... else type(part) is not int)
        while advanced[-1] is _ALL:
            advanced.pop()
        if rest >= 0 and all(part is ... or part == _ALL for part in basic):
            return (), tuple(advanced)
    return tuple(basic if ... in basic else [*basic, ...]), tuple(advanced)  # with `...`, even one element is a view


def getitem(input: Tensor, key: Any) -> Tensor:
    """input[key]: a view for integers and slices, and a copy for lists, masks and index tensors."""
    if type(key) is int:
        return apply(_select, input, (key, ...))
    if type(key) is slice:
        return apply(_slice, input, (_index_part(key), ...))
    basic, advanced = split_key(key, input._array.ndim)
    if basic:
        for last in reversed(basic):  # PyTorch names the node after the last part that does anything
            if last is not ... and last != _ALL:
                break
        input = apply(_NAMED_BY_PART.get(type(last), _slice), input, basic)
    return apply(take, input, *advanced) if advanced else input


def _sliceable_dim(name: str, input: Tensor, dim: int) -> tuple[int, int]:
    if input._array.ndim == 0:
        raise RuntimeError(f"{name}() cannot be applied to a 0-dim tensor")
    dim = axis(dim, input._array.ndim)
    return dim, input._array.shape[dim]


@public
def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """A view of `length` entries along `dim`, from `start`."""
    dim, size = _sliceable_dim("narrow", input, dim)
    first = operator.index(start)
    if not -size <= first <= size:
        raise IndexError(f"start out of range (expected to be in range of [{-size}, {size}], but got {first})")
    first += size * (first < 0)
    if not 0 <= length <= size - first:
        raise RuntimeError(f"start ({first}) + length ({length}) must lie within the dimension size ({size})")
    return apply(_slice, input, along(dim, slice(first, first + length)))


@public
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of one entry along `dim`."""
    return apply(_select, input, along(axis(dim, input._array.ndim), operator.index(index)))


@public
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views along `dim`: all of one size, but for a shorter last one, or of the listed sizes."""
    dim, size = _sliceable_dim("split", tensor, dim)
    sizes = split_size_or_sections
    op = _split.named("split", "SplitWithSizesBackward0") if isinstance(sizes, Sequence) else _split
    if not isinstance(sizes, Sequence):
        if sizes < (size > 0):
            raise RuntimeError(f"split() expects a positive size for a dimension of size {size}, got {sizes}")
        sizes = [min(sizes, size - start) for start in range(0, size, sizes or 1)] or [0]
    if sum(sizes) != size or min(sizes, default=0) < 0:
        raise RuntimeError(f"split() expects sizes that sum to {size} (the size of dim {dim}), got {list(sizes)}")
    bounds = itertools.pairwise(itertools.accumulate(map(operator.index, sizes), initial=0))
    return tuple(apply(op, tensor, along(dim, slice(*pair))) for pair in bounds)


@public
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views along `dim`, of equal size but for the last."""
    dim, size = _sliceable_dim("chunk", input, dim)
    if chunks <= 0:
        raise RuntimeError(f"chunk() expects `chunks` to be greater than 0, got {chunks}")
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@public
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view of each entry along `dim`."""
    dim = axis(dim, input._array.ndim)
    return tuple(apply(_unbind, input, along(dim, at)) for at in range(input._array.shape[dim]))


def in_range(index: Any, size: int) -> bool:
    # Seen as unsigned, a negative index is huge, so one comparison checks both ends.
    return not np.count_nonzero(index.view(np.uint64 if index.itemsize == 8 else np.uint32) >= size)


def check_range(index: Any, size: int, error: type[Exception], what: str) -> None:
    if not in_range(index, size):
        raise error(f"{what} {index[(index < 0) | (index >= size)][0]} is out of bounds for size {size}")


def check_indices(index: Tensor, size: int, error: type[Exception] = IndexError, what: str = "index") -> None:
    """Refuses indices outside [0, size), for the ops in which a negative one doesn't wrap around."""
    if index._array.dtype not in (np.int64, np.int32):
        raise RuntimeError(f"expected an {what} tensor of dtype int64 or int32, got {index.dtype}; use .long()")
    run(check_range, index._array, size, error, what)


def _positions(size: int, dim: int, ndim: int) -> Any:
    return np.arange(size).reshape((1,) * dim + (size,) + (1,) * (ndim - dim - 1))


def key_along(dim: int, index: Tensor, has_dim: bool = True) -> Key:
    """The key that takes `index` along `dim`, and each element's own position along the other dims."""
    shape = index._array.shape
    others = [wrap(_positions(size, at, len(shape))) for at, size in enumerate(shape) if at != dim or not has_dim]
    return (*others[:dim], index, *others[dim:])


def as_vector(x: Tensor) -> Tensor:
    """`x`, with one dim if it has none."""
    return x if x._array.ndim else x.reshape(1)


@public
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """For dim 0: out[i][j] = input[index[i][j]][j]; and so on for the other dims."""
    refuse("gather", sparse_grad=sparse_grad)
    dim = axis(dim, input._array.ndim)
    if index._array.size == 0:
        return input.reshape(-1)[:0].reshape(index.shape).clone()
    source, picks = as_vector(input), as_vector(index)
    sizes = zip(picks._array.shape, source._array.shape)
    if picks.ndim != source.ndim or any(new > old for at, (new, old) in enumerate(sizes) if at != dim):
        raise RuntimeError(f"gather(): index {list(index.shape)} doesn't fit input {list(input.shape)} along dim {dim}")
    check_indices(picks, source._array.shape[dim], RuntimeError)
    picked = apply(_gather, source, *key_along(dim, picks))
    return picked if index._array.ndim else picked.reshape(())


@public
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The entries along `dim` that `index` lists."""
    if index._array.ndim > 1:
        raise IndexError(f"index_select(): the index must be a vector, got shape {list(index.shape)}")
    dim = axis(dim, input._array.ndim)
    if input._array.ndim == 0:
        return index_select(input.reshape(1), 0, index).reshape(())
    check_indices(index, input._array.shape[dim])
    return apply(_index_select, input, *(_ALL,) * dim, index if index._array.ndim else index.reshape(1))
