"""Turning a list of samples into one batch of tensors."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import is_tensor, run, wrap
from ...core.dtypes import float64, from_numpy_dtype
from ...ops.creation import tensor
from ...ops.movement.shape import stack

if TYPE_CHECKING:
    from ..._tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks tensors, arrays and numbers along a new first dim, field by field in dicts, tuples and lists."""
    first = batch[0]
    if is_tensor(first):
        return _stack_tensors(batch)
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray | np.generic):
        return _stack_arrays(batch)
    if isinstance(first, float | int):
        return _stack_numbers(batch)
    if isinstance(first, Mapping):
        return _rebuilt(first, {key: default_collate([sample[key] for sample in batch]) for key in first})
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(f"each element in list of batch should be of equal size, got sizes {sorted(lengths)}")
        return _rebuilt(first, [default_collate(field) for field in zip(*batch)])
    raise TypeError(
        f"default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; found {type(first)}"
    )


def default_convert(data: Any) -> Any:
    """One sample, with tensors in place of its NumPy arrays."""
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind not in "SUO":
        return tensor(data)
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _rebuilt(data, [default_convert(each) for each in data])
    return data


def _stack_rows(*rows: Any) -> Any:
    return np.array(rows, rows[0].dtype)


def _stack_tensors(batch: Sequence[Tensor]) -> Tensor:
    """`stack`, without its bookkeeping for each row when there is no gradient to record and nothing to promote."""
    with contextlib.suppress(AttributeError, ValueError):  # `stack` explains a row of another type or shape
        arrays = [
            row._array for row in batch if not (row._requires_grad or row._view and row._view.base._requires_grad)
        ]
        if [each.dtype for each in arrays].count(batch[0]._array.dtype) == len(batch):
            return wrap(run(_stack_rows, *arrays))
    return stack(batch)


def _stack_numbers(batch: Sequence[float]) -> Tensor:
    """Python floats stay in double precision, as in PyTorch."""
    kinds = set(map(type, batch))
    if kinds in ({int}, {float}):
        return wrap(np.fromiter(batch, kinds.pop(), len(batch)))
    return tensor(batch, dtype=float64 if isinstance(batch[0], float) else None)


def _stack_arrays(batch: Sequence[Any]) -> Tensor:
    with contextlib.suppress(AttributeError, ValueError):
        if len(dtypes := {each.dtype for each in batch}) == 1:
            return wrap(np.array(batch, from_numpy_dtype(dtypes.pop().newbyteorder("=")).dtype))
    return stack([tensor(each) for each in batch])


def _rebuilt(original: Any, fields: Any) -> Any:
    """`fields`, a dict or a list, in the type of container that `original` has. A plain tuple becomes a list."""
    if isinstance(original, tuple):
        return type(original)(*fields) if hasattr(original, "_fields") else fields
    try:
        if not isinstance(original, MutableMapping):
            return type(original)(fields)
        twin = copy.copy(original)  # keeps what a constructor would need, such as a defaultdict's factory
        twin.update(fields)
        return twin
    except TypeError:
        return fields
