from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._tensor import Size, Tensor
from . import constraints
from .distribution import Distribution, sum_last


class Independent(Distribution):
    """Treats the last batch dims of a distribution as one event, so that their log-probabilities add up."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        shape = base_distribution.batch_shape
        kept = len(shape) - reinterpreted_batch_ndims
        if kept < 0:
            raise ValueError(f"can't reinterpret {reinterpreted_batch_ndims} dims of the batch shape {list(shape)}")
        super().__init__(shape[:kept], shape[kept:] + base_distribution.event_shape, validate_args)
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample

    def sum_over_event(self, x: Tensor) -> Tensor:
        return sum_last(x, self.reinterpreted_batch_ndims)

    def _expanded(self, batch_shape: Size) -> dict[str, Any]:
        return {"base_dist": self.base_dist.expand((*batch_shape, *self.event_shape[: self.reinterpreted_batch_ndims]))}

    @property
    def support(self) -> constraints.Constraint | None:
        base = self.base_dist.support
        return base and constraints.independent(base, self.reinterpreted_batch_ndims)

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.sum_over_event(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self.sum_over_event(self.base_dist.entropy())

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"
