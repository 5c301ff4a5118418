"""Activation functions."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Op, apply, dtypes
from ...ops.arguments import public, require_floating, require_same_dtype, require_tensor
from ...ops.elementwise import unary
from ...ops.elementwise.arithmetic import times_into
from ...ops.elementwise.selection import as_element, masked, select
from ...ops.elementwise.unary import erf_op, negative_part, relu_op, sigmoid, sigmoid_op, tanh
from ...ops.inplace import update
from ...ops.reduce import normalizers

__all__ = [
    "celu", "elu", "gelu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "log_softmax",
    "logsigmoid", "mish", "prelu", "relu", "relu6", "selu", "sigmoid", "silu", "softmax", "softplus", "softshrink",
    "softsign", "tanh", "tanhshrink", "threshold",
]  # fmt: skip


def activate(op: Op, x: Tensor, inplace: bool, *settings: Any) -> Tensor:
    """Applies an op that needs floating point, in place if asked."""
    require_floating(op.name, x)
    return update(x, _IN_PLACE_NAMES.get(op, op), *settings) if inplace else apply(op, x, *settings)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return update(input, unary.relu) if inplace else apply(relu_op, require_tensor("relu", input))


def _leaky(x: Any, slope: Any) -> Any:
    if type(slope) is float and 0 < slope <= 1:  # the same in fewer passes
        return np.maximum(x, x * slope)
    return relu_op(x) + slope * negative_part(x)


_leaky_relu = Op(
    "leaky_relu",
    _leaky,
    x=lambda g, x, slope: select(x > 0, g, g * slope),
    slope=lambda g, x: g * negative_part(x),
)
_prelu = _leaky_relu.named("prelu", "PreluKernelBackward0")


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x above 0, and negative_slope * x below."""
    return activate(_leaky_relu, input, inplace, float(negative_slope))


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learned slope: one for all, or one for each channel (dim 1)."""
    require_same_dtype("prelu", input, weight)
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(f"prelu() got a weight of shape {list(weight.shape)} for an input with {channels} channels")
    return activate(_prelu, input, False, weight.reshape([-1] + [1] * (input.ndim - 2) if input.ndim else []))


def _times(x: Array, factor: float) -> Array:
    return x if factor == 1 else x * factor


def _scaled_elu(x: Array, above: float, below: float, rate: float) -> tuple[Array, Array]:
    """above * x for x > 0, and below * (exp(rate * x) - 1) otherwise."""
    curve = np.expm1(_times(negative_part(x), rate))
    if above == below == rate == 1:  # the curve lies over the line wherever it applies, which saves two passes
        return np.maximum(x, curve), curve
    return _times(relu_op(x), above) + _times(curve, below), curve


def _scaled_elu_vjp(g: Array, x: Array, curve: Array, above: float, below: float, rate: float) -> Array:
    derivative = _times(curve + 1, below * rate)  # above 0 the curve is 0, so this holds there if there is no kink
    return g * (derivative if below * rate == above else select(x > 0, above, derivative))


_elu = Op("elu", _scaled_elu, keeps=("curve",), x=_scaled_elu_vjp)
_celu, _selu = _elu.named("celu"), _elu.named("selu", "EluBackward0")
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x above 0, and alpha * (exp(x) - 1) below."""
    return activate(_elu, input, inplace, 1.0, float(alpha), 1.0)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x above 0, and alpha * (exp(x / alpha) - 1) below."""
    if alpha == 0:
        raise RuntimeError("ZeroDivisionError: alpha cannot be 0 for CELU")
    return activate(_celu, input, inplace, 1.0, float(alpha), 1 / float(alpha))


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """1.0507 * elu(x, 1.6733), under which activations keep a mean of 0 and a variance of 1."""
    return activate(_selu, input, inplace, _SELU_SCALE, _SELU_SCALE * _SELU_ALPHA, 1.0)


_KEPT_GATES = 2**18  # with more, backward finds them again, which halves the memory held


def _gated(name: str, gate_of: Callable[[Array], Array], gate_derivative: Callable[[Array, Array], Array]) -> Op:
    """An activation of the form x * gate(x), whose derivative is gate(x) + x * gate'(x)."""

    def forward(x: Array) -> tuple[Array, Array]:
        gate = gate_of(x)
        return x * gate, gate if math.prod(x.shape) <= _KEPT_GATES else None

    def vjp(g: Array, x: Array, gate: Array) -> Array:
        gate = gate_of(x) if gate is None else gate
        derivative = times_into(gate_derivative(x, gate), x)
        derivative += gate
        return times_into(derivative, g)

    return Op(name, forward, keeps=("gate",), x=vjp)


def _softplus(x: Array) -> Array:
    return relu_op(x) + np.log1p(np.exp(-abs(x)))


