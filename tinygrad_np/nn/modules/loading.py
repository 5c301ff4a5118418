"""Loading a state dict into a module: all of it, or nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._tensor import Tensor
from ..parameter import Parameter
from .members import dotted

if TYPE_CHECKING:
    from .module import Module


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not (self.missing_keys or self.unexpected_keys):
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def load_state(model: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, got {type(state)}.")
    slots = {
        dotted(path, name): (module, name, tensor)
        for path, module in model.named_modules(remove_duplicate=False)
        for name, tensor in module._own_state().items()
    }
    keys = IncompatibleKeys([key for key in slots if key not in state], [key for key in state if key not in slots])
    problems = [
        f"{what} key(s) in state_dict: {', '.join(map(repr, found))}."
        for what, found in zip(("Missing", "Unexpected"), keys)
        if found and strict
    ]
    given = [(key, state[key], *slot) for key, slot in slots.items() if key in state]
    for key, value, _, _, tensor in given:
        if not isinstance(value, Tensor):
            problems.append(f"expected a Tensor for {key}, got {type(value).__name__}.")
        elif value.shape != tensor.shape:
            problems.append(f"size mismatch for {key}: the checkpoint has {value.shape}, the model {tensor.shape}.")
    if problems:
        raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(model).__name__}:", *problems]))
    for _, value, module, name, tensor in given:
        if assign:
            setattr(module, name, Parameter(value, tensor.requires_grad) if isinstance(tensor, Parameter) else value)
        else:
            tensor.copy_(value)
    return keys
