from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from .._tensor import Tensor
from ..core.modes import enable_grad
from ..nn.functional import binary_cross_entropy_with_logits
from ..ops.movement.rearrange import broadcast_tensors
from .distribution import Distribution, either, inside_unit_interval, is_between, is_index, parameters


class Bernoulli(Distribution):
    """1 with the probability given by `probs` or by `logits`, and otherwise 0."""

    _shown = ("probs", "logits")

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = parameters(either(probs, logits))
        super().__init__(given.shape, (), validate_args)
        if probs is None:
            self._require_real("logits", given)
        else:
            self._require("probs", given, "in [0, 1]", is_between, 0, 1)
        vars(self)["logits" if probs is None else "probs"] = given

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

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("value", value, "0 or 1", is_index, 1)
        logits, value = broadcast_tensors(self.logits, value)
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
