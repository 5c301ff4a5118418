"""How NumPy's calls take a batch. Each rule makes one call, on arrays that have the level's dim in front."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.blas import product
from .batched import RULES, Level

Function = Callable[..., Any]
_BASIC = {int, slice, type(None), type(...)}


def _rule(names: str) -> Callable[[Function], Function]:
    def register(rule: Function) -> Function:
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def _ndim(x: Any) -> int:
    return getattr(x, "ndim", 0)


def _aligned(level: Level, x: Any, ndim: int) -> Any:
    """`x` so that it broadcasts against a batch of `ndim`-dimensional samples."""
    if not level.holds(x):
        return x
    return x.batch if x.ndim >= ndim else x.batch[(slice(None), *[None] * (ndim - x.ndim))]


def _target(level: Level, x: Any) -> Any:
    if not level.holds(x):
        raise ValueError("what the samples share is read-only")
    return x.batch


def _shifted(axis: Any, ndim: int) -> Any:
    axes = tuple(at + 1 for at in normalize_axis_tuple(range(ndim) if axis is None else axis, ndim))
    return axes[0] if isinstance(axis, int) else axes


def _sizes(args: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(args[0]) if len(args) == 1 and not isinstance(args[0], int) else args


@_rule("ufunc where clip")
def _elementwise(level: Level, function: Function, *args: Any, **kwargs: Any) -> Any:
    if "where" in kwargs or (function is np.where and len(args) == 1):
        return NotImplemented
    ndim = max(map(_ndim, (*args, *kwargs.values())))
    if "out" in kwargs:
        kwargs["out"] = _target(level, kwargs["out"])
    return function(*[_aligned(level, each, ndim) for each in args], **kwargs)


@_rule("astype copy view round fill nan_to_num cholesky inv det slogdet eigh eigvalsh svd qr _exponential tril triu")
def _same_call(level: Level, function: Function, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Those that work on each element, or on the last two dims."""
    is_plain = level.holds(x) and not any(map(level.holds, (*args, *kwargs.values())))
    is_batch = x.ndim >= 2 or function not in (np.tril, np.triu)
    return function(x.batch, *args, **kwargs) if is_plain and is_batch else NotImplemented


@_rule("solve _triangular_solution")
def _system(level: Level, function: Function, a: Any, b: Any, *args: Any) -> Any:
    ndim = max(a.ndim, b.ndim)
    return function(_aligned(level, a, ndim), _aligned(level, b, ndim), *args) if b.ndim > 1 else NotImplemented


@_rule("empty_like zeros_like ones_like")
def _like(level: Level, function: Function, x: Any, *args: Any, shape: Any = None, **kwargs: Any) -> Any:
    return function(x.batch, *args, shape=(level.size, *(x.shape if shape is None else shape)), **kwargs)


def _along(names: str, default: int | None, flattens: bool = False) -> None:
    @_rule(names)
    def rule(level: Level, function: Function, x: Any, axis: Any = default, *args: Any, **kwargs: Any) -> Any:
        if not level.holds(x) or "out" in kwargs or (axis is None and names == "squeeze"):
            return NotImplemented
        if axis is None and flattens:
            whole = function(x.reshape(-1).batch, 1, *args, **kwargs)
            return whole.reshape(level.size, *[1] * x.ndim) if kwargs.get("keepdims") else whole
        return function(x.batch, _shifted(axis, x.ndim), *args, **kwargs)


_along("sum prod mean max min any all flip", None)
_along("reduce accumulate", 0)
_along("argsort sort", -1)
_along("argmax argmin cumsum cumprod", None, flattens=True)
_along("squeeze", None)


@_rule("count_nonzero")
def _count_nonzero(level: Level, function: Function, x: Any, axis: Any = None, **kwargs: Any) -> Any:
    return (x.batch != 0).sum(_shifted(axis, x.ndim), **kwargs)


@_rule("reshape ravel")
def _reshape(level: Level, function: Function, x: Any, *shape: Any, **kwargs: Any) -> Any:
    sizes = _sizes(shape) if shape else (-1,)
    return NotImplemented if kwargs or "K" in sizes else x.batch.reshape(level.size, *sizes)


@_rule("transpose")
def _transpose(level: Level, function: Function, x: Any, *axes: Any) -> Any:
    return x.batch.transpose(0, *_shifted(_sizes(axes) if axes else range(x.ndim)[::-1], x.ndim))


@_rule("swapaxes moveaxis")
def _move(level: Level, function: Function, x: Any, *axes: Any) -> Any:
    return function(x.batch, *(_shifted(each, x.ndim) for each in axes))


@_rule("broadcast_to")
def _broadcast_to(level: Level, function: Function, x: Any, shape: Any) -> Any:
    return function(_aligned(level, x, len(shape)), (level.size, *shape))


@_rule("concatenate stack")
def _join(level: Level, function: Function, arrays: Any, axis: int | None = 0) -> Any:
    if axis is None:
        return NotImplemented
    return function(list(map(level.batch_of, arrays)), axis + (axis >= 0))


