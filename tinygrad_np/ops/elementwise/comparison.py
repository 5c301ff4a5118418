"""Comparisons and logic. None of them has a gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ...core import Op, apply
from ..arguments import Operand, promote, public, require_same_dtype, variant

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = [
    "allclose", "bitwise_and", "bitwise_or", "bitwise_xor", "eq", "equal", "ge", "gt", "isclose", "le", "logical_and",
    "logical_or", "logical_xor", "lt", "ne",
]  # fmt: skip


OPS: dict[str, Op] = {}


def _compare(op: Op, input: Tensor, other: Operand) -> Tensor:
    return apply(op, *promote(input, other))


def _binary(name: str, ufunc: np.ufunc, doc: str) -> Callable[[Tensor, Operand], Tensor]:
    return variant(name, _compare, OPS.setdefault(name, Op(name, ufunc)), doc)


eq = _binary("eq", np.equal, "input == other.")
ne = _binary("ne", np.not_equal, "input != other.")
lt = _binary("lt", np.less, "input < other.")
le = _binary("le", np.less_equal, "input <= other.")
gt = _binary("gt", np.greater, "input > other.")
ge = _binary("ge", np.greater_equal, "input >= other.")
logical_and = _binary("logical_and", np.logical_and, "Where both are nonzero.")
logical_or = _binary("logical_or", np.logical_or, "Where either is nonzero.")
logical_xor = _binary("logical_xor", np.logical_xor, "Where exactly one is nonzero.")
bitwise_and = _binary("bitwise_and", np.bitwise_and, "input & other.")
bitwise_or = _binary("bitwise_or", np.bitwise_or, "input | other.")
bitwise_xor = _binary("bitwise_xor", np.bitwise_xor, "input ^ other.")
left_shift = _binary("left_shift", np.left_shift, "input << other.")
right_shift = _binary("right_shift", np.right_shift, "input >> other.")

_isclose = Op("isclose", lambda x, y, rtol, atol, equal_nan: np.isclose(x, y, rtol, atol, equal_nan))
_differ = Op("equal", lambda x, y: np.count_nonzero(x != y) > 0)


@public
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Where |input - other| <= atol + rtol * |other|."""
    require_same_dtype("isclose", input, other)
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"rtol and atol must be greater than or equal to zero, got {rtol} and {atol}")
    return apply(_isclose, input, other, rtol, atol, equal_nan)


@public
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@public
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have the same shape and elements."""
    return input._array.shape == other._array.shape and not apply(_differ, *promote(input, other))
