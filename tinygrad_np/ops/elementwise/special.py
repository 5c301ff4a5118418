"""The special functions of statistics, from SciPy."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, apply, is_eager, is_tensor
from ..arguments import Operand, floating, promote, public, require_tensor
from .selection import masked, select
from .unary import unary

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["digamma", "erfc", "erfinv", "lgamma", "polygamma", "xlogy"]


def by_scipy(name: str, *args: Any) -> Any:
    """The function of this name, in the dtype of its last argument."""
    from scipy import special  # slow to import

    return getattr(special, name)(*args).astype(args[-1].dtype, copy=False)


_BERNOULLI = (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)  # B14 down to B2


def _sum_of_inverse_squares(x: Any) -> Any:
    """1/x² + 1/(x + 1)² + ..., for x ≥ 1/2: eight terms, and the asymptotic series for the rest."""
    if is_eager(x) and x.size < 256:  # SciPy is quicker to call, but far slower for each element
        return by_scipy("zeta", 2, x)
    inverse = 1 / (x + 8)
    square, series = inverse * inverse, 0.0
    for number in _BERNOULLI:
        series = (series + number) * square
    return sum((1 / np.square(x + k) for k in reversed(range(8))), inverse * (1 + series) + square / 2)


def _derivative_of_digamma(x: Any, n: int) -> Any:
    if n != 1:
        return by_scipy("zeta", n + 1, x) * ((-1) ** (n + 1) * math.gamma(n + 1)) if n else by_scipy("digamma", x)
    value = _sum_of_inverse_squares(np.maximum(x, 1 - x))
    return select(x < 0.5, np.square(math.pi / np.sin(math.pi * (x - np.rint(x)))) - value, value)  # by reflection


_polygamma: Op = Op("polygamma", _derivative_of_digamma, x=lambda g, x, n: g * _polygamma(x, n + 1))
_digamma = Op("digamma", lambda x: by_scipy("digamma", x), x=lambda g, x: g * _polygamma(x, 1))
_lgamma = Op("lgamma", lambda x: by_scipy("gammaln", select(np.isinf(x), np.inf, x)), x=lambda g, x: g * _digamma(x))
_erfc = Op("erfc", lambda x: by_scipy("erfc", x), x=lambda g, x: g * (np.exp(-(x * x)) * (-2 / math.sqrt(math.pi))))
_erfinv = Op(
    "erfinv", lambda x: by_scipy("erfinv", x), x=lambda g, out: g * (np.exp(out * out) * (math.sqrt(math.pi) / 2))
)

lgamma = unary(_lgamma, "The logarithm of the gamma function's absolute value.")
digamma = unary(_digamma, "The derivative of `lgamma`.")
erfc = unary(_erfc, "1 - erf(x), accurate for large x.")
erfinv = unary(_erfinv, "The inverse of `erf`.")


@public
def polygamma(n: int, input: Tensor) -> Tensor:
    """The nth derivative of `digamma`."""
    if operator.index(n) < 0:
        raise RuntimeError(f"polygamma(n, x) does not support negative n, got {n}")
    return apply(_polygamma, floating(input), operator.index(n))


def _xlogy_vjp(g: Array, x: Array, y: Array) -> Array:
    return g * masked(np.log(y), (x != 0) | ~(y <= 0))


_xlogy = Op(
    "xlogy", lambda x, y: masked(x * np.log(y), (x != 0) | np.isnan(y)), x=_xlogy_vjp, y=lambda g, x, y: g * (x / y)
)


@public
def xlogy(input: Operand, other: Operand) -> Tensor:
    """input * log(other), and 0 where `input` is 0."""
    x, y = promote(input, other if is_tensor(input) else require_tensor("xlogy", other))  # type: ignore[arg-type]
    x, y = x if is_tensor(x) else y.new_full((), x), y if is_tensor(y) else x.new_full((), y)
    return apply(_xlogy, floating(x), floating(y))
