"""Functions of one tensor, element by element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Op, TensorBase, apply, is_eager
from ..arguments import floating, public, refuse, require_tensor
from .selection import flat, masked, select

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "bitwise_not", "ceil", "cos", "cosh", "erf", "exp",
    "expm1", "floor", "isfinite", "isinf", "isnan", "log", "log10", "log1p", "log2", "logical_not", "logit", "neg",
    "reciprocal", "relu", "round", "rsqrt", "sigmoid", "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh", "trunc",
]  # fmt: skip


def unary(op: Op, doc: str, keeps_integers: bool = False) -> Callable[[Tensor], Tensor]:
    def function(input: Tensor, *, out: None = None) -> Tensor:
        if out is not None or not isinstance(input, TensorBase):  # what `public` checks, without its extra call
            refuse(op.name, out=out)
            require_tensor(op.name, input)
        return apply(op, input if keeps_integers or input._array.dtype.kind == "f" else floating(input))

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = doc
    return function


# A minimax fit of atanh(erf(x)) / x as a polynomial in x², highest power first.
_ERF_FIT = (1.41856545e-7, -5.66853302e-6, 8.76375887e-5, -6.19785153e-4, -1.91830429e-4, 0.102769056, 1.12837927)


def _erf(x: Any) -> Any:
    """In float32, within a relative error of 4e-7: SciPy's is exact to the last bit, but ten times slower."""
    if x.dtype != np.float32:
        from scipy import special  # slow to import

        return special.erf(x).astype(x.dtype, copy=False)
    square = x * x
    value = square * _ERF_FIT[0]
    for coefficient in _ERF_FIT[1:-1]:
        value += coefficient
        value *= square
    value += _ERF_FIT[-1]
    value *= x
    return np.tanh(value)


def _against_zero(ufunc: np.ufunc) -> Callable[[Any], Any]:
    def forward(x: Any) -> Any:
        if not is_eager(x):  # a NumPy scalar, or the compiler's stand-in
            return ufunc(x, x.dtype.type(0))
        zeros = np.zeros(x.shape, x.dtype)  # np.maximum is vectorised against an array, but not against a number
        return ufunc(x, zeros, out=zeros)

    return forward


sigmoid_op = Op("sigmoid", lambda x: 1 / (1 + np.exp(-x)), x=lambda g, out: g * (out * (1 - out)))
erf_op = Op("erf", _erf, x=lambda g, x: g * (np.exp(-(x * x)) * (2 / math.sqrt(math.pi))))
relu_op = Op("relu", _against_zero(np.maximum), x=lambda g, out: masked(g, out != 0))
negative_part = Op("clamp", _against_zero(np.minimum), x=lambda g, x: masked(g, x <= 0))
sign_op = Op("sign", lambda x: ((x > 0).astype(np.int8) - (x < 0)).astype(x.dtype), x=flat)

