"""Running sums and products, and the plain product, whose derivative is made of running ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Array, Op, apply, dtypes
from ...core.accumulate import add_at
from ...core.arrays import accumulate, kept_shape
from ..arguments import axis, public, variant
from ..inplace import put
from ..movement.shape import along, copy, reverse
from .reduction import accumulator, reduce_with

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["cumprod", "cumsum", "prod"]


def _running_sum(x: Any, dim: int) -> Any:
    return accumulate(np.add, x, dim, np.float64 if x.dtype.kind == "f" else x.dtype)


def _products_before(x: Array, dim: int) -> Array:
    """For each element, the product of those before it. Dividing a running product would fail at zeros."""
    shifted = put(x, x[along(dim, slice(-1))], *along(dim, slice(1, None)))
    return _cumprod(put(shifted, 1, *along(dim, slice(1))), dim)


def _cumprod_vjp(g: Array, x: Array, dim: int) -> Array:
    # Solves s[i] = g[i] + x[i + 1] * s[i + 1], doubling the distance covered in each round.
    factor, distance = put(x, x[along(dim, slice(1, None))], *along(dim, slice(-1))), 1
    while distance < x.shape[dim]:
        head, tail = along(dim, slice(-distance)), along(dim, slice(distance, None))
        g = add_at(g, factor[head] * g[tail], *head)
        factor, distance = put(factor, factor[head] * factor[tail], *head), 2 * distance
    return g * _products_before(x, dim)


def _prod_vjp(g: Array, x: Array, dim: int) -> Array:
    after = reverse(_products_before(reverse(x, (dim,)), dim), (dim,))
    return g.reshape(kept_shape(x.shape, (dim,))) * _products_before(x, dim) * after


_cumsum: Op = Op("cumsum", _running_sum, x=lambda g, dim: reverse(_cumsum(reverse(g, (dim,)), dim), (dim,)))
_cumprod = Op("cumprod", lambda x, dim: accumulate(np.multiply, x, dim, x.dtype), x=_cumprod_vjp)
_prod = Op("prod", lambda x, dim, keepdim: reduce_with(np.multiply, x, (dim,), keepdim), x=_prod_vjp)


def _along(op: Op, x: Tensor, dim: int, *args: Any) -> Tensor:
    dim = axis(dim, x._array.ndim)
    return apply(op, x, dim, *args) if x._array.ndim else apply(copy.named(op.name, op.grad_fn), x)


def _cumulative(op: Op, input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    return _along(op, accumulator(input, dtype), dim)


cumsum = variant("cumsum", _cumulative, _cumsum, "The running sum along `dim`.")
cumprod = variant("cumprod", _cumulative, _cumprod, "The running product along `dim`.")


@public
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The product along `dim`, or of everything."""
    x = accumulator(input, dtype)
    if dim is None:
        return _along(_prod, x.reshape(-1), 0, False)
    return _along(_prod.named("prod", "ProdBackward1"), x, dim, keepdim)
