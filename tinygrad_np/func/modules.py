"""Modules as functions of their parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._tensor import Tensor
from ..core import is_tensor
from ..nn import Module
from ..ops.movement.shape import stack

State = dict[str, Tensor]


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls `module` with the given tensors in place of its parameters and buffers of those names."""
    dicts = parameter_and_buffer_dicts
    names = [name for each in ([dicts] if isinstance(dicts, Mapping) else dicts) for name in each]
    new = dict(dicts) if isinstance(dicts, Mapping) else {name: x for each in dicts for name, x in each.items()}
    if len(new) < len(names):
        raise ValueError(f"{sorted({x for x in names if names.count(x) > 1})} appeared in several dictionaries")
    if wrong := [name for name, each in new.items() if not (each is None or is_tensor(each))]:
        raise TypeError(f"functional_call() expects tensors, but got something else for {wrong}")
    old: State = dict(module.named_parameters(remove_duplicate=False))
    old |= module.named_buffers(remove_duplicate=False)
    if tie_weights:
        tied = {old[name]: each for name, each in new.items() if name in old}
        if clashing := [name for name, each in new.items() if name in old and tied[old[name]] is not each]:
            raise ValueError(f"functional_call() got several values for the tied {clashing}; see tie_weights")
        new |= {name: tied[each] for name, each in old.items() if each in tied}
    if strict and new.keys() != old.keys():
        missing, unexpected = sorted(old.keys() - new.keys()), sorted(new.keys() - old.keys())
        raise RuntimeError(f"Missing key(s): {missing}. Unexpected key(s): {unexpected}.")

    places = [(vars(module.get_submodule(name.rpartition(".")[0])), name.rpartition(".")[2]) for name in new]
    before = [{key: held[key]} if key in held else {} for held, key in places]
    try:
        for (held, key), each in zip(places, new.values()):
            held[key] = each
        return module(*(args if isinstance(args, tuple) else () if args is None else (args,)), **(kwargs or {}))
    finally:
        for (held, key), entry in zip(places, before):
            held.update(entry) if entry else held.pop(key, None)


def stack_module_state(models: Sequence[Module]) -> tuple[State, State]:
    """The parameters and the buffers of like models, stacked as new leaves, for `vmap` over an ensemble."""
    if len({(type(each), each.training) for each in models}) != 1:
        raise RuntimeError("stack_module_state() expects one or more models, all of one class and in one mode")

    def stacked(states: list[State]) -> State:
        for name in states[0]:
            if len({each[name].requires_grad for each in states}) > 1:
                raise RuntimeError(f"expected {name} to have the same requires_grad in each model")
        return {
            name: stack([each[name].detach() for each in states]).requires_grad_(first.requires_grad)
            for name, first in states[0].items()
        }

    return stacked([dict(each.named_parameters()) for each in models]), stacked(
        [dict(each.named_buffers()) for each in models]
    )
