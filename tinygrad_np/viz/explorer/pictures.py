"""Drawing a group's picture with Graphviz: blank for the page to fill in, or as it is at one step, for a slide."""

from __future__ import annotations

import textwrap

from ..labels import GREY, font, table
from ..render import Drawing
from ..style import LOOKS
from .outline import Item
from .story import Flow, Step, Story, shape_of

FORWARD, BACKWARD, INK = "#1d5fbf", "#c2410c", "#101828"
BLANK = "·"
_LONGEST_NAME, _MOST_FLOWS, _MOST_RULE_LINES = 36, 4, 10
_TANGLED = 150  # arrows, past which a careful layout takes seconds


def slots(item: Item) -> list[str]:
    """The rows of numbers on a card. The page finds them as its last pieces of text."""
    if item.vertex.shape is None or item.kind == "range":  # a plain number, or a run of ops with no one result
        return []
    return ["value", "grad"] if item.vertex.grad else ["value"]


def _short(name: str, scope: str) -> str:
    name = name.removeprefix(f"{scope}.") if scope else name
    return name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :]


def _row(content: str) -> str:
    return f'<td align="left">{content}</td>'


def _cell(content: str, width: int) -> str:
    return f'<td align="left" fixedsize="true" width="{width}" height="17">{content}</td>'


def _with(attributes: str, table: str) -> str:
    return table.replace("<table", f"<table {attributes}", 1)


def _card(item: Item, group: Item, numbers: tuple[str, str]) -> str:
    name, title = _short(item.name, group.scope), _short(item.title, group.scope if item.is_leaf else "")
    if not slots(item):
        return f"<{font(title, 12, INK)}>"
    if item.parts:
        title, notes = name or title, [name and title, f"{shape_of(item.vertex)}  {item.ops:,} ops inside".strip()]
    else:
        title = f"{name} = {title}" if name else title
        layer = item.layer if item.parent is group else ""  # a neighbour's would set the pictures of like blocks apart
        notes = [_short(layer, group.scope), shape_of(item.vertex), _short(item.vertex.detail, "")]
    width, rows = 80 if item.vertex.shape else 60, []  # fixed, so that no number moves the layout
    for slot, text, colour in zip(slots(item), numbers, (FORWARD, BACKWARD)):
        shown = font(text or BLANK, min(11, int((width - 3) / (0.7 * len(text or BLANK)))), colour)
        rows.append(_cell(font(slot), 32) + _cell(shown, width))
    heading = [font(title, 12, INK, True), *(font(note) for note in notes if note)]
    size = f'align="left" fixedsize="true" width="{width + 32}" height="{17 * len(rows)}"'
    block = f'<td cellpadding="0">{_with(size, table(rows))}</td>'
    return f"<{table([*map(_row, heading), block])}>"


def _look(item: Item, group: Item) -> dict[str, str]:
    if not item.is_leaf and item.parent is not group:  # a neighbour from another picture
        return {"style": "filled,rounded,dashed", "fillcolor": "#f8fafc", "color": "#98a2b0"}
    if item.parts:
        return {"shape": "box3d", "style": "filled", "fillcolor": "#e9e7fb", "color": "#6558c0", "margin": "0.14,0.1"}
    look = LOOKS[item.kind]
    return {"style": "filled,rounded", "fillcolor": look["fillcolor"], "color": look["color"]}


def _lit_arrows(step: Step, group: Item) -> set[tuple[Item | None, Item | None]]:
    sources = step.sources or [flow.target for flow in step.flows]
    return {(group.card_for(source), group.card_for(step.item)) for source in sources} if step.item else set()


def picture(group: Item, rankdir: str, story: Story | None = None, at: int = 0) -> Drawing:
    """The cards and arrows have their positions in `group` as ids. With a `story`, it shows step `at` of that."""
    dot = Drawing(
        graph_attr={"rankdir": rankdir, "fontname": "Helvetica", "ranksep": "0.42", "nodesep": "0.25", "pad": "0.2"},
        node_attr={"fontname": "Helvetica", "shape": "box", "margin": "0.1,0.05", "width": "0.3", "height": "0.3"},
        edge_attr={"fontname": "Helvetica", "color": "#8b95a5", "arrowsize": "0.7"},
    )
    step = story.steps[at] if story else Step("", None, "", "")
    colour, lit = FORWARD if step.phase == "forward" else BACKWARD, _lit_arrows(step, group)
    ids = {item: f"c{place}" for place, item in enumerate(group.cards)}
    for item, name in ids.items():
        look = _look(item, group) | ({"color": colour, "penwidth": "3"} if item is step.item else {})
        dot.node(name, _card(item, group, story.numbers_at(item.vertex, at) if story else ("", "")), id=name, **look)
    for place, ((source, target), role) in enumerate(group.arrows.items()):
        look = {"weight": "1" if source.kind in ("parameter", "constant") else "4"}
        if role and source.title.rpartition(".")[2] != role:
            look["label"] = f"<{font(role)}>"
        if (source, target) in lit:
            look |= {"color": colour, "penwidth": "2.5", "dir": "back" if step.flows else "forward"}
        dot.edge(ids[source], ids[target], id=f"a{place}", **look)
    if len(group.arrows) > _TANGLED:
        dot.attr(nslimit="0.1", mclimit="0.1", splines="line")
    if story:
        dot.attr(label=_caption(story, at, colour), labelloc="b", labeljust="l")
    return dot


def _flow_lines(flow: Flow) -> list[str]:
    rule = flow.rule.splitlines()
    rule[_MOST_RULE_LINES:] = ["…"] * (len(rule) > _MOST_RULE_LINES)
    lines = [font(flow.heading, 13, INK, True)]
    lines += [f'<font face="Courier">{font(line, 12, INK)}</font>' for line in rule if line.strip()]
    if len(rule) == 1:
        lines[-1] = font("rule  ", 12) + lines[-1]
    lines.append(font(flow.where and f"where {flow.where}", 12))
    product = "upstream {} × local {} = {}".format(*flow.factors) if flow.factors else flow.amount
    return [*lines, font(product, 13, BACKWARD, True), font(flow.total and f"sum so far: {flow.total}", 13, BACKWARD)]


def _caption(story: Story, at: int, colour: str) -> str:
    step = story.steps[at]
    place = f"{step.phase}, step {at} of {len(story.steps) - 1}"
    scope = step.item.parent.scope if step.item and step.item.parent else ""
    rows = [_row(font(f"{place}, in {scope}" if scope else place, 11, GREY)), _row(font(step.title, 16, colour, True))]
    rows += [_row(font(line, 13, INK)) for line in textwrap.wrap(step.text, 100)]
    cells = [
        f'<td valign="top" border="1" color="#d0d5dd" cellpadding="6">{table([_row(x) for x in lines if x])}</td>'
        for lines in map(_flow_lines, step.flows[:_MOST_FLOWS])
    ]
    if more := step.flows[_MOST_FLOWS:]:
        cells.append(f"<td>{font(f'and {len(more):,} more', 12)}</td>")
    if cells:
        rows.append(_row(_with('align="left"', table(["".join(cells)], 4))))
    # At least this tall, so that the graph stays in its place from slide to slide.
    frame = [f'<td valign="top" align="left" height="190">{table(rows)}</td>']
    return f"<{table(frame)}>"
