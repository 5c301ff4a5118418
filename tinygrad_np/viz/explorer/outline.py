"""Sorting a graph into pictures: one for the whole, and one for each module or range of ops that can be opened."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

from ..calls import Call
from ..graph import Vertex

MOST_PARTS = 32  # ops and modules in a picture; more are cut into ranges
RANGE = 16  # of this many at most
FEW = 12  # inputs that are shown beside closed modules, and neighbours from outside that are shown one by one


@dataclass(eq=False)
class Item:
    """A card in a picture: a vertex, or a group of them that opens into a picture of its own."""

    kind: str  # that of a vertex, or "module" or "range"
    title: str
    name: str  # in full; a picture shortens it
    vertex: Vertex  # for a group, its result
    scope: str = ""  # for a group, the name of the module that its parts are in
    layer: str = ""  # for an op that is all its module does, that module's class
    ops: int = 1
    parent: Item | None = None  # for a leaf, the group of the first op that uses it
    parts: list[Item] = field(default_factory=list)
    cards: list[Item] = field(default_factory=list)  # of its picture: the parts, and their neighbours
    arrows: dict[tuple[Item, Item], str] = field(default_factory=dict)  # with their roles

    @property
    def path(self) -> list[Item]:
        """From the whole graph down to this item."""
        return [*self.parent.path, self] if self.parent else [self]

    @property
    def is_leaf(self) -> bool:
        return self.kind in ("input", "parameter", "constant")

    def card_for(self, item: Item) -> Item | None:
        """The card that stands for `item` in this group's picture."""
        return next((each for each in reversed(item.path) if each in self.cards), None)


def _group(kind: str, title: str, name: str, scope: str, parts: list[Item], result: Vertex) -> Item:
    group = Item(kind, title, name, result, scope, ops=sum(part.ops for part in parts))
    while len(parts) > MOST_PARTS:
        size = math.ceil(len(parts) / math.ceil(len(parts) / RANGE))
        runs = (parts[at : at + size] for at in range(0, len(parts), size))
        parts = [_group("range", "", "", scope, run, run[-1].vertex) if run[1:] else run[0] for run in runs]
    group.parts = parts
    for part in parts:
        part.parent = group
    return group


def _parts(ops: list[Item], depth: int) -> list[Item]:
    """`ops`, with the calls of modules at `depth` as groups."""

    def call_of(op: Item) -> Call | None:
        path = op.vertex.call.path if op.vertex.call else ()
        return path[depth] if depth < len(path) else None

    parts: list[Item] = []
    for call, run in itertools.groupby(ops, call_of):
        members = list(run)
        inner = members if call is None else _parts(members, depth + 1)
        if call is None or (depth == 0 and not call.name):  # the model itself is open from the start
            parts += inner
        elif len(inner) == 1:  # a picture of one card isn't worth opening
            if len(members) == 1 and not inner[0].layer:
                inner[0].layer = f"{call.name}: {type(call.module).__name__}"
            parts += inner
        else:
            results = (each.vertex for each in reversed(members) if each.vertex.shape in call.shapes[:1])
            result = next(results, members[-1].vertex)
            parts.append(_group("module", type(call.module).__name__, call.name, call.name, inner, result))
    return parts


class Outline:
    def __init__(self, ops: list[Vertex], ends: list[Vertex]) -> None:
        self.item_of = {each: Item(each.kind, each.title, each.name, each) for each in ops + ends}
        self.ops = [self.item_of[op] for op in ops]
        self.root = _group("module", "graph", "", "", _parts(self.ops, 0), ends[0])
        for end in ends:
            self.item_of[end].parent = self.root
            self.root.parts.append(self.item_of[end])
        for user in ops + ends:
            for leaf in (edge.source for edge in user.edges if edge.source not in self.item_of):
                self.item_of[leaf] = Item(leaf.kind, leaf.title, "", leaf, parent=self.item_of[user].parent)
        self.groups = [self.root]
        for group in self.groups:
            self.groups += (part for part in group.parts if part.parts)
        self.items = self.groups + list(self.item_of.values())
        self._name_ranges()
        self._connect(ops + ends)

    def _name_ranges(self) -> None:
        """By the numbers of their ops, which are those of the forward steps."""
        last = {op.vertex: number for number, op in enumerate(self.ops, 1)}
        for group in self.groups:
            if group.kind == "range":
                end = group
                while end.parts:
                    end = end.parts[-1]
                group.title = f"ops {last[end.vertex] - group.ops + 1:,}–{last[end.vertex]:,}"

    def _connect(self, users: list[Vertex]) -> None:
        """An edge shows in each picture on the way from its source up to the group that holds both ends, and down."""
        few_inputs = sum(item.kind == "input" for item in self.items) <= FEW
        # For each group: the two ends, the role, and the same ends with a whole group for the one that lies outside.
        found: dict[Item, list[tuple[Item, Item, str, Item, Item]]] = {group: [] for group in self.groups}
        for user in users:
            target, down = self.item_of[user], self.item_of[user].path
            for edge in user.edges:
                source = self.item_of[edge.source]
                if source.is_leaf:  # it is drawn wherever it is used
                    shown = list(itertools.pairwise(down))
                    for group, part in shown if source.kind == "input" and few_inputs else shown[-1:]:
                        found[group].append((source, part, edge.role if part is target else "", source, part))
                    continue
                up = source.path
                fork = next(at for at, (one, other) in enumerate(zip(up, down)) if one is not other)
                for group, part in itertools.pairwise(up[fork:]):
                    found[group].append((part, target, "", part, down[fork]))
                for group, part in itertools.pairwise(down[fork - 1 :]):
                    start = up[fork] if group is down[fork - 1] else source
                    found[group].append((start, part, edge.role if part is target else "", up[fork], part))
        for group, edges in found.items():
            outside = {end for edge in edges for end in edge[:2] if end.parent is not group and not end.is_leaf}
            for source, target, role, *wider in edges:
                pair = (source, target) if len(outside) <= FEW else (wider[0], wider[1])
                group.arrows[pair] = "" if pair in group.arrows else role
            group.cards = list(dict.fromkeys([*group.parts, *itertools.chain(*group.arrows)]))
