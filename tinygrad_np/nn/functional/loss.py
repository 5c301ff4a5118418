"""Loss functions. In their equations, x is the input and y the target; `reduction` then takes the mean or the sum."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Op, apply, run, wrap
from ...core.arrays import Shape
from ...core.dtypes import NumpyDtype, int64, uint8
from ...ops.arguments import apply_wide, cast, promote, public, require_floating, require_same_dtype, variant
from ...ops.elementwise.arithmetic import times_into
from ...ops.elementwise.selection import masked
from ...ops.elementwise.unary import sigmoid_op, sign_op
from ...ops.movement.indexing import check_range, in_range
from ...ops.movement.rearrange import broadcast_tensors
from ...ops.reduce.normalizers import log_softmax_op
from .activation import softplus_op

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "huber_loss", "kl_div", "l1_loss",
    "mse_loss", "nll_loss", "smooth_l1_loss",
]  # fmt: skip

Formula = Callable[[Array, Array, Any], Array]


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """`reduction`, unless one of PyTorch's two older arguments overrides it."""
    if reduction == "elementwise_mean":
        warnings.warn("reduction='elementwise_mean' is deprecated; use 'mean' instead", stacklevel=4)
        reduction = "mean"
    if size_average is None and reduce is None:
        return reduction
    reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    warnings.warn(f"size_average and reduce are deprecated; use reduction={reduction!r} instead", stacklevel=4)
    return reduction


def _checked(reduction: str) -> str:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{reduction} is not a valid value for reduction")
    return reduction


def _divisor(shape: Shape, reduction: str) -> int:
    return math.prod(shape) if reduction == "mean" else 1


def _reduced(losses: Array, reduction: str) -> Array:
    if reduction == "none":
        return losses
    return losses.sum() / _divisor(losses.shape, reduction) if reduction == "mean" else losses.sum()


def _elementwise(name: str, value: Formula, d_dx: Formula, d_dy: Formula | None = None) -> Op:
    """A loss that compares element with element, from its value and derivatives as functions of (x, y, setting)."""

    def rule(derivative: Formula) -> Callable[..., Array]:
        return lambda g, x, y, setting, reduction: derivative(x, y, setting) * (g / _divisor(x.shape, reduction))

    return Op(
        name,
        lambda x, y, setting, reduction: _reduced(value(x, y, setting), reduction),
        x=rule(d_dx),
        y=rule(d_dy or (lambda x, y, setting: -d_dx(x, y, setting))),
    )


def _huber(x: Array, y: Array, delta: float) -> Array:
    error = x - y
    near = error.clip(-delta, delta)
    error -= 0.5 * near
    return times_into(error, near)


_mse = _elementwise("mse_loss", lambda x, y, _: np.square(x - y), lambda x, y, _: 2 * (x - y))
_l1 = _elementwise("l1_loss", lambda x, y, _: abs(x - y), lambda x, y, _: sign_op(x - y))
_L1_GRAD_FNS = {"none": "AbsBackward0", "sum": "SumBackward0", "mean": "MeanBackward0"}
_huber_loss = _elementwise("huber_loss", _huber, lambda x, y, delta: (x - y).clip(-delta, delta))
_smooth_l1 = _elementwise(
    "smooth_l1_loss", lambda x, y, beta: _huber(x, y, beta) / beta, lambda x, y, beta: ((x - y) / beta).clip(-1, 1)
)


def _regression(op: Op, input: Tensor, target: Tensor, setting: Any, reduction: str, weight: Tensor | None) -> Tensor:
    if input._array.shape != target._array.shape:
        warnings.warn(
            f"Using a target size ({target.shape}) that is different to the input size ({input.shape}). "
            "This will likely lead to incorrect results due to broadcasting.",
            stacklevel=4,
        )
        input, target = broadcast_tensors(input, target)
    x, y = promote(input, target)
    if weight is None:
        if op is not _l1 or reduction == "mean":
            require_floating(op.name, x)
        if op is _l1:
            op = op.named(op.name, _L1_GRAD_FNS.get(reduction))
        return apply_wide(op, x, y, setting, _checked(reduction))
    if weight.shape != x.shape:
        raise ValueError(f"the weight {list(weight.shape)} and the input {list(x.shape)} must have the same size")
    losses = apply(op, x, y, setting, "none") * weight
    if reduction == "mean" and op is not _huber_loss:  # PyTorch's Huber loss alone takes the plain mean
        return losses.sum() / weight.sum()
    return _reduced(losses, _checked(reduction))  # type: ignore[no-any-return]


