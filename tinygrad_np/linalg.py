"""Linear algebra on matrices and on batches of them: NumPy's LAPACK routines, each with its derivative."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .core import Array, Op, apply, dtypes
from .core.accumulate import fill, sum_op
from .core.arrays import as_contiguous
from .ops.arguments import Dims, as_dtype, axes, axis, public, refuse, require_floating, require_same_dtype, titled
from .ops.elementwise.selection import masked
from .ops.movement.shape import copy
from .ops.reduce import normalizers

if TYPE_CHECKING:
    from ._tensor import Tensor

__all__ = [
    "LinAlgError", "cholesky", "det", "inv", "lstsq", "matrix_norm", "norm", "pinv", "slogdet", "solve", "svd",
    "svdvals", "vector_norm",
]  # fmt: skip


class LinAlgError(RuntimeError):
    """A matrix is singular, or is not what a factorisation needs."""


def _lapack(routine: Callable[..., Any], *args: Any) -> Any:
    try:
        return as_contiguous(routine(*args))
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"linalg.{routine.__name__}: {error} (shape {list(args[0].shape)})") from None


def _matrices(name: str, x: Tensor, square: bool = False) -> Tensor:
    shape = require_floating(f"linalg.{name}", x)._array.shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise RuntimeError(f"linalg.{name}() expects {'square ' * square}matrices, got shape {list(shape)}")
    return x


def _finite(name: str, x: Any) -> Any:
    if not np.isfinite(x).all():
        raise LinAlgError(f"linalg.{name}: the input contains values that are not finite")
    return x


def _with_nans(x: Any, result: Any) -> Any:
    """NaN for each matrix of `x` that has one. OpenBLAS pivots around a NaN, and finds numbers that mean nothing."""
    return np.where(np.isnan(x).any((-2, -1), keepdims=True), np.nan, result) if np.isnan(x).any() else result


_inv = Op("linalg_inv_ex", lambda x: _with_nans(x, _lapack(np.linalg.inv, x)), x=lambda g, out: -(out.mT @ g @ out.mT))


@public
def inv(A: Tensor) -> Tensor:
    """The inverse."""
    return apply(_inv, _matrices("inv", A, square=True))


def _solve_vjp(g: Array, a: Array, out: Array) -> list[Array]:
    grad_b = _solve(a.mT, g)
    return [-(grad_b @ out.mT), grad_b]


_solve: Op = Op("linalg_solve_ex", lambda a, b: _with_nans(a, _lapack(np.linalg.solve, a, b)), joint=_solve_vjp)


def _is_vectors(A: Tensor, B: Tensor) -> bool:
    return B.ndim == 1 or B.shape == A.shape[:-1]


def _right_side(name: str, A: Tensor, B: Tensor) -> Tensor:
    require_same_dtype(f"linalg.{name}", A, B)
    columns = B.unsqueeze(-1) if _is_vectors(A, B) else B
    if columns.ndim < 2 or columns.shape[-2] != A.shape[-2]:
        raise RuntimeError(f"linalg.{name}(): A of shape {list(A.shape)} doesn't match B of shape {list(B.shape)}")
    return columns


@public
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X for which A @ X is B; with `left=False`, for which X @ A is."""
    if not left:
        return solve(A.mT, _matrices("solve", B).mT).mT
    found = apply(_solve, A, _right_side("solve", _matrices("solve", A, square=True), B))
    return found.squeeze(-1) if _is_vectors(A, B) else found


