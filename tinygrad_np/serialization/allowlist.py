"""The classes and functions that the user lets `load` call, beside tensors and plain data."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Entry = Callable[..., Any] | tuple[Callable[..., Any], str]  # alone, or with the full name that files give it

_entries: list[Entry] = []


def _named(entry: Entry) -> tuple[str, Any]:
    if isinstance(entry, tuple):
        return entry[1], entry[0]
    if not callable(entry):
        raise TypeError(f"a safe global is a class or a function, or a pair of one and its full name; got {entry!r}")
    return f"{entry.__module__}.{entry.__qualname__}", entry


def by_name() -> dict[str, Any]:
    return dict(map(_named, _entries))


def add_safe_globals(safe_globals: Iterable[Entry]) -> None:
    """Lets files call these classes and functions, with any arguments, without `weights_only=False`."""
    _entries.extend([each for each in safe_globals if _named(each) and each not in _entries])


def get_safe_globals() -> list[Entry]:
    """What has been allowed."""
    return list(_entries)


def clear_safe_globals() -> None:
    """Forgets what has been allowed."""
    _entries.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Entry]) -> Iterator[None]:
    """`add_safe_globals` for the length of a `with` block."""
    added = [each for each in safe_globals if each not in _entries]
    add_safe_globals(added)
    try:
        yield
    finally:
        _entries[:] = [each for each in _entries if each not in added]
