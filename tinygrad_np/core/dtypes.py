"""Element types, and PyTorch's rules for mixing them."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

NumpyDtype = np.dtype[Any]
Values = np.ndarray[Any, NumpyDtype]


class dtype:
    """The element type of a tensor. There is one instance for each type."""

    is_complex = False

    def __init__(self, name: str, legacy_name: str) -> None:
        self.name, self.tensor_type = name, f"torch.{legacy_name}Tensor"
        self.dtype: NumpyDtype = np.dtype(name)  # the attribute through which NumPy accepts us as a dtype
        self.itemsize = self.dtype.itemsize
        self.is_floating_point = self.dtype.kind == "f"
        self.is_signed = self.dtype.kind in "fi"

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_numpy_dtype, (self.name,)


float16, float32, float64 = dtype("float16", "Half"), dtype("float32", "Float"), dtype("float64", "Double")
int8, int16, int32, int64 = (
    dtype("int8", "Char"),
    dtype("int16", "Short"),
    dtype("int32", "Int"),
    dtype("int64", "Long"),
)
uint8, uint16, uint32, bool_ = (
    dtype("uint8", "Byte"),
    dtype("uint16", "UInt16"),
    dtype("uint32", "UInt32"),
    dtype("bool", "Bool"),
)


class bfloat16:
    """A name only, for scripts that mention it on a path that they don't take: NumPy has no such type."""


class layout(enum.Enum):
    """How a tensor keeps its elements: all of them, a stride apart, or only the nonzero ones with their coordinates."""

    strided, sparse_coo = range(2)

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__


strided, sparse_coo = layout.strided, layout.sparse_coo

_SUPPORTED = {
    each.dtype: each for each in (float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, bool_)
}
_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2}
_default = float32


def get_default_dtype() -> dtype:
    """The dtype that Python floats become."""
    return _default


def set_default_dtype(d: dtype, /) -> None:
    """Sets the dtype that Python floats become."""
    global _default
    if not (isinstance(d, dtype) and d.is_floating_point):
        raise TypeError(f"only floating-point types are supported as the default type, got {d}")
    _default = d


def from_numpy_dtype(numpy_dtype: NumpyDtype | str) -> dtype:
    """Our dtype for one of NumPy's."""
    found = _SUPPORTED.get(numpy_dtype) or _SUPPORTED.get(np.dtype(numpy_dtype))  # type: ignore[arg-type]
    if found is None:
        names = ", ".join(each.name for each in _SUPPORTED.values())
        raise TypeError(f"can't convert data of type {numpy_dtype}; the supported types are {names}")
    return found


def to_numpy_dtype(requested: dtype | type | None, fallback: NumpyDtype | None = None) -> NumpyDtype:
    """NumPy's dtype for a `dtype=` argument. None means `fallback`, or else the default dtype."""
    if isinstance(requested, dtype):
        return requested.dtype
    if requested is None:
        return _default.dtype if fallback is None else fallback
    if requested in (bool, int, float):
        return np.dtype(requested)
    if requested is bfloat16:
        raise NotImplementedError("bfloat16 is not supported; use float32")
    raise TypeError(f"dtype must be one of ours, such as tinygrad_np.float32, not {requested!r}")


def scalar_dtype(number: float) -> NumpyDtype:
    """The dtype that a Python number takes when nothing else decides."""
    return (bool_ if isinstance(number, bool) else int64 if isinstance(number, int) else _default).dtype


def can_cast(source: NumpyDtype, target: NumpyDtype) -> bool:
    """Whether `target` is in the category of `source` or a higher one: bool, then integer, then floating."""
    return _CATEGORY[source.kind] <= _CATEGORY[target.kind]


def result_dtype(*operands: np.ndarray[Any, Any] | float) -> NumpyDtype:
    """The highest category wins. Within it, arrays with dimensions outrank 0-d arrays, which outrank numbers."""
    ranked: dict[tuple[int, int], list[NumpyDtype]] = {}
    for operand in operands:
        if isinstance(operand, np.ndarray):
            own, tier = operand.dtype, 2 if operand.ndim else 1
        else:
            own, tier = scalar_dtype(operand), 0
        ranked.setdefault((_CATEGORY[own.kind], tier), []).append(own)
    return np.result_type(*ranked[max(ranked)])


class finfo:
    """The limits of a floating-point dtype."""

    def __init__(self, type: dtype | None = None) -> None:
        numpy_dtype = to_numpy_dtype(type)
        if numpy_dtype.kind != "f":
            raise TypeError(f"finfo() requires a floating-point dtype, got {type}")
        info = np.finfo(numpy_dtype)
        self.dtype, self.bits, self.resolution = numpy_dtype.name, info.bits, 10.0**-info.precision
        self.eps, self.min, self.max = float(info.eps), float(info.min), float(info.max)
        self.tiny = self.smallest_normal = float(info.tiny)

    def __repr__(self) -> str:
        limits = (f"{name}={getattr(self, name):g}" for name in "resolution min max eps smallest_normal tiny".split())
        return f"finfo({', '.join(limits)}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: dtype) -> None:
        if to_numpy_dtype(type).kind not in "iu":
            raise TypeError(f"iinfo() requires an integer dtype, got {type}")
        info = np.iinfo(to_numpy_dtype(type))
        self.dtype, self.bits, self.min, self.max = info.dtype.name, info.bits, info.min, info.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
