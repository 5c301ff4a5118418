"""Ops that rearrange elements. Most return views."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, alias, apply, identity, is_eager
from ...core.arrays import Shape, as_contiguous, repeats_elements, row_major_copy
from ...core.dtypes import to_numpy_dtype
from ..arguments import Dims, axes, axis, integers, promote_all, public

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["cat", "clone", "flatten", "flip", "permute", "reshape", "squeeze", "stack", "t", "transpose", "unsqueeze"]

new_shape = Op(
    "reshape",
    lambda x, size: x.reshape(size),
    grad_fn="ViewBackward0",
    is_view="if possible",
    x=lambda g, shape: g.reshape(shape),
)
_squeeze, _unsqueeze = new_shape.named("squeeze"), new_shape.named("unsqueeze")
_squeeze_dim, _squeeze_dims = (new_shape.named("squeeze", f"SqueezeBackward{number}") for number in (1, 2))
permute_axes: Op = Op(
    "permute",
    lambda x, dims: x.transpose(dims),
    is_view=True,
    x=lambda g, dims: permute_axes(g, tuple(map(dims.index, range(len(dims))))),
)
_transpose, _t = permute_axes.named("transpose"), permute_axes.named("t")


def _broadcast(x: Any, size: Shape) -> Any:
    expanded = np.broadcast_to(x, size)
    expanded.flags.writeable = x.flags.writeable  # a write checks for repeated elements itself
    return expanded


broadcast = Op("expand", _broadcast, is_view=True, x=identity)
copy = Op("clone", lambda x: x.copy(order="C" if repeats_elements(x) else "K"), x=identity)
_contiguous = Op("clone", row_major_copy, x=identity)
reverse: Op = Op("flip", lambda x, dims: np.flip(x, dims).copy(), x=lambda g, dims: reverse(g, dims))


def _sizes(positional: tuple[Any, ...], keyword: Sequence[int] | None) -> Shape:
    size = integers(positional, keyword)
    if size and min(size) < -1:
        raise RuntimeError(f"invalid shape dimension {min(size)} in {list(size)}")
    return size


@public
def reshape(input: Tensor, *sizes: int | Sequence[int], shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in a new shape, as a view where the layout allows. One size may be -1."""
    return apply(new_shape, input, _sizes(sizes, shape))


@public
def view(input: Tensor, *sizes: int | Sequence[int], size: Sequence[int] | None = None, dtype: Any = None) -> Tensor:
    """Like `reshape`, but never copies. Given a dtype, it reads the same bytes as that, outside the graph."""
    if len(sizes) == 1 and hasattr(sizes[0], "is_floating_point") and not hasattr(sizes[0], "shape"):
        dtype = sizes[0]
    if dtype is not None:
        return alias(input.numpy(force=True).view(to_numpy_dtype(dtype)), input._version_counter)
    result = apply(new_shape, input, _sizes(sizes, size))
    if result._view is None:
        raise RuntimeError(
            f"view size {list(result.shape)} is not compatible with the input tensor's size {list(input.shape)} and "
            "stride. Use .reshape(...) instead."
        )
    return result


@public
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the dims from `start_dim` to `end_dim` into one."""
    shape = input._array.shape
    start, end = axis(start_dim, len(shape)), axis(end_dim, len(shape))
    if start > end:
        raise RuntimeError("flatten() has invalid args: start_dim cannot come after end_dim")
    if start == end and shape:
        return input
    return apply(new_shape, input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


@public
def squeeze(input: Tensor, dim: Dims = None, *more_dims: int) -> Tensor:
    """Drops the dims of size 1: all of them, or those among `dim`."""
    shape = input._array.shape
    chosen = () if dim in ((), []) else axes(integers((dim, *more_dims)) if more_dims else dim, len(shape))
    squeezed = tuple(size for at, size in enumerate(shape) if size != 1 or at not in chosen)
    several = more_dims or isinstance(dim, list | tuple)
    return apply(_squeeze if dim is None else _squeeze_dims if several else _squeeze_dim, input, squeezed)


@public
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Inserts a dim of size 1."""
    shape = input._array.shape
    dim = axis(dim, len(shape) + 1)
    return apply(_unsqueeze, input, (*shape[:dim], 1, *shape[dim:]))


@public
def permute(input: Tensor, *order: int | Sequence[int], dims: Sequence[int] | None = None) -> Tensor:
    """Reorders the dims."""
    chosen, ndim = integers(order, dims), input._array.ndim
    if len(chosen) != ndim:
        raise RuntimeError(f"permute() of a tensor with {ndim} dims needs as many in the order, got {list(chosen)}")
    return apply(permute_axes, input, tuple(axis(dim, ndim) for dim in chosen))


