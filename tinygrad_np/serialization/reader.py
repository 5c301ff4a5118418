"""Tells a file's format by its content, and turns the names in its pickle into our objects."""

from __future__ import annotations

import functools
import io
import pickle
from collections.abc import Callable
from typing import IO, Any

from .._tensor import Size, Tensor
from ..core import devices, dtypes
from ..nn.parameter import Parameter
from . import allowlist, formats, plain_pickle, safetensors_file
from .diagnosis import DamagedFile, blaming_the_file, not_a_checkpoint
from .plain_pickle import PLAIN_TYPES, expect
from .storages import DTYPES, STORAGE_CLASSES, UNTYPED_STORAGE, Storage

_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


def read(file: IO[bytes], trusted: bool, encoding: str) -> Any:
    """`encoding` is that of the text in a file from Python 2."""
    position, start = file.tell(), file.read(512)
    file.seek(position)
    unpickle = functools.partial(_unpickle_anything if trusted else _unpickle_plain, encoding=encoding)
    if start.startswith(b"PK\x03\x04"):
        return formats.read_zip(file, unpickle)
    if _LEGACY_MAGIC in start[:32]:
        return formats.read_legacy(file, unpickle)
    if start[4:9] == b"\0\0\0\0{":  # the length of a header, and then JSON
        return safetensors_file.read(file)
    raise not_a_checkpoint(start, position)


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


class _Version(str):
    """`torch.__version__`, which loads as plain text. Pickle insists on a class here."""

    def __new__(cls, text: Any) -> Any:
        return expect(text, str)


# What stands in for each of PyTorch's names. A storage class only says what the storage holds.
_TORCH_NAMES: dict[str, Callable[..., Any] | dtypes.dtype | None] = {
    "torch._utils._rebuild_tensor": lambda *layout: _tensor_v2(*layout, False, None),  # type: ignore[call-arg]
    "torch._utils._rebuild_tensor_v2": _tensor_v2,
    "torch._utils._rebuild_tensor_v3": _tensor_v3,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch.nn.parameter.Parameter": lambda data, requires_grad=True: _parameter(data, requires_grad, None),
    "torch._tensor._rebuild_from_type_v2": _tensor_of_type,
    "torch.Tensor": None,  # the class itself would allocate whatever a file calls it with
    "torch.Size": lambda sizes: Size(expect(each, int) for each in expect(sizes, tuple)),
    "torch.device": lambda kind, index=None: devices.device(expect(kind, str), expect(index, int, type(None))),
    "torch.torch_version.TorchVersion": _Version,
    "torch.bfloat16": dtypes.bfloat16,
    "torch.BFloat16Storage": dtypes.bfloat16,
    UNTYPED_STORAGE: dtypes.uint8,
    **{name: dtypes.from_numpy_dtype(dtype) for dtype, name in STORAGE_CLASSES.items()},
    **{f"torch.{each.name}": each for each in DTYPES},
}


def _find_in_torch(name: str) -> Any:
    if name not in _TORCH_NAMES:
        has_state = name.startswith(("torch.nn.", "torch.optim."))
        advice = "save its state_dict()" if has_state else "save plain data and dense float32 tensors"
        raise pickle.UnpicklingError(f"it holds a {name}, which only PyTorch can load; there, {advice} instead")
    return _TORCH_NAMES[name]


def _find_plain(allowed: dict[str, Any], module: str, attribute: str) -> Any:
    name = f"{'builtins' if module == '__builtin__' else module}.{attribute}"
    if name.startswith("torch."):
        return _find_in_torch(name)
    if name not in PLAIN_TYPES:
        if name in allowed:
            return allowed[name]
        raise pickle.UnpicklingError(
            f"it holds a {name}, which is neither a tensor nor plain data. If you trust the file, pass "
            "weights_only=False, which lets it run any code, or allow this one name with serialization.add_safe_globals"
        )
    return PLAIN_TYPES[name]


@blaming_the_file()
def _unpickle_plain(pickled: bytes, storage: Callable[[Any], Any], encoding: str) -> Any:
    allowed = allowlist.by_name()
    return plain_pickle.loads(pickled, functools.partial(_find_plain, allowed), storage, encoding, [*allowed.values()])


def _unpickle_anything(pickled: bytes, storage: Callable[[Any], Any], encoding: str) -> Any:
    """The errors of the objects' own code, such as a missing class, stay as they are."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, attribute: str) -> Any:
            name = f"{module}.{attribute}"
            return _find_in_torch(name) if name.startswith("torch.") else super().find_class(module, attribute)

        def persistent_load(self, reference: Any) -> Any:
            return storage(reference)

    return Unpickler(io.BytesIO(pickled), encoding=encoding).load()
