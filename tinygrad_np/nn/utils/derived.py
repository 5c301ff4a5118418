"""A weight that a forward pre-hook computes from other parameters, before each call."""

from __future__ import annotations

from typing import Any, TypeVar

from ..._tensor import Tensor
from ..modules.module import Module
from ..parameter import Parameter, UninitializedParameter

Layer = TypeVar("Layer", bound=Module)


class DerivedWeight:
    name: str
    parts: tuple[str, ...]  # what the module holds in the weight's place, as suffixes of `name`

    def compute_weight(self, module: Module) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    def read_parts(self, module: Module) -> list[Tensor]:
        return [getattr(module, self.name + suffix) for suffix in self.parts]

    @classmethod
    def keys_in(cls, module: Module, name: str) -> list[object]:
        return [key for key, hook in module._forward_pre_hooks.items() if isinstance(hook, cls) and hook.name == name]

    @classmethod
    def original(cls, module: Module, name: str) -> Parameter:
        """The parameter that is to be replaced."""
        if cls.keys_in(module, name):
            raise RuntimeError(f"Cannot register two {cls.__name__} hooks on the same parameter {name}")
        weight: Parameter = module._parameters[name]
        if weight is None or isinstance(weight, UninitializedParameter):
            raise ValueError(f"{cls.__name__} needs a parameter with values, but {name} is {weight}")
        return weight

    @classmethod
    def remove_from(cls, module: Module, name: str) -> None:
        """Makes the weight's present value an ordinary parameter."""
        if not (keys := cls.keys_in(module, name)):
            raise ValueError(f"{cls.__name__} of {name!r} not found in {module}")
        hook = module._forward_pre_hooks.pop(keys[0])
        setattr(module, name, Parameter(hook.compute_weight(module).detach()))
        for suffix in cls.parts:
            delattr(module, name + suffix)
