"""Arithmetic on two operands, with broadcasting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, apply, identity, is_tensor
from ..arguments import (
    Operand,
    apply_wide,
    floating,
    promote,
    public,
    require_floating,
    require_same_dtype,
    require_tensor,
    variant,
)
from .selection import flat, masked, select

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = [
    "add", "addcdiv", "addcmul", "atan2", "div", "floor_divide", "fmod", "lerp", "logaddexp", "mul", "nextafter", "pow",
    "remainder", "sub",
]  # fmt: skip

add_op = Op("add", np.add, x=identity, y=identity)
sub_op = Op("sub", np.subtract, x=identity, y=lambda g: -g)
rsub_op = sub_op.named("sub", "RsubBackward1")
mul_op = Op("mul", np.multiply, x=lambda g, y: g * y, y=lambda g, x: g * x)
div_op = Op("div", np.divide, x=lambda g, y: g / y, y=lambda g, x, y: -g * (x / y / y))
_remainder = Op("remainder", np.remainder, x=identity, y=lambda g, x, y: -g * (x // y))
_fmod = Op("fmod", np.fmod, x=identity, y=lambda g, x, y: -g * np.trunc(x / y))


def times_into(scratch: Array, factor: Array) -> Array:
    """scratch * factor, for kernels and rules. An array is overwritten, but not a Tensor, which a graph may hold."""
    if is_tensor(scratch):
        return scratch * factor
    scratch *= factor
    return scratch


def scaled(input: Operand, other: Operand, alpha: float) -> tuple[Any, Any]:
    x, y = promote(input, other)
    if isinstance(alpha, float) and is_tensor(y) and y._array.dtype.kind != "f":
        raise RuntimeError("for integral input tensors, argument alpha must not be a floating point number")
    return x, y * (bool(alpha) if is_tensor(y) and y._array.dtype == bool else alpha)


@public
def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input + alpha * other."""
    x, y = promote(input, other) if alpha == 1 else scaled(input, other, alpha)
    return apply(add_op, x, y)


@public
def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input - alpha * other."""
    x, y = promote(input, other) if alpha == 1 else scaled(input, other, alpha)
    if any(type(each) is bool or (is_tensor(each) and each._array.dtype == bool) for each in (input, other)):
        raise RuntimeError("Subtraction with a bool is not supported. To invert a mask, use `~`.")
    return apply(sub_op if is_tensor(x) else rsub_op, x, y)


def _scale(op: Op, x: Any, y: Any) -> Tensor:
    """A number may be out of float16's range where the result is not."""
    return apply(op, x, y) if is_tensor(y) else apply_wide(op, x, y)


@public
def mul(input: Operand, other: Operand) -> Tensor:
    """input * other."""
    x, y = promote(input, other)
    return _scale(mul_op, x, y)


def _truncated_quotient(x: Any, y: Any) -> Any:
    return np.trunc(x / y) if np.result_type(x, y).kind == "f" else (x - np.fmod(x, y)) // y


_ROUNDED_DIV = {
    mode: Op("div", forward, grad_fn="DivBackward2", x=flat, y=flat)
    for mode, forward in (("floor", np.floor_divide), ("trunc", _truncated_quotient))
}


def _division_operands(input: Operand, other: Operand) -> tuple[Any, Any]:
    x, y = promote(input, other)
    if is_tensor(y) and y._array.dtype.kind != "f" and (y == 0).any():
        raise RuntimeError("ZeroDivisionError: integer division by zero")
    return x, y


@public
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """input / other, optionally rounded down ("floor") or towards zero ("trunc")."""
    if rounding_mode is None:
        if is_tensor(input) and not is_tensor(other):
            input = floating(input)  # first, so that 256 doesn't wrap around to a uint8 zero
        x, y = promote(input, other)
        if is_tensor(y) and y._array.dtype.kind != "f":
            x, y = promote(floating(x) if is_tensor(input) else input, floating(y))
        return _scale(div_op, x, y)
    if rounding_mode not in _ROUNDED_DIV:
        raise RuntimeError(f"div() expects rounding_mode to be None, 'trunc' or 'floor', got {rounding_mode!r}")
    return apply(_ROUNDED_DIV[rounding_mode], *_division_operands(input, other))


@public
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """input // other."""
    return div(input, other, rounding_mode="floor")


@public
def remainder(input: Operand, other: Operand) -> Tensor:
    """input % other, with the sign of `other`."""
    return apply(_by_operand(_remainder, other), *_division_operands(input, other))


@public
def fmod(input: Operand, other: Operand) -> Tensor:
    """The remainder, with the sign of `input`."""
    return apply(_by_operand(_fmod, other), *_division_operands(input, other))


def _by_operand(op: Op, last: Operand) -> Op:
    """PyTorch numbers these nodes by whether the last operand is a number or a tensor."""
    return op.named(op.name, op.grad_fn[:-1] + "1") if is_tensor(last) else op