def _shared(level: Level, x: Any) -> Any:
    """One sample of `x`, if all are the same memory."""
    return x.batch[0] if level.holds(x) and level.size > 1 and x.batch.strides[0] == 0 else x


@_rule("matmul dot")
def _matmul(level: Level, function: Function, x: Any, y: Any, out: Any = None) -> Any:
    if not (x.ndim and y.ndim) or (function is not np.matmul and max(x.ndim, y.ndim) > 2):
        return NotImplemented
    dropped = (-2,) * (x.ndim == 1) + (-1,) * (y.ndim == 1)
    x, y = x[None] if x.ndim == 1 else x, y[:, None] if y.ndim == 1 else y
    x = _shared(level, x) if level.holds(y) else x
    y = _shared(level, y) if level.holds(x) else y
    left, right = (_aligned(level, each, max(x.ndim, y.ndim)) for each in (x, y))
    if x.shape[-1] == y.shape[-2] == 1:  # outer products, as in the gradient of a weight for each sample
        # NumPy leaves a product with one term to a slow loop. With a second term of zeros, BLAS is 4x as fast as `*`.
        is_large = min(x.shape[-2], y.shape[-1]) >= 32
        padded = (np.concatenate([each, np.zeros_like(each)], axis) for each, axis in ((left, -1), (right, -2)))
        result = product(*padded) if is_large else left * right
    elif y.ndim == 2 and not level.holds(y):  # one product for all the rows of the batch
        rows = left.reshape(math.prod(left.shape[:-1]), left.shape[-1])
        result = product(rows, y).reshape(*left.shape[:-1], y.shape[1])
    elif y.shape[1:] == (1,) and x.ndim == 2 and not level.holds(x):
        result = product(right[..., 0], x.T)[..., None]
    elif out is not None and not dropped:
        return product(left, right, _target(level, out))
    else:
        result = product(left, right)
    if out is not None:
        _target(level, out)[...] = result
    return result.squeeze(dropped) if dropped else result


def _batched_key(level: Level, x: Any, key: Any) -> tuple[Any, Any, Any]:
    """A key for the batch of `x`, and the dims to move in what it picks, from where they are to where they belong."""
    given, parts = key if type(key) is tuple else (key,), list[Any]()
    if _BASIC.issuperset(map(type, given)):
        return (slice(None), *given), (), ()
    for part in given:
        is_mask = isinstance(part, np.ndarray) and part.dtype == bool
        if type(part) in (list, bool) or (is_mask and (type(part) is not np.ndarray or not part.ndim)):
            raise TypeError("the shape that this key picks may differ between samples")
        parts += part.nonzero() if is_mask else [part]
    if not any(isinstance(part, np.ndarray) for part in parts):
        return (slice(None), *parts), (), ()
    picking = [at for at, part in enumerate(parts) if not (type(part) is slice or part is None or part is ...)]
    are_adjacent, ndim = picking[-1] - picking[0] < len(picking), max(map(_ndim, parts))
    if are_adjacent and not any(map(level.holds, parts)):
        return (slice(None), *parts), (), ()
    # With an index array in front, NumPy puts the picked dims first.
    skipped = x.ndim - sum(part is not None and part is not ... for part in parts)
    before = picking[0] + (skipped - 1) * any(part is ... for part in parts[: picking[0]]) if are_adjacent else 0
    samples = np.arange(level.size).reshape(-1, *[1] * ndim)
    key = (samples, *(_aligned(level, part, ndim) for part in parts))
    return (key, range(1, ndim + 1), range(1 + before, 1 + before + ndim)) if before else (key, (), ())


@_rule("getitem")
def _getitem(level: Level, function: Function, x: Any, key: Any) -> Any:
    key, source, destination = _batched_key(level, x, key)
    picked = level.batch_of(x)[key]
    return np.moveaxis(picked, source, destination) if source else picked


@_rule("setitem at")
def _setitem(level: Level, function: Function, x: Any, key: Any, value: Any) -> Any:
    batch = _target(level, x)
    is_flat = x.ndim == _ndim(key) == 1 and level.holds(key) and key.dtype == np.int64 and batch.flags.c_contiguous
    if is_flat and key.size and (key.view(np.uint64).max() < len(x)):  # one index is ten times as fast as two
        places = key.batch + np.arange(level.size)[:, None] * len(x)
        values = level.batch_of(np.broadcast_to(value, key.shape))
        return function(batch.reshape(-1), places.reshape(-1), values.reshape(-1))
    key, source, _ = _batched_key(level, x, key)
    if source:
        return NotImplemented
    if level.holds(value):
        sample = (slice(1) if type(key[0]) is slice else key[0][:1], *key[1:])
        value = _aligned(level, value, batch[sample].ndim - 1)
    return function(batch, key, value)


@_rule("take")
def _take(level: Level, function: Function, x: Any, indices: Any, axis: int | None = None, mode: str = "raise") -> Any:
    if mode == "clip":
        return NotImplemented
    if axis is None:
        x, axis = x.reshape(-1), 0
    if not level.holds(indices):
        return x.batch.take(indices, axis % x.ndim + 1, mode=mode)
    return _getitem(level, function, x, (*[slice(None)] * (axis % x.ndim), indices))
