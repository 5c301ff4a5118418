"""Making tensors: from data, filled with a constant, or as a range."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from ..core import dtypes, is_eager, is_tensor, run, wrap
from ..core.arrays import Shape
from ..core.devices import Device, require_cpu
from ..core.dtypes import NumpyDtype, from_numpy_dtype, result_dtype, scalar_dtype, to_numpy_dtype
from ..core.modes import QUIET
from .arguments import as_dtype, integers, operand, public
from .elementwise.selection import as_element

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "arange", "as_tensor", "empty", "empty_like", "eye", "from_dlpack", "from_numpy", "frombuffer", "full",
    "full_like", "linspace", "logspace", "ones", "ones_like", "tensor", "zeros", "zeros_like",
]  # fmt: skip


class Options(TypedDict, total=False):
    """The keywords that every function that makes a tensor takes."""

    dtype: dtypes.dtype | None
    device: Device
    requires_grad: bool
    pin_memory: bool


def chosen_dtype(options: Options, fallback: NumpyDtype | None = None) -> NumpyDtype:
    return to_numpy_dtype(options.get("dtype"), fallback)


def new_leaf(array: Any, options: Options) -> Tensor:
    """Wraps a fresh array as `options` ask."""
    if not options or (len(options) == 1 and "dtype" in options):
        return wrap(array)
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
    require_cpu(options.get("device"))
    return wrap(array).requires_grad_(options.get("requires_grad", False))


def like(input: Tensor, options: Options) -> Options:
    """`options`, with the dtype of `input` as the default."""
    return {**options, "dtype": options.get("dtype") or from_numpy_dtype(input._array.dtype)}


def made_from(sources: Any, new: Tensor) -> Tensor:
    """`new`, which under `vmap` has a copy for each sample if any of `sources` has, so that it can be written to."""
    for each in sources if type(sources) is list else (sources,):
        if is_tensor(each) and not is_eager(each._array):
            new._array = new._array + np.zeros((), new._array.dtype, like=each._array)
    return new


def checked_size(positional: tuple[Any, ...], keyword: Sequence[int] | None = None) -> Shape:
    size = integers(positional, keyword)
    if size and min(size) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension {min(size)}: {list(size)}")
    return size


def _unwrapped(data: Any, found: set[NumpyDtype]) -> Any:
    """Nested data with arrays in place of tensors. Adds the dtype of each element to `found`."""
    if is_tensor(data):
        data = data.detach().numpy()
    if isinstance(data, (np.ndarray, np.generic)):
        found.add(data.dtype)
        return data
    if isinstance(data, (float, int)):
        found.add(scalar_dtype(data))
        return data
    if isinstance(data, (str, bytes, dict)) or not hasattr(data, "__getitem__"):
        raise (TypeError if isinstance(data, str) else RuntimeError)(f"Could not infer dtype of {type(data).__name__}")
    if not isinstance(data, list | tuple):
        return _unwrapped(np.asarray(data) if hasattr(data, "__array__") else list(data), found)
    items = data
    if (kinds := set(map(type, items))) <= {list, tuple}:  # all the rows at once
        items = list(itertools.chain.from_iterable(items))
        kinds = set(map(type, items))
    if kinds <= {float, int, bool}:
        found.update([scalar_dtype(kind()) for kind in kinds])
        return data
    if all(issubclass(kind, (np.ndarray, np.generic)) for kind in kinds):
        found.update([item.dtype for item in items])
        return data
    # As in PyTorch, a one-element tensor in a list counts as a number.
    return [_unwrapped(item.reshape(()) if is_tensor(item) and item.numel() == 1 else item, found) for item in data]


def _parsed(data: Any, options: Options) -> tuple[Any, NumpyDtype]:
    found: set[NumpyDtype] = set()
    data = _unwrapped(data, found)
    if options.get("dtype") is not None and all(each.kind in "biuf" for each in found):
        return data, chosen_dtype(options)
    kinds = [from_numpy_dtype(each.newbyteorder("=")).dtype for each in found]
    if len(kinds) == 1:
        return data, kinds[0]
    return data, result_dtype(*(np.empty(0, each) for each in kinds)) if kinds else to_numpy_dtype(None)


@public
def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A copy of `data`: a number, nested sequences, an array or a tensor. Python floats take the default dtype."""
    if is_tensor(data):
        return new_leaf(run(np.array, data._array, chosen_dtype(options, data._array.dtype)), options)
    if type(data) in (float, int):
        dtype = chosen_dtype(options, scalar_dtype(data))
    elif type(data) is np.ndarray and data.dtype.char in "fdl" and data.dtype.isnative:
        dtype = chosen_dtype(options, data.dtype)
    else:
        data, dtype = _parsed(data, options)
    try:
        return new_leaf(QUIET.copy().run(np.array, data, dtype, order="C"), options)
    except OverflowError as error:
        raise RuntimeError(f"value cannot be converted to type {dtype} without overflow: {error}") from None


