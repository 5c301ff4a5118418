"""Restoring a module's attributes, from a copy or from a pickle of any release."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...core.hooks import RemovableHandle
from .hooks import BackwardHook

_RENAMED = {"_names": "_tg_names", "_non_persistent": "_non_persistent_buffers_set", "_settings": "_tg_settings"}


def restoring(setstate: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """Wraps each class's `__setstate__`, because one may fill `__dict__` without calling `super()`."""

    @functools.wraps(setstate)
    def restore(module: Any, state: Any) -> None:
        setstate(module, _upgraded(module, state) if type(state) is dict else state)
        attributes = _upgraded(module, vars(module))
        if "_tg_names" in attributes:  # a shallow copy's members are its own
            attributes["_tg_names"] = {kind: dict(names) for kind, names in attributes["_tg_names"].items()}
            attributes["_non_persistent_buffers_set"] = set(attributes["_non_persistent_buffers_set"])

    return restore


def _upgraded(module: Any, state: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 had other names, and kept the backward hooks among the forward ones."""
    if "_non_persistent" not in state or "_tg_names" in state:
        return state
    for old, new in _RENAMED.items():
        if old in state and (old != "_settings" or hasattr(type(module), new)):
            state[new] = state.pop(old)
    forward, backward = state["_forward_hooks"], state.setdefault("_backward_hooks", {})
    for key in [key for key, (hook, *_) in forward.items() if isinstance(hook, BackwardHook)]:
        backward[key] = forward.pop(key)[0].hook
    for handle in state.values():
        if isinstance(handle, RemovableHandle) and vars(handle).get("_key") in backward:
            handle._hooks = backward
    return state
