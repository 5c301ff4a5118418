"""A Module's parameters, buffers or children as a dict, and their full names."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import Any


def dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Members(MutableMapping[str, Any]):
    """A live view of some of a module's attributes. They are plain attributes, so reading one costs nothing extra."""

    def __init__(self, attributes: dict[str, Any], names: dict[str, None]) -> None:
        self._attributes, self._names = attributes, names

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._attributes[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._names[name], self._attributes[name] = None, value

    def __delitem__(self, name: str) -> None:
        del self._names[name], self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
