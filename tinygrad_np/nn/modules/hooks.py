"""Calling a module that has hooks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .backward_hooks import BackwardHook, WatchedCall

if TYPE_CHECKING:
    from .module import Module


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    output, failed = None, True
    backward_hooks = [each.hook for each, *_ in module._forward_hooks.values() if isinstance(each, BackwardHook)]
    watched = WatchedCall(module, backward_hooks) if backward_hooks else None
    try:
        for hook, with_kwargs in list(module._forward_pre_hooks.values()):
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
        for hook, with_kwargs, always_call in list(module._forward_hooks.values()):
            if (always_call or not failed) and not isinstance(hook, BackwardHook):
                changed = hook(module, args, kwargs, output) if with_kwargs else hook(module, args, output)
                output = output if changed is None else changed
    return watched.outputs(output) if watched else output
