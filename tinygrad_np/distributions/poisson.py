from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core import Op, apply
from ..core.dtypes import float64
from ..ops.arguments import floating
from ..ops.random import rand
from . import constraints
from .distribution import Distribution, parameters


def _quantile(rate: Any, p: Any) -> Any:
    """The least count whose cdf reaches p: the Cornish-Fisher estimate, moved a step at a time."""
    from scipy.special import ndtri, pdtr

    shape = p.shape
    rate, p = np.broadcast_to(rate, shape).ravel().astype(np.float64), p.ravel()
    z = ndtri(p).clip(-9, 9)
    count = np.rint(rate + np.sqrt(rate) * z + (z * z - 1) / 6).clip(0)
    (modest,) = np.nonzero(rate < 1e6)  # beyond that, the estimate is better than SciPy's tails
    at = modest
    while (at := at[pdtr(count[at], rate[at]) < p[at]]).size:
        count[at] += 1
    at = modest
    while (at := at[pdtr(count[at] - 1, rate[at]) >= p[at]]).size:  # NaN below 0 ends it
        count[at] -= 1
    return count.reshape(shape)


_poisson = Op("poisson", _quantile)


class Poisson(Distribution):
    """The number of independent events, where `rate` of them are expected."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    mean = variance = property(lambda self: self.rate)

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = parameters(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rate = floating(self.rate.detach())
        return apply(_poisson, rate, rand(self._extended_shape(sample_shape), dtype=float64)).type_as(rate)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        rate, value = parameters(self.rate, value)
        return value.xlogy(rate) - rate - (value + 1).lgamma()
