from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from .._tensor import Tensor
from ..core.dtypes import finfo
from ..core.modes import enable_grad
from ..ops.arguments import floating
from ..ops.movement.rearrange import common_shape
from .distribution import Distribution, either, inside_unit_interval


class Categorical(Distribution):
    """An index along the last dim of `probs` or of `logits`. Neither needs to be normalised."""

    _shown = ("probs", "logits")

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        given = floating(either(probs, logits))
        if given.ndim < 1:
            raise ValueError("`probs` or `logits` must be at least one-dimensional.")
        super().__init__(given.shape[:-1], (), validate_args)
        self._classes = given.shape[-1]
        if probs is None:
            self.logits = given.log_softmax(-1)
            self._require_real("logits", self.logits)
        else:
            self.probs = given / given.sum(-1, True)
            self._require("probs", self.probs, "non-negative, with a positive sum", lambda x: x >= 0)

    @cached_property
    @enable_grad()  # it may first be asked for while sampling
    def probs(self) -> Tensor:
        return self.logits.softmax(-1)

    @cached_property
    @enable_grad()
    def logits(self) -> Tensor:
        return inside_unit_interval(self.probs).log()

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._classes)
        return rows.multinomial(math.prod(sample_shape), True).T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        last = self._classes - 1
        self._require("value", value, f"integers from 0 to {last}", lambda x: x == x.long().clamp(0, last))
        index, logits = value.long().unsqueeze(-1), self.logits
        if value.shape != self.batch_shape:
            shape = common_shape(index, logits)
            index, logits = index.expand(*shape[:-1], 1), logits.expand(shape)
        return logits.gather(-1, index).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.logits.clamp(min=finfo(self.logits.dtype).min) * self.probs).sum(-1)
