"""Choosing what a drawing holds: which vertices share a node, the box of each node, and the arrows between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from .folding import Outline, Span
from .graph import Vertex


@dataclass(eq=False, slots=True)
class Figure:
    """One node of the drawing. It stands for several vertices in a folded block or a cut."""

    kind: str  # that of its vertices, or "cut", or "junction" for a point with no vertex
    box: Span | None
    members: list[Vertex] = field(default_factory=list)

    @property
    def index(self) -> int:
        """The place of its first op in the order of running; -1 if it is no op."""
        return self.members[0].index if self.kind in ("op", "module") else -1


class Arrow(NamedTuple):
    source: Figure
    target: Figure
    position: int = 0  # among the operands of the target
    role: str = ""
    loop: Span | None = None  # the folded block, if this leads on to its next turn
    via: tuple[str, ...] = ()


class Picture(NamedTuple):
    figures: list[Figure]
    arrows: list[Arrow]


def _enclosing(box: Span | None, index: int) -> Span | None:
    while box is not None and not box.start <= index < box.stop:
        box = box.parent
    return box


def compose(ops: list[Vertex], ends: list[Vertex], fold: bool, max_nodes: int | None) -> Picture:
    outline = Outline(ops, fold)
    by_place: dict[Hashable, Figure] = {}
    figure_of: dict[Vertex, Figure] = {}

    def place(vertex: Vertex, where: Hashable, box: Span | None) -> None:
        key = where, vertex.kind, vertex.shape
        if key not in by_place:
            by_place[key] = Figure(vertex.kind, box)
        figure_of[vertex] = by_place[key]
        by_place[key].members.append(vertex)

    for op, drawn_as in zip(ops, outline.drawn_as):
        box = outline.spans[drawn_as].parent
        for position, edge in enumerate(op.edges):
            leaf = edge.source
            if leaf not in figure_of:
                place(leaf, (drawn_as, position), None if leaf.kind == "input" else box)
            elif leaf.index < 0:  # a leaf that several ops use lies in the box that holds them all
                figure_of[leaf].box = _enclosing(figure_of[leaf].box, op.index)
        place(op, drawn_as, box)
    for end in ends:
        for edge in end.edges:
            if edge.source not in figure_of:
                place(edge.source, edge.source, None)
        result = figure_of[end.edges[0].source] if end.edges else None
        place(end, result if result and len(result.members) > 1 else end, None)

    figures = list(by_place.values())
    if max_nodes is not None and len(figures) > max_nodes:
        head = (max_nodes - 1) // 2
        hidden = slice(head, len(figures) - (max_nodes - 1 - head))
        cut = Figure("cut", None, [member for figure in figures[hidden] for member in figure.members])
        figure_of |= dict.fromkeys(cut.members, cut)
        figures[hidden] = [cut]

    arrows: dict[Arrow, None] = {}
    for vertex in ops + ends:
        target = figure_of[vertex]
        for position, edge in enumerate(vertex.edges):
            source = figure_of[edge.source]
            if "cut" not in (source.kind, target.kind):
                loop = edge.carried_in and _drawn_box(edge.carried_in, outline)
                arrows[Arrow(source, target, position, edge.role, loop, edge.via)] = None
            elif source is not target:
                arrows[Arrow(source, target)] = None
    return _with_junctions(Picture(figures, _bundled(arrows)))


def _bundled(arrows: Iterable[Arrow]) -> list[Arrow]:
    """Many arrows between two figures become one, as when `stack` takes the result of every turn."""
    between: dict[Hashable, list[Arrow]] = defaultdict(list)
    for arrow in arrows:
        between[arrow.source, arrow.target, arrow.loop].append(arrow)
    for bundle in between.values():
        if len(bundle) > 3:
            bundle[:] = [bundle[0]._replace(role=bundle[0].role and f"{bundle[0].role} … {bundle[-1].role}")]
    return [arrow for bundle in between.values() for arrow in bundle]


def _drawn_box(box: Span, outline: Outline) -> Span | None:
    """The folded block that is drawn for `box`, which may itself lie in a later turn of an outer one."""
    drawn = outline.spans[outline.drawn_as[box.start]].parent
    while drawn is not None and drawn.likeness != box.likeness:
        drawn = drawn.parent
    return drawn


def _with_junctions(picture: Picture) -> Picture:
    """Where several ops read what a turn hands on, as in a residual block, it enters the block at one point."""
    entries: dict[tuple[Figure, int], list[Arrow]] = defaultdict(list)
    handed_on: dict[Span | None, set[Figure]] = defaultdict(set)
    for arrow in picture.arrows:
        entries[arrow.target, arrow.position].append(arrow)
        handed_on[arrow.loop].add(arrow.source)
    readers: dict[tuple[tuple[Figure, Span | None], ...], list[Arrow]] = defaultdict(list)
    for arrows in entries.values():
        if len(arrows) == 2 and arrows[0].loop is None and arrows[1].loop is not None:  # the first turn, and the rest
            readers[tuple((arrow.source, arrow.loop) for arrow in arrows)].append(arrows[0])
    for ((first, _), (later, loop)), arrows in readers.items():
        if len(arrows) > 1:
            junction = Figure("junction", _enclosing(arrows[0].target.box, arrows[-1].target.index))
            picture.figures.append(junction)
            for arrow in arrows:
                entries[arrow.target, arrow.position] = [arrow._replace(source=junction)]
            entries[junction, 0] = [Arrow(first, junction)]
            # A block that hands on one tensor needs no arrow back: it would only run beside the skip.
            if len(handed_on[loop]) > 1:
                entries[junction, 0].append(Arrow(later, junction, loop=loop))
    return Picture(picture.figures, [arrow for arrows in entries.values() for arrow in arrows])
