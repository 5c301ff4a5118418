from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._tensor import Size, Tensor
from ..core.modes import no_grad
from .distribution import Distribution, sum_last
from .independent import Independent
from .normal import Normal
from .transforms import ComposeTransform, ExpTransform, Transform, with_event_dim


def _expanded_to(base: Distribution, shape: Sequence[int]) -> Distribution:
    batch_shape = tuple(shape[: len(shape) - len(base.event_shape)])
    return base if batch_shape == base.batch_shape else base.expand(batch_shape)


class TransformedDistribution(Distribution):
    """The distribution of a base distribution's values after a transform, or a list of them."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = transforms if isinstance(transforms, list) else [transforms]
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of them, got {transforms}")
        whole, base_shape = self._whole, base_distribution._extended_shape()
        needed, has = whole.domain.event_dim, len(base_distribution.event_shape)
        if len(base_shape) < needed:
            raise ValueError(f"the transforms need {needed} dims, but the base has the shape {list(base_shape)}")
        shape = whole.forward_shape(base_shape)
        base = _expanded_to(base_distribution, whole.inverse_shape(shape))
        self.base_dist = Independent(base, needed - has) if needed > has else base
        cut = len(shape) - whole.codomain.event_dim - max(has - needed, 0)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    has_rsample = property(lambda self: self.base_dist.has_rsample)

    @property
    def _whole(self) -> Transform:
        return ComposeTransform(self.transforms)

    @property
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        return with_event_dim(self.transforms[-1].codomain, len(self.event_shape))

    def _expanded(self, batch_shape: Size) -> dict[str, Any]:
        return {"base_dist": _expanded_to(self.base_dist, self._whole.inverse_shape((*batch_shape, *self.event_shape)))}

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self._whole(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._whole(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        stretch: Tensor | float = 0
        event_dim = len(self.event_shape)
        for transform in reversed(self.transforms):
            before, spanned = transform.inv(value), event_dim - transform.codomain.event_dim
            stretch = stretch + sum_last(transform.log_abs_det_jacobian(before, value), spanned)
            value, event_dim = before, spanned + transform.domain.event_dim
        return sum_last(self.base_dist.log_prob(value), event_dim - len(self.base_dist.event_shape)) - stretch

    def _oriented(self, probability: Tensor) -> Tensor:
        """A falling transform swaps the tails."""
        sign: int = self._whole.sign
        return probability * sign + (1 - sign) / 2

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(self._whole.inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole(self.base_dist.icdf(self._oriented(value)))


class LogNormal(TransformedDistribution):
    """The exponential of a `Normal(loc, scale)`."""

    base_dist: Normal
    arg_constraints = Normal.arg_constraints
    loc = property(lambda self: self.base_dist.loc)
    scale = property(lambda self: self.base_dist.scale)
    mean = property(lambda self: (self.loc + self.scale**2 / 2).exp())
    mode = property(lambda self: (self.loc - self.scale**2).exp())
    variance = property(lambda self: (self.scale**2).expm1() * self.mean**2)

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.base_dist.loc
