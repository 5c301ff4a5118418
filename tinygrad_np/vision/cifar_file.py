"""Reading CIFAR's pickles without running them: every name that they may call leads to a mere record of the call."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from ..core.dtypes import Values

_NAMES = {"numpy": ("ndarray", "dtype", "_reconstruct", "_frombuffer"), "_codecs": ("encode",)}


class _Call:
    state: Any = None

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _NAMES.get(module.partition(".")[0], ()):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and may hold only arrays and plain data")
        return type(name, (_Call,), {})  # a new class, since a pickle can set attributes on what it is given


def _bytes(value: Any) -> Any:
    """Python 3 spells bytes as a call of `encode` in the old protocols."""
    return value.args[0].encode("latin1") if isinstance(value, _Call) else value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else str(_bytes(value), "latin1")


def _images(call: _Call) -> Values:
    if call.state is None:  # protocol 5
        data, dtype, _, order = call.args
    else:
        _, _, dtype, is_fortran, data = call.state
        order = "F" if is_fortran else "C"
    if _text(dtype.args[0]) != "u1":
        raise ValueError(f"its pixels are of type {_text(dtype.args[0])}, not bytes")
    rows = np.frombuffer(_bytes(data), np.uint8).reshape((-1, 3 * 32 * 32), order=order)
    return rows.reshape(-1, 3, 32, 32)


def read(path: Path, *keys: str) -> list[Any]:
    """The entries `keys` of a file: "data" as (N, 3, 32, 32) bytes, any other as a list of numbers or of text."""
    with path.open("rb") as file:
        try:
            entries = {_text(key): value for key, value in _Unpickler(file, encoding="bytes").load().items()}
            return [
                _images(entries[key]) if key == "data" else [x if type(x) is int else _text(x) for x in entries[key]]
                for key in keys
            ]
        except Exception as error:  # a damaged pickle can raise anything
            raise RuntimeError(f"{path} is corrupted, or is no CIFAR file: {error!r}") from None
