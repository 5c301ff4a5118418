"""The gamma distribution, its sampler, and the implicit gradient of a sample (Figurnov et al., 2018)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._tensor import Tensor
from ..core import Op, apply
from ..core.dtypes import finfo, float64
from ..ops.arguments import promote, require_floating
from ..ops.creation import as_tensor, zeros_like
from ..ops.elementwise.special import by_scipy
from ..ops.random import rand, randn
from . import constraints
from .distribution import Distribution, parameters


def _marsaglia_tsang(a: Any, normal: Any, for_test: Any, for_retry: Any) -> Any:
    """Gamma(a) values for a >= 1. The few proposals that fail are replaced through the slow quantile function,
    and not proposed again, so the number of draws doesn't depend on `a`. `compile` and `vmap` need that."""
    from scipy.special import gammaincinv

    d = a - 1 / 3
    root = 1 + normal / np.sqrt(9 * d)
    cube = root * root * root
    failed = ~(np.log(for_test) < normal * normal / 2 + d * (1 - cube + np.log(cube)))
    values = np.array(d * cube)
    values[failed] = gammaincinv(a[failed], for_retry[failed])
    return values


_standard_gamma = Op("standard_gamma", _marsaglia_tsang)


def log_gamma_sample(concentration: Tensor) -> Tensor:
    """Logarithms of Gamma(concentration, 1) values, which themselves may underflow. In float64, outside the graph."""
    a, shape = require_floating("sample", concentration).detach().double(), concentration.shape
    for_test, for_retry, for_shrinking = rand(3, *shape, dtype=float64)
    larger = apply(_standard_gamma, a + 1, randn(shape, dtype=float64), for_test, for_retry)
    return larger.log() + (-for_shrinking).log1p() / a  # Gamma(a) is Gamma(a + 1) * Uniform ** (1 / a)


def implicit_slope(cdf: Callable[[Any], Any], a: Any, log_density: Any) -> Any:
    """How fast a sample must move with the parameter `a` for its cdf to stay the same.

    The cdf's derivative has no closed form. A central difference in float64 gets about seven digits of it.
    """
    step = 1e-4 * np.minimum(a, np.sqrt(a))
    return (cdf(a - step) - cdf(a + step)) / (2 * step) * np.exp(-log_density)


def no_derivative(g: Any) -> NoReturn:
    raise NotImplementedError("the derivative of a Gamma, Beta or Dirichlet sample is not itself differentiable")


def _slope(concentration: Any, sample: Any) -> Any:
    from scipy.special import gammainc, gammaln

    a, x = concentration.astype(np.float64), sample.astype(np.float64)
    return implicit_slope(lambda a: gammainc(a, x), a, (a - 1) * np.log(x) - x - gammaln(a)).astype(sample.dtype)


_sample_slope = Op("standard_gamma_grad", _slope, concentration=no_derivative, sample=no_derivative)
_reparameterised = Op("standard_gamma", lambda a, x: x.copy(), a=lambda g, a, out: g * _sample_slope(a, out))


def _not_by_concentration(g: Any) -> NoReturn:
    raise NotImplementedError("Gamma.cdf() has no derivative with respect to the concentration")


_cdf = Op(
    "igamma",
    lambda a, x, log_gamma: by_scipy("gammainc", a, x),
    a=_not_by_concentration,
    x=lambda g, a, x, log_gamma: g * np.exp((a - 1) * np.log(x) - x - log_gamma),
)


class Gamma(Distribution):
    """A density in proportion to x ** (concentration - 1) * exp(-rate * x)."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support, has_rsample = constraints.nonnegative, True

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = parameters(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        a = self.concentration.expand(self._extended_shape(sample_shape))
        tiny = finfo(a.dtype).tiny  # at 0, the log-density would be infinite
        value = apply(_reparameterised, a, log_gamma_sample(a).exp().type_as(a).clamp(min=tiny)) / self.rate
        return value + (tiny - value.detach()).clamp(min=0)

    def log_prob(self, value: Tensor) -> Tensor:
        a, value = self.concentration, as_tensor(value, dtype=self.rate.dtype)
        self._validate_sample(value)
        return a.xlogy(self.rate) + (a - 1).xlogy(value) - self.rate * value - a.lgamma()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        a, x = promote(self.concentration, self.rate * value)
        return apply(_cdf, a, x, self.concentration.detach().lgamma())

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()


class Exponential(Distribution):
    """The wait for an event that comes at the given `rate`."""

    arg_constraints = {"rate": constraints.positive}
    support, has_rsample = constraints.nonnegative, True
    mean = stddev = property(lambda self: 1 / self.rate)

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = parameters(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mode(self) -> Tensor:
        return zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        return self.rate**-2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        require_floating("sample", self.rate)
        uniforms = rand(self._extended_shape(sample_shape), dtype=float64)
        return -(-uniforms).log1p().type_as(self.rate) / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self.rate.log() - self.rate * value

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()
