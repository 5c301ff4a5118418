"""The sets in which parameters and values must lie."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core import Array, Op, apply

_test = Op("check", lambda x, holds, *bounds: holds(x, *bounds))


class Constraint:
    """A set of events, each of which spans the last `event_dim` dims."""

    is_discrete, event_dim = False, 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each event is in the set."""
        raise NotImplementedError(f"{type(self).__name__} has no check()")


class _Rule(Constraint):
    """`holds` is a kernel of the value and the bounds, and `text` ends the sentence "Expected it to be"."""

    def __init__(
        self, text: str, holds: Callable[..., Array], *bounds: Any, event_dim: int = 0, is_discrete: bool = False
    ) -> None:
        self.text, self.holds, self.bounds = text, holds, bounds
        self.event_dim, self.is_discrete = event_dim, is_discrete

    def check(self, value: Tensor) -> Tensor:
        return apply(_test, value, self.holds, *self.bounds)

    def __repr__(self) -> str:
        return self.text.format(*self.bounds)


class independent(Constraint):
    """Takes more dims into the event."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete

    def check(self, value: Tensor) -> Tensor:
        inside = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            inside = inside.all(-1)
        return inside

    def __repr__(self) -> str:
        return repr(self.base_constraint)


def _is_real(x: Array) -> Array:
    return x == x


def _is_between(x: Array, low: Array, high: Array) -> Array:
    return (x >= low) & (x <= high)


def _is_whole(x: Array, low: int, high: float) -> Array:
    return _is_between(x, low, high) & (x == np.floor(x) if x.dtype.kind == "f" else True)


def _is_simplex(x: Array) -> Array:
    return (x >= 0).all(-1) & (abs(x.sum(-1) - 1) < 1e-6)


def _is_one_hot(x: Array) -> Array:
    return ((x == 0) | (x == 1)).all(-1) & (x.sum(-1) == 1)


def _is_cholesky_factor(x: Any) -> Any:
    return (np.tril(x) == x).all((-2, -1)) & (x.diagonal(0, -2, -1) > 0).all(-1)


def _is_positive_definite(x: Any) -> Any:
    symmetric = np.isclose(x, x.swapaxes(-2, -1), atol=1e-6).all((-2, -1))
    try:
        np.linalg.cholesky(x)
    except np.linalg.LinAlgError:  # it doesn't say which matrix failed
        return np.array([_is_positive_definite(each) for each in x]) if x.ndim > 2 else np.False_
    return symmetric


def interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Constraint:
    return _Rule("in [{}, {}]", _is_between, lower_bound, upper_bound)


def integer_interval(lower_bound: int, upper_bound: int) -> Constraint:
    return _Rule("integers from {} to {}", _is_whole, lower_bound, upper_bound, is_discrete=True)


def greater_than(lower_bound: Tensor | float) -> Constraint:
    return _Rule("greater than {}", np.greater, lower_bound)


def greater_than_eq(lower_bound: Tensor | float) -> Constraint:
    return _Rule("at least {}", np.greater_equal, lower_bound)


def less_than(upper_bound: Tensor | float) -> Constraint:
    return _Rule("less than {}", np.less, upper_bound)


real = _Rule("real numbers", _is_real)
real_vector = independent(real, 1)
positive, nonnegative, unit_interval = greater_than(0), greater_than_eq(0), interval(0, 1)
boolean = integer_interval(0, 1)
nonnegative_integer = _Rule("non-negative integers", _is_whole, 0, np.finfo(np.float64).max, is_discrete=True)
simplex = _Rule("non-negative, with a sum of 1", _is_simplex, event_dim=1)
one_hot = _Rule("one-hot vectors", _is_one_hot, event_dim=1, is_discrete=True)
lower_cholesky = _Rule("lower triangular, with a positive diagonal", _is_cholesky_factor, event_dim=2)
positive_definite = _Rule("symmetric and positive definite", _is_positive_definite, event_dim=2)