softplus_op = Op("softplus", _softplus, x=lambda g, x: g * sigmoid_op(x))
_ROOT_2_OVER_PI, _CUBIC = math.sqrt(2 / math.pi), 0.044715
_silu = _gated("silu", sigmoid_op, lambda x, gate: gate * (1 - gate))
_mish = _gated("mish", lambda x: np.tanh(softplus_op(x)), lambda x, gate: (1 - gate * gate) * sigmoid_op(x))
_GELU = {
    "none": _gated(
        "gelu",
        lambda x: 0.5 + 0.5 * erf_op(x * math.sqrt(0.5)),
        lambda x, gate: np.exp(-0.5 * x * x) * (0.5 * _ROOT_2_OVER_PI),
    ),
    "tanh": _gated(
        "gelu",
        lambda x: 0.5 + 0.5 * np.tanh(x * (_ROOT_2_OVER_PI + _ROOT_2_OVER_PI * _CUBIC * x * x)),
        lambda x, gate: gate * (1 - gate) * (2 * _ROOT_2_OVER_PI + 6 * _ROOT_2_OVER_PI * _CUBIC * x * x),
    ),
}


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x), also called swish."""
    return activate(_silu, input, inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
    return activate(_mish, input, inplace)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x * Φ(x), where Φ is the normal distribution function: exact, or approximated with "tanh"."""
    if approximate not in _GELU:
        raise RuntimeError(f"approximate argument must be either none or tanh, got {approximate!r}")
    return activate(_GELU[approximate], input, False)


_thresholded_softplus = Op(
    "softplus",
    lambda x, beta, threshold: select(_times(x, beta) > threshold, x, _times(_softplus(_times(x, beta)), 1 / beta)),
    x=lambda g, x, beta, threshold: select(_times(x, beta) > threshold, g, g * sigmoid_op(_times(x, beta))),
)
_logsigmoid = Op("log_sigmoid", lambda x: -_softplus(-x), x=lambda g, x: g * sigmoid_op(-x))


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, and x itself where beta * x exceeds `threshold`."""
    return activate(_thresholded_softplus, input, False, float(beta), float(threshold))


def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x))."""
    return activate(_logsigmoid, input, False)


@public
def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    return input / (input.abs() + 1)


@public
def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x)."""
    return input - tanh(input)


def _between(g: Array, x: Array, low: float, high: float) -> Array:
    return masked(g, ~((x <= low) | (x >= high)))


def _ramp(x: Array) -> Array:
    return (x + 3).clip(0, 6) / 6


_hardtanh = Op("hardtanh", lambda x, low, high: x.clip(low, high), x=_between)
_hardsigmoid = Op("hardsigmoid", _ramp, x=lambda g, x: masked(g / 6, abs(x) < 3))
_hardswish = Op(
    "hardswish", lambda x: x * _ramp(x), x=lambda g, x: masked(g, x >= 3) + _between(g * (x / 3 + 0.5), x, -3, 3)
)


@public
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """clamp(x, min_val, max_val)."""
    if min_val > max_val:
        raise ValueError(f"min_val ({min_val}) cannot be greater than max_val ({max_val})")
    bounds = [as_element(bound, input._array.dtype) for bound in (min_val, max_val)]
    return update(input, _hardtanh, *bounds) if inplace else apply(_hardtanh, input, *bounds)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """clamp(x, 0, 6)."""
    return hardtanh(input, 0, 6, inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """clamp(x + 3, 0, 6) / 6."""
    return activate(_hardsigmoid, input, inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
    return activate(_hardswish, input, inplace)


def _beyond(g: Array, x: Array, lambd: float) -> Array:
    return masked(g, ~(abs(x) <= lambd))


_hardshrink = Op("hardshrink", lambda x, lambd: _beyond(x, x, lambd), x=_beyond)
_softshrink = Op("softshrink", lambda x, lambd: x - x.clip(-lambd, lambd), x=_beyond)
_threshold = Op(
    "threshold", lambda x, limit, value: select(x <= limit, value, x), x=lambda g, x, limit: masked(g, ~(x <= limit))
)


_IN_PLACE_NAMES = {op: op.named(op.name, f"{op.grad_fn[:-1]}1") for op in (_celu, _elu, _leaky_relu, _selu, _threshold)}


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where |x| <= lambd, and x elsewhere."""
    return activate(_hardshrink, input, False, float(lambd))


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """x - clamp(x, -lambd, lambd)."""
    if lambd < 0:
        raise RuntimeError(f"lambda must be greater or equal to 0, but found to be {lambd}")
    return activate(_softshrink, input, False, float(lambd))


@public
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """x above `threshold`, and `value` elsewhere."""
    settings = [as_element(each, input._array.dtype) for each in (threshold, value)]
    return update(input, _IN_PLACE_NAMES[_threshold], *settings) if inplace else apply(_threshold, input, *settings)


def _softmax_dim(input: Tensor, dim: int | None) -> int:
    if dim is None:
        warnings.warn("Implicit dimension choice for softmax has been deprecated. Pass dim=.", stacklevel=4)
        return 0 if input.ndim in (0, 1, 3) else 1
    return dim


@public
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None) -> Tensor:
    """exp(x) / sum(exp(x)) along `dim`."""
    return normalizers.softmax(input, _softmax_dim(input, dim), dtype)


@public
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """x - log(sum(exp(x))) along `dim`: the logarithm of `softmax`, without its underflow."""
    return normalizers.log_softmax(input, _softmax_dim(input, dim), dtype)
