"""The singular value, eigenvalue and QR decompositions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from ..core import Array, Op, apply, state
from ..core.blas import product
from ..ops.arguments import public, refuse, titled
from ..ops.elementwise.selection import masked
from ..ops.movement.shape import copy
from .checks import lapack, require_finite, require_matrices
from .triangular import triangular_solve

if TYPE_CHECKING:
    from .._tensor import Tensor

Result = TypeVar("Result")


def _packed(*parts: Any, batch: tuple[int, ...]) -> Any:
    """The factors end to end in one last dim, since an op has one result."""
    return np.concatenate([each.reshape(*batch, math.prod(each.shape[len(batch) :])) for each in parts], -1)


def _unpacked(packed: Array, *shapes: tuple[int, ...]) -> list[Array]:
    parts, start = [], 0
    for shape in shapes:
        parts.append(packed[..., start : start + math.prod(shape)].reshape((*packed.shape[:-1], *shape)))
        start += math.prod(shape)
    return parts


def _results(name: str, kind: Callable[..., Result], parts: list[Tensor]) -> Result:
    return titled(name, kind(*(apply(copy.named(name), part) for part in parts)))


def _svd_parts(packed: Array, shape: tuple[int, ...], full: bool) -> list[Array]:
    m, n = shape[-2:]
    k = min(m, n)
    return _unpacked(packed, (m, m if full else k), (k,), (n if full else k, n))


def _ratio(value: Array, divisor: Array) -> Array:
    """value / divisor with 0 / 0 as 0: equal values do no harm while their vectors are not used."""
    return value / (divisor + ((divisor == 0) & (value == 0)))


def _svd_vjp(g: Array, x: Array, out: Array, full: bool) -> Array:
    k = min(x.shape[-2:])
    (grad_u, grad_s, grad_vh), (u, s, vh) = (_svd_parts(each, x.shape, full) for each in (g, out))
    # The vectors after the first k are arbitrary.
    grad_u, u, grad_vh, vh = grad_u[..., :k], u[..., :k], grad_vh[..., :k, :], vh[..., :k, :]
    row, column = s[..., None, :], s[..., None]
    left, right = u.mT @ grad_u, vh @ grad_vh.mT
    identity = np.eye(k, dtype=np.dtype(x.dtype))
    rotation = _ratio((left - left.mT) * row + column * (right - right.mT), row * row - column * column + identity)
    inside = u @ (rotation + grad_s[..., None] * identity) @ vh
    return inside + _ratio(grad_u - u @ left, row) @ vh + u @ _ratio(grad_vh - right.mT @ vh, column)


_svd = Op(
    "svd",
    lambda x, full: _packed(*lapack(np.linalg.svd, require_finite("svd", x), full), batch=x.shape[:-2]),
    x=_svd_vjp,
)


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


@public
def svd(A: Tensor, full_matrices: bool = True, *, driver: None = None) -> SVD:
    """A as U @ diag(S) @ Vh. The signs of the singular vectors may differ from PyTorch's."""
    refuse("linalg.svd", driver=driver)
    parts = _svd_parts(apply(_svd, require_matrices("svd", A), full_matrices), A.shape, full_matrices)
    return _results("linalg_svd", SVD, parts)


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


def _eigh_parts(packed: Array, size: int) -> list[Array]:
    return _unpacked(packed, (size,), (size, size))


def _eigh_vjp(g: Array, out: Array, shape: tuple[int, ...]) -> Array:
    (grad_values, grad_vectors), (values, vectors) = (_eigh_parts(each, shape[-1]) for each in (g, out))
    turn, identity = product(vectors.mT, grad_vectors), np.eye(shape[-1], dtype=np.dtype(out.dtype))
    rotation = _ratio((turn - turn.mT) / 2, values[..., None, :] - values[..., None] + identity)
    return product(product(vectors, rotation + grad_values[..., None] * identity), vectors.mT)


def _triangle(name: str, x: Any) -> Any:
    """LAPACK reads the lower triangle, and may find finite eigenvalues in spite of a NaN there."""
    return x if np.isfinite(x).all() else require_finite(name, np.tril(x))


_eigh = Op(
    "linalg_eigh", lambda x: _packed(*lapack(np.linalg.eigh, _triangle("eigh", x)), batch=x.shape[:-2]), x=_eigh_vjp
)
_eigvalsh = Op("linalg_eigvalsh", lambda x: lapack(np.linalg.eigvalsh, _triangle("eigvalsh", x)))


class Eigh(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _as_lower(name: str, A: Tensor, UPLO: str) -> Tensor:
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"linalg.{name}() expects UPLO to be 'L' or 'U', got {UPLO!r}")
    require_matrices(name, A, square=True)
    return A if UPLO in "Ll" else A.mT


@public
def eigh(A: Tensor, UPLO: str = "L") -> Eigh:
    """A symmetric matrix's eigenvalues, smallest first, and eigenvectors, whose signs may differ from PyTorch's."""
    return _results("linalg_eigh", Eigh, _eigh_parts(apply(_eigh, _as_lower("eigh", A, UPLO)), A.shape[-1]))


@public
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """A symmetric matrix's eigenvalues, smallest first. Only the lower ("L") or upper ("U") triangle is read."""
    A = _as_lower("eigvalsh", A, UPLO)
    return eigh(A).eigenvalues if A.requires_grad and state.grad_enabled else apply(_eigvalsh, A)


def _packed_qr(x: Any, mode: str) -> Any:
    factors = lapack(np.linalg.qr, x, mode)
    return _packed(*([factors] if mode == "r" else factors), batch=x.shape[:-2])


def _qr_parts(packed: Array, shape: tuple[int, ...], mode: str) -> list[Array]:
    m, n = shape[-2:]
    k = m if mode == "complete" else min(m, n)
    return _unpacked(packed, (0 if mode == "r" else m, k), (k, n))


def _qr_vjp(g: Array, out: Array, shape: tuple[int, ...], mode: str) -> Array:
    m, n = shape[-2:]
    if mode == "r" or (mode == "complete" and m > n):
        raise RuntimeError(f"linalg.qr() of shape {list(shape)} has no derivative with mode={mode!r}; use 'reduced'")
    (grad_q, grad_r), (q, r) = (_qr_parts(each, shape, mode) for each in (g, out))
    k, within = min(m, n), product(q.mT, grad_q)
    turn = within - product(grad_r, r.mT)
    rotation = masked(turn - turn.mT, np.tri(k, dtype=bool))
    moved = grad_q + product(q, rotation - within) if m > n else product(q, rotation)
    through_q = triangular_solve(r[..., :k], moved.mT, True, False).mT  # Q depends on the first k columns only
    return product(q, grad_r) + (through_q if k == n else product(through_q, np.eye(k, n, dtype=np.dtype(out.dtype))))


_qr = Op("linalg_qr", _packed_qr, x=_qr_vjp)


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


@public
def qr(A: Tensor, mode: str = "reduced") -> QR:
    """A as Q @ R, with orthonormal columns in Q and R upper triangular. Q is square if "complete", and empty if "r"."""
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr() expects the mode 'reduced', 'complete' or 'r', got {mode!r}")
    Q, R = _qr_parts(apply(_qr, require_matrices("qr", A), mode), A.shape, mode)
    return _results("linalg_qr", QR, [A.new_zeros(0) if mode == "r" else Q, R])
