"""Inverses, square systems and determinants."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core import Array, Op, apply
from ..core.accumulate import fill, sum_op
from ..ops.arguments import public, titled
from ..ops.elementwise.selection import masked
from .checks import is_vectors, lapack, require_matrices, right_side

if TYPE_CHECKING:
    from .._tensor import Tensor


def _with_nans(x: Any, result: Any) -> Any:
    """NaN for each matrix of `x` that has one. OpenBLAS pivots around a NaN, and finds numbers that mean nothing."""
    return np.where(np.isnan(x).any((-2, -1), keepdims=True), np.nan, result) if np.isnan(x).any() else result


_inv = Op("linalg_inv_ex", lambda x: _with_nans(x, lapack(np.linalg.inv, x)), x=lambda g, out: -(out.mT @ g @ out.mT))


@public
def inv(A: Tensor) -> Tensor:
    """The inverse."""
    return apply(_inv, require_matrices("inv", A, square=True))


def _solve_vjp(g: Array, a: Array, out: Array) -> list[Array]:
    grad_b = _solve(a.mT, g)
    return [-(grad_b @ out.mT), grad_b]


_solve: Op = Op("linalg_solve_ex", lambda a, b: _with_nans(a, lapack(np.linalg.solve, a, b)), joint=_solve_vjp)


@public
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X for which A @ X is B; with `left=False`, for which X @ A is."""
    if not left:
        return solve(A.mT, require_matrices("solve", B).mT).mT
    found = apply(_solve, A, right_side("solve", require_matrices("solve", A, square=True), B))
    return found.squeeze(-1) if is_vectors(A, B) else found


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
_det = Op("linalg_det", lambda x: lapack(np.linalg.det, x), x=lambda g, x: g[..., None, None] * _cofactors(x))


@public
def det(A: Tensor) -> Tensor:
    """The determinant."""
    return apply(_det, require_matrices("det", A, square=True))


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
    A = require_matrices("slogdet", A, square=True)
    return titled("linalg_slogdet", SignAndLog(apply(_det_sign, A), apply(_log_abs_det, A)))
