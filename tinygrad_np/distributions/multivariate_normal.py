from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from .._tensor import Tensor
from ..core.modes import enable_grad
from ..linalg import cholesky, solve_triangular
from ..ops.creation import eye
from ..ops.movement.rearrange import broadcast_shapes
from ..ops.random import randn
from . import constraints
from .distribution import Distribution
from .normal import LOG_ROOT_TAU


def _inverse_of_lower(matrix: Tensor) -> Tensor:
    return solve_triangular(matrix, eye(matrix.shape[-1], dtype=matrix.dtype), upper=False)


class MultivariateNormal(Distribution):
    """The Gaussian over vectors. Give one of the covariance, its inverse, and its lower Cholesky factor."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support, has_rsample = constraints.real_vector, True
    mean = mode = property(lambda self: self.loc)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = {"covariance_matrix": covariance_matrix, "precision_matrix": precision_matrix, "scale_tril": scale_tril}
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError("Exactly one of covariance_matrix or precision_matrix or scale_tril may be specified.")
        ((name, matrix),) = given
        shapes = f"got the shapes {list(loc.shape)} and {list(matrix.shape)}"
        if loc.ndim < 1 or matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
            raise ValueError(f"Expected vectors for loc and square matrices for {name}, {shapes}")
        if loc.shape[-1] != matrix.shape[-1]:
            raise RuntimeError(f"loc and {name} differ in size, {shapes}")
        shape = broadcast_shapes(loc.shape, matrix.shape[:-1])
        self.loc, vars(self)[name] = loc.expand(shape), matrix
        super().__init__(shape[:-1], shape[-1:], validate_args)
        vars(self)[name] = self._for_batch(matrix)  # only now, so that a shared matrix is checked once
        if precision_matrix is not None:  # factored from the far corner, it needs no inverse but a triangle's
            self._factor = _inverse_of_lower(cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)
        else:
            self._factor = cholesky(matrix) if scale_tril is None else matrix  # `scale_tril`, not yet expanded

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand((*self.batch_shape, -1, -1))

    def _log_det_factor(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1)

    def _squared_distance(self, value: Tensor) -> Tensor:
        """Mahalanobis's, from the mean. The vectors that share a matrix are the columns of one system."""
        offset = value - self.loc
        shared = offset.ndim + 1 - self._factor.ndim
        columns = offset.reshape(math.prod(offset.shape[:shared]), *offset.shape[shared:]).movedim(0, -1)
        whitened = solve_triangular(self._factor.type_as(offset), columns, upper=False)
        return whitened.square().sum(-2).movedim(-1, 0).reshape(offset.shape[:-1])

    @cached_property
    @enable_grad()  # it may first be asked for while sampling
    def scale_tril(self) -> Tensor:
        return self._for_batch(self._factor)

    @cached_property
    @enable_grad()
    def covariance_matrix(self) -> Tensor:
        return self._for_batch(self._factor @ self._factor.mT)

    @cached_property
    @enable_grad()
    def precision_matrix(self) -> Tensor:
        inverse = _inverse_of_lower(self._factor)
        return self._for_batch(inverse.mT @ inverse)

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._squared_distance(value) / -2 - self._log_det_factor() - self.event_shape[0] * LOG_ROOT_TAU

    def entropy(self) -> Tensor:
        return (self._log_det_factor() + self.event_shape[0] * (0.5 + LOG_ROOT_TAU)).expand(self.batch_shape)
