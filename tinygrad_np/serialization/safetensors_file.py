"""Flat dicts of tensors, through the safetensors library."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .._tensor import Tensor
from ..ops.creation import from_numpy
from .reader import DamagedFile


def write(tensors: object, path: Path) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    advice = "a .safetensors file holds a flat dict of tensors by name; save other data under another suffix"
    if not isinstance(tensors, Mapping):
        raise ValueError(f"got a {type(tensors).__name__}, but {advice}")
    for name, value in tensors.items():
        if not isinstance(name, str) or not isinstance(value, Tensor) or name == "__metadata__":
            raise ValueError(f"got a {type(value).__name__} under {name!r}, but {advice}")
    # The library writes an array's memory as it lies, whatever the strides say.
    arrays = {name: np.asarray(value.numpy(force=True), order="C") for name, value in tensors.items()}
    try:
        save_file(arrays, path, metadata={"format": "pt"})
    except SafetensorError as error:
        raise OSError(str(error)) from error


def read(path: str) -> dict[str, Tensor]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return {name: from_numpy(np.require(array, requirements=["A", "W"])) for name, array in load_file(path).items()}
    except (SafetensorError, TypeError, AttributeError, ValueError) as error:
        raise DamagedFile(f"it is cut off, is no safetensors file, or has a dtype that we lack ({error})") from error
