"""The elementwise functions, on vectors and without branches. Most have the name of the ufunc that they stand for.

In float32 and float64, exp, expm1, log, log1p, tanh, sin, cos and power are within 4 units in the last place, and
erf is within 8.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.dtypes import NumpyDtype
from ...ops.elementwise.selection import extremes
from .builder import BOOL

Vector = Any  # a builder.Vector; its operators are made by factories, which mypy can't follow
_LOG2_HIGH = 0.693145751953125  # short enough that its product with any exponent is exact
_LOG2_LOW = 1.4286068203094172321e-6
LARGEST_ANGLE = 2**20  # for sin and cos: the number of quarter turns times each part of π is then exact
_PI_PARTS = (3.141592651605606, 1.9841871583270443e-09, 1.03403659577805e-18, 5.807711947958721e-28)
_DOUBLE = np.dtype(np.float64)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.call("fmuladd", x, coefficient)
    return result


def _format(x: Vector) -> tuple[int, int, NumpyDtype]:
    """The number of fraction bits, the exponent's bias, and the integer dtype of the same size."""
    info = np.finfo(x.dtype)
    return info.nmant, info.maxexp - 1, np.dtype(f"i{x.dtype.itemsize}")


def _limited(x: Vector, low: float, high: float) -> Vector:
    x = (x < low).choose(low, x)  # NaN passes through
    return (x > high).choose(high, x)


def _split_exponential(x: Vector) -> tuple[Vector, Vector]:
    """Integers k, and p, such that exp(x) = 2**k * (1 + p)."""
    bits, _, integer = _format(x)
    magic = x.like(1.5 * 2**bits)  # adding it rounds to an integer, which then stands in the low bits
    rounded = x.call("fmuladd", 1 / math.log(2), magic)
    k = rounded - magic
    rest = k.call("fmuladd", -_LOG2_LOW, k.call("fmuladd", -_LOG2_HIGH, x))
    series = _polynomial(rest, [1 / math.factorial(n) for n in range(2, 8 if bits < 52 else 14)])
    return rounded.view(integer) - magic.view(integer), (rest * rest).call("fmuladd", series, rest)


def _power_of_two(k: Vector, like: Vector) -> Vector:
    bits, bias, _ = _format(like)
    return ((k + bias) << bits).view(like.dtype)


def _exp(x: Vector) -> Vector:
    bits, bias, _ = _format(x)
    vanishes = x < -(bias + bits + 1) * math.log(2)  # as in a masked softmax; working out an underflow is slow
    k, p = _split_exponential(vanishes.choose(0, (x > (highest := (bias + 2) * math.log(2))).choose(highest, x)))
    half = k >> 1  # in two factors, to reach infinity and the subnormal numbers
    return vanishes.choose(0, (p + 1) * _power_of_two(half, x) * _power_of_two(k - half, x))


def _expm1(x: Vector) -> Vector:
    bits, bias, _ = _format(x)
    k, p = _split_exponential(_limited(x, -(bits + 3) * math.log(2), (bias + 1.25) * math.log(2)))
    half_scale = _power_of_two(k - 1, x)
    small = (x < 0.25) & (x > -0.25)  # there k is 0, and halving would lose a subnormal p
    return small.choose(p, p.call("fmuladd", half_scale, half_scale - 0.5) * 2)


def _log(x: Vector) -> Vector:
    bits, _, integer = _format(x)
    subnormal = x < float(np.finfo(x.dtype).tiny)
    pattern = subnormal.choose(x * 2.0**bits, x).view(integer)
    k = (pattern - x.like(math.sqrt(0.5)).view(integer)) >> bits
    rest = (pattern - (k << bits)).view(x.dtype) - 1  # x = 2**k * (1 + rest), with 1 + rest within √2 of 1
    k = k.astype(np.dtype(np.int32)).astype(x.dtype) - subnormal.choose(x.like(bits), 0)
    s = rest / (rest + 2)  # log(1 + rest) = 2 atanh(s), and 2 s = rest - s * rest
    tail = s * s * _polynomial(s * s, [2 / n for n in range(3, 11 if bits < 52 else 23, 2)])
    result = k.call("fmuladd", _LOG2_HIGH, k.call("fmuladd", _LOG2_LOW, s.call("fmuladd", tail - rest, rest)))
    special = (x == 0).choose(-math.inf, (x > 0).choose(x, math.nan))
    return ((x > 0) & (x < math.inf)).choose(result, special)


def _log1p(x: Vector) -> Vector:
    total = x + 1
    lost = (x - (total - 1)) / total  # what rounding took from the sum, to first order
    return _log(total) + (abs(lost) < 1).choose(lost, 0)


def _tanh(x: Vector) -> Vector:
    rise = _expm1(-2 * abs(x))
    return (rise / (rise + 2)).call("copysign", x)


