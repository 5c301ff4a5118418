from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from .._tensor import Size, Tensor
from ..core import apply
from ..core.dtypes import finfo
from ..core.modes import enable_grad
from ..nn.functional import one_hot
from ..ops.arguments import floating
from ..ops.creation import arange, eye
from ..ops.movement.indexing import check_indices, key_along, take
from ..ops.movement.rearrange import broadcast_shapes
from . import constraints
from .distribution import Distribution, either, inside_unit_interval

_pick = take.named("gather", "SqueezeBackward1")


class Categorical(Distribution):
    """An index along the last dim of `probs` or of `logits`. Neither needs to be normalised."""

    arg_constraints = {"probs": constraints.independent(constraints.nonnegative, 1), "logits": constraints.real_vector}
    support = property(lambda self: constraints.integer_interval(0, self._classes - 1))
    param_shape = property(lambda self: Size((*self.batch_shape, self._classes)))
    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        given = floating(either(probs, logits))
        if given.ndim < 1:
            raise ValueError("`probs` or `logits` must be at least one-dimensional.")
        self._classes = given.shape[-1]
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, True)
        super().__init__(given.shape[:-1], (), validate_args)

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

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._across_batch(arange(self._classes), expand)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = self.probs.detach()
        if rows.ndim <= 2 and not sample_shape:
            return rows.multinomial(1).reshape(self.batch_shape)
        rows = rows.reshape(-1, self._classes)
        return rows.multinomial(math.prod(sample_shape), True).T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        index, logits = value.long(), self.logits
        if value.shape != self.batch_shape:
            shape = broadcast_shapes((*index.shape, 1), logits.shape)
            index, logits = index.expand(shape[:-1]), logits.expand(shape)
        if not self._validate_args:
            check_indices(index, self._classes, RuntimeError)
        return apply(_pick, logits, *key_along(index.ndim, index, has_dim=False))

    def entropy(self) -> Tensor:
        return -(self.logits.clamp(min=finfo(self.logits.dtype).min) * self.probs).sum(-1)


class OneHotCategorical(Distribution):
    """A `Categorical` whose values are one-hot vectors."""

    support, has_enumerate_support = constraints.one_hot, True
    probs = mean = property(lambda self: self._categorical.probs)
    logits = property(lambda self: self._categorical.logits)
    param_shape = property(lambda self: self._categorical.param_shape)

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, self.param_shape[-1:], validate_args)

    def _expanded(self, batch_shape: Size) -> dict[str, Any]:
        return {"_categorical": self._categorical.expand(batch_shape)}

    def _encoded(self, index: Tensor) -> Tensor:
        return one_hot(index, self.event_shape[0]).type_as(self.probs)

    @property
    def mode(self) -> Tensor:
        return self._encoded(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self._categorical.probs * (1 - self._categorical.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._across_batch(eye(self.event_shape[0], dtype=self.probs.dtype), expand)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._encoded(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._categorical.log_prob(value.max(-1).indices)

    def entropy(self) -> Tensor:
        return self._categorical.entropy()
