"""Normalisation layers. One op standardises over any dims, and each layer chooses them.

y = x_hat * weight + bias,  with x_hat = (x - mean) * rstd  and  rstd = 1 / sqrt(variance + eps)
grad_x = rstd * (grad_hat - mean(grad_hat) - x_hat * mean(grad_hat * x_hat)),  with grad_hat = g * weight
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Op, apply, identity, run
from ...core.accumulate import sum_op
from ...core.arrays import Shape, count
from ...ops.arguments import Dims, apply_wide, integers, promote, public, refuse, require_floating, require_same_dtype
from ...ops.elementwise.arithmetic import times_into
from ...ops.movement.rearrange import broadcast_tensors
from ...ops.movement.shape import new_shape
from ...ops.reduce.reduction import average, sum_of_products

__all__ = ["batch_norm", "cosine_similarity", "group_norm", "instance_norm", "layer_norm", "normalize", "rms_norm"]


def _standardize(x: Array, weight: Array, bias: Array, dims: Shape, eps: float, shared: Shape) -> tuple[Array, ...]:
    """`shared` are those of `dims` along which the weight and the bias stay the same: in batch norm, all."""
    mean = average(x, dims, dims != (0,))
    centred = x - mean
    variance = sum_of_products(centred, centred, dims, dims != (0,)) / count(x.shape, dims)
    rstd = 1 / np.sqrt(variance + eps)
    out = times_into(centred, rstd if weight is None else rstd * weight)
    if bias is not None:
        out += bias
    return out, rstd, mean, variance


def _standardize_vjp(g: Array, x: Array, weight: Array, mean: Array, rstd: Array, dims: Shape, shared: Shape) -> Any:
    centred, keepdim = x - mean, dims != (0,)
    grad_bias = sum_op(g, shared, keepdim) if shared else g
    grad_weight = sum_of_products(g, centred, shared, keepdim) if shared else g * centred
    grad_weight *= rstd
    if shared == dims:  # the weight moves outside the sums, which are then these two
        grad_hat, gain = g, rstd if weight is None else rstd * weight
        grad_sum, grad_dot = grad_bias, grad_weight
    else:
        grad_hat, gain = g if weight is None else g * weight, rstd
        grad_sum, grad_dot = (
            sum_op(each, dims, True) if weight is None else sum_of_products(each, weight, dims)
            for each in (grad_bias, grad_weight)
        )
    factor = -1 / max(count(g.shape, dims), 1)
    grad_x = times_into(centred, grad_dot * rstd * factor)
    grad_x += grad_sum * factor
    grad_x += grad_hat
    grad_x *= gain
    return grad_x, grad_weight, grad_bias


standardize = Op("standardize", _standardize, keeps=("rstd", "mean", "variance"), joint=_standardize_vjp)
_batch_norm = standardize.named("batch_norm", "NativeBatchNormBackward0")
_instance_norm = standardize.named("instance_norm", "ViewBackward0")
_layer_norm = standardize.named("layer_norm", "NativeLayerNormBackward0")
_group_norm = standardize.named("group_norm", "NativeGroupNormBackward0")
_ungroup = new_shape.named("reshape", _group_norm.grad_fn)
_at_least = Op("clamp", np.maximum, x=identity)  # as in PyTorch, the gradient passes the limit


def check_statistics(name: str, input: Tensor, shape: Shape, *tensors: Tensor | None) -> None:
    """Checks that a layer's weights and statistics have `shape` and the dtype of `input`."""
    require_same_dtype(name, require_floating(name, input), *tensors)
    for each in tensors:
        if each is not None and each._array.shape != shape:
            raise RuntimeError(
                f"{name}() of an input of shape {list(input.shape)} expects weights and statistics "
                f"of shape {list(shape)}, got {list(each.shape)}"
            )


def per_channel(tensor: Tensor | None, ndim: int) -> Any:
    """A value for each channel, shaped to broadcast along dim 1."""
    return tensor if tensor is None or ndim == 2 else tensor.reshape(-1, *[1] * (ndim - 2))


def _moving_average(running: Any, batch: Any, momentum: float, correction: float) -> None:
    running *= 1 - momentum
    running += batch.reshape(-1) * (momentum * correction)


