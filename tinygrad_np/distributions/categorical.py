from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from .._tensor import Tensor
from ..core import apply
from ..core.dtypes import finfo
from ..core.modes import enable_grad
from ..ops.arguments import floating
from ..ops.movement.indexing import check_indices, key_along, take
from ..ops.movement.rearrange import common_shape
from .distribution import Distribution, either, inside_unit_interval, is_between, is_index

_pick = take.named("gather", "SqueezeBackward1")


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
            self._require("probs", self.probs, "non-negative, with a positive sum", is_between, 0, math.inf)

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
        rows = self.probs.detach()
        if rows.ndim <= 2 and not sample_shape:
            return rows.multinomial(1).reshape(self.batch_shape)
        rows = rows.reshape(-1, self._classes)
        return rows.multinomial(math.prod(sample_shape), True).T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        last = self._classes - 1
        self._require("value", value, f"integers from 0 to {last}", is_index, last)
        index, logits = value.long(), self.logits
        if value.shape != self.batch_shape:
            shape = common_shape(index.unsqueeze(-1), logits)
            index, logits = index.expand(shape[:-1]), logits.expand(shape)
        if not self._validate_args:
            check_indices(index, self._classes, RuntimeError)
        return apply(_pick, logits, *key_along(index.ndim, index, has_dim=False))

    def entropy(self) -> Tensor:
        return -(self.logits.clamp(min=finfo(self.logits.dtype).min) * self.probs).sum(-1)
