from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._tensor import Size, Tensor
from ..core import Op, apply
from ..core.dtypes import finfo
from ..nn.functional import one_hot
from ..ops.movement.shape import stack
from . import constraints
from .distribution import Distribution, parameters
from .gamma import implicit_slope, log_gamma_sample, no_derivative


def _slope(concentration: Any, sample: Any) -> Any:
    """Each share is Beta(its concentration, the others'), and grows at the cost of the rest, which is 1 - x."""
    from scipy.special import betainc, betaln

    a, x = concentration.astype(np.float64), sample.astype(np.float64)
    b = a.sum(-1, keepdims=True) - a
    log_density_times_rest = (a - 1) * np.log(x) + b * np.log1p(-x) - betaln(a, b)
    slope = implicit_slope(lambda a: betainc(a, b, x), a, log_density_times_rest)
    return np.where(b == 0, 0, slope).astype(sample.dtype)


_sample_slope = Op("dirichlet_grad", _slope, concentration=no_derivative, sample=no_derivative)
_reparameterised = Op(
    "dirichlet",
    lambda a, x: x.copy(),
    a=lambda g, a, out: _sample_slope(a, out) * (g - (g * out).sum(-1)[..., None]),
)


class Dirichlet(Distribution):
    """Vectors of shares that add up to 1."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support, has_rsample = constraints.simplex, True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.ndim < 1:
            raise ValueError("`concentration` must be at least one-dimensional.")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    def _log_beta(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, True).digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        corner = one_hot(excess.argmax(-1), self.event_shape[0]).type_as(excess)
        excess = corner.where((self.concentration < 1).all(-1, True), excess)  # then every corner is a peak
        return excess / excess.sum(-1, True)

    @property
    def variance(self) -> Tensor:
        total = self.concentration.sum(-1, True)
        return self.concentration * (total - self.concentration) / (total**2 * (total + 1))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        a = self.concentration.expand(self._extended_shape(sample_shape))
        shares, limits = log_gamma_sample(a).softmax(-1).type_as(a), finfo(a.dtype)
        return apply(_reparameterised, a, shares.clamp(limits.tiny, 1 - limits.eps / 2))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (self.concentration - 1).xlogy(value).sum(-1) - self._log_beta()

    def entropy(self) -> Tensor:
        return self._log_beta() - ((self.concentration - 1) * self._mean_log()).sum(-1)


class Beta(Distribution):
    """A density on [0, 1] in proportion to x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support, has_rsample = constraints.unit_interval, True
    mean = property(lambda self: self._dirichlet.mean[..., 0])
    mode = property(lambda self: self._dirichlet.mode[..., 0])
    variance = property(lambda self: self._dirichlet.variance[..., 0])

    def __init__(
        self, concentration1: Tensor | float, concentration0: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = both = parameters(concentration1, concentration0)
        self._dirichlet = Dirichlet(stack(both, -1), validate_args=False)
        super().__init__(self._dirichlet.batch_shape, (), validate_args)

    def _expanded(self, batch_shape: Size) -> dict[str, Any]:
        return {**super()._expanded(batch_shape), "_dirichlet": self._dirichlet.expand(batch_shape)}

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._dirichlet.log_prob(stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
