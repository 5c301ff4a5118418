"""Calling a module that has hooks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .backward_hooks import WatchedCall

if TYPE_CHECKING:
    from .module import Module


def _entries(hooks: dict[object, Any]) -> list[tuple[Any, ...]]:
    """Each hook with its `with_kwargs` and `always_call`. One with neither is kept bare, as PyTorch keeps it."""
    return [(*each, False)[:3] if type(each) is tuple else (each, False, False) for each in hooks.values()]


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    output, failed = None, True
    watched = WatchedCall(module, list(module._backward_hooks.values())) if module._backward_hooks else None
    try:
        for hook, with_kwargs, _ in _entries(module._forward_pre_hooks):
            changed = hook(module, args, kwargs) if with_kwargs else hook(module, args)
            if changed is None:
                continue
            if with_kwargs:
                args, kwargs = changed
            else:
                args = changed if type(changed) is tuple else (changed,)
        args = watched.inputs(args) if watched else args
        output, failed = module.forward(*args, **kwargs), False
    finally:
        for hook, with_kwargs, always_call in _entries(module._forward_hooks):
            if always_call or not failed:
                changed = hook(module, args, kwargs, output) if with_kwargs else hook(module, args, output)
                output = output if changed is None else changed
    return watched.outputs(output) if watched else output
