"""Diagonals and triangles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, apply, run, wrap
from ...core.accumulate import SliceGrad, sum_op
from ..arguments import axis, public, variant
from ..elementwise.selection import masked
from ..inplace import fill_, put
from ..reduce.reduction import accumulator

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["diag", "diag_embed", "diagonal", "trace", "tril", "triu"]


def _diagonal_key(length: int, offset: int) -> tuple[Any, ...]:
    steps = np.arange(length)
    return ..., steps + max(-offset, 0), steps + max(offset, 0)


def _diagonal_view(x: Any, offset: int) -> Any:
    view = x.diagonal(offset, -2, -1)
    view.flags.writeable = x.flags.writeable
    return view


def _on_diagonal(g: Array, offset: int) -> SliceGrad:
    return SliceGrad(g, _diagonal_key(g.shape[-1], offset))


_diagonal = Op("diagonal", _diagonal_view, is_view=True, x=_on_diagonal)


@public
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonal of two dims, as a new last dim. A positive `offset` is above the main diagonal."""
    ndim = input._array.ndim
    pair = axis(dim1, ndim), axis(dim2, ndim)
    if pair[0] == pair[1]:
        raise RuntimeError(f"diagonal dimensions cannot be identical, got {dim1} and {dim2}")
    if pair != (ndim - 2, ndim - 1):
        input = input.permute(*(dim for dim in range(ndim) if dim not in pair), *pair)
    return apply(_diagonal, input, offset)


@public
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices with the last dim of `input` on their diagonals."""
    *batch, length = input._array.shape
    blank = input.new_zeros(*batch, length + abs(offset), length + abs(offset))
    matrices = apply(put.named("diag_embed"), blank, input, *_diagonal_key(length, offset))
    return matrices if (dim1, dim2) == (-2, -1) else matrices.movedim((-2, -1), (dim1, dim2)).contiguous()


@public
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The diagonal of a matrix, or the matrix that has a vector as its diagonal."""
    if input._array.ndim not in (1, 2):
        raise RuntimeError(f"diag() expects a vector or a matrix, got shape {list(input.shape)}")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@public
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input._array.ndim != 2:
        raise RuntimeError(f"trace() expects a matrix, got shape {list(input.shape)}")
    return apply(sum_op.named("trace"), accumulator(diagonal(input), None), (0,), False)


@public
def fill_diagonal_(input: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    """Sets the main diagonal. With `wrap`, that of a tall matrix starts again after a gap of one row."""
    shape = input._array.shape
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise RuntimeError(f"fill_diagonal_() expects a matrix, or dims of equal size, got shape {list(shape)}")
    for start in range(0, shape[0], shape[1] + 1) if wrap else (0,):
        line = input[start:]
        while line.ndim > 1:
            line = diagonal(line)
        fill_(line, fill_value)
    return input


def _triangle_mask(rows: int, columns: int, diagonal: int, lower: bool) -> Any:
    return np.tri(rows, columns, diagonal, bool) if lower else ~np.tri(rows, columns, diagonal - 1, bool)


def _triangle(name: str, input: Tensor, diagonal: int = 0) -> Tensor:
    if input._array.ndim < 2:
        raise RuntimeError(f"{name}() expects at least 2 dims, got shape {list(input.shape)}")
    mask = run(_triangle_mask, *input._array.shape[-2:], diagonal, name == "tril")
    return apply(masked.named(name), input.contiguous(), wrap(mask))


tril = variant("tril", _triangle, "tril", "The matrices with zeros above the given diagonal.")
triu = variant("triu", _triangle, "triu", "The matrices with zeros below the given diagonal.")
