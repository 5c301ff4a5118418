"""What the routines ask of their arguments, and the error for a matrix that LAPACK turns down."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import as_contiguous
from ..ops.arguments import require_floating, require_same_dtype

if TYPE_CHECKING:
    from .._tensor import Tensor


class LinAlgError(RuntimeError):
    """A matrix is singular, or is not what a factorisation needs."""


def lapack(routine: Callable[..., Any], *args: Any) -> Any:
    try:
        return as_contiguous(routine(*args))
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"linalg.{routine.__name__}: {error} (shape {list(args[0].shape)})") from None


def require_matrices(name: str, x: Tensor, square: bool = False) -> Tensor:
    shape = require_floating(f"linalg.{name}", x)._array.shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise RuntimeError(f"linalg.{name}() expects {'square ' * square}matrices, got shape {list(shape)}")
    return x


def require_finite(name: str, x: Any) -> Any:
    if not np.isfinite(x).all():
        raise LinAlgError(f"linalg.{name}: the input contains values that are not finite")
    return x


def is_vectors(A: Tensor, B: Tensor) -> bool:
    return B.ndim == 1 or B.shape == A.shape[:-1]


def right_side(name: str, A: Tensor, B: Tensor) -> Tensor:
    require_same_dtype(f"linalg.{name}", A, B)
    columns = B.unsqueeze(-1) if is_vectors(A, B) else B
    if columns.ndim < 2 or columns.shape[-2] != A.shape[-2]:
        raise RuntimeError(f"linalg.{name}(): A of shape {list(A.shape)} doesn't match B of shape {list(B.shape)}")
    return columns
