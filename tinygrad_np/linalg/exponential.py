"""The matrix exponential."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import Array, Op, apply
from ..ops.arguments import public
from ..ops.elementwise.selection import masked
from .checks import require_matrices
from .scipy_calls import numpy_function, threads_for

if TYPE_CHECKING:
    from .._tensor import Tensor


def _scale_and_square(x: Any) -> Any:
    """exp(X) is exp(X / 2^s) squared s times, and twelve terms of the series settle exp of a small enough matrix."""
    fourth = np.linalg.matrix_power(x, 4)
    # These roots bound the terms left out, and are often far below the norm (Al-Mohy and Higham, 2009).
    size = np.maximum(abs(fourth).sum((-2, -1)) ** (1 / 4), abs(fourth @ x).sum((-2, -1)) ** (1 / 5))
    halvings = np.maximum(np.frexp(4 * size)[1], 0)
    small, identity = x * 0.5 ** halvings[..., None, None], np.eye(x.shape[-1])
    result = identity / math.factorial(12)
    for k in reversed(range(12)):
        result = small @ result
        result += identity / math.factorial(k)
    for step in range(halvings.max()):
        chosen = result[halvings > step]
        result[halvings > step] = chosen @ chosen
    return result


@numpy_function
def _exponential(x: Any) -> Any:
    if x.size and x.shape[-1] <= 12 and math.prod(x.shape[:-2]) >= 16:  # SciPy would pay a call for each matrix
        return _scale_and_square(x.astype(np.float64)).astype(x.dtype)
    from scipy.linalg import expm  # slow to import

    with threads_for(*x.shape[-2:]):
        return expm(x).astype(x.dtype)


def _exponential_vjp(g: Array, x: Array) -> Array:
    """The exponential of the block matrix [[X, G], [0, X]] has its derivative along G in G's place."""
    *batch, n, _ = x.shape
    diagonal, corner = (np.eye(2, k=k, dtype=bool)[:, None, :, None] for k in (0, 1))
    blocks = masked(x.mT[..., None, :, None, :], diagonal) + masked(g[..., None, :, None, :], corner)
    return _matrix_exp(blocks.reshape(*batch, 2 * n, 2 * n))[..., :n, n:]


_matrix_exp: Op = Op("linalg_matrix_exp", lambda x: _exponential(x), x=_exponential_vjp)


@public
def matrix_exp(input: Tensor) -> Tensor:
    """I + A + A @ A / 2 + A @ A @ A / 6 + ..."""
    return apply(_matrix_exp, require_matrices("matrix_exp", input, square=True))
