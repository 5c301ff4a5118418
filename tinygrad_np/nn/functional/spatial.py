"""What the layers that slide over a signal or an image share. Each works for any number of spatial dims."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from ..._tensor import Tensor
from ...core.arrays import Shape
from ...ops.arguments import require_tensor

Sizes: TypeAlias = int | Sequence[int]  # one for all the spatial dims, or one for each


def repeated(value: Any, dims: int) -> tuple[Any, ...]:
    return tuple(value) if type(value) is tuple or isinstance(value, Iterable) else (value,) * dims


def per_dim(what: str, value: Sizes, dims: int, least: int) -> Shape:
    """A setting as one checked integer for each spatial dim."""
    if type(value) is int and value >= least:
        return (value,) * dims
    sizes = tuple(map(operator.index, repeated(value, 1)))
    if len(sizes) not in (1, dims) or min(sizes) < least:
        raise RuntimeError(f"{what} must be one or {dims} integers of at least {least}, got {value}")
    return sizes * (dims // len(sizes))


def spatial_size(name: str, input: Tensor, dims: int) -> Shape:
    """The last `dims` sizes of an input that has channels, and may have a batch."""
    shape: Shape = require_tensor(name, input)._array.shape
    if len(shape) - dims not in (1, 2) or 0 in shape[-dims:]:
        raise RuntimeError(
            f"Expected {dims + 1}D (unbatched) or {dims + 2}D (batched) input to {name}, with no empty spatial dim, "
            f"but got input of size: {list(shape)}"
        )
    return shape[-dims:]
