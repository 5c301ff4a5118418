from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._tensor import Tensor
from ..ops.random import rand
from .distribution import Distribution, is_between, parameters


class Uniform(Distribution):
    """Equal density from `low` up to, but without, `high`."""

    has_rsample, _shown = True, ("low", "high")

    def __init__(self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None) -> None:
        self.low, self.high = parameters(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._require("low", self.low, "less than high", np.less, self.high)

    def _require_within(self, value: Tensor) -> None:
        self._require("value", value, "between low and high", is_between, self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.low + rand(self._extended_shape(sample_shape), dtype=self.low.dtype) * (self.high - self.low)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require_within(value)
        return ((value >= self.low) & (value < self.high)).type_as(self.low).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of `value` or less."""
        self._require_within(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
