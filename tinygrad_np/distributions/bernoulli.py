from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from .._tensor import Tensor
from ..core.modes import enable_grad
from ..nn.functional import binary_cross_entropy_with_logits
from ..ops.creation import arange
from ..ops.movement.rearrange import broadcast_tensors
from . import constraints
from .distribution import Distribution, either, inside_unit_interval, parameters


class Bernoulli(Distribution):
    """1 with the probability given by `probs` or by `logits`, and otherwise 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support, has_enumerate_support = constraints.boolean, True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = parameters(either(probs, logits))
        vars(self)["logits" if probs is None else "probs"] = given
        super().__init__(given.shape, (), validate_args)

    @cached_property
    @enable_grad()  # it may first be asked for while sampling
    def probs(self) -> Tensor:
        return self.logits.sigmoid()

    @cached_property
    @enable_grad()
    def logits(self) -> Tensor:
        probs = inside_unit_interval(self.probs)
        return probs.log() - (-probs).log1p()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).type_as(self.probs).masked_fill(self.probs == 0.5, math.nan)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._across_batch(arange(2, dtype=self.probs.dtype), expand)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, value = broadcast_tensors(self.logits, value)
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
