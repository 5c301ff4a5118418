"""Tensors as PyTorch's files describe them: a flat storage, an offset, a shape and strides."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from .._tensor import Tensor
from ..core import alias, dtypes
from ..core.dtypes import NumpyDtype, Values
from .plain_pickle import expect

DTYPES = [each for each in vars(dtypes).values() if isinstance(each, dtypes.dtype)]
# The classes that give a storage its type. The newer dtypes have none, and lie in storages of bytes.
STORAGE_CLASSES = {
    each.dtype: each.tensor_type.replace("Tensor", "Storage") for each in DTYPES if each.is_signed or each.itemsize == 1
}
UNTYPED_STORAGE = "torch.storage.UntypedStorage"


def stored_dtype(dtype: Any) -> NumpyDtype:
    """How the elements of one of our dtypes lie in a file."""
    return np.dtype(np.uint16 if dtype is dtypes.bfloat16 else expect(dtype, dtypes.dtype).dtype)


def memory_dtype(dtype: Any) -> NumpyDtype:
    return np.dtype(np.float32) if dtype is dtypes.bfloat16 else stored_dtype(dtype)


class Storage:
    """Flat memory, and the version counter of the tensors on it."""

    def __init__(self, values: Values, counter: list[int] | None = None) -> None:
        self.values, self.counter = values, counter or [0]

    def tensor(self, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]) -> Tensor:
        """A tensor on this memory, after a check that it stays inside."""
        numbers, size = (offset, *shape, *strides), self.values.nbytes // dtype.itemsize
        if len(shape) != len(strides) or not all(type(each) is int and 0 <= each < 2**63 for each in numbers):
            raise ValueError("a tensor's offset, shape and strides must be counts, with one stride for each dim")
        if 0 in shape:
            return alias(np.empty(shape, dtype), self.counter)
        if offset + sum((length - 1) * stride for length, stride in zip(shape, strides)) >= size:
            raise ValueError(
                f"a tensor of shape {shape}, strides {strides} and offset {offset} overruns its storage of {size}"
            )
        steps = [stride * dtype.itemsize for stride in strides]
        array = np.ndarray(shape, dtype, self.values.data, offset * dtype.itemsize, steps)
        array.flags.writeable = all(stride or length == 1 for length, stride in zip(shape, strides))  # as `expand`
        return alias(array, self.counter)


class Place(NamedTuple):
    storage: Storage
    offset: int
    strides: tuple[int, ...]


def place(tensors: Iterable[Tensor]) -> dict[Tensor, Place]:
    """Gives tensors that overlap in memory one storage, which spans no more than they do."""
    spans = []
    for tensor in tensors:
        array = tensor.numpy(force=True)
        if not array.flags.aligned or any(step < 0 or step % array.itemsize for step in array.strides):
            array = array.copy()
        spans.append((array.dtype.str, *byte_bounds(array), array, tensor))
    groups: list[list[Any]] = []
    reach = ("", 0)
    for dtype, start, end, array, tensor in sorted(spans, key=lambda span: span[:2]):
        if not array.size:
            groups.insert(0, [(start, start, array, tensor)])
            continue
        if (dtype, start) >= reach:
            groups.append([])
        groups[-1].append((start, end, array, tensor))
        reach = max(reach, (dtype, end))
    return {tensor: where for group in groups for tensor, where in _place_together(*zip(*group))}


def _place_together(starts: Any, ends: Any, arrays: Any, tensors: Any) -> Iterable[tuple[Tensor, Place]]:
    first, width, span = arrays[0], arrays[0].itemsize, max(ends) - starts[0]
    is_one_view = len({(start, array.shape, array.strides) for start, array in zip(starts, arrays)}) == 1
    if is_one_view and (first.flags.c_contiguous or span > first.nbytes):  # leaves out the gaps of, say, a column
        arrays = [np.asarray(first, order="C")] * len(arrays)
        storage = Storage(arrays[0].reshape(-1))
    else:
        storage = Storage(as_strided(first, (span // width,), (width,)))
    for start, array, tensor in zip(starts, arrays, tensors):
        yield tensor, Place(storage, (start - starts[0]) // width, tuple(step // width for step in array.strides))
