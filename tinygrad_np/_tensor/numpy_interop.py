"""What NumPy's functions do when they are given tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import is_tensor
from ..ops import creation, matmul
from ..ops.arguments import operand
from ..ops.elementwise import arithmetic, comparison, selection, unary

_OPS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: arithmetic.add, np.subtract: arithmetic.sub, np.multiply: arithmetic.mul, np.divide: arithmetic.div,
    np.floor_divide: arithmetic.floor_divide, np.remainder: arithmetic.remainder, np.power: arithmetic.pow,
    np.matmul: matmul.matmul, np.maximum: selection.maximum, np.minimum: selection.minimum,
    np.negative: unary.neg, np.absolute: unary.abs, np.sign: unary.sign, np.square: unary.square,
    np.reciprocal: unary.reciprocal, np.sqrt: unary.sqrt, np.exp: unary.exp, np.expm1: unary.expm1,
    np.log: unary.log, np.log1p: unary.log1p, np.log2: unary.log2, np.log10: unary.log10,
    np.sin: unary.sin, np.cos: unary.cos, np.tan: unary.tan, np.tanh: unary.tanh,
    np.arcsin: unary.asin, np.arccos: unary.acos, np.arctan: unary.atan, np.arctan2: arithmetic.atan2,
    np.sinh: unary.sinh, np.cosh: unary.cosh, np.arcsinh: unary.asinh, np.arccosh: unary.acosh,
    np.arctanh: unary.atanh, np.logaddexp: arithmetic.logaddexp, np.fmod: arithmetic.fmod,
    np.trunc: unary.trunc, np.floor: unary.floor, np.ceil: unary.ceil, np.rint: unary.round,
    np.isnan: unary.isnan, np.isinf: unary.isinf, np.isfinite: unary.isfinite,
    np.equal: comparison.eq, np.not_equal: comparison.ne, np.less: comparison.lt, np.less_equal: comparison.le,
    np.greater: comparison.gt, np.greater_equal: comparison.ge,
}  # fmt: skip


def _as_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_arrays(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_as_arrays, value))
    return value.numpy() if is_tensor(value) else value


def call_ufunc(_: object, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Runs our op for a ufunc, which keeps the graph. Any other use converts the tensors to arrays."""
    plain_call = method == "__call__" and not kwargs
    if plain_call and ufunc in _OPS:
        return _OPS[ufunc](*(operand(np.array(each) if isinstance(each, list | tuple) else each) for each in inputs))
    result = getattr(ufunc, method)(*_as_arrays(inputs), **_as_arrays(kwargs))
    for written in kwargs.get("out", ()):
        if is_tensor(written):
            written._version_counter[0] += 1
    return creation.from_numpy(np.asarray(result)) if plain_call and ufunc.nout == 1 else result


def call_function(_: object, function: Callable[..., Any], types: object, args: Any, kwargs: Any) -> Any:
    """Runs a NumPy function on the tensors' arrays. A tensor that needs a gradient refuses to convert."""
    # The undispatched function, since tensors inside other containers would bring the call back here.
    return getattr(function, "__wrapped__", function)(*_as_arrays(args), **_as_arrays(kwargs))
