"""Noticing what users' subclasses override, and refusing an override that would be ignored.

The classes that users subclass keep to PyTorch's names, so that no attribute or method of a user's can clash with ours.
What else they need is mangled (`__name`), or begins with `_tg_` if several classes share it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def is_ours(thing: Any) -> bool:
    """Whether a class or a function is this library's."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] == __name__.partition(".")[0]


def overrides(instance: object, base: type, method: str) -> bool:
    """Whether the class of `instance` has another `method` than `base` has."""
    return getattr(type(instance), method, None) is not getattr(base, method, None)


def refuses_overrides(*names: str) -> Callable[[Class], Class]:
    """A class decorator. Defining a subclass that has one of `names`, of its own or from a mixin, then raises."""

    def decorate(base: Any) -> Any:
        own = vars(base).get("__init_subclass__")

        def check(cls: type, /, **kwargs: Any) -> None:
            for name in names:
                if getattr(cls, name, None) is not getattr(base, name, None):
                    raise NotImplementedError(f"{cls.__name__} defines {name}, and overriding that is not supported")
            (own.__get__(None, cls) if own else super(base, cls).__init_subclass__)(**kwargs)

        base.__init_subclass__ = classmethod(check)
        return base

    return decorate