def _power_of_number(x: Any, exponent: float) -> Any:
    """np.power is slow, above all on negative bases, so small whole and half powers multiply instead."""
    if exponent in (-0.5, -1, -2):
        return 1 / _power_of_number(x, -exponent)
    if exponent in (2, 3, 4):
        out = x * x
        if exponent > 2:
            out *= x if exponent == 3 else out
        return out
    if exponent not in (0, 1) and exponent % 1 == 0:
        magnitude = np.power(abs(x), exponent)
        return np.copysign(magnitude, x) if exponent % 2 else magnitude
    return np.sqrt(x) if exponent == 0.5 else x.copy() if exponent == 1 else np.power(x, exponent)


def _power(x: Any, y: Any) -> Any:
    if np.result_type(x, y).kind == "f":
        return np.power(x, y)
    return np.where(y < 0, np.power(x, y % 2) * (abs(x) == 1), np.power(x, abs(y)))  # 1 / x**-y, truncated


def _power_vjp(g: Array, x: Array, exponent: float) -> Array:
    if exponent == 0:
        return masked(g, False)
    return g * (exponent * (x if exponent == 2 else power(x, exponent - 1)))


def _exponent_vjp(g: Array, x: Array, y: Array, out: Array) -> Array:
    if isinstance(x, int | float):
        return g * (out * float(np.log(x)) if x else select(y >= 0, out, -np.inf) * (y < 0))
    return g * masked(out * np.log(x), (x != 0) | ~(y >= 0))


power = Op("pow", _power_of_number, x=_power_vjp)
_pow = Op(
    "pow", _power, grad_fn="PowBackward1", x=lambda g, x, y: masked(g * (y * x ** (y - 1)), y != 0), y=_exponent_vjp
)


@public
def pow(input: Operand, exponent: Operand) -> Tensor:
    """input ** exponent."""
    x, y = promote(input, exponent)
    if not is_tensor(y):
        return apply(power, x, y)
    if isinstance(exponent, int) and exponent < 0 and y._array.dtype.kind != "f":
        raise RuntimeError("Integers to negative integer powers are not allowed.")
    return apply(_pow if is_tensor(x) else _pow.named("pow", "PowBackward2"), x, y)


def _interpolate(start: Any, end: Any, weight: Any) -> Any:
    # Measuring from the nearer end makes a weight of 1 give exactly `end`.
    near_start = abs(weight) < 0.5
    if isinstance(near_start, bool):
        return start + weight * (end - start) if near_start else end + (weight - 1) * (end - start)
    return select(near_start, start, end) + select(near_start, weight, weight - 1) * (end - start)


_lerp = Op(
    "lerp",
    _interpolate,
    start=lambda g, weight: g * (1 - weight),
    end=lambda g, weight: g * weight,
    weight=lambda g, start, end: g * (end - start),
)


@public
def lerp(input: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """input + weight * (end - input)."""
    require_same_dtype("lerp", require_floating("lerp", input), end)
    return apply(_by_operand(_lerp, weight), input, end, promote(input, weight)[1])


@public
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    return apply(add_op.named("addcmul"), *promote(input, (tensor1 if value == 1 else value * tensor1) * tensor2))


@public
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    return apply(add_op.named("addcdiv"), *promote(input, (tensor1 if value == 1 else value * tensor1) / tensor2))


def _over_squared_length(value: Array, x: Array, y: Array) -> Array:
    square = x * x + y * y
    return value / (square + (square == 0))


_atan2 = Op(
    "atan2",
    np.arctan2,
    x=lambda g, x, y: _over_squared_length(g * y, x, y),
    y=lambda g, x, y: _over_squared_length(-g * x, x, y),
)
_logaddexp = Op(
    "logaddexp",
    lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-abs(masked(x - y, x != y)))),  # np.logaddexp isn't vectorised
    x=lambda g, x, y: g / (1 + np.exp(y - x)),
    y=lambda g, x, y: g / (1 + np.exp(x - y)),
)


def _fractional(op: Op, input: Tensor, other: Tensor) -> Tensor:
    return apply(op, *[floating(each) if is_tensor(each) else each for each in promote(input, other)])


atan2 = variant("atan2", _fractional, _atan2, "The angle of the point whose y is `input` and whose x is `other`.")
logaddexp = variant("logaddexp", _fractional, _logaddexp, "log(exp(input) + exp(other)), without overflow.")

_nextafter = Op("nextafter", np.nextafter, x=lambda g, x, y: masked(g, x != y), y=flat)


@public
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """The floating-point number next to `input`, in the direction of `other`."""
    x, y = promote(require_tensor("nextafter", input), require_tensor("nextafter", other))
    return apply(_nextafter, require_floating("nextafter", x), y)
