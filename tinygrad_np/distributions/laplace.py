from __future__ import annotations

from collections.abc import Sequence

from .._tensor import Tensor
from ..core import wrap
from ..core.dtypes import finfo
from ..ops.random import draw
from ..random import Generator
from . import constraints
from .distribution import Distribution, parameters


class Laplace(Distribution):
    """A density that falls exponentially on both sides of `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    mean = mode = property(lambda self: self.loc)

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = parameters(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale**2

    def _quantile(self, signed: Tensor) -> Tensor:
        """For probabilities stretched to (-1, 1)."""
        return self.loc - self.scale * signed.sign() * (-signed.abs()).log1p()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        dtype, shape = self.loc.dtype, self._extended_shape(sample_shape)
        return self._quantile(wrap(draw(Generator.uniform, None, shape, dtype.dtype, finfo(dtype).eps - 1, 1.0)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -(2 * self.scale).log() - (value - self.loc).abs() / self.scale

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        z = (value - self.loc) / self.scale
        return (1 - z.sign() * (-z.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._quantile(2 * value - 1)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()
