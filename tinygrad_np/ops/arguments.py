"""Reading the arguments of public functions the way PyTorch does: keywords, dims, sizes and dtype promotion."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import numpy as np

from ..core import Op, TensorBase, apply, is_tensor, wrap
from ..core.accumulate import convert
from ..core.arrays import Shape, astype
from ..core.dtypes import (
    NumpyDtype,
    dtype,
    float32,
    from_numpy_dtype,
    get_default_dtype,
    result_dtype,
    strided,
    to_numpy_dtype,
)

if TYPE_CHECKING:
    from .._tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")
Operand: TypeAlias = "Tensor | np.ndarray[Any, Any] | float"
Dims: TypeAlias = int | Sequence[int] | None

_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_UNSUPPORTED_KEYWORDS = ("out", "layout", "memory_format", "names")
_SPECIAL_KEYWORDS = {*_NUMPY_KEYWORDS, *_UNSUPPORTED_KEYWORDS}


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Adds what all public functions share: NumPy's keyword spellings, and clear refusals."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> R:
        try:
            if not kwargs:
                return function(*args)  # type: ignore[call-arg]
            if _SPECIAL_KEYWORDS.isdisjoint(kwargs):
                return function(*args, **kwargs)
            if kwargs.get("layout") is strided:
                del kwargs["layout"]
            refuse(function.__name__, **{name: kwargs.pop(name) for name in _UNSUPPORTED_KEYWORDS if name in kwargs})
            return function(*args, **{_NUMPY_KEYWORDS.get(name, name): value for name, value in kwargs.items()})
        except AttributeError as error:
            is_argument = any(error.obj is each and not is_tensor(each) for each in (*args, *kwargs.values()))
            if not (error.name in TensorBase.__slots__ or (error.name and is_argument)):
                raise
            raise _not_a_tensor(function.__name__, error.obj) from None

    return call


def variant(name: str, function: Callable[Concatenate[Any, P], R], first: object, doc: str) -> Callable[P, R]:
    """The public function `name`, which is `function` with its first argument fixed: one signature serves a family."""
    renamed = types.FunctionType(function.__code__, function.__globals__, name, function.__defaults__)
    renamed.__qualname__, renamed.__doc__ = name, doc  # Python's own errors for wrong arguments show this name
    renamed.__kwdefaults__, renamed.__annotations__ = function.__kwdefaults__, function.__annotations__
    return public(types.MethodType(renamed, first))


def _not_a_tensor(name: str, value: object) -> TypeError:
    return TypeError(f"{name}() expected a Tensor, not {type(value).__name__}")


def refuse(owner: str, **arguments: object) -> None:
    """Raises for any of PyTorch's arguments that we don't support, unless it is None or False."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{owner}() does not support the argument {name}")


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}")
    return value


def axis(dim: int, ndim: int) -> int:
    """`dim` counted from the front. A 0-d tensor accepts 0 and -1."""
    if type(dim) is int and -ndim <= dim < ndim:
        return dim % ndim
    dim, limit = operator.index(dim), ndim or 1
    if not -limit <= dim < limit:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-limit}, {limit - 1}], but got {dim})")
    return dim % limit


def axes(dim: Dims, ndim: int) -> Shape:
    """The axes that `dim` names, sorted. None, or an empty sequence, names them all."""
    if dim is None:
        return tuple(range(ndim))
    if type(dim) is int and ndim:
        return (axis(dim, ndim),)
    dims = dim if isinstance(dim, (list, tuple)) else (dim,)
    found = sorted([axis(each, ndim) for each in dims])
    if len(set(found)) < len(found):
        raise RuntimeError(f"a dim appears multiple times in the list of dims {list(dims)}")
    return tuple(found if found and ndim else range(ndim))


def listed(positional: tuple[Any, ...]) -> Sequence[Any]:
    """Arguments given as `f(a, b)` or as `f([a, b])`."""
    return positional[0] if len(positional) == 1 and isinstance(positional[0], (list, tuple)) else positional


def integers(positional: tuple[Any, ...], keyword: Sequence[int] | None = None) -> Shape:
    """Sizes or dims, given as `f(2, 3)`, `f((2, 3))` or `f(size=(2, 3))`."""
    return tuple(map(operator.index, listed(positional) if keyword is None else keyword))


