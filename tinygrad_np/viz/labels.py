"""The text in a drawing, as Graphviz's HTML-like labels."""

from __future__ import annotations

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from .folding import Span
from .graph import Vertex
from .picture import Figure
from .statistics import COLOURS, Statistics

GREY = "#5f6b7a"
_MAX_BARS = 30
_LONGEST_TEXT = 1000  # escaped, it stays below the 16,384 bytes at which Graphviz stops reading a token
Row = tuple[str, list[Statistics | str]]  # a heading, and an entry for each member of a figure


def escape(text: str) -> str:
    """Graphviz reads a label as XML, and then replaces backslash sequences such as \\N in it."""
    text = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
    visible = (ascii(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cs", "Cn") else each for each in text)
    return html.escape("".join(visible)).replace("\\", "\\\\").replace("]", "&#93;")


def font(text: str, size: int = 9, colour: str = GREY, bold: bool = False) -> str:
    content = f"<b>{escape(text)}</b>" if bold else escape(text)
    return f'<font point-size="{size}" color="{colour}">{content}</font>' if text else ""


def table(rows: Sequence[str], spacing: int = 0) -> str:
    cells = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="{spacing}" cellpadding="1">{cells}</table>'


def _ranged(texts: Sequence[str]) -> str:
    """One text for many: "blocks.0.fc" to "blocks.9.fc" is "blocks.0…9.fc"."""
    distinct = list(dict.fromkeys(texts))
    if len(distinct) == 1:
        return distinct[0]
    first, last = (re.split(r"(\d+)", text) for text in (distinct[0], distinct[-1]))
    if first[::2] != last[::2] or re.fullmatch(r"[-+.\de]+", distinct[0]) and len(first) > 3:
        return f"{distinct[0]} … {distinct[-1]}"
    return "".join(one if one == other else f"{one}…{other}" for one, other in zip(first, last))


def short_number(value: Any, digits: int = 3) -> str:
    text = f"{value + 0:.{digits}g}" if isinstance(value, float) else str(value)
    return re.sub(r"(?<=\d)e\+?(-?)0*(?=\d)", r"e\1", text)


def _elements(array: Any) -> str:
    rows = array.reshape(-1, array.shape[-1]).tolist() if array.ndim and array.size else [array.ravel().tolist()]
    texts = [", ".join(short_number(each, 4) for each in row) for row in rows]
    return texts[0] if array.ndim == 0 else f"[{'; '.join(texts)}]"


def _cell(content: str, span: int = 1, align: str = "center") -> str:
    return f'<td colspan="{span}" align="{align}">{content}</td>'


def _numbers(rows: list[Row]) -> list[str]:
    """Values and gradients: the elements, or columns of statistics, or for a folded figure the first and the last."""
    lines, has_columns = [], False
    for heading, entries in rows:
        measured = [entry for entry in entries if isinstance(entry, Statistics)]
        if not measured:
            cells = _cell(f"<i>{font(str(entries[0]))}</i>", 3, "right")
        elif len(measured) > 1:
            ends = measured[0], measured[-1]
            scalar = all(end.size == 1 and end.elements is not None for end in ends)
            text = " … ".join(short_number(end.elements.item() if scalar else end.norm) for end in ends)
            cells = _cell(font(text if scalar else f"norm {text}", 10, "black"), 3, "right")
        elif measured[0].elements is not None:
            cells = _cell(font(_elements(np.asarray(measured[0].elements)), 10, "black"), 3, "right")
        else:
            columns = measured[0].mean, measured[0].std, measured[0].norm
            cells = "".join(_cell(font(f"  {short_number(each)}", 10, "black"), 1, "right") for each in columns)
            if not has_columns:
                lines.append(
                    _cell("") + "".join(_cell(font(f"  {each}", 8), 1, "right") for each in ("mean", "std", "norm"))
                )
            has_columns = True
        lines.append(_cell(font(f"{heading} "), 1, "left") + cells)
    return lines


def _bars(members: Sequence[Vertex]) -> list[str]:
    """For a folded figure: a bar for the gradient norm of each turn, on a log scale of at least three decades."""
    measured = [(each.grad.norm, each.fault) for each in members if isinstance(each.grad, Statistics)]
    if len(measured) < 3:
        return []
    shown = [
        measured[at] for at in np.linspace(0, len(measured) - 1, min(len(measured), _MAX_BARS)).round().astype(int)
    ]
    with np.errstate(all="ignore"):
        logs = np.log10([norm for norm, _ in shown])
        finite = logs[np.isfinite(logs)] if np.isfinite(logs).any() else np.zeros(1)
        heights = np.nan_to_num(1 - (finite.max() - logs) / max(np.ptp(finite), 3), nan=1).clip(0, 1)
    bars = (
        f'<td cellpadding="0"><table valign="bottom" border="0" cellspacing="0" cellpadding="0" fixedsize="true" '
        f'width="{min(120 // len(shown), 12)}" height="{round(2 + 26 * height)}" '
        f'bgcolor="{COLOURS.get(fault or "", "#4a86c5")}"><tr><td></td></tr></table></td>'
        for height, (_, fault) in zip(heights.tolist(), shown)
    )
    return [_cell(table(["".join(bars)], 1), 4)]


def _listed(part: Vertex) -> str:
    """A line of a list of parameters."""
    layout = f"  {list(part.shape or ())}{part.detail and ', '}{part.detail}"
    return _cell(font(part.title, 10, COLOURS.get(part.fault or "", "black"), True), 2, "left") + _cell(
        font(layout), 2, "right"
    )


def faults(members: Sequence[Vertex]) -> dict[str, int]:
    """How many of the members have each fault, the worst first."""
    counts = Counter(member.fault for member in members)
    return {fault: counts[fault] for fault in COLOURS if counts[fault]}


def figure_label(figure: Figure) -> str:
    members, first = figure.members, figure.members[0]
    if figure.kind == "cut":
        ops = sum(member.ops for member in members if member.index >= 0)
        hidden = f"{ops:,} ops" if ops else f"{len(members):,} tensors"
        lines = [font(f"… {hidden} not shown …", 11, "black", True), font("raise max_nodes to see more")]
        rows = []
    else:
        title, name, detail = (
            _ranged([getattr(each, part) for each in members]) for part in ("title", "name", "detail")
        )
        lead = name and f"{name}{': ' if figure.kind in ('module', 'error') else ' = '}"
        layout = "" if first.shape is None else f"{first.dtype} {list(first.shape) if first.shape else 'scalar'}"
        lines = [font(lead, 11, "#1f4e8c", figure.kind == "op") + font(title, 11, "black", True), font(layout)]
        colour = COLOURS["NaN"] if figure.kind == "error" else GREY
        lines += [font(each, 9, colour) for each in detail.split("\n")]
        if first.cancelled_by:
            lines.append(font(f"has no effect: {first.cancelled_by} cancels it"))
        parts = {"value": "value", "grad": "grad", "param grad": "weights_grad"}
        found = {heading: [getattr(each, part) for each in members] for heading, part in parts.items()}
        rows = _numbers([(head, list(filter(None, entries))) for head, entries in found.items() if any(entries)])
        rows = [*map(_listed, first.parts), *rows, *_bars(members)]
    for fault, count in faults(members).items():
        text = f"{fault} gradient" + (f" in {count:,} of {len(members):,}" if len(members) > 1 else "")
        rows.append(f'<td colspan="4" bgcolor="{COLOURS[fault]}">{font(text, 9, "white", True)}</td>')
    return f"<{table([_cell(line, 4) for line in lines if line] + rows)}>"


def box_label(box: Span, inside: Figure) -> str:
    """`inside` is the figure of an op in the box. Its members know which calls the box stands for."""
    if box.depth is None:
        return f"<{font(f'× {box.turns:,}', 14, '#0b7a75', True)}>"
    calls = [member.call.path[box.depth] for member in inside.members if member.call]
    name = _ranged([call.name.removeprefix(f"{call.parent.name}.") if call.parent else call.name for call in calls])
    return f"<{font(name and f'{name}: ', 10, '#1f4e8c')}{font(type(calls[0].module).__name__, 10, GREY, True)}>"
