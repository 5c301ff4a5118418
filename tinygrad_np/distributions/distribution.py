"""What all distributions share."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

from .._tensor import Size, Tensor
from ..core import is_tensor
from ..core.dtypes import finfo, get_default_dtype
from ..core.modes import no_grad
from ..ops.creation import tensor
from ..ops.movement.rearrange import broadcast_tensors
from .constraints import Constraint


def parameters(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Numbers and tensors as tensors of one shape."""
    dtype = next((value.dtype for value in values if is_tensor(value)), get_default_dtype())
    return broadcast_tensors(*(value if is_tensor(value) else tensor(value, dtype=dtype) for value in values))


def sum_last(x: Tensor, ndim: int) -> Tensor:
    """The sum over the last `ndim` dims, which may be none."""
    return x.sum(tuple(range(-ndim, 0))) if ndim else x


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

    has_rsample = has_enumerate_support = False
    arg_constraints: dict[str, Constraint] = {}  # the parameters: these attributes are checked, expanded and shown
    support: Any = None  # the Constraint on values
    _validate_args = True

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in self.arg_constraints.items():
                if name in vars(self):  # and not one that is derived on demand
                    self._require(name, vars(self)[name], constraint)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turns the checks of parameters and values on or off."""
        Distribution._validate_args = value

    def _require(self, name: str, value: Tensor, constraint: Constraint) -> None:
        if not constraint.check(value).all():
            raise ValueError(
                f"Expected {name} of {type(self).__name__} to be {constraint}, but found invalid values:\n{value}"
            )

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        if not is_tensor(value):
            raise ValueError(f"The value argument of {type(self).__name__} must be a Tensor")
        shape, batch, event = value.shape, self.batch_shape, self.event_shape
        cut = len(shape) - len(event)
        if shape[cut:] != event or any(1 != m != n != 1 for m, n in zip(reversed(shape[:cut]), reversed(batch))):
            raise ValueError(
                f"A value of shape {list(shape)} doesn't fit {type(self).__name__}'s "
                f"batch_shape {list(batch)} and event_shape {list(event)}"
            )
        if (support := self.support) is not None:
            self._require("value", value, support)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distribution with a larger batch shape. Its parameters are views."""
        if _instance is None and not type(self).__init__.__module__.startswith(f"{__package__}."):
            raise NotImplementedError(f"{type(self).__name__} has its own __init__(), so it needs its own expand()")
        new = copy.copy(self) if _instance is None else _instance
        vars(new).update(vars(self) | self._expanded(Size(batch_shape)), batch_shape=Size(batch_shape))
        return new

    def _expanded(self, batch_shape: Size) -> dict[str, Any]:
        """The attributes that `expand` replaces."""
        own = len(self.batch_shape)
        return {name: value.expand((*batch_shape, *value.shape[own:])) for name, value in self._parameters().items()}

    def _parameters(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _across_batch(self, values: Tensor, expand: bool) -> Tensor:
        """A list of events, with the batch dims after the first."""
        values = values.reshape(len(values), *(1 for _ in self.batch_shape), *self.event_shape)
        return values.expand(self._extended_shape((len(values),))) if expand else values

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    @property
    def mean(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    @property
    def mode(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no mode")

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

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of `value` or less."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf()")

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile function, which is the inverse of `cdf`."""
        raise NotImplementedError(f"{type(self).__name__} has no icdf()")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along dim 0."""
        raise NotImplementedError(f"{type(self).__name__} has no enumerate_support()")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy()")

    def __repr__(self) -> str:
        shown = self._parameters()
        parts = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in shown.items())
        return f"{type(self).__name__}({', '.join(parts)})"
