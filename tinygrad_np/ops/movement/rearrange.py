"""More ways to rearrange elements, made of the basic ones in `shape` and `indexing`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, apply, is_tensor, run, wrap
from ...core.accumulate import SliceGrad
from ...core.arrays import Shape, as_contiguous
from ..arguments import Dims, axes, axis, integers, listed, public, require_same_dtype, require_tensor, variant
from .indexing import gather, take
from .shape import cat, permute_axes, repeat, reshape, transpose

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = [
    "atleast_1d", "atleast_2d", "broadcast_tensors", "broadcast_to", "column_stack", "hstack", "meshgrid", "movedim",
    "ravel", "repeat_interleave", "roll", "swapaxes", "take_along_dim", "tile", "unflatten", "vstack",
]  # fmt: skip


@public
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector."""
    return reshape(input.contiguous(), -1)


@public
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Splits one dim into several. One size may be -1."""
    shape, sizes = input._array.shape, integers((), sizes)
    dim, known = axis(dim, len(shape)), math.prod(size for size in sizes if size != -1)
    full = [shape[dim] // known if size == -1 and known else size for size in sizes] if shape else []
    if not full or sizes.count(-1) > 1 or math.prod(full) != shape[dim]:
        raise RuntimeError(f"unflatten(): the sizes {list(sizes)} don't multiply up to dim {dim} of {list(shape)}")
    return reshape(input, *shape[:dim], *full, *shape[dim + 1 :])


@public
def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    """Moves dims to new places. The others keep their order."""
    ndim = input._array.ndim
    old, new = ([axis(dim, ndim) for dim in integers((dims,))] for dims in (source, destination))
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise RuntimeError(f"movedim() expects as many distinct sources as destinations, got {old} and {new}")
    moved, others = dict(zip(new, old)), (dim for dim in range(ndim) if dim not in old)
    return apply(permute_axes, input, tuple(moved[at] if at in moved else next(others) for at in range(ndim)))


@public
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, by NumPy's name."""
    return transpose(input, axis0, axis1)


