from __future__ import annotations

import math
from collections.abc import Sequence

from .._tensor import Tensor
from ..ops.random import rand
from . import constraints
from .distribution import Distribution, parameters


class Uniform(Distribution):
    """Equal density from `low` up to, but without, `high`."""

    arg_constraints = {"low": constraints.real, "high": constraints.real}
    support, has_rsample = property(lambda self: constraints.interval(self.low, self.high)), True

    def __init__(self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None) -> None:
        self.low, self.high = parameters(low, high)
        super().__init__(self.low.shape, (), validate_args)
        if self._validate_args:
            self._require("low", self.low, constraints.less_than(self.high))

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.low + rand(self._extended_shape(sample_shape), dtype=self.low.dtype) * (self.high - self.low)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value >= self.low) & (value < self.high)).type_as(self.low).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
