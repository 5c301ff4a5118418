"""What a module's own machinery reads as it runs, for `compile` to guard."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .stateless import Stateless

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_hooks")


class Anatomy(NamedTuple):
    looked_up: set[str]  # the attributes that are read by a computed name
    children: Mapping[str, None]  # live, and in order
    empty_hooks: list[str]  # the attributes that are tables of hooks, and empty
    bookkeeping: str  # the attribute that says no more than the above


def anatomy(module: Any) -> Anatomy:
    settings = module._tg_settings if issubclass(type(module), Stateless) else ()
    empty = [name for name in _HOOKS if not vars(module).get(name, True)]
    return Anatomy(set(settings).union(*module._tg_names.values()), module._tg_names["module"], empty, "_tg_names")