@public
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`, by NumPy's name."""
    return input.expand(size)


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*set(shapes))
    except ValueError:
        raise RuntimeError(f"can't broadcast the shapes {list(map(list, shapes))}") from None


@public
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, expanded to their common shape."""
    shape = broadcast_shapes(*[each._array.shape for each in tensors])
    return tuple(each if each._array.shape == shape else each.expand(shape) for each in tensors)


def _at_least(ndim: int, tensors: Sequence[Tensor]) -> list[Tensor]:
    return [x if x._array.ndim >= ndim else reshape(x, (1,) * (ndim - x.ndim) + x.shape) for x in tensors]


def _each_at_least(ndim: int, *tensors: Any) -> Any:
    found = _at_least(ndim, listed(tensors))
    return found[0] if len(tensors) == 1 and is_tensor(tensors[0]) else tuple(found)


atleast_1d = variant("atleast_1d", _each_at_least, 1, "Each tensor with a dim of size 1 if it has none.")
atleast_2d = variant("atleast_2d", _each_at_least, 2, "Each tensor with leading dims of size 1, until it has two dims.")


@public
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins vectors end to end, and anything larger along dim 1."""
    parts = _at_least(1, tensors)
    return cat(parts, 1 if parts and parts[0].ndim > 1 else 0)


@public
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins along dim 0, with vectors as rows."""
    return cat(_at_least(2, tensors))


@public
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins along dim 1, with vectors as columns."""
    return cat([x if x._array.ndim > 1 else reshape(x, x.numel(), 1) for x in tensors], 1)


@public
def tile(input: Tensor, *counts: int | Sequence[int], dims: Sequence[int] | None = None) -> Tensor:
    """Like `repeat`, but missing counts at the front are 1."""
    given = integers(counts, dims)
    return repeat(input, (1,) * (input._array.ndim - len(given)) + given)


@public
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Each vector, expanded over the grid that they span. With "xy", the first two dims are swapped."""
    vectors = listed(tensors)
    if indexing is None:
        warnings.warn("meshgrid: pass the indexing argument; 'ij' is used without it", stacklevel=3)
    if indexing not in (None, "ij", "xy") or not vectors or any(each._array.ndim > 1 for each in vectors):
        raise RuntimeError("meshgrid() expects 0-d or 1-d tensors, and indexing='ij' or 'xy'")
    require_same_dtype("meshgrid", *vectors)
    dims = list(range(len(vectors)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [vectors[dim].numel() for dim in dims]
    return tuple(
        reshape(x, [size if at == dim else 1 for at, size in enumerate(shape)]).expand(shape)
        for x, dim in zip(vectors, dims)
    )


_roll: Op = Op(
    "roll",
    lambda x, shifts, dims: as_contiguous(np.roll(x, shifts, dims)),
    x=lambda g, shifts, dims: _roll(g, tuple(-shift for shift in shifts), dims),
)


@public
def roll(input: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
    """Shifts the elements along `dims`, or in flattened order. Those that fall off come back at the start."""
    steps = integers((shifts,))
    chosen = () if dims is None else tuple(axis(dim, input._array.ndim) for dim in integers((dims,)))
    if len(steps) != (len(chosen) or 1):
        raise RuntimeError(f"roll() expects a shift for each dim, got shifts {list(steps)} and dims {list(chosen)}")
    return apply(_roll, require_tensor("roll", input), steps, chosen or None)


def _repeated_range(size: int, repeats: Any) -> Any:
    if np.ndim(repeats) > 1 or np.size(repeats) not in (1, size) or np.result_type(repeats).kind != "i":
        raise RuntimeError(f"repeat_interleave() expects one integer or {size}, got shape {list(np.shape(repeats))}")
    if np.any(repeats < 0):
        raise RuntimeError("repeat_interleave(): repeats can not be negative")
    return np.arange(size).repeat(repeats)


@public
def repeat_interleave(
    input: Tensor, repeats: Tensor | int | None = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeats each entry along `dim` on the spot. Given counts alone, it repeats 0, 1, 2, ..."""
    if repeats is None:
        return wrap(run(_repeated_range, input._array.size, input._array)).to(input.dtype)
    x, dim = (reshape(input, -1), 0) if dim is None else (input, axis(dim, input._array.ndim))
    shape = x._array.shape
    if is_tensor(repeats) or repeats < 0:
        index = wrap(run(_repeated_range, shape[dim], repeats._array if is_tensor(repeats) else repeats))
        result = apply(take.named("index_select"), x, *(slice(None),) * dim, index)
    else:
        result = x.unsqueeze(dim + 1).expand(*shape[: dim + 1], repeats, *shape[dim + 1 :]).clone()
        result = result.contiguous().flatten(dim, dim + 1)
    if output_size not in (None, result.shape[dim]):
        raise RuntimeError(f"repeat_interleave(): output_size is {output_size}, but the result has {result.shape[dim]}")
    return result


@public
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, where the other dims broadcast. Without `dim`, from the flattened tensor."""
    if dim is None:
        return gather(reshape(input, -1), 0, reshape(indices, -1))
    if input._array.ndim != indices._array.ndim:
        raise RuntimeError(f"take_along_dim() expects as many dims in {list(indices.shape)} as in {list(input.shape)}")
    dims = axes(dim, input.ndim)
    size = [-1 if at in dims else b if a == 1 else a for at, (a, b) in enumerate(zip(input.shape, indices.shape))]
    return gather(input.expand(size), dim, (indices + (indices < 0) * input.shape[dim]).expand(size))


def _windows(x: Any, dim: int, size: int, step: int) -> Any:
    shape, strides = [*x.shape, size], [*x.strides, x.strides[dim]]
    shape[dim], strides[dim] = (shape[dim] - size) // step + 1, strides[dim] * step
    return np.lib.stride_tricks.as_strided(x, shape, strides)


def _fold(g: Array, dim: int, size: int, step: int) -> SliceGrad:
    positions = np.arange(g.shape[dim])[:, None] * step + np.arange(size)
    order = (*range(dim + 1), g.ndim - 1, *range(dim + 1, g.ndim - 1))
    return SliceGrad(permute_axes(g, order), (*(slice(None),) * dim, positions))


_unfold = Op("unfold", _windows, is_view=True, x=_fold)


@public
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows of `size` along a dim, one every `step`. A new last dim runs through each window."""
    dim = axis(dimension, input._array.ndim)
    if input._array.ndim == 0:
        return unfold(reshape(input, 1), 0, size, step)[0]
    if step <= 0 or not 0 <= size <= input._array.shape[dim]:
        raise RuntimeError(f"unfold() can't take windows of {size}, every {step}, from dim {dim} of {input.shape}")
    return apply(_unfold, input, dim, size, step)