exp = unary(Op("exp", np.exp, x=lambda g, out: g * out), "e to the power of each element.")
expm1 = unary(Op("expm1", np.expm1, x=lambda g, out: g * (out + 1)), "exp(x) - 1, accurate near 0.")
log = unary(Op("log", np.log, x=lambda g, x: g / x), "The natural logarithm.")
log1p = unary(
    Op("log1p", np.log1p, grad_fn="Log1PBackward0", x=lambda g, x: g / (x + 1)), "log(1 + x), accurate near 0."
)
log2 = unary(Op("log2", np.log2, x=lambda g, x: g / (x * math.log(2))), "The logarithm to base 2.")
log10 = unary(Op("log10", np.log10, x=lambda g, x: g / (x * math.log(10))), "The logarithm to base 10.")
sqrt = unary(Op("sqrt", np.sqrt, x=lambda g, out: g / (2 * out)), "The square root.")
rsqrt = unary(Op("rsqrt", lambda x: 1 / np.sqrt(x), x=lambda g, out: g * -0.5 * (out * out * out)), "1 / sqrt(x).")
reciprocal = unary(Op("reciprocal", np.reciprocal, x=lambda g, out: -g * (out * out)), "1 / x.")
sin = unary(Op("sin", np.sin, x=lambda g, x: g * np.cos(x)), "The sine.")
cos = unary(Op("cos", np.cos, x=lambda g, x: -g * np.sin(x)), "The cosine.")
tan = unary(Op("tan", np.tan, x=lambda g, out: g * (1 + out * out)), "The tangent.")
asin = unary(Op("asin", np.arcsin, x=lambda g, x: g / np.sqrt(1 - x * x)), "The inverse sine.")
acos = unary(Op("acos", np.arccos, x=lambda g, x: -g / np.sqrt(1 - x * x)), "The inverse cosine.")
atan = unary(Op("atan", np.arctan, x=lambda g, x: g / (1 + x * x)), "The inverse tangent.")
sinh = unary(Op("sinh", np.sinh, x=lambda g, x: g * np.cosh(x)), "The hyperbolic sine.")
cosh = unary(Op("cosh", np.cosh, x=lambda g, x: g * np.sinh(x)), "The hyperbolic cosine.")
asinh = unary(Op("asinh", np.arcsinh, x=lambda g, x: g / np.sqrt(x * x + 1)), "The inverse hyperbolic sine.")
acosh = unary(Op("acosh", np.arccosh, x=lambda g, x: g / np.sqrt(x * x - 1)), "The inverse hyperbolic cosine.")
atanh = unary(Op("atanh", np.arctanh, x=lambda g, x: g / (1 - x * x)), "The inverse hyperbolic tangent.")
tanh = unary(Op("tanh", np.tanh, x=lambda g, out: g * (1 - out * out)), "The hyperbolic tangent.")
sigmoid = unary(sigmoid_op, "1 / (1 + exp(-x)).")
erf = unary(erf_op, "The error function.")

neg = unary(Op("neg", np.negative, x=lambda g: -g), "-x.", keeps_integers=True)
abs = unary(Op("abs", np.abs, x=lambda g, x: g * sign_op(x)), "The absolute value.", keeps_integers=True)
relu = unary(relu_op, "max(x, 0).", keeps_integers=True)
sign = unary(sign_op, "-1, 0 or 1.", keeps_integers=True)
floor = unary(Op("floor", np.floor, x=flat), "Rounds down.", keeps_integers=True)
ceil = unary(Op("ceil", np.ceil, x=flat), "Rounds up.", keeps_integers=True)
trunc = unary(Op("trunc", np.trunc, x=flat), "Rounds towards zero.", keeps_integers=True)
isnan = unary(Op("isnan", np.isnan), "Which elements are NaN.", keeps_integers=True)
isinf = unary(Op("isinf", np.isinf), "Which elements are infinite.", keeps_integers=True)
isfinite = unary(Op("isfinite", np.isfinite), "Which elements are neither infinite nor NaN.", keeps_integers=True)
logical_not = unary(Op("logical_not", lambda x: x == x.dtype.type(0)), "Which elements are zero.", keeps_integers=True)
bitwise_not = unary(Op("bitwise_not", np.invert), "Flips every bit.", keeps_integers=True)

_round = Op(
    "round",
    lambda x, decimals: np.rint(x) if x.dtype.kind == "f" and not decimals else x.round(decimals).copy(),
    x=flat,
)


@public
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Rounds to `decimals` places, and halves to the even neighbour."""
    return apply(_round.named("round", "RoundBackward1") if decimals else _round, input, decimals)


@public
def square(input: Tensor) -> Tensor:
    """x * x."""
    return input**2


_logit = Op(
    "logit", lambda x: np.log(x / (1 - x)), x=lambda g, x: select((x < 0) | (x > 1), math.nan, g / (x * (1 - x)))
)


@public
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`, of the input clamped to [eps, 1 - eps]."""
    p = floating(input)
    if eps is not None and eps >= 0:
        p = p.clamp(max=1 - eps).where(~(p < eps), eps)  # the lower bound wins if they cross
    return apply(_logit, p)
