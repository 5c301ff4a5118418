"""Saving and loading, in PyTorch's formats or in safetensors'."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
from pathlib import Path
from typing import IO, Any

from ..core import is_tensor
from ..core.devices import require_cpu
from ..ops.arguments import refuse
from ..ops.creation import empty
from . import reader, safetensors_file, writer
from .allowlist import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from .atomic import replacing
from .diagnosis import DamagedFile

__all__ = ["add_safe_globals", "clear_safe_globals", "get_safe_globals", "load", "safe_globals", "save"]

File = str | os.PathLike[str] | IO[bytes]


def save(
    obj: object,
    f: File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Writes `obj` so that PyTorch can load it too. A file is replaced only once the new one is whole.

    Under a name that ends in .safetensors, `obj` must be a flat dict of tensors.
    """
    refuse("save", pickle_module=pickle_module is not pickle)
    if not _use_new_zipfile_serialization or pickle_protocol in (0, 1):
        raise NotImplementedError("save() supports neither the format before PyTorch 1.6 nor pickle protocols below 2")
    with contextlib.ExitStack() as stack:
        target = stack.enter_context(replacing(f)) if isinstance(f, str | os.PathLike) else f
        if _name(f).lower().endswith(".safetensors"):
            safetensors_file.write(obj, target)
        else:
            file = stack.enter_context(target.open("wb")) if isinstance(target, Path) else target
            writer.write(obj, file, pickle_protocol)


def load(
    f: File,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Reads what `save` or PyTorch wrote, onto the CPU. It accepts only tensors and plain data.

    `weights_only=False` accepts any object, and lets the file run any code: use it only on files that you trust.
    """
    encoding = pickle_load_args.pop("encoding", "utf-8")
    refuse("load", pickle_module=pickle_module not in (None, pickle), **pickle_load_args)
    for place in map_location.values() if isinstance(map_location, dict) else [map_location]:
        place = place(empty(0), "cpu") if callable(place) else place  # a function gets a storage and where it was
        require_cpu(place.device if is_tensor(place) else place)
    if isinstance(f, io.TextIOBase) or not (isinstance(f, str | os.PathLike) or hasattr(f, "read")):
        raise TypeError(f"load() expects a path or a file opened with 'rb', got a {type(f).__name__}")
    with open(f, "rb") if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as file:
        name = _name(f) or "the checkpoint"
        if hasattr(file, "seekable") and not file.seekable():  # a pipe or a download
            file = io.BytesIO(file.read())
        try:
            return reader.read(file, weights_only is not None and not weights_only, encoding)
        except DamagedFile as error:
            raise RuntimeError(f"can't load {name}: {error}") from error.__cause__
        except pickle.UnpicklingError as error:
            raise pickle.UnpicklingError(f"can't load {name}: {error}") from None


def _name(f: File) -> str:
    name = f if isinstance(f, str | os.PathLike) else getattr(f, "name", "")
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else ""
