"""Norms of vectors and of matrices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..core import dtypes
from ..core.arrays import kept_shape
from ..ops.arguments import Dims, as_dtype, axes, public
from ..ops.reduce import normalizers
from .checks import require_matrices
from .factorizations import svdvals

if TYPE_CHECKING:
    from .._tensor import Tensor


@public
def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The norm of the elements over `dim`, taken as one vector."""
    if isinstance(ord, str):
        raise TypeError(f"linalg.vector_norm() expects a number as its ord, got {ord!r}")
    return normalizers.p_norm(x, ord, dim, keepdim, dtype)


@public
def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Any = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The "fro" or "nuc" norm, or the largest or smallest column sum (±1), singular value (±2) or row sum (±inf)."""
    x = require_matrices("matrix_norm", as_dtype(A, dtype))
    if len(axes(dim, x.ndim)) != 2 or ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"linalg.matrix_norm() has no norm of order {ord!r} over dims {dim}")
    if ord == "fro":
        return normalizers.p_norm(x, 2, dim, keepdim)
    matrices = x.movedim(dim, (-2, -1))
    sizes = svdvals(matrices) if ord in ("nuc", 2, -2) else matrices.abs().sum(-2 if ord in (1, -1) else -1)
    if isinstance(ord, str) or (ord > 0 and not sizes.shape[-1]):
        found = sizes.sum(-1)
    else:
        found = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    return found.reshape(kept_shape(x._array.shape, axes(dim, x.ndim))) if keepdim else found


@public
def norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """`vector_norm` over one dim and `matrix_norm` over two. With no `ord`, the 2-norm of the elements."""
    count = len(axes(dim, A._array.ndim))
    if ord is None:
        return vector_norm(A, 2, dim, keepdim, dtype=dtype)
    if count == 2:
        return matrix_norm(A, ord, dim or (0, 1), keepdim, dtype=dtype)
    if count != 1 or isinstance(ord, str):
        raise RuntimeError(f"linalg.norm() has no norm of order {ord!r} over {count} dims")
    return vector_norm(A, ord, dim, keepdim, dtype=dtype)