def titled(name: str, result: R) -> R:
    """A named tuple that prints as PyTorch's result of that name does."""
    return _titled_class(name, type(result))._make(result)  # type: ignore[no-any-return, arg-type]


@functools.cache
def _titled_class(name: str, base: Any) -> Any:
    def show(self: Any) -> str:
        fields = ",\n".join(f"{field}={value!r}" for field, value in self._asdict().items())
        return f"torch.return_types.{name}(\n{fields})"

    return type(name, (base,), {"__slots__": (), "__repr__": show, "__reduce__": lambda self: (base, tuple(self))})


_convert_to_discrete = Op("to", astype)


def cast(x: Tensor, target: NumpyDtype) -> Tensor:
    """`x` as the `target` dtype: `x` itself if it already is."""
    if x._array.dtype == target:
        return x
    return apply(convert if target.kind == "f" else _convert_to_discrete, x, target)


def apply_wide(op: Op, x: Tensor, *args: Any, keep_in: list[Any] | None = None) -> Tensor:
    """`apply` for ops that sum on the way to their result: float16, which would overflow, runs in float32."""
    if x._array.dtype.char != "e":
        return apply(op, x, *args) if keep_in is None else apply(op, x, *args, keep_in=keep_in)
    widened = [cast(each, float32.dtype) if is_tensor(each) and each.dtype is x.dtype else each for each in (x, *args)]
    return cast(apply(op, *widened, keep_in=keep_in), x._array.dtype)


def as_dtype(x: Tensor, requested: dtype | None) -> Tensor:
    """Honours the optional `dtype=` of an op."""
    return x if requested is None else cast(x, to_numpy_dtype(requested))


def floating(x: Tensor) -> Tensor:
    """Integers and booleans as the default dtype, for ops whose results are fractions."""
    return x if x._array.dtype.kind == "f" else cast(x, get_default_dtype().dtype)


def require_tensor(name: str, x: Tensor) -> Tensor:
    if not isinstance(x, TensorBase):
        raise _not_a_tensor(name, x)
    return x


def require_floating(name: str, x: Tensor) -> Tensor:
    if not isinstance(x, TensorBase):
        raise _not_a_tensor(name, x)
    if x._array.dtype.kind != "f":
        raise RuntimeError(f"{name}() expects a floating-point tensor, got {x.dtype}; convert it with .float()")
    return x


def require_same_dtype(name: str, first: Tensor, *others: Tensor | None) -> None:
    try:
        for other in others:
            if other is not None and other._array.dtype != first._array.dtype:
                raise RuntimeError(
                    f"{name}() expects tensors of the same dtype, got {first.dtype} and {other.dtype}. "
                    f"Convert the first with .to({other.dtype}): .float() gives float32, and .double() float64."
                )
    except AttributeError as error:
        raise _not_a_tensor(name, error.obj) from None


def operand(value: Any) -> Any:
    """A Tensor or a Python number. An ndarray is copied, since no version counter would notice a change to it."""
    if isinstance(value, TensorBase) or type(value) in (float, int, bool):
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    if isinstance(value, np.ndarray):
        return wrap(np.array(value, from_numpy_dtype(value.dtype).dtype))
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError(f"expected a Tensor or a number, not {type(value).__name__}")


def promote(x: Any, y: Any) -> tuple[Any, Any]:
    """Two operands in the dtype that PyTorch computes in. The common cases are settled first."""
    if isinstance(x, TensorBase):
        if isinstance(y, TensorBase):
            if x._array.dtype == y._array.dtype:
                return x, y
        elif (type(y) is float or type(y) is int) and x._array.dtype.kind == "f":
            return x, y
    elif (type(x) is float or type(x) is int) and isinstance(y, TensorBase) and y._array.dtype.kind == "f":
        return x, y
    x, y = promote_all(x, y)
    return x, y


def promote_all(*values: Any) -> list[Any]:
    """Operands in their common dtype. Numbers stay numbers where NumPy would keep that dtype."""
    operands = [operand(value) for value in values]
    common = result_dtype(*(each._array if isinstance(each, TensorBase) else each for each in operands))
    keep_numbers = common.kind == "f" and any(isinstance(each, TensorBase) for each in operands)
    return [
        cast(each, common) if isinstance(each, TensorBase)  # type: ignore[arg-type]
        else each if keep_numbers else wrap(np.array(each).astype(common))
        for each in operands
    ]  # fmt: skip
