"""Looking things up by name."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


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
