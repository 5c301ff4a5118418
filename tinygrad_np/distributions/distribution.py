"""What all distributions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._tensor import Size, Tensor
from ..core import Array, Op, apply, is_tensor
from ..core.dtypes import finfo, get_default_dtype
from ..core.modes import no_grad
from ..ops.creation import tensor
from ..ops.movement.rearrange import broadcast_tensors


def parameters(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Numbers and tensors as tensors of one shape."""
    dtype = next((value.dtype for value in values if is_tensor(value)), get_default_dtype())
    return broadcast_tensors(*(value if is_tensor(value) else tensor(value, dtype=dtype) for value in values))


def is_real(x: Array) -> Array:
    return x == x


def is_between(x: Array, low: Array, high: Array) -> Array:
    return (x >= low) & (x <= high)


def is_index(x: Array, last: int) -> Array:
    return is_between(x, 0, last) & (x == np.floor(x) if x.dtype.kind == "f" else True)


_everywhere = Op("all", lambda x, holds, *bounds: holds(x, *bounds).all())


def either(probs: Any, logits: Any) -> Any:
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return logits if probs is None else probs


def inside_unit_interval(probs: Tensor) -> Tensor:
    """Probabilities moved off 0 and 1, so that their logarithms are finite."""
    eps = finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


class Distribution:
    """A batch of distributions. A sample has the shape sample_shape + batch_shape + event_shape."""

    has_rsample = False
    _validate_args = True
    _shown: tuple[str, ...] = ()  # the parameters in the repr

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turns the checks of parameters and values on or off."""
        Distribution._validate_args = value

    def _require(self, name: str, value: Tensor, rule: str, holds: Callable[..., Array], *bounds: Any) -> None:
        """`holds` is a kernel of the value and the bounds."""
        if not is_tensor(value):
            raise ValueError(f"The {name} argument of {type(self).__name__} must be a Tensor")
        if self._validate_args and not apply(_everywhere, value, holds, *bounds):
            raise ValueError(
                f"Expected {name} of {type(self).__name__} to be {rule}, but found invalid values:\n{value}"
            )

    def _require_real(self, name: str, value: Tensor) -> None:
        self._require(name, value, "real numbers", is_real)

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    @property
    def mean(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    @property
    def variance(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws values, outside the graph."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws values that are differentiable with respect to the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no rsample()")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at `value`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_prob()")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy()")

    def __repr__(self) -> str:
        shown = {name: vars(self)[name] for name in self._shown if name in vars(self)}
        parts = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in shown.items())
        return f"{type(self).__name__}({', '.join(parts)})"