@functools.cache
def _erf_fit(end: float, degree: int) -> list[float]:
    """-log(erfc(x)) / x, which is smooth and nearly straight, as a polynomial in t, with x = end * (t + 1) / 2."""

    def slope(t: float) -> float:
        x = end * (t + 1) / 2
        return -(math.log1p(-math.erf(x)) if x < 0.5 else math.log(math.erfc(x))) / x

    chebyshev = np.polynomial.chebyshev
    series = chebyshev.chebinterpolate(np.vectorize(slope), degree)
    # A second fit corrects the first one's rounding.
    series += chebyshev.chebinterpolate(lambda t: np.vectorize(slope)(t) - chebyshev.chebval(t, series), degree)
    return list(chebyshev.cheb2poly(series))


def _erf(x: Vector) -> Vector:
    end, degree = (4, 12) if x.dtype.itemsize == 4 else (6, 34)
    size = _limited(abs(x), 0, end)
    return _expm1(-size * _polynomial(size.call("fmuladd", 2 / end, -1), _erf_fit(end, degree))).call("copysign", x)


def _sine(x: Vector, quarters: int) -> Vector:
    """sin(x + quarters * π / 2), from the sine or cosine of what is left of x after whole quarter turns."""
    wide = x.astype(_DOUBLE)
    k = (wide * (2 / math.pi)).call("rint")
    for part in _PI_PARTS[: 3 if x.dtype.itemsize == 4 else 4]:
        wide = k.call("fmuladd", -part / 2, wide)
    rest, last = wide.astype(x.dtype), 11 if x.dtype.itemsize == 4 else 19
    sine, cosine = (
        _polynomial(rest * rest, [(-1) ** (n // 2) / math.factorial(n) for n in range(odd, last, 2)]) for odd in (1, 0)
    )
    quadrant = k.astype(np.dtype(np.int32)) + quarters
    value = ((quadrant & 1) != 0).choose(cosine, (x == 0).choose(x, rest * sine))
    return ((quadrant & 2) != 0).choose(-value, value)


def _power(x: Vector, y: Vector) -> Vector:
    size = _exp(_log(abs(x).astype(_DOUBLE)) * y.astype(_DOUBLE)).astype(x.dtype)
    size = ((y == 0) | (x == 1) | ((x == -1) & (y == y))).choose(1, size)
    is_whole = y.call("floor") == y
    is_odd = is_whole & ((y * 0.5).call("floor") != y * 0.5)
    return (is_whole | (x >= 0) | (x == -math.inf)).choose(is_odd.choose(size.call("copysign", x), size), math.nan)


def _maximum(x: Vector, y: Vector) -> Vector:
    return ((x > y) | (x != x)).choose(x, y)


def _minimum(x: Vector, y: Vector) -> Vector:
    return ((x < y) | (x != x)).choose(x, y)


class Elementwise(NamedTuple):
    emit: Callable[..., Vector]
    kinds: str  # the kinds of dtype that it takes


def _table(kinds: str, **functions: Callable[..., Vector]) -> dict[str, Elementwise]:
    return {name: Elementwise(function, kinds) for name, function in functions.items()}


FUNCTIONS = (
    _table("f", exp=_exp, expm1=_expm1, log=_log, log1p=_log1p, tanh=_tanh, erf=_erf, power=_power)
    | _table("f", sin=lambda x: _sine(x, 0), cos=lambda x: _sine(x, 1))
    | _table("f", divide=operator.truediv, reciprocal=lambda x: 1 / x, copysign=lambda x, y: x.call("copysign", y))
    | _table("f", **{name: operator.methodcaller("call", name) for name in ("sqrt", "floor", "ceil", "trunc", "rint")})
    | _table("f", isnan=lambda x: x != x, isinf=lambda x: abs(x) == math.inf, isfinite=lambda x: abs(x) < math.inf)
    | _table(
        "fiu", add=operator.add, subtract=operator.sub, negative=operator.neg, absolute=abs, square=lambda x: x * x
    )
    | _table("fiub", copy=lambda x: x, multiply=operator.mul, where=lambda mask, x, y: mask.choose(x, y))
    | _table("fiub", maximum=_maximum, minimum=_minimum, clip=lambda x, low, high: _minimum(_maximum(x, low), high))
    | _table("fiub", equal=operator.eq, less=operator.lt, less_equal=operator.le)
    | _table("fiub", not_equal=operator.ne, greater=operator.gt, greater_equal=operator.ge)
    | _table("fiub", logical_and=lambda x, y: (x != 0) & (y != 0), logical_or=lambda x, y: (x != 0) | (y != 0))
    | _table("fiub", logical_not=lambda x: x == 0)
    | _table("iub", bitwise_and=operator.and_, bitwise_or=operator.or_, bitwise_xor=operator.xor)
    | _table("iub", invert=lambda x: x ^ (1 if x.dtype == BOOL else -1))
    | _table("i", indexes=lambda index, size: (index < size) & (index >= -size))
    | _table("i", offset=lambda start, index, size, stride: start + (index < 0).choose(index + size, index) * stride)
)


REDUCTIONS: dict[str, Callable[[NumpyDtype], float]] = {  # with the value that each starts from
    "add": lambda dtype: 0,
    "logical_or": lambda dtype: 0,
    "logical_and": lambda dtype: 1,
    "maximum": lambda dtype: extremes(dtype)[0],
    "minimum": lambda dtype: extremes(dtype)[1],
}