def _distance(
    op: Op,
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    return _regression(op, input, target, None, chosen_reduction(size_average, reduce, reduction), weight)


mse_loss = variant("mse_loss", _distance, _mse, "(x - y)².")
l1_loss = variant("l1_loss", _distance, _l1, "|x - y|.")


@public
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """(x - y)² / (2 * beta) where |x - y| < beta, and |x - y| - beta / 2 elsewhere."""
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss does not support negative values for beta, got {beta}")
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _regression(_smooth_l1 if beta else _l1, input, target, float(beta), reduction, None)


@public
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """(x - y)² / 2 where |x - y| < delta, and delta * (|x - y| - delta / 2) elsewhere."""
    if delta <= 0:
        raise RuntimeError(f"huber_loss does not support non-positive values for delta, got {delta}")
    return _regression(_huber_loss, input, target, float(delta), reduction, weight)


def _binary_cross_entropy(x: Any, y: Any, _: None) -> Any:
    if not ((x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)).all():
        raise ValueError("all elements of the input and the target should be between 0 and 1")
    return (y - 1) * np.log1p(-x).clip(-100, 0) - y * np.log(x).clip(-100, 0)


def _pos_weighted(y: Array, pos_weight: Array) -> Array:
    return y if pos_weight is None else y * pos_weight


_bce = _elementwise(
    "binary_cross_entropy",
    _binary_cross_entropy,
    lambda x, y, _: (x - y) / (x * (1 - x)).clip(1e-12, 1),
    lambda x, y, _: np.log1p(-x) - np.log(x),
)
_bce_with_logits = _elementwise(
    "binary_cross_entropy_with_logits",
    lambda x, y, pos_weight: (1 - y) * x + (1 - y + _pos_weighted(y, pos_weight)) * softplus_op(-x),
    lambda x, y, pos_weight: (1 - y + _pos_weighted(y, pos_weight)) * sigmoid_op(x) - _pos_weighted(y, pos_weight),
    lambda x, y, pos_weight: -x if pos_weight is None else (pos_weight - 1) * softplus_op(-x) - x,
)
_weighted = _elementwise("weighted", lambda x, y, _: x * y, lambda x, y, _: y, lambda x, y, _: x)


def _binary(op: Op, input: Tensor, target: Tensor, setting: Any, reduction: str, weight: Tensor | None) -> Tensor:
    if input._array.shape != target._array.shape:
        raise ValueError(f"Target size ({target.shape}) must be the same as input size ({input.shape})")
    if weight is None:
        return apply_wide(op, input, target, setting, _checked(reduction))
    weight = cast(weight, input._array.dtype).expand(input.shape)
    losses = apply(op, input, target, setting, "none")
    return apply_wide(_weighted.named(op.name), losses, weight, None, _checked(reduction))


@public
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-y * log(x) - (1 - y) * log(1 - x). Logarithms stop at -100, so the loss is finite at 0 and 1."""
    require_same_dtype("binary_cross_entropy", target, require_floating("binary_cross_entropy", input))
    return _binary(_bce, input, target, None, chosen_reduction(size_average, reduce, reduction), weight)


@public
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), without its loss of precision."""
    dtype = require_floating("binary_cross_entropy_with_logits", target)._array.dtype
    if pos_weight is not None:
        pos_weight = cast(pos_weight, dtype).expand(target.shape)
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _binary(_bce_with_logits, cast(input, dtype), target, pos_weight, reduction, weight)


@public
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """y * (log(y) - x), for log-probabilities x. The Kullback-Leibler divergence takes reduction="batchmean"."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    if reduction == "mean":
        warnings.warn("reduction='mean' divides by the number of classes too; 'batchmean' does not", stacklevel=3)
    require_floating("kl_div", input)
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = target * (require_floating("kl_div", target).where(target != 0, 1).log() - input)
    if reduction == "batchmean":
        return losses.sum() / len(input) if input.ndim else losses.sum()
    return _reduced(losses, _checked(reduction))  # type: ignore[no-any-return]


def _labels_and_weights(target: Any, weight: Any, classes: int, ignore_index: int, dtype: NumpyDtype) -> Any:
    """Each row's label and weight, where an ignored row has -1 and 0. None if all rows simply count."""
    if weight is None and not 0 <= ignore_index < classes and in_range(target, classes):
        return None
    counted = target != ignore_index
    labels = target * counted
    check_range(labels, classes, IndexError, "Target")
    return labels - ~counted, counted.astype(dtype) if weight is None else masked(weight[labels], counted)


def _total_weight(labels: Array, weights: Array) -> Array:
    return len(labels) if weights is None else weights.sum()


def _negative_log_likelihood(x: Any, labels: Any, weights: Any, reduction: str) -> Any:
    losses = -x[np.arange(len(x)), labels]
    if weights is not None:
        losses = masked(losses * weights, labels >= 0)
    if reduction == "mean":
        return np.add.reduce(losses) / _total_weight(labels, weights)
    return _reduced(losses, reduction)


_one_hot = Op("one_hot", lambda labels, classes: labels[:, None] == np.arange(classes))


def _nll_vjp(g: Array, labels: Array, weights: Array, reduction: str, shape: Shape) -> Array:
    grad = -(g / _total_weight(labels, weights) if reduction == "mean" else g)
    grad = grad if weights is None else grad * weights
    return masked(grad[..., None], _one_hot(labels, shape[1]))


_nll = Op("nll_loss", _negative_log_likelihood, x=_nll_vjp)
_spatial_nll = _nll.named("nll_loss", "NllLoss2DBackward0")


def _class_rows(x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int) -> tuple[Tensor, Tensor, Any]:
    """The scores as a matrix with a column for each class, and the label and the weight of each row."""
    shape, wanted = x._array.shape, target._array.shape
    if not shape or (len(shape) > 1 and wanted[:1] != shape[:1]):
        raise ValueError(f"Expected the input {list(shape)} and the target {list(wanted)} to have one batch size")
    if wanted != shape[:1] + shape[2:] if len(shape) > 1 else wanted not in ((), (1,)):
        raise RuntimeError(f"an input of shape {list(shape)} takes one class index for each row, got {list(wanted)}")
    if target._array.dtype != int64.dtype:
        if target.dtype is not uint8:
            raise RuntimeError(f"class indices must be int64, got {target.dtype}; use .long()")
        target = target.long()
    if len(shape) != 2:
        x = x.permute(0, *range(2, len(shape)), 1).flatten(0, -2) if len(shape) > 2 else x.unsqueeze(0)
        target = target.reshape(-1)
    weights = None if weight is None else _class_weight(x, weight)._array
    weighted = run(_labels_and_weights, target._array, weights, x._array.shape[1], ignore_index, x._array.dtype)
    return (x, target, None) if weighted is None else (x, wrap(weighted[0]), wrap(weighted[1]))


def _class_weight(x: Tensor, weight: Tensor) -> Tensor:
    require_same_dtype("nll_loss", weight, x)
    if weight.shape != x.shape[1:2]:
        raise RuntimeError(f"the weight must have one entry for each of {x.shape[1]} classes, got {list(weight.shape)}")
    return weight


def _class_loss(
    log_p: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    rows, labels, weights = _class_rows(log_p, target, weight, ignore_index)
    loss = apply_wide(_nll if log_p._array.ndim < 3 else _spatial_nll, rows, labels, weights, _checked(reduction))
    if smoothing:
        uniform = -(rows if weight is None else rows * weight).mean(1).where(labels >= 0, 0)
        if reduction != "none":
            uniform = uniform.sum() / _total_weight(labels, weights) if reduction == "mean" else uniform.sum()
        loss = (1 - smoothing) * loss + smoothing * uniform
    return loss.reshape(target.shape if log_p.ndim > 1 else ()) if reduction == "none" and rows is not log_p else loss


@public
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-x[y], for log-probabilities x and class indices y. The classes lie along dim 1."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _class_loss(require_floating("nll_loss", input), target, weight, ignore_index, reduction, 0)


@public
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-log_softmax(x)[y] for class indices y, or -sum(y * log_softmax(x)) for probabilities of the input's shape."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    if label_smoothing > 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0, got {label_smoothing}")
    smoothing, dim = max(label_smoothing, 0), int(input._array.ndim > 1)
    log_p = apply(log_softmax_op, require_floating("cross_entropy", input), (dim,))
    if input._array.shape != target._array.shape:
        return _class_loss(log_p, target, weight, ignore_index, reduction, smoothing)

    if not target.is_floating_point() or ignore_index >= 0:
        raise RuntimeError("a target of the input's shape holds probabilities: floating point, with no ignore_index")
    if smoothing:
        target = target * (1 - smoothing) + smoothing / input.shape[dim]
    if weight is not None:
        target = target * weight.reshape(input.shape[dim], *[1] * (input.ndim - 2))
    return _reduced(-(log_p * target).sum(dim), _checked(reduction))  # type: ignore[no-any-return]
