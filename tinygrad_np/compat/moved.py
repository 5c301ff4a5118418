"""Pickles name the module of each class and function in them. These are the names that release 0.1.0 wrote."""

import importlib
import sys
from types import ModuleType
from typing import Any

from . import hardware

_PACKAGE = __name__.partition(".")[0]
_MOVED = {
    "dtypes": "core.dtypes", "devices": "core.devices", "engine": "core.differentiate", "_methods": "_tensor.methods",
    "printing": "_tensor.printing", "compiler.compiled": "compiler.function.compiled",
    "numpy_interop": "_tensor.numpy_interop", "core.tensor_base": "core.tensor", "autograd.legacy": "compat.legacy",
    "autograd.comparison": "autograd.gradcheck.comparison", "autograd.numerical": "autograd.gradcheck.numerical",
    "compiler.report": "compiler.function.report", "compiler.watch": "compiler.function.report",
    "ops.pointwise": "ops.elementwise.unary", "ops.matrices": "ops.movement.diagonals", "ops.sampling": "ops.random",
    "ops.products": "ops.matmul", "ops.contraction": "ops.matmul",
    "ops.sorting": "ops.sort_search", "ops.searching": "ops.sort_search",
    "nn.modules.backward_hooks": "nn.modules.hooks",
    **{f"ops.{name}": f"ops.elementwise.{name}" for name in ("arithmetic", "comparison", "selection")},
    **{f"ops.{name}": f"ops.reduce.{name}" for name in ("reduction", "cumulative", "normalizers", "statistics")},
    **{f"ops.{name}": f"ops.movement.{name}" for name in ("shape", "rearrange", "indexing", "scattering")},
}  # fmt: skip


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # tools look through `sys.modules`, which must not import anything
            raise AttributeError(name)
        return getattr(importlib.import_module(f"{_PACKAGE}.{_MOVED[self.__name__.partition('.')[2]]}"), name)


class _Obstacle:
    """In the report of a compiled function. It had no remedy between its reason and its place."""

    def __new__(cls, reason: str, place: object) -> Any:
        return importlib.import_module(f"{_PACKAGE}.compiler.function.report").Obstacle(reason, place=place)


def _moved_from_hardware(name: str) -> object:
    if name != "use_deterministic_algorithms":
        raise AttributeError(f"module {hardware.__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_PACKAGE), name)


sys.modules.update({f"{_PACKAGE}.{old}": _Moved(f"{_PACKAGE}.{old}") for old in _MOVED})
vars(sys.modules[f"{_PACKAGE}.compiler.watch"])["Obstacle"] = _Obstacle
vars(hardware)["__getattr__"] = _moved_from_hardware
