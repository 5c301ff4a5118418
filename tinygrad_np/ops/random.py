"""Random tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..core import is_tensor, run, wrap
from ..core.arrays import Shape
from ..core.dtypes import NumpyDtype, float32, float64, int64
from ..random import Generator, default_generator
from .arguments import public, require_floating
from .creation import Options, checked_size, chosen_dtype, like, new_leaf
from .elementwise.selection import extremes
from .inplace import overwrite
from .sort_search import searchsorted

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "randperm",
]  # fmt: skip

Size = int | Sequence[int]


def draw(method: Callable[..., Any], generator: Generator | None, shape: Shape, *args: Any) -> Any:
    """An array of `shape` from one of Generator's methods. Everything random goes through here."""
    return run(sample, generator or default_generator, method, shape, *args)


def sample(generator: Generator, method: Callable[..., Any], shape: Shape, *args: Any) -> Any:
    return getattr(generator, method.__name__)(math.prod(shape), *args).reshape(shape)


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
    row_by_row = array.flags.c_contiguous or _memory_order(array) == list(range(array.ndim))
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
def randint_like(input: Tensor, *bounds: int, **options: Any) -> Tensor:
    """`randint`, with the shape and dtype of `input`."""
    return randint(*bounds, size=input._array.shape, **{**options, "dtype": options.get("dtype") or input.dtype})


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
    values = _draw_like(array, Generator.uniform, generator, _real(array.dtype), float(low), float(high))
    return overwrite(input, wrap(values), "uniform")


@public
def normal_(input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with normal values."""
    if std < 0:
        raise RuntimeError(f"normal_() expects std >= 0.0, got {std}")
    array = input._array
    values = _draw_like(array, Generator.normal, generator, _real(array.dtype), array.flags.c_contiguous)
    return overwrite(input, wrap(values) if (mean, std) == (0, 1) else wrap(values) * std + mean, "normal")


@public
def exponential_(input: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with exponential values of rate `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"exponential_() expects lambd > 0.0, got {lambd}")
    _real(input._array.dtype)
    uniforms = wrap(_draw_like(input._array, Generator.uniform, generator, float64.dtype))
    return overwrite(input, (-uniforms).log1p() * (-1 / lambd), "exponential")


@public
def random_(input: Tensor, low: int = 0, to: int | None = None, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with integers in [low, to), or in [0, low) for one argument. One bound is needed."""
    if not low and to is None:
        raise NotImplementedError("random_() needs an upper bound")
    bounds = (low,) if to is None else (low, to)
    return overwrite(input, randint_like(input, *bounds, generator=generator), "random", "RandomBackward1")


def _check_probabilities(p: Any) -> None:
    if not ((p >= 0) & (p <= 1)).all():
        raise RuntimeError(f"bernoulli() expects probabilities in [0, 1], got values from {p.min()} to {p.max()}")


def _coin_flips(like: Tensor, p: Tensor | float, generator: Generator | None) -> Tensor:
    run(_check_probabilities, p._array if is_tensor(p) else np.array(p))
    dtype = float32 if is_tensor(p) and require_floating("bernoulli", p).dtype is not float64 else float64
    return wrap(_draw_like(like._array, Generator.uniform, generator, dtype.dtype)) < p


@public
def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """1 with the probability in `input`, or with probability `p`, and otherwise 0."""
    return _coin_flips(input.contiguous(), input if p is None else p, generator).to(input.dtype)


@public
def bernoulli_(input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with 1 with probability `p`, and otherwise 0."""
    flips = _coin_flips(input, p, generator)
    return overwrite(input, flips, "bernoulli", "BernoulliBackward1" if is_tensor(p) else "BernoulliBackward2")


@public
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    weights = require_floating("multinomial", input).detach()
    shape = weights._array.shape
    if len(shape) not in (1, 2) or num_samples <= 0 or (not replacement and num_samples > shape[-1]):
        raise RuntimeError(f"multinomial() can't draw {num_samples} samples from weights of shape {list(shape)}")
    if num_samples == 1 or not replacement:
        speeds = wrap(run(_race, weights._array, draw(Generator.uniform, generator, shape, float64.dtype)))
        return speeds.argmax(-1, True) if num_samples == 1 else speeds.topk(num_samples).indices
    run(_check_weights, weights._array)
    sums = weights.cumsum(-1)
    uniforms = rand(*weights.shape[:-1], num_samples, dtype=float64, generator=generator)
    return searchsorted(sums / sums[..., -1:], uniforms)


def _check_weights(weights: Any) -> None:
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise RuntimeError("probability tensor contains either `inf`, `nan` or element < 0")
    if not (weights > 0).any(-1).all():
        raise RuntimeError("invalid multinomial distribution (sum of probabilities <= 0)")


def _race(weights: Any, uniforms: Any) -> Any:
    """Each weight is the rate of an exponential clock, and the largest result is the first to ring."""
    _check_weights(weights)
    return weights / (-np.log1p(-uniforms)).astype(weights.dtype)