@public
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(var + eps) * weight + bias for each channel (dim 1), by the batch or running statistics."""
    shape, ndim = input._array.shape, input._array.ndim
    if shape == (0,):
        return input.clone()
    if ndim < 2 or eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm() needs 2 or more dims and a positive eps, got shape {list(shape)} and {eps}")
    check_statistics("batch_norm", input, shape[1:2], running_mean, running_var, weight, bias)
    weight, bias = per_channel(weight, ndim), per_channel(bias, ndim)
    if not input._array.flags.c_contiguous:
        input = input.contiguous()
    if not training:
        if running_mean is None or running_var is None:
            raise RuntimeError("running_mean and running_var must be defined in evaluation mode")
        mean, variance = per_channel(running_mean, ndim), per_channel(running_var, ndim)
        return apply(_batch_norm_eval, input, weight, bias, mean, variance, eps)

    dims = (0, *range(2, ndim))
    rows = count(shape, dims)
    if rows == 1:
        raise ValueError(f"Expected more than 1 value per channel when training, got input size {input.shape}")
    kept: list[Any] = []
    out = apply_wide(_batch_norm, input, weight, bias, dims, float(eps), dims, keep_in=kept)
    for running, batch, correction in (running_mean, kept[1], 1), (running_var, kept[2], rows / (rows - 1)):
        if running is not None and rows:
            run(_moving_average, running._array, batch, float(momentum), correction)
    return out


def _gain(weight: Array, variance: Array, eps: float) -> Array:
    return (1 if weight is None else weight) / np.sqrt(variance + eps)


def _standardize_by(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, eps: float) -> Any:
    out = x - mean
    out *= _gain(weight, variance, eps)
    return out if bias is None else out + bias


_batch_norm_eval = Op(
    "batch_norm",
    _standardize_by,
    grad_fn="NativeBatchNormBackward0",
    x=lambda g, weight, variance, eps: g * _gain(weight, variance, eps),
    weight=lambda g, x, mean, variance, eps: g * _standardize_by(x, None, None, mean, variance, eps),
    bias=identity,
)


def _moving_average_of_samples(running: Any, samples: Any, momentum: float, correction: float) -> None:
    _moving_average(running, average(samples, (0,), False), momentum, correction)


@public
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(var + eps) * weight + bias for each channel of each sample, or by the running statistics."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps).view(input.shape)
    shape, dims = input.shape, tuple(range(2, input.ndim))
    if (size := count(shape, dims)) == 1:
        raise ValueError(f"Expected more than 1 spatial element when training, got input size {shape}")
    check_statistics("instance_norm", input, shape[1:2], running_mean, running_var, weight, bias)
    weight, bias = per_channel(weight, len(shape)), per_channel(bias, len(shape))
    kept: list[Any] = []
    out = apply_wide(_instance_norm, input.contiguous(), weight, bias, dims, float(eps), dims, keep_in=kept)
    for running, samples, correction in (running_mean, kept[1], 1), (running_var, kept[2], size / (size - 1)):
        if running is not None and input.numel():
            run(_moving_average_of_samples, running._array, samples, float(momentum), correction)
    return out


def trailing_dims(name: str, input: Tensor, normalized_shape: Sequence[int], *weights: Tensor | None) -> Shape:
    """The last dims of `input`, which must have `normalized_shape`, as the weights must."""
    shape, ndim = integers((normalized_shape,)), input._array.ndim
    if not shape or input._array.shape[-len(shape) :] != shape:
        raise RuntimeError(f"{name}() expects an input whose shape ends in {list(shape)}, got {list(input.shape)}")
    check_statistics(name, input, shape, *weights)
    return tuple(range(ndim - len(shape), ndim))


@public
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(var + eps) * weight + bias, with the statistics of each sample's last dims."""
    dims = trailing_dims("layer_norm", input, normalized_shape, weight, bias)
    return apply_wide(_layer_norm, input.contiguous(), weight, bias, dims, float(eps), ())


@public
def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """(x - mean) / sqrt(var + eps) * weight + bias, with the statistics of each sample's groups of channels."""
    shape = input.shape
    if len(shape) < 2 or num_groups < 1 or shape[1] % num_groups:
        raise RuntimeError(f"group_norm() can't split the channels of shape {list(shape)} into {num_groups} groups")
    check_statistics("group_norm", input, shape[1:2], weight, bias)
    group = num_groups, shape[1] // num_groups
    weight, bias = (None if each is None else each.reshape(*group, 1) for each in (weight, bias))
    grouped = input.contiguous().reshape(shape[0], *group, math.prod(shape[2:]))
    return apply(_ungroup, apply_wide(_group_norm, grouped, weight, bias, (2, 3), float(eps), (3,)), tuple(shape))


def _rms_normalize(x: Array, weight: Array, dims: Shape, eps: float) -> tuple[Array, ...]:
    rstd = 1 / np.sqrt(sum_of_products(x, x, dims) / count(x.shape, dims) + eps)
    return x * rstd if weight is None else x * rstd * weight, rstd


def _rms_normalize_vjp(g: Array, x: Array, weight: Array, rstd: Array, dims: Shape) -> tuple[Array, Array]:
    x_hat, grad_hat = x * rstd, g if weight is None else g * weight
    return (grad_hat - x_hat * (sum_of_products(grad_hat, x_hat, dims) / count(x.shape, dims))) * rstd, g * x_hat


_rms_norm = Op("rms_norm", _rms_normalize, grad_fn="MulBackward0", keeps=("rstd",), joint=_rms_normalize_vjp)


@public
def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """x / sqrt(mean(x²) + eps) * weight, with the mean over each sample's last dims."""
    dims = trailing_dims("rms_norm", input, normalized_shape, weight)
    eps = np.finfo(np.promote_types(input._array.dtype, np.float32)).eps if eps is None else eps
    return apply_wide(_rms_norm, input.contiguous(), weight, dims, float(eps))


@public
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`. A norm counts as at least `eps`."""
    x1, x2 = promote(x1, x2)
    if x1.shape != x2.shape:
        x1, x2 = broadcast_tensors(x1, x2)
    x1, x2 = (x / apply(_at_least, x.norm(2, dim, keepdim=True), eps) for x in (x1, x2))
    product: Tensor = x1 * x2
    return product.sum(dim)


@public
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    """x / max(norm(x, p), eps) along `dim`."""
    refuse("normalize", out=out)
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)
