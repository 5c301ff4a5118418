"""Writes PyTorch's format: a zip of one pickle, and of a record for each storage that the pickle refers to."""

from __future__ import annotations

import io
import pickle
import struct
import sys
import zipfile
from collections import OrderedDict
from typing import IO, Any

from .._tensor import Size, Tensor
from ..core import devices, dtypes
from ..nn.parameter import Parameter
from .storages import STORAGE_CLASSES, UNTYPED_STORAGE, Place, Storage, place

_ALIGNMENT = 64  # of each record, so that `torch.load(mmap=True)` can use it where it lies


class _Name(str):
    """Something of PyTorch's, which the pickle names although we can't import it."""

    def __call__(self) -> None:
        """Pickle insists on a callable where the file has a call."""


def write(obj: object, file: IO[bytes], protocol: int) -> None:
    finder = _TensorFinder(io.BytesIO(), -1)
    finder.tensors = []
    finder.dump(obj)
    pickled = io.BytesIO()
    pickler = _Pickler(pickled, protocol, place(finder.tensors))
    pickler.dump(obj)
    records: dict[str, Any] = {"data.pkl": pickled.getvalue(), "byteorder": sys.byteorder.encode(), "version": b"3\n"}
    records |= {f"data/{key}": storage.values.view("u1").data for storage, key in pickler.keys.items()}
    with zipfile.ZipFile(ForwardOnly(file), "w") as archive:  # type: ignore[call-overload]
        for name, content in records.items():
            info = zipfile.ZipInfo(f"archive/{name}")
            info.CRC = 0
            padding = -(archive.start_dir + len(info.FileHeader(zip64=True)) + 4) % _ALIGNMENT
            info.extra = struct.pack(f"<2sH{padding}x", b"FB", padding)
            with archive.open(info, "w", force_zip64=True) as record:
                record.write(content)


class ForwardOnly:
    """Keeps `zipfile` from going back to fill in checksums, which a compressed or appending stream can't do."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.flush = file, file.flush

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        while rest:  # an unbuffered file may take only a part, and a user's own may not say how much
            rest = rest[self.file.write(rest) or len(rest) :]
        return len(data)


class _TensorFinder(pickle.Pickler):
    """A dry run, because a tensor's offset depends on the tensors that come after it."""

    tensors: list[Tensor]

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, Tensor):
            return NotImplemented
        self.tensors.append(obj)
        return tuple, ()


class _Pickler(pickle._Pickler):  # the one in C refuses to write a name that it can't import
    def __init__(self, file: IO[bytes], protocol: int, places: dict[Tensor, Place]) -> None:
        super().__init__(file, protocol)
        self.places = places
        self.keys: dict[Storage, str] = {}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, _Name):
            return str(obj)  # leads to save_global
        if isinstance(obj, Tensor):
            return self._reduce_tensor(obj)
        if isinstance(obj, dtypes.dtype):
            return f"torch.{obj.name}"
        if obj is dtypes.bfloat16:
            return "torch.bfloat16"
        if isinstance(obj, Size):
            return _Name("torch.Size"), (tuple(obj),)
        if isinstance(obj, devices.device):
            return _Name("torch.device"), (obj.type,) if obj.index is None else (obj.type, obj.index)
        return NotImplemented

    def save_global(self, obj: Any, name: Any = None) -> None:
        base: Any = super()
        if not isinstance(obj, _Name | dtypes.dtype) and obj is not dtypes.bfloat16:
            base.save_global(obj, name)
            return
        module, _, attribute = name.rpartition(".")
        self.write(pickle.GLOBAL + f"{module}\n{attribute}\n".encode())  # type: ignore[attr-defined]

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is not Storage:
            return None
        key, kind = self.keys.setdefault(obj, str(len(self.keys))), STORAGE_CLASSES.get(obj.values.dtype)
        return "storage", _Name(kind or UNTYPED_STORAGE), key, "cpu", obj.values.size if kind else obj.values.nbytes

    def _reduce_tensor(self, tensor: Tensor) -> Any:
        storage, offset, strides = self.places.get(tensor) or place([tensor])[tensor]  # `__getstate__` may make it anew
        state = vars(tensor)
        if isinstance(tensor, Parameter):
            data = tensor.detach()
            self.places[data] = Place(storage, offset, strides)
            args: tuple[Any, ...] = data, tensor.requires_grad, OrderedDict()
            if state:
                return _Name("torch._utils._rebuild_parameter_with_state"), (*args, state)
            return _Name("torch._utils._rebuild_parameter"), args
        args = storage, offset, tuple(tensor.shape), strides, tensor.requires_grad, OrderedDict()
        rebuild = _Name("torch._utils._rebuild_tensor_v2")
        if storage.values.dtype not in STORAGE_CLASSES:
            rebuild, args = _Name("torch._utils._rebuild_tensor_v3"), (*args, tensor.dtype)
        if type(tensor) is Tensor and not state:
            return rebuild, args
        kind = _Name("torch.Tensor") if type(tensor) is Tensor else type(tensor)
        return _Name("torch._tensor._rebuild_from_type_v2"), (rebuild, kind, args, state)
