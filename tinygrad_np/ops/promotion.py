"""Questions about dtypes, answered without computing anything."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..core import is_tensor
from ..core.dtypes import dtype, from_numpy_dtype, result_dtype, to_numpy_dtype
from .arguments import Operand, operand, require_tensor

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["is_complex", "promote_types", "result_type"]


def result_type(tensor: Operand, other: Operand) -> dtype:
    """The dtype of tensor + other."""
    operands = map(operand, (tensor, other))
    return from_numpy_dtype(result_dtype(*(each._array if is_tensor(each) else each for each in operands)))


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The dtype that tensors of these two dtypes are computed in."""
    return from_numpy_dtype(result_dtype(*(np.empty(0, to_numpy_dtype(each)) for each in (type1, type2))))


def is_complex(input: Tensor) -> bool:
    """False: there are no complex dtypes."""
    return require_tensor("is_complex", input).dtype.is_complex
