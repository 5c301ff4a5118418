"""Checks of the names and counts that users pass."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Iterable
from typing import Any


def as_count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")
    return int(value)


def _bare(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").replace(" ", "")


def resolve(what: str, name: object, known: Iterable[str]) -> str:
    """The known spelling of `name`, whatever its case and underscores. The error suggests the nearest."""
    spellings = {_bare(each): each for each in known}
    if isinstance(name, str) and _bare(name) in spellings:
        return spellings[_bare(name)]
    nearest = difflib.get_close_matches(_bare(str(name)), spellings, 1)
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    raise ValueError(f"Unknown {what} {name!r}.{hint} The known ones are: {', '.join(spellings.values())}")
