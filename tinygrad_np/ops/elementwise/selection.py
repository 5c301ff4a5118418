"""Choosing between values element by element. A value that isn't chosen has no effect, even if it is NaN."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, apply, is_eager, is_tensor
from ..arguments import Operand, cast, operand, promote, promote_all, public, require_tensor

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["clamp", "clip", "masked_fill", "maximum", "minimum", "nan_to_num", "where"]

_SAME_SIZE_INTEGER = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def _masked(x: Any, mask: Any) -> Any:
    # Multiplying the bits keeps inf * 0 from making NaN, and is many times faster than np.where, which branches.
    return (x.view(_SAME_SIZE_INTEGER[x.itemsize]) * mask).view(x.dtype)


def _select(mask: Any, x: Any, y: Any) -> Any:
    if not is_eager(mask) or mask.size < 2048:
        return np.where(mask, x, y)
    dtype = np.result_type(x, y)
    x, y = (np.asarray(each, dtype).view(_SAME_SIZE_INTEGER[dtype.itemsize]) for each in (x, y))
    bits = (x ^ y) * mask  # as in `_masked`: no branch to mispredict
    bits ^= y
    return bits.view(dtype)


masked: Op = Op("mask", _masked, x=lambda g, mask: masked(g, mask))  # x where mask holds, and 0 elsewhere
select = Op("where", _select, x=lambda g, mask: masked(g, mask), y=lambda g, mask: masked(g, ~mask))
_masked_fill, _masked_fill_tensor = select.named("masked_fill"), select.named("masked_fill", "MaskedFillBackward1")


def flat(g: Array) -> Array:  # the rule of a function that is constant between its steps
    return masked(g, False)


def require_mask(name: str, mask: Tensor) -> Tensor:
    if mask._array.dtype != bool:
        raise RuntimeError(f"{name}() expects a boolean mask, got {mask.dtype}")
    return mask


@public
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where `condition` holds and `other` elsewhere; with neither, the indices where it holds."""
    if input is None and other is None:
        return tuple(apply(_nonzero, require_tensor("where", condition)))
    return apply(select, require_mask("where", condition), *promote(input, other))


_nonzero = Op("nonzero", lambda x: np.array(np.atleast_1d(x).nonzero(), np.int64))


@public
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | float) -> Tensor:
    """`input` with `value` where `mask` holds."""
    value, dtype = operand(value), input._array.dtype
    if is_tensor(value) and value._array.ndim:
        raise RuntimeError(f"masked_fill() takes a number or a 0-d tensor as its value, got shape {list(value.shape)}")
    filler = cast(value, dtype) if is_tensor(value) else as_element(value, dtype)
    op = _masked_fill_tensor if is_tensor(value) else _masked_fill
    return apply(op, require_mask("masked_fill", mask).contiguous(), filler, input.contiguous())


_nan_to_num = Op(
    "nan_to_num",
    lambda x, nan, posinf, neginf: np.nan_to_num(x, True, nan, posinf, neginf),
    x=lambda g, x: masked(g, np.isfinite(x)),
)


@public
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replaces NaN, and infinities: by default with the dtype's largest and smallest finite values."""
    return apply(_nan_to_num, require_tensor("nan_to_num", input), nan or 0.0, posinf, neginf)


def as_element(number: Any, dtype: np.dtype[Any]) -> Any:
    """A number as an element of `dtype`, which must be able to hold it."""
    if dtype.kind == "f" and -6e4 < number < 6e4:  # fits any float, without the cost of errstate
        return dtype.type(number).item()
    try:
        with np.errstate(over="raise"):
            return dtype.type(number).item()
    except (OverflowError, FloatingPointError, ValueError):
        raise RuntimeError(f"value {number} cannot be converted to type {dtype} without overflow") from None


def _max_vjp(g: Array, own: Array, rival: Array) -> Array:
    """All of the gradient for the larger, and half each in a tie."""
    return masked(g, ~(own < rival)) - masked(g * 0.5, own == rival)


_maximum = Op("maximum", np.maximum, x=lambda g, x, y: _max_vjp(g, x, y), y=lambda g, x, y: _max_vjp(g, y, x))
_minimum = Op("minimum", np.minimum, x=lambda g, x, y: _max_vjp(g, y, x), y=lambda g, x, y: _max_vjp(g, x, y))


@public
def maximum(input: Tensor, other: Operand) -> Tensor:
    """The larger of each pair of elements."""
    return apply(_maximum, *promote(input, other))


@public
def minimum(input: Tensor, other: Operand) -> Tensor:
    """The smaller of each pair of elements."""
    return apply(_minimum, *promote(input, other))


_clamp = Op(
    "clamp",
    lambda x, low, high: x.clip(low, high),
    grad_fn="ClampBackward1",
    x=lambda g, x, low, high: masked(g, (x >= low) & (x <= high)),
    low=lambda g, x, low, high: masked(g, (x < low) & (low < high)),
    high=lambda g, x, low, high: masked(g, (x > high) | (high < low)),
)


@public
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limits each element to the range from `min` to `max`."""
    if min is None and max is None:
        raise RuntimeError("clamp(): at least one of 'min' or 'max' must not be None")
    x, bounds = input, [bound for bound in (min, max) if bound is not None]
    if input._array.dtype.kind != "f" or not {type(bounds[0]), type(bounds[-1])} <= {int, float}:
        x, *bounds = promote_all(input, *bounds)
    lowest, highest = extremes(x._array.dtype)
    op = _clamp.named("clamp") if is_tensor(min) or is_tensor(max) else _clamp
    return apply(op, x, lowest if min is None else bounds[0], highest if max is None else bounds[-1])


def extremes(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The least and the greatest value of a dtype."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-np.inf, np.inf) if dtype.kind == "f" else (False, True)


clip = clamp
