"""Writing a picture as DOT, with the look of each kind of node, box and arrow."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from .folding import Span
from .graph import NOT_WATCHED
from .labels import GREY, box_label, faults, figure_label, font, table
from .picture import Figure, Picture
from .render import Drawing
from .statistics import COLOURS

_FONT, _LOOP = "Helvetica", "#0b7a75"
_TANGLED = 4000  # past this total length of the arrows, in figures, a careful layout takes minutes
LOOKS = {  # kinds differ in outline too, for print in grey
    "input": {"shape": "box", "style": "filled,bold", "fillcolor": "#fff3c4", "color": "#c79a00"},
    "parameter": {"shape": "note", "style": "filled", "fillcolor": "#dcebfb", "color": "#4a86c5"},
    "constant": {"shape": "box", "style": "filled,dashed", "fillcolor": "#f3f4f6", "color": "#98a2b0"},
    "op": {"shape": "box", "style": "filled,rounded", "fillcolor": "#ffffff", "color": "#475467"},
    "module": {"shape": "box3d", "style": "filled", "fillcolor": "#eef2f7", "color": "#475467", "margin": "0.14,0.09"},
    "output": {"shape": "box", "style": "filled", "fillcolor": "#d8f3dc", "color": "#2d8a4e", "peripheries": "2"},
    "saved": {"shape": "box", "style": "filled,diagonals", "fillcolor": "#ffe3c7", "color": "#d97706"},
    "error": {"shape": "box", "style": "filled,bold", "fillcolor": "#fde3e1", "color": COLOURS["NaN"]},
    "cut": {"shape": "box", "style": "filled,dashed,bold", "fillcolor": "#ffffff", "color": "#475467"},
    "junction": {"shape": "point", "width": "0.09", "height": "0.09", "color": "#475467"},
}
_BESIDE = "parameter", "constant", "saved"
_MODULE_FILLS = "#fafbfc", "#f0f3f7"  # by turns, from one depth to the next


def _legend(figures: list[Figure]) -> str:
    kinds = {figure.kind for figure in figures} - {"cut", "junction"}
    keys = "".join(
        f'<td border="1" color="{look["color"]}" bgcolor="{look["fillcolor"]}">{font(f" {kind} ")}</td>'
        for kind, look in LOOKS.items()
        if kind in kinds
    )
    rows = [f"<td>{table([keys], 4)}</td>"] if keys else []
    if any(NOT_WATCHED in (member.value, member.grad) for figure in figures for member in figure.members):
        rows.append(f"<td>{font('To see every number, run the forward pass inside `with viz.watch():`')}</td>")
    return f"<{table(rows)}>" if rows else ""


def _box_attributes(box: Span, inside: Figure) -> dict[str, str]:
    if box.depth is None:
        look = {"style": "rounded,dashed", "color": _LOOP, "penwidth": "1.5"}
    else:
        look = {
            "style": "rounded,filled",
            "color": "#c5ccd6",
            "fillcolor": _MODULE_FILLS[box.depth % 2],
            "penwidth": "1",
        }
    return {"label": box_label(box, inside), "labelloc": "t", "labeljust": "l", **look}


def _arrows(picture: Picture, beside: bool) -> Iterator[tuple[Figure, Figure, dict[str, str]]]:
    """With `beside`, an op's own weights and constants go to its left and right, so that layers stack in a column."""
    uses = Counter(source for source, *_ in picture.arrows)
    neighbours: Counter[Figure] = Counter()
    continued: set[Figure] = set()
    for source, target, _, role, loop, via in picture.arrows:
        if source.members and source.members[0].title.rpartition(".")[2] == role:
            role = ""  # its name says so already
        lines = [font(f" {each} ") for each in (role, ", ".join(via[:-1]), *via[-1:]) if each]
        look = {"label": f"<{'<br/>'.join(lines)}>"} if lines else {}
        is_own = source.kind in _BESIDE and uses[source] == 1 and source.box is target.box
        if loop:
            text = f" next turn, {role} " if role else " next turn "
            look = {"label": f"<{font(text, 9, _LOOP)}>", "style": "dashed", "color": _LOOP}
            if target.index < source.index:  # written along the flow, so that the layout keeps the order of the ops
                source, target, look["dir"] = target, source, "back"
        elif beside and is_own and not lines and neighbours[target] < 2:
            neighbours[target] += 1
            look["minlen"] = "0"
            if neighbours[target] == 2:  # within a rank, the tail goes on the left
                source, target, look["dir"] = target, source, "back"
        elif source not in continued and source.kind not in _BESIDE:
            continued.add(source)
            look["weight"] = "20"  # keeps the main line straight
        if target.kind == "error":
            look["color"] = COLOURS["NaN"]
        yield source, target, look


def check_rankdir(rankdir: str) -> None:
    if rankdir not in ("TB", "LR", "BT", "RL"):
        raise ValueError(f'rankdir must be "TB", "LR", "BT" or "RL", got {rankdir!r}')


def to_dot(picture: Picture, rankdir: str) -> Drawing:
    dot = Drawing(
        graph_attr={"rankdir": rankdir, "fontname": _FONT, "ranksep": "0.28", "nodesep": "0.3", "pad": "0.15"},
        node_attr={"fontname": _FONT, "margin": "0.1,0.04", "width": "0.3", "height": "0.25"},
        edge_attr={"fontname": _FONT, "fontsize": "9", "color": GREY, "fontcolor": GREY, "arrowsize": "0.6"},
    )
    ids = {figure: f"n{number}" for number, figure in enumerate(picture.figures)}
    contents: dict[Span | None, list[Span | Figure]] = defaultdict(list)
    first_op: dict[Span, Figure] = {}
    for figure in picture.figures:
        box = figure.box if figure.index >= 0 else None
        while box is not None and box not in first_op:
            first_op[box] = figure
            contents[box.parent].append(box)
            box = box.parent
    for figure in picture.figures:
        contents[figure.box if figure.box in first_op else None].append(figure)

    stack: list[Span | Figure | None] = [*reversed(contents[None])]  # None closes a box
    while stack:
        item = stack.pop()
        if item is None:
            dot.body.append("\t}\n")
        elif isinstance(item, Span):
            dot.body.append(f"\tsubgraph cluster_{len(dot.body)} {{\n")
            dot.attr(**_box_attributes(item, first_op[item]))
            stack += [None, *reversed(contents[item])]
        else:
            look = dict(LOOKS[item.kind])
            if fault := next(iter(faults(item.members)), None):
                look |= {"color": COLOURS[fault], "penwidth": "2"}
            dot.node(ids[item], figure_label(item) if item.members else "", **look)

    upright = rankdir in ("TB", "BT")
    for source, target, look in _arrows(picture, beside=upright):
        if "label" in look and first_op and not upright:  # sideways, Graphviz can lose edges among labels and boxes
            look["xlabel"] = look.pop("label")
        dot.edge(ids[source], ids[target], **look)
    places = {figure: place for place, figure in enumerate(picture.figures)}
    if sum(abs(places[arrow.target] - places[arrow.source]) for arrow in picture.arrows) > _TANGLED:
        dot.attr(nslimit="0.1", mclimit="0.1", splines="line")
    dot.attr(label=_legend(picture.figures))
    return dot