@public
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swaps two dims."""
    ndim = input._array.ndim
    first, second = axis(dim0, ndim), axis(dim1, ndim)
    return apply(
        _transpose, input, tuple(second if at == first else first if at == second else at for at in range(ndim))
    )


@public
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
    if input._array.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, but it is {input.ndim}D")
    return apply(_t, input, tuple(reversed(range(input.ndim))))


@public
def expand(input: Tensor, *sizes: int | Sequence[int], size: Sequence[int] | None = None) -> Tensor:
    """Broadcasts to a larger shape without copying. A size of -1 leaves that dim as it is."""
    wanted, shape = integers(sizes, size), input._array.shape
    aligned = (-1,) * (len(wanted) - len(shape)) + shape
    full = tuple(old if new == -1 else new for old, new in zip(aligned, wanted))
    if len(wanted) < len(shape) or any(new < 0 or old not in (-1, 1, new) for old, new in zip(aligned, full)):
        raise RuntimeError(f"can't expand a tensor of shape {list(shape)} to {list(wanted)}")
    return apply(broadcast, input, full)


@public
def repeat(input: Tensor, *sizes: int | Sequence[int], repeats: Sequence[int] | None = None) -> Tensor:
    """Tiles the tensor so many times along each dim."""
    counts = integers(sizes, repeats)
    if len(counts) < input._array.ndim or min(counts, default=0) < 0:
        raise RuntimeError(f"repeat() needs a count of 0 or more for each dim of {list(input.shape)}, got {counts}")
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input._array.shape))
    spaced = reshape(input, [each for _, size in pairs for each in (1, size)])
    tiled = apply(_contiguous, apply(broadcast, spaced, tuple(itertools.chain(*pairs))))
    return apply(new_shape.named("repeat"), tiled, tuple(count * size for count, size in pairs))


@public
def flip(input: Tensor, *order: int | Sequence[int], dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the given dims reversed."""
    chosen = integers(order, dims)
    return apply(reverse, input, axes(chosen, input._array.ndim) if chosen else ())


@public
def clone(input: Tensor) -> Tensor:
    """A copy that stays in the graph."""
    return apply(copy, input)


@public
def contiguous(input: Tensor) -> Tensor:
    """The tensor itself if it is laid out row by row, and otherwise a copy that is."""
    return input if input._array.flags.c_contiguous else apply(_contiguous, input)


def along(dim: int, part: Any) -> tuple[Any, ...]:
    """The index that takes `part` of one dim and all of the others."""
    return (*(slice(None),) * dim, part, ...)


def _stacked(dim: int, parts: Any, *arrays: Any) -> Any:
    if dim == 0 and is_eager(arrays[0]):  # much less overhead, but the compiler can't follow it
        return np.array(arrays)
    return as_contiguous(np.stack(arrays, dim))


def _split_grad(g: Array, dim: int, parts: list[Any]) -> list[Array]:
    return [None, None, *(g[along(dim, part)] for part in parts)]


_cat = Op("cat", lambda dim, parts, *arrays: as_contiguous(np.concatenate(arrays, dim)), joint=_split_grad)
_stack = Op("stack", _stacked, joint=_split_grad)


def same_dtype(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{name}() expects a list or tuple of Tensors, not {type(tensors).__name__}")
    if not tensors:
        raise (ValueError if name == "cat" else RuntimeError)(f"{name}() expects a non-empty list of Tensors")
    return tensors if len({each._array.dtype for each in tensors}) == 1 else promote_all(*tensors)


@public
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors along an existing dim."""
    tensors = same_dtype("cat", tensors)
    # As in PyTorch, `tensor([])` joins anything: loops start their accumulators with it.
    shapes = [each._array.shape for each in tensors]
    proper = [shape for shape in shapes if shape != (0,)] or shapes if (0,) in shapes else shapes
    if len(ndims := set(map(len, proper))) > 1 or 0 in ndims:
        raise RuntimeError(f"cat() needs tensors with the same, nonzero number of dims, got {sorted(ndims)}")
    dim = axis(dim, len(proper[0]))
    if len(proper) < len(shapes):
        nothing = (*proper[0][:dim], 0, *proper[0][dim + 1 :])
        return cat([each.reshape(nothing) if each._array.shape == (0,) else each for each in tensors], dim)
    ends = [0, *itertools.accumulate(map(operator.itemgetter(dim), shapes))]
    return apply(_cat, dim, list(map(slice, ends, ends[1:])), *tensors)


@public
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors of one shape along a new dim."""
    tensors = same_dtype("stack", tensors)
    shape = tensors[0]._array.shape
    for entry, each in enumerate(tensors):
        if each._array.shape != shape:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {list(shape)} at entry 0 "
                f"and {list(each.shape)} at entry {entry}"
            )
    return apply(_stack, axis(dim, len(shape) + 1), range(len(tensors)), *tensors)
