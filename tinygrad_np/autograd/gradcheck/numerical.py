"""Derivatives by central differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import is_tensor, wrap
from ...core.arrays import repeats_elements
from ...core.dtypes import Values


def values_of(result: Any) -> Values:
    return np.array(result.numpy(force=True) if is_tensor(result) else result, np.float64)


def _require_movable(x: Values) -> None:
    if x.dtype.kind != "f" or repeats_elements(x):
        raise RuntimeError(f"numerical differentiation needs a floating-point input that isn't expanded, got {x.dtype}")


def directional_difference(evaluate: Callable[[], Values], x: Values, direction: Values, eps: float) -> Values:
    """The derivative along `direction`. It moves `x` a distance of `eps` both ways, in place, and puts it back."""
    _require_movable(x)
    centre, step = x.copy(), eps / max(float(np.linalg.norm(direction)), 1)
    try:
        x[...] = centre + step * direction
        above = evaluate()
        x[...] = centre - step * direction
        below = evaluate()
    finally:
        x[...] = centre
    with np.errstate(all="ignore"):
        return np.asarray((above - below) / (2 * step))


def central_differences(evaluate: Callable[[], Values], x: Values, steps: Values) -> Values:
    """Moves each element of `x` both ways, in place, and puts it back. The result's shape is output + input."""
    _require_movable(x)
    jacobian = np.empty(evaluate().shape + x.shape)
    for at in np.ndindex(x.shape):
        centre = x[at]
        try:
            x[at] = centre + steps[at]
            above, right = evaluate(), float(x[at])
            x[at] = centre - steps[at]
            below, left = evaluate(), float(x[at])
        finally:
            x[at] = centre
        with np.errstate(all="ignore"):
            jacobian[..., *at] = (above - below) / (right - left)  # the step as rounded, not as asked for
    return jacobian


def numerical_gradient(f: Callable[[Any], Any], x: Any, eps: float | None = None) -> Any:
    """The gradient of `f(x)` by central differences: a Tensor for a Tensor `x`, and an array for an array.

    `x` is moved in place and restored, so `f` may read it as a model's parameter. If `f` returns several values,
    this is their Jacobian. The default step suits the dtype and the size of each element.
    """
    array = x._array if is_tensor(x) else x
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        raise TypeError("numerical_gradient() expects a floating-point Tensor or ndarray")
    steps = np.finfo(array.dtype).eps ** (1 / 3) * np.maximum(abs(array), 1) if eps is None else np.full(x.shape, eps)
    jacobian = central_differences(lambda: values_of(f(x)), array, steps).astype(array.dtype)
    return wrap(jacobian) if is_tensor(x) else jacobian
