"""Measures of size that things get divided by: norms, log-sum-exp and the softmax built on it."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, apply, dtypes
from ...core.accumulate import sum_op
from ...core.arrays import Shape, as_contiguous, kept_shape
from ..arguments import Dims, apply_wide, as_dtype, axes, floating, public, require_floating, variant
from ..elementwise.arithmetic import power, times_into
from ..elementwise.selection import masked
from ..elementwise.unary import sign_op
from .reduction import amax_op, amin_op, nonempty_axes, sum_of_products

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["log_softmax", "logsumexp", "softmax"]


def _shifted(x: Any, dims: Shape) -> Any:
    """`x` less its maximum, so that exp can't overflow."""
    return as_contiguous(x) - amax_op(x, dims, True) if x.size else x.copy()


def _softmax(x: Any, dims: Shape) -> Any:
    out = _shifted(x, dims)
    out = np.exp(out, out=out if x.size > 1 else None)
    out /= sum_op(out, dims, True)
    return out


def _log_softmax(x: Any, dims: Shape) -> Any:
    shifted = _shifted(x, dims)
    shifted -= np.log(sum_op(np.exp(shifted), dims, True))
    return shifted


def _logsumexp(x: Any, dims: Shape, keepdim: bool) -> Any:
    maximum = amax_op(x, dims, True) if x.size else np.zeros(kept_shape(x.shape, dims), x.dtype)
    maximum = masked(maximum, np.isfinite(maximum))
    sums = sum_op(np.exp(x - maximum), dims, keepdim)
    return np.log(sums) + maximum.reshape(sums.shape)


def _logsumexp_vjp(g: Array, x: Array, out: Array, dims: Shape) -> Array:
    shape = kept_shape(x.shape, dims)
    return g.reshape(shape) * np.exp(x - out.reshape(shape))


def softmax_vjp(g: Array, out: Array, dims: Shape) -> Array:
    return times_into(g - sum_of_products(g, out, dims), out)


def _log_softmax_vjp(g: Array, out: Array, dims: Shape) -> Array:
    grad = times_into(np.exp(out), -sum_op(g, dims, True))
    grad += g
    return grad


softmax_op = Op("softmax", _softmax, x=softmax_vjp)
log_softmax_op = Op("log_softmax", _log_softmax, x=_log_softmax_vjp)
_logsumexp_op = Op("logsumexp", _logsumexp, x=_logsumexp_vjp)


def _normalize(op: Op, input: Tensor, dim: int, dtype: dtypes.dtype | None = None) -> Tensor:
    x = require_floating(op.name, as_dtype(input, dtype))
    return apply(op, x, axes(operator.index(dim), x._array.ndim))


softmax = variant("softmax", _normalize, softmax_op, "exp(x) / sum(exp(x)) along `dim`.")
log_softmax = variant("log_softmax", _normalize, log_softmax_op, "The logarithm of `softmax`, without its underflow.")


@public
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))) over `dim`, without overflow."""
    return apply(_logsumexp_op, floating(input), axes(dim, input._array.ndim), keepdim)


def _p_norm(x: Any, p: float, dims: Shape, keepdim: bool) -> Any:
    if p == 2:
        return np.sqrt(sum_of_products(x, x, dims, keepdim))
    return sum_op(abs(x), dims, keepdim) if p == 1 else power(sum_op(power(abs(x), p), dims, keepdim), 1 / p)


def _p_norm_vjp(g: Array, x: Array, out: Array, p: float, dims: Shape) -> Array:
    shape = kept_shape(x.shape, dims)
    if p == 1:
        return g.reshape(shape) * sign_op(x)
    size = out.reshape(shape)
    ratio = x / (size + (size == 0))  # where the norm is 0, so are x and the gradient
    if p != 2:
        ratio = sign_op(x) * power(abs(ratio) + (x == 0), p - 1)
    return masked(g.reshape(shape), size != 0) * ratio


_norm = Op("norm", _p_norm, grad_fn="LinalgVectorNormBackward0", x=_p_norm_vjp)


def p_norm(input: Tensor, p: float, dim: Dims, keepdim: bool, dtype: dtypes.dtype | None = None) -> Tensor:
    x = require_floating("norm", as_dtype(input, dtype))
    if math.isinf(p):
        extreme = (amax_op if p > 0 else amin_op).named("norm", _norm.grad_fn)
        return apply(extreme, x.abs(), nonempty_axes("norm", x, dim), keepdim)
    if p == 0:
        return (x.sign().abs() + x.isnan()).sum(dim, keepdim)  # NaN is not zero, though its sign is
    return apply_wide(_norm, x, float(p), axes(dim, x._array.ndim), keepdim)
