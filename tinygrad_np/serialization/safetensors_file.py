"""Flat dicts of tensors in the safetensors format: the length of a JSON header, that header, and the values."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np

from .._tensor import Tensor
from ..compat.extras import require
from ..core import dtypes
from ..ops.creation import from_numpy
from .diagnosis import DamagedFile, blaming_the_file
from .formats import bytes_left, fill
from .plain_pickle import expect
from .storages import DTYPES, memory_dtype, stored_dtype
from .writer import ForwardOnly

_DTYPES = {
    **{f"{each.dtype.kind.upper()}{8 * each.itemsize}": each for each in DTYPES if each is not dtypes.bool_},
    "BOOL": dtypes.bool_,
    "BF16": dtypes.bfloat16,
}


def write(tensors: object, target: Path | IO[bytes]) -> None:
    library = require("safetensors.numpy")
    advice = "a .safetensors file holds a flat dict of tensors by name; save other data under another suffix"
    if not isinstance(tensors, Mapping):
        raise ValueError(f"got a {type(tensors).__name__}, but {advice}")
    for name, value in tensors.items():
        if not isinstance(name, str) or not isinstance(value, Tensor) or name == "__metadata__":
            raise ValueError(f"got a {type(value).__name__} under {name!r}, but {advice}")
    # The library writes an array's memory as it lies, whatever the strides say.
    arrays = {name: np.asarray(value.numpy(force=True), order="C") for name, value in tensors.items()}
    try:
        if isinstance(target, Path):
            library.save_file(arrays, target, metadata={"format": "pt"})
        else:
            ForwardOnly(target).write(library.save(arrays, metadata={"format": "pt"}))
    except require("safetensors").SafetensorError as error:
        raise OSError(str(error)) from error


@blaming_the_file()
def read(file: IO[bytes]) -> dict[str, Tensor]:
    """The library gives NumPy no bfloat16, and reads an open file only by holding all of it twice."""
    length = int.from_bytes(file.read(8), "little")
    if (held := bytes_left(file) - length) < 0:
        raise DamagedFile("it is cut off inside its header")
    header = json.loads(file.read(length))
    header.pop("__metadata__", None)
    tensors, position = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        if (dtype := _DTYPES.get(entry["dtype"])) is None:
            raise DamagedFile(f"its tensor {name!r} has the dtype {entry['dtype']}, which we lack")
        (start, end), shape = entry["data_offsets"], entry["shape"]
        count = math.prod(expect(size, int) for size in shape[:65])  # NumPy refuses more than 64 dims
        if start != position or end - start != count * stored_dtype(dtype).itemsize:
            raise DamagedFile(f"it is damaged: the offsets of {name!r} don't fit its place and shape")
        if (position := end) > held:
            raise DamagedFile(f"it is cut off: {name!r} ends at byte {end} of the values, and it holds {held}")
        tensors[name] = from_numpy(fill(np.empty(count, memory_dtype(dtype)), dtype, file).reshape(shape))
    return tensors
