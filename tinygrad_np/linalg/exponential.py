"""The matrix exponential."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import Array, Op, apply
from ..ops.arguments import public
from ..ops.elementwise.selection import masked
from .checks import require_matrices

if TYPE_CHECKING:
    from .._tensor import Tensor


def _exponential(x: Any) -> Any:
    from scipy.linalg import expm

    return expm(x).astype(x.dtype)


def _exponential_vjp(g: Array, x: Array) -> Array:
    """The exponential of the block matrix [[X, G], [0, X]] has its derivative along G in G's place."""
    *batch, n, _ = x.shape
    diagonal, corner = (np.eye(2, k=k, dtype=bool)[:, None, :, None] for k in (0, 1))
    blocks = masked(x.mT[..., None, :, None, :], diagonal) + masked(g[..., None, :, None, :], corner)
    return _matrix_exp(blocks.reshape(*batch, 2 * n, 2 * n))[..., :n, n:]


_matrix_exp: Op = Op("linalg_matrix_exp", _exponential, x=_exponential_vjp)


@public
def matrix_exp(input: Tensor) -> Tensor:
    """I + A + A @ A / 2 + A @ A @ A / 6 + ..."""
    return apply(_matrix_exp, require_matrices("matrix_exp", input, square=True))
