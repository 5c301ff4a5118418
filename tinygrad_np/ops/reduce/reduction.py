"""Ops that combine the elements along some dims."""

from __future__ import annotations

import builtins
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from ...core import Array, Op, apply, dtypes, is_eager, is_tensor
from ...core.accumulate import convert, spread, sum_op
from ...core.arrays import LARGE, Shape, as_contiguous, count, kept_shape, row_major_copy
from ..arguments import Dims, apply_wide, as_dtype, axes, axis, cast, public, require_floating, titled, variant
from ..elementwise.selection import masked, maximum, minimum
from ..movement.indexing import key_along, take
from ..movement.shape import copy

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["all", "amax", "amin", "any", "argmax", "argmin", "max", "mean", "min", "std", "sum", "var"]


def average(x: Array, dims: Shape, keepdim: bool = True) -> Array:
    """The mean, for use in kernels and rules."""
    return sum_op(x, dims, keepdim) / count(x.shape, dims)


_mean_all = Op("mean", average, x=lambda g, shape, dims: spread(g / count(shape, dims), shape, dims))
_sum_dims, _mean_dims = sum_op.named("sum", "SumBackward1"), _mean_all.named("mean", "MeanBackward1")


def accumulator(input: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    """`input` in the dtype that sums and products use: int64 for all integers and booleans."""
    if dtype is None and input._array.dtype.kind != "f":
        return cast(input, dtypes.int64.dtype)
    return as_dtype(input, dtype)


@public
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The sum over `dim`, or over everything."""
    x = accumulator(input, dtype)
    return apply(sum_op if dim is None else _sum_dims, x, axes(dim, x._array.ndim), keepdim)


@public
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The mean over `dim`, or over everything."""
    x = require_floating("mean", as_dtype(input, dtype))
    return apply_wide(_mean_all if dim is None else _mean_dims, x, axes(dim, x._array.ndim), keepdim)


def sum_of_products(x: Array, y: Array, dims: Shape, keepdim: bool = True) -> Array:
    """The sum of x * y, for use in kernels and rules."""
    return sum_op(x * y, dims, keepdim)


def _variance(x: Any, dims: Shape, keepdim: bool, dof: float) -> Any:
    centred = x - average(x, dims)
    centred -= average(centred, dims)  # takes out the first mean's rounding, so equal values give exactly 0
    return sum_of_products(centred, centred, dims, keepdim) / dof


def _variance_vjp(g: Array, x: Array, dims: Shape, dof: float) -> Array:
    return g.reshape(kept_shape(x.shape, dims)) * (2 * (x - average(x, dims)) / dof)


_var = Op("var", _variance, x=_variance_vjp)
_std = Op(
    "std",
    lambda x, dims, keepdim, dof: np.sqrt(_variance(x, dims, keepdim, dof)),
    x=lambda g, x, out, dims, dof: _variance_vjp(masked(g / (2 * out), out != 0), x, dims, dof),
)


def _dispersion(
    op: Op,
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    if isinstance(dim, bool):  # var(x, unbiased)
        dim, unbiased = None, dim
    dims = axes(dim, require_floating(op.name, input)._array.ndim)
    dof = count(input._array.shape, dims) - ((unbiased is None or unbiased) if correction is None else correction)
    if dof <= 0:
        warnings.warn(f"{op.name}(): degrees of freedom is <= 0, so the result is not finite", stacklevel=3)
    return apply_wide(op, input, dims, keepdim, builtins.max(dof, 0))


var = variant("var", _dispersion, _var, "The variance, dividing by n - correction. The correction is 1 by default.")
std = variant("std", _dispersion, _std, "The square root of `var`.")


_POSITION_OF: dict[np.ufunc, Any] = {np.maximum: np.ndarray.argmax, np.minimum: np.ndarray.argmin}


def reduce_with(ufunc: np.ufunc, x: Any, dims: Shape, keepdim: bool) -> Any:
    """ufunc.reduce. Over the last dim NumPy pays a call for each row, which argmax doesn't: it is 4x as fast."""
    by_rows = is_eager(x) and dims == (x.ndim - 1,) and x.flags.c_contiguous and x.size >= 32 * x.shape[-1] > 0
    if by_rows and ufunc in _POSITION_OF:
        starts = np.arange(0, x.size, x.shape[-1]).reshape(x.shape[:-1] + (1,) * keepdim)
        return x.take(_POSITION_OF[ufunc](x, -1, keepdims=keepdim) + starts)
    return as_contiguous(ufunc.reduce(x, dims, x.dtype, keepdims=keepdim))


def share_among_ties(g: Array, x: Array, out: Array, dims: Shape) -> Array:
    shape = kept_shape(x.shape, dims)
    winners = (x == out.reshape(shape)) | (x != x)
    return masked(g.reshape(shape) / sum_op(convert(winners, np.dtype(g.dtype)), dims, True), winners)


def _share_unless_nan(g: Array, x: Array, out: Array, dims: Shape) -> Array:
    """In PyTorch's amax and amin, a NaN makes the gradient of all its rivals NaN."""
    extreme = out.reshape(kept_shape(x.shape, dims))
    return share_among_ties(g, x, out, dims) + masked(extreme, extreme != extreme)


amax_op = Op("amax", lambda x, dims, keepdim: reduce_with(np.maximum, x, dims, keepdim), x=share_among_ties)
amin_op = Op("amin", lambda x, dims, keepdim: reduce_with(np.minimum, x, dims, keepdim), x=share_among_ties)
_amax, _amin = (Op(op.name, op.forward, x=_share_unless_nan) for op in (amax_op, amin_op))
_argmax = Op("argmax", lambda x, dim, keepdim: _in_lines(x, dim).argmax(dim, keepdims=keepdim))
_argmin = Op("argmin", lambda x, dim, keepdim: _in_lines(x, dim).argmin(dim, keepdims=keepdim))


def _in_lines(x: Any, dim: int | None) -> Any:
    """A matrix with its columns contiguous if they are to be searched. NumPy would make that copy more slowly."""
    is_slow = is_eager(x) and dim == 0 and x.ndim == 2 and x.size >= LARGE and x.flags.c_contiguous
    return row_major_copy(x.T).T if is_slow else x


def nonempty_axes(name: str, x: Tensor, dim: Dims) -> Shape:
    dims = axes(dim, x._array.ndim)
    if count(x._array.shape, dims) == 0:
        error = RuntimeError if dim in (None, ()) and not name.startswith("arg") else IndexError
        raise error(f"{name}(): there is nothing to reduce over in a tensor of shape {list(x.shape)}")
    return dims


def _extreme(op: Op, input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    return apply(op, input, nonempty_axes(op.name, input, dim), keepdim)


def _position(op: Op, input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    dims = nonempty_axes(op.name, input, dim)
    return apply(op, input, dims[0] if dim is not None and dims else None, keepdim)


amax = variant("amax", _extreme, _amax, "The largest value over `dim`. Ties share the gradient.")
amin = variant("amin", _extreme, _amin, "The smallest value over `dim`. Ties share the gradient.")
argmax = variant("argmax", _position, _argmax, "The index of the first maximum, along `dim` or in flattened order.")
argmin = variant("argmin", _position, _argmin, "The index of the first minimum, along `dim` or in flattened order.")


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def pick(
    name: str, x: Tensor, dim: int, indices: Tensor, keepdim: bool, grad_fn: str | None = None
) -> ValuesAndIndices:
    """The entries of `x` at `indices` along `dim`. Without `keepdim`, `indices` lacks that dim."""
    if x._array.ndim == 0:
        return titled(name, ValuesAndIndices(apply(copy.named(name, grad_fn), x), indices))
    dim = axis(dim, x._array.ndim)
    key = key_along(dim, indices, keepdim)
    return titled(name, ValuesAndIndices(apply(take.named(name, grad_fn), x, *key), indices))


@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def max(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@public
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The largest element; along a dim, the largest values and their indices; with a second tensor, `maximum`."""
    if other is not None or is_tensor(dim):
        return maximum(input, dim if other is None else other)
    if dim is None:
        return apply(amax_op.named("max", "MaxBackward1"), input, nonempty_axes("max", input, None), False)
    return pick("max", input, dim, argmax(input, dim, keepdim), keepdim)


@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def min(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@public
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The smallest element; along a dim, the smallest values and their indices; with a second tensor, `minimum`."""
    if other is not None or is_tensor(dim):
        return minimum(input, dim if other is None else other)
    if dim is None:
        return apply(amin_op.named("min", "MinBackward1"), input, nonempty_axes("min", input, None), False)
    return pick("min", input, dim, argmin(input, dim, keepdim), keepdim)


_all = Op("all", lambda x, dims, keepdim: as_contiguous(np.logical_and.reduce(x, dims, bool, keepdims=keepdim)))
_any = Op("any", lambda x, dims, keepdim: as_contiguous(np.logical_or.reduce(x, dims, bool, keepdims=keepdim)))


def _logical(op: Op, input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    result = apply(op, input, () if dim in ((), []) else axes(dim, input._array.ndim), keepdim)
    return cast(result, input._array.dtype) if input._array.dtype == np.uint8 else result


all = variant("all", _logical, _all, "Whether every element is nonzero.")
any = variant("any", _logical, _any, "Whether some element is nonzero.")
