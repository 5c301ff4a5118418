"""Reads PyTorch's format, and checks each size that the file states against what it holds."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import struct
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from .. import devices, dtypes
from .._tensor import Size, Tensor
from ..dtypes import Values
from ..nn.parameter import Parameter
from . import plain_pickle
from .plain_pickle import PLAIN_TYPES, expect
from .storages import DTYPES, STORAGE_CLASSES, UNTYPED_STORAGE, Storage

_CHUNK = 2**19  # bytes that are still in cache when their checksum is taken


class DamagedFile(Exception):
    """The file isn't a whole checkpoint. `load` adds its name."""


@contextlib.contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (DamagedFile, pickle.UnpicklingError, MemoryError):
        raise
    except Exception as error:
        raise DamagedFile(f"it is damaged or cut off ({type(error).__name__}: {error})") from error


def read(file: IO[bytes], trusted: bool) -> Any:
    with _blaming_the_file():
        archive = _Archive(file)
        pickled = archive.record("data.pkl").tobytes()
        if not trusted:
            return plain_pickle.loads(pickled, _find_plain, archive.storage)
    unpickler = _TrustingUnpickler(io.BytesIO(pickled))
    unpickler.archive = archive
    return unpickler.load()


class _Archive:
    def __init__(self, file: IO[bytes]) -> None:
        if (start := file.read(16))[:4] != b"PK\x03\x04":
            if b"\x8a\x0al\xfc\x9cF" in start:
                raise DamagedFile("it has the format from before PyTorch 1.6; load and save it with a newer PyTorch")
            raise DamagedFile(f"it is not a checkpoint: it starts with {start!r}, and a checkpoint is a zip file")
        with zipfile.ZipFile(file) as directory:
            listed = directory.infolist()
        self.file, self.records = file, {info.filename.partition("/")[2]: info for info in listed}
        self.storages: dict[str, Storage] = {}
        if "data.pkl" not in self.records:
            raise DamagedFile("it is a zip file, but not a checkpoint: it has no data.pkl")
        if any(info.compress_type != zipfile.ZIP_STORED for info in listed):
            raise DamagedFile("it was zipped again with compression, and a checkpoint has none")
        if (claimed := sum(info.file_size for info in listed)) > (held := file.seek(0, os.SEEK_END)):
            raise DamagedFile(f"its records claim {claimed} bytes, but it holds {held}")
        order = self.record("byteorder").tobytes() if "byteorder" in self.records else b"little"
        if order != sys.byteorder.encode():
            raise DamagedFile(f"its byte order is {order[:9]!r}, and this machine's is {sys.byteorder}")

    def record(self, name: str) -> Values:
        """A record's bytes, read straight into their array, which `zipfile` can't do."""
        info = self.records[name]
        self.file.seek(info.header_offset)
        self.file.seek(sum(struct.unpack("<26xHH", self.file.read(30))), os.SEEK_CUR)  # skips the name and the padding
        content = np.empty(info.file_size, np.uint8)
        done = checksum = 0
        while count := self.file.readinto(content.data[done : done + _CHUNK]):  # type: ignore[attr-defined]
            done, checksum = done + count, zlib.crc32(content.data[done : done + count], checksum)
        if done < content.size or info.CRC not in (0, checksum):  # PyTorch can be told to leave the checksum out
            raise DamagedFile(f"its record {name} is damaged: the checksum doesn't match")
        return content

    def storage(self, reference: Any) -> Storage:
        _, dtype, key, _device, count = expect(reference, tuple)
        if expect(key, str) not in self.storages:
            held = self.records[f"data/{key}"].file_size
            if expect(count, int) * expect(dtype, dtypes.dtype).itemsize != held:
                raise DamagedFile(f"storage {key} claims {count} values of {dtype}, but it holds {held} bytes")
            self.storages[key] = Storage(self.record(f"data/{key}").view(dtype.dtype))
        return self.storages[key]


def _tensor_v3(
    storage: Any, offset: Any, shape: Any, strides: Any, requires_grad: Any, hooks: Any, dtype: Any, flags: Any = None
) -> Tensor:
    layout = offset, tuple(expect(shape, tuple, Size)), expect(strides, tuple), expect(dtype, dtypes.dtype).dtype
    tensor: Tensor = expect(storage, Storage).tensor(*layout)
    if flags:
        raise DamagedFile("it holds a tensor with a pending negation; in PyTorch, save its resolve_neg()")
    return tensor.requires_grad_(expect(requires_grad, bool))


def _tensor_v2(
    storage: Any, offset: Any, shape: Any, strides: Any, requires_grad: Any, hooks: Any, flags: Any = None
) -> Tensor:
    dtype = dtypes.from_numpy_dtype(expect(storage, Storage).values.dtype)
    return _tensor_v3(storage, offset, shape, strides, requires_grad, hooks, dtype, flags)


def _with_attributes(tensor: Tensor, state: Any) -> Tensor:
    for name, value in expect(state or {}, dict).items():
        if not hasattr(type(tensor), name):  # data can't take the place of a method
            setattr(tensor, name, value)
    return tensor


def _parameter(data: Any, requires_grad: Any, hooks: Any, state: Any = None) -> Tensor:
    return _with_attributes(Parameter(data, expect(requires_grad, bool)), state)


def _tensor_of_type(rebuild: Any, kind: Any, args: Any, state: Any) -> Tensor:
    tensor = expect(rebuild(*expect(args, tuple)), Tensor)
    if isinstance(kind, type) and issubclass(kind, Tensor):
        tensor.__class__ = kind
    return _with_attributes(tensor, state)


# What stands in for each of PyTorch's names. A storage class only says what the storage holds.
_TORCH_NAMES: dict[str, Callable[..., Any] | dtypes.dtype | None] = {
    "torch._utils._rebuild_tensor_v2": _tensor_v2,
    "torch._utils._rebuild_tensor_v3": _tensor_v3,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _tensor_of_type,
    "torch.Tensor": None,  # the class itself would allocate whatever a file calls it with
    "torch.Size": lambda sizes: Size(expect(each, int) for each in expect(sizes, tuple)),
    "torch.device": lambda *_: devices.CPU,
    UNTYPED_STORAGE: dtypes.uint8,
    **{name: dtypes.from_numpy_dtype(dtype) for dtype, name in STORAGE_CLASSES.items()},
    **{f"torch.{each.name}": each for each in DTYPES},
}


def _find_in_torch(name: str) -> Any:
    if name not in _TORCH_NAMES:
        advice = "save the module's state_dict()" if name.startswith("torch.nn.") else "save dense float32 tensors"
        raise pickle.UnpicklingError(f"it holds a {name}, which only PyTorch can load; there, {advice} instead")
    return _TORCH_NAMES[name]


def _find_plain(module: str, attribute: str) -> Any:
    name = f"{'builtins' if module == '__builtin__' else module}.{attribute}"
    if name.startswith("torch."):
        return _find_in_torch(name)
    if name not in PLAIN_TYPES:
        raise pickle.UnpicklingError(
            f"it holds a {name}, which is neither a tensor nor plain data. If you trust the file, pass "
            "weights_only=False, which lets it run any code"
        )
    return PLAIN_TYPES[name]


class _TrustingUnpickler(pickle.Unpickler):
    archive: _Archive

    def find_class(self, module: str, attribute: str) -> Any:
        name = f"{module}.{attribute}"
        return _find_in_torch(name) if name.startswith("torch.") else super().find_class(module, attribute)

    def persistent_load(self, reference: Any) -> Storage:
        with _blaming_the_file():
            return self.archive.storage(reference)
