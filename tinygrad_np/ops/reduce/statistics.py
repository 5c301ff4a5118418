"""Statistics, distances and numerical calculus, composed of other ops."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from ..arguments import Dims, axis, floating, public, require_floating, require_same_dtype
from ..movement.shape import along, cat
from .reduction import std, var

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["cdist", "corrcoef", "cov", "diff", "dist", "nanmean", "nansum", "std_mean", "trapezoid", "var_mean"]


@public
def var_mean(
    input: Tensor, dim: Dims = None, unbiased: bool | None = None, keepdim: bool = False, *, correction: Any = None
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`."""
    variance = var(input, dim, unbiased, keepdim, correction=correction)
    return variance, input.mean(None if isinstance(dim, bool) else dim, keepdim)


@public
def std_mean(
    input: Tensor, dim: Dims = None, unbiased: bool | None = None, keepdim: bool = False, *, correction: Any = None
) -> tuple[Tensor, Tensor]:
    """`std` and `mean`."""
    deviation = std(input, dim, unbiased, keepdim, correction=correction)
    return deviation, input.mean(None if isinstance(dim, bool) else dim, keepdim)


@public
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The sum of the elements that are not NaN."""
    return input.masked_fill(input.isnan(), 0).sum(dim, keepdim)


@public
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The mean of the elements that are not NaN."""
    return nansum(require_floating("nanmean", input), dim, keepdim) / (~input.isnan()).sum(dim, keepdim)


@public
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariances of the rows. `fweights` count how often each column occurred; `aweights` say how it matters."""
    if input._array.ndim > 2:
        raise RuntimeError(f"cov() expects at most 2 dims, got shape {list(input.shape)}")
    rows = floating(input if input.ndim == 2 else input.reshape(1, -1))
    for name, given, kind in (("fweights", fweights, "integers"), ("aweights", aweights, "floats")):
        if given is not None and (
            given.numel() != rows.shape[1] or given.is_floating_point() != (kind == "floats") or (given < 0).any()
        ):
            raise RuntimeError(f"cov() expects {name} to be {rows.shape[1]} non-negative {kind}")
    weights = rows.new_ones(rows.shape[1]) if fweights is None else fweights
    if aweights is not None:
        weights = aweights if fweights is None else fweights * aweights
    weight_sum = weights.sum()
    means = (rows * weights).sum(1, True) / weight_sum
    dof = weight_sum - (correction if aweights is None else correction * (weights * aweights).sum() / weight_sum)
    if dof <= 0:
        warnings.warn("cov(): degrees of freedom is <= 0, so the result is not finite", stacklevel=3)
    centred = rows - means
    return (centred @ (centred * weights).T / dof.clamp(min=0)).squeeze()


@public
def corrcoef(input: Tensor) -> Tensor:
    """The correlation coefficients of the rows."""
    covariance = cov(input)
    if covariance.ndim == 0:
        return covariance / covariance
    deviation = covariance.diagonal().sqrt()
    return (covariance / deviation[:, None] / deviation).clamp(-1, 1)


def _neighbours(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """All entries along `dim` but the last, and all but the first."""
    if x._array.ndim == 0:
        raise RuntimeError("expected a tensor with at least one dim")
    dim = axis(dim, x._array.ndim)
    return x[along(dim, slice(-1))], x[along(dim, slice(1, None))]


@public
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The differences between neighbours along `dim`, taken `n` times."""
    if n < 0:
        raise RuntimeError(f"diff(): the order must be non-negative, got {n}")
    if n == 0:
        return input.clone()
    if prepend is not None or append is not None:
        input = cat([part for part in (prepend, input, append) if part is not None], dim)
    for _ in range(n):
        before, after = _neighbours(input, dim)
        input = after ^ before if input._array.dtype == bool else after - before
    return input


@public
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1) -> Tensor:
    """The integral of `y` along `dim` by the trapezoid rule, over the points `x` or in steps of `dx`."""
    left, right = _neighbours(y, dim)
    if x is None:
        return ((left + right) * dx).sum(dim) / 2
    from_end = axis(dim, y.ndim) - y.ndim
    if x.ndim == 1:
        if len(x) != y.shape[dim]:
            raise RuntimeError(f"trapezoid() expects one x for each of the {y.shape[dim]} points, got {len(x)}")
        x = x.reshape(len(x), *[1] * (-from_end - 1))
    x = x.reshape((1,) * (y.ndim - x.ndim) + x.shape)
    return ((left + right) * diff(x, dim=from_end)).sum(from_end) / 2


@public
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of input - other."""
    return (input - other).norm(p)


_DIFFERENCES_AT_ONCE = 2**18


@public
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`."""
    require_same_dtype("cdist", require_floating("cdist", x1), x2)
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1] or p < 0:
        raise RuntimeError(f"cdist() expects p >= 0 and rows of one length, got {list(x1.shape)} and {list(x2.shape)}")
    many_rows = max(x1.shape[-2], x2.shape[-2]) > 25
    if p == 2 and (compute_mode == "use_mm_for_euclid_dist" or (many_rows and compute_mode.endswith("if_necessary"))):
        squares = ((-2 * x1) @ x2.mT + x1.square().sum(-1, True) + x2.square().sum(-1).unsqueeze(-2)).relu()
        return squares.sqrt()  # relu's rule drops the infinite derivative at a distance of 0
    chunks = x1.split(max(_DIFFERENCES_AT_ONCE // max(x2.numel(), 1), 1), -2)
    return cat([(chunk.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1) for chunk in chunks], -2)
