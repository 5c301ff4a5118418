"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..core import Array, Op, apply
from .arguments import dense, operand, public, require_same_dtype
from .arithmetic import plus

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["addmm", "baddbmm", "bmm", "dot", "matmul", "mm", "mv", "outer"]

_mm = Op("mm", lambda x, y: dense(x @ y), x=lambda g, y: g @ y.mT, y=lambda g, x: x.mT @ g)
# For `x @ weight.T`: the gradient comes out laid as the weight is, and needs no transposing copy.
_mm_by_columns = Op("mm", _mm.forward, x=_mm.rules["x"], y=lambda g, x: (g.mT @ x).mT)
_bmm = _mm.named("bmm")
_dot = Op("dot", np.matmul, x=lambda g, y: g * y, y=lambda g, x: g * x)
_mv = Op("mv", lambda x, y: dense(x @ y), x=lambda g, y: g[..., None] * y, y=lambda g, x: g.reshape(-1) @ as_rows(x))


def as_rows(x: Array) -> Array:
    """`x` as a matrix, with all dims but the last merged."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@public
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for batches."""
    input, other = operand(input), operand(other)
    require_same_dtype("matmul", input, other)
    left, right = input._array.shape, other._array.shape
    if not (left and right) or left[-1] != right[-min(2, len(right))]:
        shapes = " and ".join("x".join(map(str, shape)) or "0-d" for shape in (left, right))
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({shapes})")
    if len(right) == 1:
        return apply(_dot if len(left) == 1 else _mv, input, other)
    if len(left) == 1:
        return matmul(input.unsqueeze(0), other).squeeze(-2)
    if len(right) > 2:
        return apply(_bmm, input, other)
    down, across = other._array.strides
    product = apply(_mm_by_columns if down < across else _mm, as_rows(input), other)
    return product if len(left) == 2 else product.reshape(*left[:-1], right[-1])  # faster than a batch of products


def _require_ndim(name: str, ndim: int, input: Tensor, other: Tensor) -> None:
    if not input._array.ndim == other._array.ndim == ndim:
        raise RuntimeError(f"{name}() expects {ndim}-D tensors, got shapes {list(input.shape)} and {list(other.shape)}")


@public
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _require_ndim("mm", 2, input, mat2)
    return matmul(input, mat2)


@public
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    _require_ndim("bmm", 3, input, mat2)
    if len(input) != len(mat2):
        raise RuntimeError(f"bmm() expects equal batch sizes, got shapes {list(input.shape)} and {list(mat2.shape)}")
    return matmul(input, mat2)


@public
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    if (input._array.ndim, vec._array.ndim) != (2, 1):
        raise RuntimeError(f"mv() expects a matrix and a vector, got shapes {list(input.shape)} and {list(vec.shape)}")
    return matmul(input, vec)


def _add_to_product(name: str, input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    require_same_dtype(name, input, product)
    fits = input._array.shape in (product._array.shape, product._array.shape[-1:])
    if not product.is_floating_point():
        beta, alpha = int(beta), int(alpha)
    if beta != 1:
        input = input * beta if beta else input.nan_to_num() * 0
    return apply(
        plus.named(name), product if alpha == 1 else product * alpha, input if fits else input.expand(product.shape)
    )


@public
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2). A `beta` of 0 ignores NaN in `input` too."""
    return _add_to_product("addmm", input, mm(mat1, mat2), beta, alpha)


@public
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`addmm` for batches of matrices."""
    return _add_to_product("baddbmm", input, bmm(batch1, batch2), beta, alpha)


@public
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors."""
    _require_ndim("dot", 1, input, tensor)
    return matmul(input, tensor)


@public
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of all products of an element of each vector."""
    _require_ndim("outer", 1, input, vec2)
    return input.unsqueeze(1) * vec2
