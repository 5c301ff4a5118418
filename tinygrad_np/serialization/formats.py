"""The files that hold a pickle and its storages: PyTorch's zip, and its format from before 1.6.

Each size that a file states is checked against what the file holds, before any memory is set aside for it.
"""

from __future__ import annotations

import os
import pickletools
import struct
import sys
import zipfile
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from ..core.dtypes import Values, uint8
from .diagnosis import DamagedFile, blaming_the_file, require_checkpoint_records
from .plain_pickle import expect
from .storages import Storage, memory_dtype, stored_dtype

Unpickle = Callable[[bytes, Callable[[Any], Any]], Any]  # of a pickle, and of what finds the storages that it names
_CHUNK = 2**19  # bytes that are still in cache when their checksum is taken


def bytes_left(file: IO[bytes]) -> int:
    here = file.tell()
    return file.seek(0, os.SEEK_END) - file.seek(here)


def fill(values: Values, dtype: Any, file: IO[bytes], checksum: int = 0) -> Values:
    """Reads elements of `dtype` straight into the flat `values`. A `checksum` other than 0 must match."""
    stored = values if values.dtype == stored_dtype(dtype) else np.empty(values.shape, stored_dtype(dtype))
    content, done, found = stored.view(np.uint8).data, 0, 0
    while done < len(content):
        if not (count := file.readinto(content[done : done + _CHUNK])):  # type: ignore[attr-defined]
            raise DamagedFile(f"it is cut off: a tensor lacks its last {len(content) - done} bytes")
        done, found = done + count, checksum and zlib.crc32(content[done : done + count], found)
    if found != checksum:
        raise DamagedFile("it is damaged: the checksum of a record doesn't match")
    if stored is not values:  # a bfloat16 is the upper half of the float32 with the same value
        np.left_shift(stored, 16, out=values.view(np.uint32), dtype=np.uint32)
    return values


def read_zip(file: IO[bytes], unpickle: Unpickle) -> Any:
    start, held = file.tell(), bytes_left(file)
    with blaming_the_file(), zipfile.ZipFile(file) as directory:
        listed = directory.infolist()
    records = {info.filename.partition("/")[2]: info for info in listed}
    require_checkpoint_records(listed, start, held)
    storages: dict[str, Storage] = {}

    def record(name: str, dtype: Any = uint8) -> Values:
        info = records[name]
        file.seek(info.header_offset)
        file.seek(sum(struct.unpack("<26xHH", file.read(30))), os.SEEK_CUR)  # skips the name and the padding
        values = np.empty(info.file_size // stored_dtype(dtype).itemsize, memory_dtype(dtype))
        return fill(values, dtype, file, info.CRC)  # PyTorch can be told to leave the checksum at 0

    @blaming_the_file()
    def storage(reference: Any) -> Storage:
        _, dtype, key, _device, count = expect(reference, tuple)
        if expect(key, str) not in storages:
            size = records[f"data/{key}"].file_size
            if expect(count, int) * stored_dtype(dtype).itemsize != size:
                raise DamagedFile(f"storage {key} claims {count} values of {dtype}, but it holds {size} bytes")
            storages[key] = Storage(record(f"data/{key}", dtype))
        return storages[key]

    with blaming_the_file():
        _require_our_byte_order(record("byteorder").tobytes() if "byteorder" in records else b"little")
        pickled = record("data.pkl").tobytes()
    return unpickle(pickled, storage)


def read_legacy(file: IO[bytes], unpickle: Unpickle) -> Any:
    """Five pickles (a magic number, a version, the machine, the object, the storages' keys) and then the storages."""
    unclaimed = held = bytes_left(file)
    storages: dict[str, tuple[Storage, Any]] = {}

    @blaming_the_file()
    def storage(reference: Any) -> Any:
        nonlocal unclaimed
        if expect(reference, tuple)[0] == "module":  # a module's class, with its source code
            return reference[1]
        _, dtype, key, _device, count, view = reference
        if expect(key, str) not in storages:
            unclaimed -= expect(count, int) * stored_dtype(dtype).itemsize
            if unclaimed < 0:
                raise DamagedFile(f"it is cut off: its storages claim more than the {held} bytes that it holds")
            storages[key] = Storage(np.zeros(count, memory_dtype(dtype))), dtype
        whole = storages[key][0]
        return whole if view is None else Storage(whole.values[view[1] :][: view[2]], whole.counter)

    _require_our_byte_order(b"little")
    *_, pickled, keys = [_next_pickle(file, held) for _ in range(5)]
    result = unpickle(pickled, storage)
    with blaming_the_file():
        for key in expect(unpickle(keys, storage), list):
            empty, dtype = storages.pop(expect(key, str))
            if (count := struct.unpack("<q", file.read(8))[0]) != empty.values.size:
                raise DamagedFile(f"storage {key} claims {empty.values.size} values, but it holds {count}")
            fill(empty.values, dtype, file)
    if storages:
        raise DamagedFile(f"it is damaged: the values of {len(storages)} storages are missing")
    return result


@blaming_the_file()
def _next_pickle(file: IO[bytes], limit: int) -> bytes:
    start = file.tell()
    bounded: Any = SimpleNamespace(read=lambda count: file.read(min(count, limit)), readline=file.readline)
    for _ in pickletools.genops(bounded):  # only its opcodes say where a pickle ends
        pass
    return file.read(file.tell() - file.seek(start))


def _require_our_byte_order(order: bytes) -> None:
    if order != sys.byteorder.encode():
        raise DamagedFile(f"its byte order is {order[:9]!r}, and this machine's is {sys.byteorder}")
