"""Registering callbacks so that they can be removed again."""

from __future__ import annotations

from typing import Any, Self


class RemovableHandle:
    """Adds `hook` to `hooks`, until `remove()` is called or a `with` block on the handle ends."""

    def __init__(self, hooks: dict[object, Any], hook: Any, prepend: bool = False) -> None:
        self._hooks, self._key = hooks, object()
        later = dict(hooks) if prepend else {}
        for key in later:
            del hooks[key]
        hooks.update({self._key: hook, **later})

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
