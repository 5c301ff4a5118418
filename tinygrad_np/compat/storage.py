"""The memory under a tensor, as scripts inspect it and as safetensors reads files through it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from ..core import alias, wrap


class TypedStorage:
    """A flat run of elements, on the memory of the tensors that it came from."""

    def __init__(self, flat: Any) -> None:
        self.flat, self.dtype, self.device = flat, flat.dtype, flat.device

    def untyped(self) -> UntypedStorage:
        return UntypedStorage(alias(self.flat.numpy().view(np.uint8), self.flat._version_counter))

    def data_ptr(self) -> int:
        return int(self.flat.data_ptr()) if len(self) else 0

    def element_size(self) -> int:
        return int(self.flat.element_size())

    def nbytes(self) -> int:
        return len(self) * self.element_size()

    def tolist(self) -> Any:
        return self.flat.tolist()

    def __len__(self) -> int:
        return len(self.flat)

    size = __len__

    def __iter__(self) -> Iterator[Any]:
        yield from self.tolist()

    def __getitem__(self, key: int | slice) -> Any:
        return type(self)(self.flat[key]) if isinstance(key, slice) else self.flat[key].item()

    def __setitem__(self, key: int | slice, value: float) -> None:
        self.flat[key] = value

    def __repr__(self) -> str:
        about = "device=cpu" if isinstance(self, UntypedStorage) else f"dtype={self.dtype}, device=cpu"
        lines = [f" {each}" for each in self]
        return "\n".join([*lines, f"[torch.storage.{type(self).__name__}({about}) of size {len(self)}]"])


class UntypedStorage(TypedStorage):
    """A flat run of bytes."""

    def __init__(self, flat: Any = 0) -> None:
        super().__init__(wrap(np.zeros(flat, np.uint8)) if isinstance(flat, int) else flat)

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """Maps the start of a file. Writes reach the file only if it is `shared`."""
        if not nbytes:
            return cls()
        return cls(wrap(np.asarray(np.memmap(filename, np.uint8, "r+" if shared else "c", shape=nbytes))))


def storage_of(tensor: Any) -> TypedStorage:
    """What the tensor spans, or for a view what its base spans.

    NumPy's `base` would say too much: an optimizer keeps unrelated parameters in one array.
    """
    array = (tensor if tensor._view is None else tensor._view.base).numpy(force=True)
    start, end = byte_bounds(array)
    lowest_first = array[(..., *(slice(None, None, -1 if step < 0 else 1) for step in array.strides))]
    flat = as_strided(lowest_first, ((end - start) // array.itemsize if array.size else 0,), (array.itemsize,))
    return TypedStorage(alias(flat, tensor._version_counter))
