"""Random tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..core import is_tensor, run, wrap
from ..dtypes import NumpyDtype, int64
from ..random import Generator, default_generator
from .arguments import Shape, public
from .creation import Options, checked_size, chosen_dtype, like, new_leaf
from .inplace import copy_
from .selection import extremes

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["normal", "rand", "rand_like", "randint", "randn", "randn_like", "randperm"]

Size = int | Sequence[int]


def draw(method: Callable[..., Any], generator: Generator | None, shape: Shape, *args: Any) -> Any:
    """An array of `shape` from one of Generator's methods. Everything random goes through here."""
    return run(sample, generator or default_generator, method, shape, *args)


def sample(generator: Generator, method: Callable[..., Any], shape: Shape, *args: Any) -> Any:
    return method(generator, math.prod(shape), *args).reshape(shape)


def _draw_like(array: Any, method: Callable[..., Any], generator: Generator | None, *args: Any) -> Any:
    """`draw`, filled in the order in which `array` lies in memory, as PyTorch fills a transposed tensor."""
    if array.flags.c_contiguous:
        return draw(method, generator, array.shape, *args)
    order = _memory_order(array)
    drawn = draw(method, generator, tuple(array.shape[dim] for dim in order), *args)
    return run(np.transpose, drawn, np.argsort(order).tolist())


def _memory_order(array: Any) -> list[int]:
    """The dims from the longest stride to the shortest. One that takes no memory keeps its place."""
    moving = [dim for dim in range(array.ndim) if array.strides[dim] and array.shape[dim] > 1]
    places = dict(zip(moving, sorted(moving, key=lambda dim: -array.strides[dim])))
    return [places.get(dim, dim) for dim in range(array.ndim)]


def _real(dtype: NumpyDtype) -> NumpyDtype:
    if dtype.kind != "f":
        raise NotImplementedError(f"uniform and normal values need a floating-point dtype, not {dtype}; see randint()")
    return dtype


@public
def rand(
    *sizes: Size, size: Size | None = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Uniform values in [0, 1)."""
    shape = checked_size(sizes or (size,))
    return new_leaf(draw(Generator.uniform, generator, shape, _real(chosen_dtype(options))), options)


@public
def randn(
    *sizes: Size, size: Size | None = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Standard normal values."""
    shape = checked_size(sizes or (size,))
    return new_leaf(draw(Generator.normal, generator, shape, _real(chosen_dtype(options))), options)


@public
def rand_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """`rand`, with the shape and dtype of `input`."""
    dtype = _real(chosen_dtype(options, input._array.dtype))
    return new_leaf(_draw_like(input._array, Generator.uniform, generator, dtype), options)


@public
def randn_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """`randn`, with the shape and dtype of `input`."""
    array, dtype = input._array, _real(chosen_dtype(options, input._array.dtype))
    row_by_row = _memory_order(array) == list(range(array.ndim))
    return new_leaf(_draw_like(array, Generator.normal, generator, dtype, row_by_row), options)


@public
def randint(
    *args: Any,
    low: int = 0,
    high: int | None = None,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """randint(low=0, high, size): integers from `low` up to, but without, `high`."""
    given: list[Any] = [*args, *(each for each in (high, size) if each is not None)]
    *bounds, size = given or [None]
    if len(bounds) not in (1, 2) or not isinstance(size, list | tuple):
        raise TypeError("randint() takes (high, size) or (low, high, size), where size is a tuple")
    low, high = map(int, (low, *bounds)[-2:])
    dtype = chosen_dtype(options, int64.dtype)
    least, greatest = extremes(dtype)
    if not least <= low < high <= greatest + 1:
        raise RuntimeError(f"randint() expects low < high, both within {dtype}, got low={low} and high={high}")
    values = draw(Generator.integers, generator, checked_size((), size), high - low)
    return new_leaf(run(lambda drawn: (drawn + low).astype(dtype, copy=False), values), options)


@public
def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The numbers below `n` in random order."""
    order = draw(Generator.permutation, generator, checked_size((n,)))
    return new_leaf(run(np.asarray, order, chosen_dtype(options, int64.dtype)), options)


@public
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal values of the given `size`, or of the shape of `mean` and `std` where they are tensors."""
    if (std < 0).any() if is_tensor(std) else std < 0:
        raise RuntimeError(f"normal() expects std >= 0.0, got {std}")
    tensors = [each for each in (mean, std) if is_tensor(each)]
    if not tensors:
        values = randn(size=size, generator=generator, dtype=options.get("dtype")) * std + mean
        return new_leaf(values._array, options)
    shape = np.broadcast_shapes(*(each.shape for each in tensors))
    values = randn(shape, generator=generator, **like(tensors[0], options)) * std + mean
    return values.detach()


@public
def uniform_(
    input: Tensor, a: float = 0, b: float = 1, /, *, generator: Generator | None = None, **bounds: float
) -> Tensor:
    """Fills the tensor with uniform values between `from` and `to`."""
    low, high = bounds.pop("from", a), bounds.pop("to", b)
    if bounds:
        raise TypeError(f"uniform_() got an unexpected keyword argument {next(iter(bounds))!r}")
    if low > high:
        raise RuntimeError(f"uniform_() expects from <= to, got from={low} and to={high}")
    array = input._array
    return copy_(
        input, wrap(_draw_like(array, Generator.uniform, generator, _real(array.dtype), float(low), float(high)))
    )


@public
def normal_(input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with normal values."""
    if std < 0:
        raise RuntimeError(f"normal_() expects std >= 0.0, got {std}")
    array = input._array
    values = _draw_like(array, Generator.normal, generator, _real(array.dtype), array.flags.c_contiguous)
    return copy_(input, wrap(values) * std + mean)