def _cofactor_matrix(x: Any) -> Any:
    determinant = np.linalg.det(x)[..., None, None]
    if determinant.all():
        return determinant * np.linalg.inv(x).mT
    u, s, vh = np.linalg.svd(x)  # a singular matrix has no inverse, but its determinant has a gradient
    others = np.where(np.eye(x.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    return np.linalg.det(u @ vh)[..., None, None] * (u * others[..., None, :]) @ vh


def _cofactor_vjp(g: Array, x: Array, out: Array) -> Array:
    inverse = _inv(x).mT
    return sum_op(g * out, (x.ndim - 2, x.ndim - 1), True) * inverse - out @ g.mT @ inverse


_cofactors = Op("cofactors", _cofactor_matrix, x=_cofactor_vjp)
_det = Op("linalg_det", lambda x: _lapack(np.linalg.det, x), x=lambda g, x: g[..., None, None] * _cofactors(x))


@public
def det(A: Tensor) -> Tensor:
    """The determinant."""
    return apply(_det, _matrices("det", A, square=True))


_det_sign = Op(
    "linalg_slogdet",
    lambda x: np.linalg.slogdet(x).sign,
    x=lambda g, x: fill(masked(g, False)[..., None, None], x.shape),
)
_log_abs_det = Op("linalg_slogdet", lambda x: np.linalg.slogdet(x)[1], x=lambda g, x: g[..., None, None] * _inv(x).mT)


class SignAndLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@public
def slogdet(A: Tensor) -> SignAndLog:
    """The determinant as its sign and the logarithm of its size, which doesn't overflow."""
    A = _matrices("slogdet", A, square=True)
    return titled("linalg_slogdet", SignAndLog(apply(_det_sign, A), apply(_log_abs_det, A)))


def _cholesky_vjp(g: Array, out: Array) -> Array:
    size, dtype = out.shape[-1], np.dtype(out.dtype)
    lower = (out.mT @ g) * (np.tri(size, dtype=dtype) - np.eye(size, dtype=dtype) / 2)
    inverse = _inv(out)
    return inverse.mT @ ((lower + lower.mT) / 2) @ inverse


_cholesky = Op("linalg_cholesky_ex", lambda x: _finite("cholesky", _lapack(np.linalg.cholesky, x)), x=_cholesky_vjp)


@public
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L for which L @ L.mT is the positive definite A; with `upper`, its transpose."""
    A = _matrices("cholesky", A, square=True)
    return apply(_cholesky, A.mT).mT if upper else apply(_cholesky, A)


def _packed_svd(x: Any, full: bool) -> Any:
    """U, S and Vh end to end in one last dim, since an op has one result."""
    u, s, vh = _lapack(np.linalg.svd, _finite("svd", x), full)
    return np.concatenate([each.reshape(*s.shape[:-1], math.prod(each.shape[s.ndim - 1 :])) for each in (u, s, vh)], -1)


def _unpacked(packed: Array, shape: tuple[int, ...], full: bool) -> tuple[Array, Array, Array]:
    *batch, m, n = shape
    k = min(m, n)
    columns, rows = (m, n) if full else (k, k)
    u, s, vh = packed[..., : m * columns], packed[..., m * columns : m * columns + k], packed[..., m * columns + k :]
    return u.reshape(*batch, m, columns), s, vh.reshape(*batch, rows, n)


def _ratio(value: Array, divisor: Array) -> Array:
    """value / divisor with 0 / 0 as 0: equal singular values do no harm while only S is used."""
    return value / (divisor + ((divisor == 0) & (value == 0)))


def _svd_vjp(g: Array, x: Array, out: Array, full: bool) -> Array:
    k = min(x.shape[-2:])
    (grad_u, grad_s, grad_vh), (u, s, vh) = (_unpacked(each, x.shape, full) for each in (g, out))
    # The vectors after the first k are arbitrary.
    grad_u, u, grad_vh, vh = grad_u[..., :k], u[..., :k], grad_vh[..., :k, :], vh[..., :k, :]
    row, column = s[..., None, :], s[..., None]
    left, right = u.mT @ grad_u, vh @ grad_vh.mT
    identity = np.eye(k, dtype=np.dtype(x.dtype))
    rotation = _ratio((left - left.mT) * row + column * (right - right.mT), row * row - column * column + identity)
    inside = u @ (rotation + grad_s[..., None] * identity) @ vh
    return inside + _ratio(grad_u - u @ left, row) @ vh + u @ _ratio(grad_vh - right.mT @ vh, column)


_svd = Op("svd", _packed_svd, x=_svd_vjp)


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


@public
def svd(A: Tensor, full_matrices: bool = True, *, driver: None = None) -> SVD:
    """A as U @ diag(S) @ Vh. The signs of the singular vectors may differ from PyTorch's."""
    refuse("linalg.svd", driver=driver)
    parts = _unpacked(apply(_svd, _matrices("svd", A), full_matrices), A.shape, full_matrices)
    return titled("linalg_svd", SVD(*(apply(copy.named("linalg_svd"), part) for part in parts)))


class OldSVD(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


@public
def old_svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> OldSVD:
    """The older form of `linalg.svd`: input as U @ diag(S) @ V.mT. Without `compute_uv`, U and V are zeros."""
    U, S, Vh = svd(input, compute_uv and not some)
    if not compute_uv:
        U, Vh = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return titled("svd", OldSVD(U, S, Vh.mT.contiguous()))


@public
def svdvals(A: Tensor) -> Tensor:
    """The singular values, largest first."""
    return svd(A, False).S


def _pinv_vjp(g: Array, x: Array, out: Array) -> Array:
    left, right = g.mT @ (out @ out.mT), out.mT @ (out @ g.mT)
    return left - x @ (out @ left) + right - right @ (out @ x) - out.mT @ (g @ out.mT)


_pinv = Op("linalg_pinv", lambda x, rtol: _lapack(np.linalg.pinv, _finite("pinv", x), rtol), x=_pinv_vjp)


def _cutoff(A: Tensor, rtol: float | None) -> float:
    return dtypes.finfo(A.dtype).eps * max(A.shape[-2:]) if rtol is None else rtol


@public
def pinv(
    A: Tensor, rcond: float | None = None, hermitian: bool = False, *, atol: None = None, rtol: float | None = None
) -> Tensor:
    """The pseudo-inverse. Singular values below `rtol` times the largest count as 0."""
    refuse("linalg.pinv", hermitian=hermitian, atol=atol)
    if _matrices("pinv", A).shape[-2] < A.shape[-1]:  # the rule's products are small for a tall matrix
        return pinv(A.mT, rcond, rtol=rtol).mT.contiguous()
    return apply(_pinv, A, _cutoff(A, rcond if rtol is None else rtol))


class LeastSquares(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


@public
def lstsq(A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None) -> LeastSquares:
    """The shortest X that minimises |A @ X - B|. As in PyTorch, `driver` says which other fields are filled."""
    if driver not in (None, "gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"linalg.lstsq() has no driver {driver!r}")
    columns = _right_side("lstsq", _matrices("lstsq", A), B)
    solution, values, nothing = pinv(A, rcond) @ columns, svdvals(A.detach()), A.new_zeros(0)
    rank = (values > values[..., :1] * _cutoff(A, rcond)).sum(-1)
    has_residuals = driver not in (None, "gelsy") and A.shape[-2] > A.shape[-1] and (rank == A.shape[-1]).all()
    result = LeastSquares(
        solution.squeeze(-1) if _is_vectors(A, B) else solution,
        (A @ solution - columns).square().sum(-2) if has_residuals else nothing,
        nothing.long() if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else nothing,
    )
    return titled("linalg_lstsq", result)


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
    x = _matrices("matrix_norm", as_dtype(A, dtype))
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
    reduced = [axis(each, x.ndim) for each in dim]
    return found.reshape([1 if at in reduced else size for at, size in enumerate(x.shape)]) if keepdim else found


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
