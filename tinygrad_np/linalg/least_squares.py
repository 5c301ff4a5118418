"""The pseudo-inverse and least squares."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core import Array, Op, apply, dtypes
from ..ops.arguments import public, refuse, titled
from .checks import is_vectors, lapack, require_finite, require_matrices, right_side
from .factorizations import svdvals

if TYPE_CHECKING:
    from .._tensor import Tensor


def _pinv_vjp(g: Array, x: Array, out: Array) -> Array:
    left, right = g.mT @ (out @ out.mT), out.mT @ (out @ g.mT)
    return left - x @ (out @ left) + right - right @ (out @ x) - out.mT @ (g @ out.mT)


_pinv = Op("linalg_pinv", lambda x, rtol: lapack(np.linalg.pinv, require_finite("pinv", x), rtol), x=_pinv_vjp)


def _cutoff(A: Tensor, rtol: float | None) -> float:
    return dtypes.finfo(A.dtype).eps * max(A.shape[-2:]) if rtol is None else rtol


@public
def pinv(
    A: Tensor, rcond: float | None = None, hermitian: bool = False, *, atol: None = None, rtol: float | None = None
) -> Tensor:
    """The pseudo-inverse. Singular values below `rtol` times the largest count as 0."""
    refuse("linalg.pinv", hermitian=hermitian, atol=atol)
    if require_matrices("pinv", A).shape[-2] < A.shape[-1]:  # the rule's products are small for a tall matrix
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
    columns = right_side("lstsq", require_matrices("lstsq", A), B)
    solution, values, nothing = pinv(A, rcond) @ columns, svdvals(A.detach()), A.new_zeros(0)
    rank = (values > values[..., :1] * _cutoff(A, rcond)).sum(-1)
    has_residuals = driver not in (None, "gelsy") and A.shape[-2] > A.shape[-1] and (rank == A.shape[-1]).all()
    result = LeastSquares(
        solution.squeeze(-1) if is_vectors(A, B) else solution,
        (A @ solution - columns).square().sum(-2) if has_residuals else nothing,
        nothing.long() if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else nothing,
    )
    return titled("linalg_lstsq", result)
