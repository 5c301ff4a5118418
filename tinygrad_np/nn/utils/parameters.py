"""Gradient clipping, and parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..._tensor import Tensor
from ...core import Array, run, wrap
from ...core.modes import no_grad
from ...ops.creation import zeros
from ...ops.movement.shape import cat, stack
from ...ops.reduce.reduction import sum_of_products


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [parameter._grad for parameter in listed if parameter._grad is not None]


def _total_norm(grads: list[Array]) -> Array:
    return np.sqrt(sum(sum_of_products(each, each, tuple(range(each.ndim)), False) for each in grads))


def _scale_down(grads: list[Array], norm: Array, max_norm: float) -> None:
    factor = np.minimum(max_norm / (norm + 1e-6), 1)
    for grad in grads:
        grad *= factor


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`. Returns the norm that they had."""
    grads, order = _gradients(parameters), float(norm_type)
    if not grads:
        return zeros(())
    arrays = [grad._array for grad in grads]
    if order == 2 and len({each.dtype for each in arrays}) == 1 and arrays[0].itemsize > 2:
        norm = wrap(run(_total_norm, arrays))
    else:
        norm = stack([grad.norm(order) for grad in grads]).norm(order)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"The total norm of order {order} of the gradients is non-finite, so it cannot be clipped.")
    run(_scale_down, arrays, norm._array, float(max_norm))
    for grad in grads:
        grad._version_counter[0] += 1
    return norm


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Limits each element of the gradients to ±clip_value."""
    for grad in _gradients(parameters):
        grad.clamp_(-clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the parameters, flattened and joined."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Makes the parameters views of consecutive parts of `vec`."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"expected a Tensor, but got {type(vec).__name__}")
    listed = list(parameters)
    sizes = [parameter.numel() for parameter in listed]
    for parameter, part in zip(listed, vec[: sum(sizes)].split(sizes)):
        parameter.data = part.view_as(parameter)
