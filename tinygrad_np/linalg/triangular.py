"""Triangular systems, and the Cholesky factor that leads to them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import Array, Op, apply, dtypes
from ..core.arrays import as_contiguous
from ..core.blas import product
from ..ops.arguments import public, require_same_dtype
from ..ops.elementwise.selection import masked
from .checks import lapack, require_finite, require_matrices
from .scipy_calls import numpy_function, threads_for

if TYPE_CHECKING:
    from .._tensor import Tensor


def _rows(x: Array) -> Array:
    """The columns of a batch of matrices, as the rows of one."""
    return x.mT.reshape(math.prod(x.shape[:-2]) * x.shape[-1], x.shape[-2])


def _trsm(a: Any, b: Any, upper: bool, unit: bool) -> Any:
    from scipy.linalg import blas  # slow to import

    # BLAS reads by column, so it sees the transposes without a copy, and solves x.T @ a.T = b.T.
    as_is = a.flags.f_contiguous
    trsm = blas.strsm if a.dtype == np.float32 else blas.dtrsm
    with threads_for(*b.shape):
        return trsm(1, a if as_is else a.T, b.T, side=1, lower=upper != as_is, trans_a=as_is, diag=unit).T


def _substitute(a: Any, b: Any, upper: bool, unit: bool) -> Any:
    """Finds one row of the solution after another, for the whole batch at once."""
    size = a.shape[-1]
    x = np.zeros(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:], b.dtype, like=b)
    for at in reversed(range(size)) if upper else range(size):
        row, known = slice(at, at + 1), slice(at + 1, size) if upper else slice(at)
        rest = b[..., row, :] - a[..., row, known] @ x[..., known, :]
        x[..., row, :] = rest if unit else rest / a[..., row, row]
    return x


@numpy_function
def _triangular_solution(a: Any, b: Any, upper: bool, unit: bool) -> Any:
    batch, (size, columns) = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), b.shape[-2:]
    if not (a.size and b.size):
        return np.zeros((*batch, size, columns), b.dtype)
    if a.ndim == b.ndim == 2:
        return _trsm(a, b, upper, unit)
    if a.size == size * size:  # one matrix serves the whole batch
        return as_contiguous(_trsm(a.reshape(size, size), _rows(b).T, upper, unit).T.reshape(*batch, columns, size).mT)
    if math.prod(batch) > size and size * size * columns <= 1024:  # a call for each matrix would cost more
        return _substitute(a, b, upper, unit)
    a, b = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
    return np.stack([_trsm(a[at], b[at], upper, unit) for at in np.ndindex(batch)]).reshape(b.shape)


def _outer(left: Array, right: Array, a: Array) -> Array:
    """left @ right.mT as a gradient for `a`. If one matrix served a batch, the product sums over that too."""
    return product(_rows(left).mT, _rows(right)) if a.ndim == 2 < left.ndim else product(left, right.mT)


def _triangular_vjp(g: Array, a: Array, out: Array, upper: bool, unit: bool) -> list[Array]:
    grad_b, lower = triangular_solve(a.mT, g, not upper, unit), np.tri(a.shape[-1], k=-unit, dtype=bool)
    return [masked(_outer(-grad_b, out, a), lower.T if upper else lower), grad_b, None, None]


triangular_solve: Op = Op(
    "linalg_solve_triangular", lambda a, b, upper, unit: _triangular_solution(a, b, upper, unit), joint=_triangular_vjp
)


def _require_system(name: str, A: Tensor, B: Tensor) -> None:
    require_same_dtype(f"linalg.{name}", require_matrices(name, A, square=True), require_matrices(name, B))
    if A.shape[-1] != B.shape[-2]:
        raise RuntimeError(f"linalg.{name}(): A of shape {list(A.shape)} doesn't match B of shape {list(B.shape)}")
    if A.dtype is dtypes.float16:
        raise NotImplementedError(f"linalg.{name}() is not implemented for {A.dtype}; convert it with .float()")


@public
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """`solve` that reads only one triangle of A. With `unitriangular`, it takes the diagonal to be ones."""
    if not left:
        A, B = (require_matrices("solve_triangular", each).mT for each in (A, B))
        return solve_triangular(A, B, upper=not upper, unitriangular=unitriangular).mT.contiguous()
    _require_system("solve_triangular", A, B)
    return apply(triangular_solve, A, B, bool(upper), bool(unitriangular))


def _cholesky_vjp(g: Array, out: Array) -> Array:
    size, dtype = out.shape[-1], np.dtype(out.dtype)
    lower = product(out.mT, g) * (np.tri(size, dtype=dtype) / 2 - np.eye(size, dtype=dtype) / 4)
    return triangular_solve(out.mT, triangular_solve(out.mT, lower + lower.mT, True, False).mT, True, False)


_cholesky = Op(
    "linalg_cholesky_ex", lambda x: require_finite("cholesky", lapack(np.linalg.cholesky, x)), x=_cholesky_vjp
)


@public
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L for which L @ L.mT is the positive definite A; with `upper`, its transpose."""
    A = require_matrices("cholesky", A, square=True)
    return apply(_cholesky, A.mT).mT if upper else apply(_cholesky, A)


def _cholesky_solve_vjp(g: Array, factor: Array, out: Array) -> list[Array]:
    grad_b = _cholesky_solve(g, factor)
    outer = _outer(-grad_b, out, factor)
    return [grad_b, product(outer + outer.mT, factor)]


_cholesky_solve: Op = Op(
    "cholesky_solve",
    lambda b, factor: triangular_solve(factor.mT, triangular_solve(factor, b, False, False), True, False),
    joint=_cholesky_solve_vjp,
)


@public
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The X for which A @ X is `input`, where `input2` is the Cholesky factor of A."""
    _require_system("cholesky_solve", input2, input)
    return apply(_cholesky_solve, input, input2.mT if upper else input2)
