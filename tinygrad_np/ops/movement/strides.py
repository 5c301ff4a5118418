"""Ops that address a tensor's memory, and not its elements."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, apply, requires_grad, run
from ...core.accumulate import SliceGrad
from ...core.arrays import Shape
from ...core.modes import no_grad
from ..arguments import integers, public
from ..creation import checked_size
from ..inplace import reshaping

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["as_strided"]


def _strided(x: Any, size: Shape, stride: Shape, offset: int) -> Any:
    return np.lib.stride_tricks.as_strided(x[offset:], size, [step * x.strides[0] for step in stride])


def _strided_vjp(g: Array, size: Shape, stride: Shape, offset: int) -> SliceGrad:
    positions = sum(map(operator.mul, np.indices(size, sparse=True), stride), offset)
    return SliceGrad(g, (positions,))


_as_strided = Op("as_strided", _strided, is_view=True, x=_strided_vjp)  # of a vector


def _elements_apart(first: Any, second: Any) -> int:
    # Taken through `run`, which tells the compiler that the result depends on more than the values.
    start, end = (run(np.ndarray.view, each).ctypes.data for each in (first, second))
    return int(end - start) // int(second.itemsize)


def _memory(input: Tensor) -> tuple[Tensor, int]:
    """All the memory of the base of `input`, as a vector, and where `input` starts in that."""
    view = input._view
    base = view.base if view else input
    with no_grad() if view and not view.tracked else contextlib.nullcontext():
        ordered = base.permute(sorted(range(base.ndim), key=lambda dim: -base.stride(dim)))
        if not ordered.is_contiguous():
            raise NotImplementedError("can't address the memory of a tensor with gaps or repeats; clone() it first")
        return ordered.view(-1), _elements_apart(base._array, input._array) if input.numel() else 0


@public
def as_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    """A view of the memory of `input` with any shape and strides, which count elements. It must lie inside it."""
    size, stride = checked_size((), size), integers((), stride)
    if len(size) != len(stride) or min((*stride, storage_offset or 0)) < 0:
        raise RuntimeError(
            f"as_strided() needs a stride for each size, and no negative stride or offset, got size {list(size)}, "
            f"stride {list(stride)} and offset {storage_offset}"
        )
    span = 0 if 0 in size else 1 + sum((length - 1) * step for length, step in zip(size, stride))
    if storage_offset is None and input.is_contiguous() and span <= input.numel():
        return apply(_as_strided, input.view(-1), size, stride, 0)
    memory, offset = _memory(input)
    if storage_offset is not None:
        offset, owner = operator.index(storage_offset), memory._array.base
        if isinstance(owner, np.ndarray) and _elements_apart(owner, memory._array):
            raise NotImplementedError("as_strided() can't tell where the storage of a detached slice starts")
    if span and offset + span > len(memory):
        raise RuntimeError(
            f"as_strided(): size {list(size)}, stride {list(stride)} and offset {offset} are out of bounds for a "
            f"storage of {len(memory)} elements"
        )
    return apply(_as_strided, memory, size, stride, offset)


@reshaping
def _resize(input: Tensor, size: Shape) -> Tensor:
    (memory, offset), count = _memory(input), math.prod(size)
    kept = memory[offset : offset + count]
    if len(kept) == count:
        return kept.view(size)
    grown = input.new_zeros(size)
    grown.view(-1)[: len(kept)] = kept
    return grown


@public
def resize_(input: Tensor, *sizes: int | Sequence[int], size: Sequence[int] | None = None) -> Tensor:
    """Gives the tensor any shape, which takes its memory in order. One that outgrows it moves, and gains zeros."""
    size = checked_size(sizes, size)
    if size == input._array.shape:
        return input
    if requires_grad(input):
        raise RuntimeError("cannot resize variables that require grad")
    return _resize(input, size)
