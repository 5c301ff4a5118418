"""Tables in plain text."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def format_table(rows: Sequence[Sequence[str]], align: str, footer: Sequence[str] = ()) -> str:
    """The first row is the heading. `align` has a "<" or a ">" for each column."""
    widths = [max(map(_width, column)) for column in zip(*rows)]

    def padded(cell: str, width: int, side: str) -> str:
        return f"{cell:{side}{width - _width(cell) + len(cell)}}"

    heading, *body = ("  ".join(map(padded, row, widths, align)).rstrip() for row in rows)
    rule = "-" * (sum(widths) + 2 * len(widths) - 2)
    return "\n".join([heading, rule, *body, rule, *footer])
