"""The operators and methods of a tensor: one line for each op."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from .. import linalg
from ..core import Op, TensorBase, apply
from ..ops import creation, histograms, inplace, matmul, promotion, random, sort_search
from ..ops.arguments import Operand, as_dtype, require_tensor
from ..ops.creation import Options, like
from ..ops.elementwise import arithmetic, comparison, selection, special, unary
from ..ops.inplace import in_place, reshaping
from ..ops.movement import diagonals, indexing, rearrange, scattering, shape, strides
from ..ops.reduce import cumulative, normalizers, reduction, statistics

if TYPE_CHECKING:
    from . import Tensor

Binary = Callable[["Tensor", Operand], "Tensor"]
_OPERANDS = (TensorBase, int, float, np.ndarray, np.number, np.bool_)
# The dtypes that need no promotion among themselves, each with the Python numbers that leave it as it is.
_FLOATS: dict[Any, tuple[type, ...]] = {np.dtype(np.float32): (float, int), np.dtype(np.float64): (float, int)}
_NUMBERS = _FLOATS | {np.dtype(np.int64): (int,)}


def _operator(function: Callable[[Any, Any], Tensor], op: Op | None = None, plain: Any = _NUMBERS) -> Binary:
    """An operator that leaves unknown types to their own methods. With `op`, it skips promotion that does nothing."""

    def method(self: Tensor, other: Any) -> Any:
        numbers = op and plain.get(dtype := self._array.dtype)
        if numbers and (type(other) in numbers or (isinstance(other, TensorBase) and other._array.dtype is dtype)):
            return apply(op, self, other)  # type: ignore[arg-type]
        return function(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _reflected(function: Callable[[Any, Any], Tensor], op: Op | None = None) -> Binary:
    def method(self: Tensor, other: Any) -> Any:
        if op is not None and type(other) in _FLOATS.get(self._array.dtype, ()):
            return apply(op, other, self)
        return function(other, self) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _comparison(function: Callable[[Any, Any], Tensor]) -> Binary:
    return _operator(function, comparison.OPS[function.__name__])


def _operators(function: Callable[[Any, Any], Tensor]) -> tuple[Binary, Binary, Binary]:
    """x op y, y op x, and x op= y."""
    return _operator(function), _reflected(function), in_place(function)


class Methods:
    """A base of `Tensor`, which holds the state."""

    __slots__ = ()

    def type_as(self: Any, other: Tensor) -> Tensor:
        return as_dtype(self, require_tensor("type_as", other).dtype)

    def view_as(self: Any, other: Tensor) -> Tensor:
        return shape.view(self, require_tensor("view_as", other).shape)

    def reshape_as(self: Any, other: Tensor) -> Tensor:
        return shape.reshape(self, require_tensor("reshape_as", other).shape)

    def expand_as(self: Any, other: Tensor) -> Tensor:
        return shape.expand(self, require_tensor("expand_as", other).shape)

    def new_zeros(self: Any, *sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
        return creation.made_from(self, creation.zeros(*sizes, size=size, **like(self, options)))

    new_empty = new_zeros

    def new_ones(self: Any, *sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
        return creation.made_from(self, creation.ones(*sizes, size=size, **like(self, options)))

    def new_full(self: Any, size: Sequence[int], fill_value: float, **options: Unpack[Options]) -> Tensor:
        return creation.made_from(self, creation.full(size, fill_value, **like(self, options)))

    def new_tensor(self: Any, data: Any, **options: Unpack[Options]) -> Tensor:
        return creation.tensor(data, **like(self, options))

    def where(self: Any, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return selection.where(condition, self, other)  # type: ignore[no-any-return]

    def split(self: Any, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        return indexing.split(self, split_size, dim)

    def polygamma(self: Any, n: int) -> Tensor:
        return special.polygamma(n, self)

    def to_dense(self: Any) -> Tensor:
        """A sparse tensor with its zeros filled in. A dense one stays itself."""
        return self  # type: ignore[no-any-return]

    def to_sparse(self: Any) -> Tensor:
        """The nonzero elements of a matrix, as a sparse tensor."""
        from ..sparse import from_dense  # it builds on Tensor

        return from_dense(self)

    # Operators

    def __pos__(self) -> Self:
        return self

    __hash__ = object.__hash__
    __getitem__, __setitem__ = indexing.getitem, inplace.setitem
    __neg__, __abs__, __invert__ = unary.neg, unary.abs, unary.bitwise_not
    __eq__, __ne__ = _comparison(comparison.eq), _comparison(comparison.ne)  # type: ignore[assignment]
    __lt__, __le__ = _comparison(comparison.lt), _comparison(comparison.le)
    __gt__, __ge__ = _comparison(comparison.gt), _comparison(comparison.ge)
    __add__ = __radd__ = _operator(arithmetic.add, arithmetic.add_op)
    __mul__ = __rmul__ = _operator(arithmetic.mul, arithmetic.mul_op)
    __sub__, __rsub__ = _operator(arithmetic.sub, arithmetic.sub_op), _reflected(arithmetic.sub, arithmetic.rsub_op)
    __truediv__ = _operator(arithmetic.div, arithmetic.div_op, _FLOATS)
    __rtruediv__ = _reflected(arithmetic.div, arithmetic.div_op)
    __matmul__, __rmatmul__ = _operator(inspect.unwrap(matmul.matmul)), _reflected(matmul.matmul)
    __iadd__, __isub__, __imul__, __itruediv__ = inplace.add_, inplace.sub_, inplace.mul_, inplace.div_
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(arithmetic.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(arithmetic.remainder)
    __pow__, __rpow__, __ipow__ = _operators(arithmetic.pow)
    __and__, __rand__, __iand__ = _operators(comparison.bitwise_and)
    __or__, __ror__, __ior__ = _operators(comparison.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(comparison.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(comparison.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(comparison.right_shift)

    # Ops

    abs, neg, sign, square = unary.abs, unary.neg, unary.sign, unary.square
    reciprocal, exp, expm1, sqrt = unary.reciprocal, unary.exp, unary.expm1, unary.sqrt
    rsqrt, log, log1p, log2, log10 = unary.rsqrt, unary.log, unary.log1p, unary.log2, unary.log10
    sin, cos, tan, asin, acos = unary.sin, unary.cos, unary.tan, unary.asin, unary.acos
    atan, sinh, cosh, tanh, asinh = unary.atan, unary.sinh, unary.cosh, unary.tanh, unary.asinh
    acosh, atanh, sigmoid, logit = unary.acosh, unary.atanh, unary.sigmoid, unary.logit
    relu, erf, floor, ceil, round = unary.relu, unary.erf, unary.floor, unary.ceil, unary.round
    trunc, isnan, isinf, isfinite = unary.trunc, unary.isnan, unary.isinf, unary.isfinite
    logical_not, bitwise_not = unary.logical_not, unary.bitwise_not
    lgamma, digamma, erfc, erfinv, xlogy = special.lgamma, special.digamma, special.erfc, special.erfinv, special.xlogy
    add, sub, mul, div, pow = arithmetic.add, arithmetic.sub, arithmetic.mul, arithmetic.div, arithmetic.pow
    floor_divide, remainder, fmod = arithmetic.floor_divide, arithmetic.remainder, arithmetic.fmod
    lerp, addcmul, addcdiv, atan2 = arithmetic.lerp, arithmetic.addcmul, arithmetic.addcdiv, arithmetic.atan2
    logaddexp, nextafter, is_complex = arithmetic.logaddexp, arithmetic.nextafter, promotion.is_complex
    eq, ne, lt, le, gt, ge = comparison.eq, comparison.ne, comparison.lt, comparison.le, comparison.gt, comparison.ge
    logical_and, logical_or, logical_xor = comparison.logical_and, comparison.logical_or, comparison.logical_xor
    bitwise_and, bitwise_or, bitwise_xor = comparison.bitwise_and, comparison.bitwise_or, comparison.bitwise_xor
    equal, isclose, allclose = comparison.equal, comparison.isclose, comparison.allclose
    maximum, minimum, masked_fill, clamp = selection.maximum, selection.minimum, selection.masked_fill, selection.clamp
    clip, nan_to_num = selection.clip, selection.nan_to_num
    sum, mean, var, std, max = reduction.sum, reduction.mean, reduction.var, reduction.std, reduction.max
    min, amax, amin, argmax, argmin = reduction.min, reduction.amax, reduction.amin, reduction.argmax, reduction.argmin
    all, any = reduction.all, reduction.any
    cumsum, cumprod, prod = cumulative.cumsum, cumulative.cumprod, cumulative.prod
    logsumexp, softmax, log_softmax = normalizers.logsumexp, normalizers.softmax, normalizers.log_softmax
    nansum, nanmean, cov, corrcoef = statistics.nansum, statistics.nanmean, statistics.cov, statistics.corrcoef
    diff, dist = statistics.diff, statistics.dist
    sort, argsort, topk, kthvalue = sort_search.sort, sort_search.argsort, sort_search.topk, sort_search.kthvalue
    median, quantile = sort_search.median, sort_search.quantile
    nonzero, argwhere, count_nonzero = sort_search.nonzero, sort_search.argwhere, sort_search.count_nonzero
    masked_select, unique, bincount = sort_search.masked_select, sort_search.unique, sort_search.bincount
    reshape, view, flatten, squeeze = shape.reshape, shape.view, shape.flatten, shape.squeeze
    unsqueeze, expand, repeat, transpose, t = shape.unsqueeze, shape.expand, shape.repeat, shape.transpose, shape.t
    permute, flip, clone, contiguous = shape.permute, shape.flip, shape.clone, shape.contiguous
    ravel, unflatten, movedim, swapaxes = rearrange.ravel, rearrange.unflatten, rearrange.movedim, rearrange.swapaxes
    broadcast_to, tile, roll = rearrange.broadcast_to, rearrange.tile, rearrange.roll
    repeat_interleave, take_along_dim, unfold = rearrange.repeat_interleave, rearrange.take_along_dim, rearrange.unfold
    chunk, unbind, narrow, select = indexing.chunk, indexing.unbind, indexing.narrow, indexing.select
    gather, index_select = indexing.gather, indexing.index_select
    scatter, scatter_add, index_add = scattering.scatter, scattering.scatter_add, scattering.index_add
    index_copy, index_fill, index_put = scattering.index_copy, scattering.index_fill, scattering.index_put
    diag, diag_embed, diagonal, trace = diagonals.diag, diagonals.diag_embed, diagonals.diagonal, diagonals.trace
    tril, triu = diagonals.tril, diagonals.triu
    mm, bmm, mv, dot, outer = matmul.mm, matmul.bmm, matmul.mv, matmul.dot, matmul.outer
    addmm, baddbmm, matmul = matmul.addmm, matmul.baddbmm, matmul.matmul
    det, svd, cholesky_solve, matrix_exp = linalg.det, linalg.old_svd, linalg.cholesky_solve, linalg.matrix_exp
    histc, histogram, as_strided = histograms.histc, histograms.histogram, strides.as_strided
    bernoulli, multinomial = random.bernoulli, random.multinomial
    inverse = linalg.inv

    # In place

    add_, sub_, mul_, div_, copy_ = inplace.add_, inplace.sub_, inplace.mul_, inplace.div_, inplace.copy_
    fill_, zero_ = inplace.fill_, inplace.zero_
    scatter_, scatter_add_, index_add_ = scattering.scatter_, scattering.scatter_add_, scattering.index_add_
    index_copy_, index_fill_, index_put_ = scattering.index_copy_, scattering.index_fill_, scattering.index_put_
    uniform_, normal_, bernoulli_ = random.uniform_, random.normal_, random.bernoulli_
    exponential_, random_ = random.exponential_, random.random_
    fill_diagonal_, resize_ = diagonals.fill_diagonal_, strides.resize_
    abs_, neg_, sign_, square_ = in_place(abs), in_place(neg), in_place(sign), in_place(square)
    reciprocal_, exp_, log_, sqrt_ = in_place(reciprocal), in_place(exp), in_place(log), in_place(sqrt)
    rsqrt_, tanh_, sigmoid_, relu_ = in_place(rsqrt), in_place(tanh), in_place(sigmoid), in_place(relu)
    floor_, ceil_, round_, pow_, lerp_ = in_place(floor), in_place(ceil), in_place(round), in_place(pow), in_place(lerp)
    addcmul_, addcdiv_, addmm_, clamp_ = in_place(addcmul), in_place(addcdiv), in_place(addmm), in_place(clamp)
    clip_, masked_fill_, nan_to_num_ = in_place(clip), in_place(masked_fill), in_place(nan_to_num)
    tril_, triu_, remainder_, fmod_ = in_place(tril), in_place(triu), in_place(remainder), in_place(fmod)
    lgamma_, digamma_, erfc_, erfinv_ = in_place(lgamma), in_place(digamma), in_place(erfc), in_place(erfinv)
    xlogy_ = in_place(xlogy)
    squeeze_, unsqueeze_, transpose_, t_ = reshaping(squeeze), reshaping(unsqueeze), reshaping(transpose), reshaping(t)
