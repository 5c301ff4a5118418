"""What layers share. These are functions, so that they take no name from a subclass."""

from __future__ import annotations

from typing import Any

from ...core import dtypes
from ...core.devices import Device
from ...ops.creation import zeros
from ..parameter import Parameter
from .module import Module


def add_parameter(
    module: Module, name: str, shape: Any, device: Device, dtype: dtypes.dtype | None, wanted: bool = True
) -> None:
    module.register_parameter(name, Parameter(zeros(shape, device=device, dtype=dtype)) if wanted else None)


def describe(module: Module, *attributes: str) -> str:
    return ", ".join(f"{name}={getattr(module, name)!r}" for name in attributes)


def changed(module: Module, **defaults: Any) -> list[str]:
    """The settings that differ from their defaults, as text."""
    found = {name: getattr(module, name, usual) for name, usual in defaults.items()}
    return [f"{name}={value}" for name, value in found.items() if value != defaults[name]]