def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """A tensor that shares the memory of `ndarray`."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    if not ndarray.dtype.isnative or min((0, *ndarray.strides)) < 0:
        raise ValueError("from_numpy() can't share an array with negative strides or foreign byte order; use tensor()")
    return wrap(np.asarray(ndarray).view(from_numpy_dtype(ndarray.dtype).dtype))


def frombuffer(
    buffer: Any, *, dtype: dtypes.dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector that shares the memory of `buffer`, from `offset` bytes on. It is read-only if the buffer is."""
    array = np.frombuffer(buffer, to_numpy_dtype(dtype), count, offset)
    if not array.size:
        raise ValueError(f"frombuffer() finds no elements at offset {offset} with count {count}")
    return wrap(array).requires_grad_(requires_grad)


def from_dlpack(ext_tensor: Any, *, device: Device = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of another library's array, which must have `__dlpack__`."""
    require_cpu(device)
    if not hasattr(ext_tensor, "__dlpack__"):
        raise NotImplementedError(f"from_dlpack() takes an array with __dlpack__, not a {type(ext_tensor).__name__}")
    array = np.from_dlpack(ext_tensor)
    return from_numpy(array.copy() if copy else array)


def as_tensor(data: Any, dtype: dtypes.dtype | None = None, device: Device = None) -> Tensor:
    """Like `tensor`, but shares memory and history where it can."""
    require_cpu(device)
    if isinstance(data, np.ndarray) and (dtype is None or data.dtype == to_numpy_dtype(dtype)):
        return from_numpy(data)
    return as_dtype(data, dtype) if is_tensor(data) else tensor(data, dtype=dtype)


@public
def full(size: Sequence[int], fill_value: float | Tensor, **options: Unpack[Options]) -> Tensor:
    """A tensor filled with `fill_value`, whose type decides the dtype."""
    number = fill_value.item() if is_tensor(fill_value) else operand(fill_value)
    dtype = chosen_dtype(options, scalar_dtype(number))
    return new_leaf(run(np.full, checked_size((), size), as_element(number, dtype), dtype), options)


@public
def zeros(*sizes: int | Sequence[int], size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return new_leaf(run(np.zeros, checked_size(sizes, size), chosen_dtype(options)), options)


@public
def ones(*sizes: int | Sequence[int], size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return new_leaf(run(np.ones, checked_size(sizes, size), chosen_dtype(options)), options)


@public
def full_like(input: Tensor, fill_value: float, **options: Unpack[Options]) -> Tensor:
    """`full`, with the shape and dtype of `input`."""
    return made_from(input, full(input._array.shape, fill_value, **like(input, options)))


@public
def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """`zeros`, with the shape and dtype of `input`."""
    return made_from(
        input, new_leaf(run(np.zeros, input._array.shape, chosen_dtype(options, input._array.dtype)), options)
    )


@public
def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """`ones`, with the shape and dtype of `input`."""
    return made_from(
        input, new_leaf(run(np.ones, input._array.shape, chosen_dtype(options, input._array.dtype)), options)
    )


empty, empty_like = zeros, zeros_like  # fresh pages are zero anyway, and leftover memory makes runs unrepeatable


@public
def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix with ones on its diagonal."""
    rows, columns = checked_size((n, n if m is None else m))
    return new_leaf(run(np.eye, rows, columns, 0, chosen_dtype(options)), options)


def _numbers(*values: Any) -> list[Any]:
    return [value.item() if is_tensor(value) else operand(value) for value in values]


@public
def arange(start: float = 0, end: float | None = None, step: float = 1, **options: Unpack[Options]) -> Tensor:
    """The values from `start` up to, but without, `end`. A single argument is the end."""
    start, end, step = _numbers(*((0, start) if end is None else (start, end)), step)
    if step == 0 or not math.isfinite(end - start) or (end - start) * step < 0:
        raise RuntimeError(f"arange() can't get from {start} to {end} in steps of {step}")
    dtype = chosen_dtype(options, scalar_dtype(start + end + step + 0))
    if dtype == np.int64 and int(step):
        return new_leaf(run(np.arange, int(start), int(end), int(step), dtype), options)
    length = math.ceil((end - start) / step)
    if dtype.kind != "f":
        start, step = int(start), int(step)
    return new_leaf(run(lambda: (np.arange(length) * step + start).astype(dtype, copy=False)), options)


def _evenly_spaced(start: Any, end: Any, steps: int, base: float | None, options: Options) -> Tensor:
    """The values from `start` to `end`, or `base` to their power."""
    if steps < 0:
        raise RuntimeError(f"the number of steps must be non-negative, got {steps}")
    dtype = chosen_dtype(options)
    first, last = _numbers(start, end) if dtype.kind == "f" else map(int, _numbers(start, end))
    if base is None:
        return new_leaf(run(lambda: np.linspace(first, last, steps).astype(dtype)), options)
    return new_leaf(run(lambda: (base ** np.linspace(first, last, steps)).astype(dtype)), options)


@public
def linspace(start: float | Tensor, end: float | Tensor, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`."""
    return _evenly_spaced(start, end, steps, None, options)


@public
def logspace(
    start: float | Tensor, end: float | Tensor, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    """`base` to the power of `steps` evenly spaced exponents from `start` to `end`."""
    return _evenly_spaced(start, end, steps, float(base), options)
