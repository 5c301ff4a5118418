"""The special functions of statistics, from SciPy."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, apply, is_tensor
from ..arguments import Operand, floating, promote, public
from .selection import masked, select
from .unary import unary

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["digamma", "erfc", "erfinv", "lgamma", "polygamma", "xlogy"]


def _scipy(name: str, *args: Any) -> Any:
    """The function of this name, in the dtype of its last argument."""
    from scipy import special  # slow to import

    return getattr(special, name)(*args).astype(args[-1].dtype, copy=False)


def _higher_polygamma(x: Any, n: int) -> Any:
    return _scipy("zeta", n + 1, x) * ((-1) ** (n + 1) * math.gamma(n + 1))


_polygamma: Op = Op(
    "polygamma",
    lambda x, n: _higher_polygamma(x, n) if n else _scipy("digamma", x),
    x=lambda g, x, n: g * _polygamma(x, n + 1),
)
_digamma = Op("digamma", lambda x: _polygamma(x, 0), x=lambda g, x: g * _polygamma(x, 1))
_lgamma = Op("lgamma", lambda x: _scipy("gammaln", select(np.isinf(x), np.inf, x)), x=lambda g, x: g * _digamma(x))
_erfc = Op("erfc", lambda x: _scipy("erfc", x), x=lambda g, x: g * (np.exp(-(x * x)) * (-2 / math.sqrt(math.pi))))
_erfinv = Op(
    "erfinv", lambda x: _scipy("erfinv", x), x=lambda g, out: g * (np.exp(out * out) * (math.sqrt(math.pi) / 2))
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
    x, y = promote(input, other)
    if not is_tensor(y):
        y = x.new_full((), y)
    return apply(_xlogy, floating(x) if is_tensor(x) else y.new_full((), x), floating(y))
