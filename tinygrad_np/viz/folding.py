"""Making a large graph small: modules become boxes or single vertices, and repetitions fold into one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import nn
from .calls import Call
from .graph import Edge, Vertex
from .statistics import Statistics, pooled

MIN_TURNS, MIN_PARALLEL_TURNS, MIN_OPS = 3, 6, 8  # less than this is clearer written out
MAX_PERIOD = 500  # ops or modules in a repeated block
_MAX_MISSES = 8  # like ops that are wired differently this often in a row are no repetition
_RECURRENT = nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell


def collapse(ops: list[Vertex], ends: list[Vertex], depth: int | None) -> list[Vertex]:
    """Replaces the ops of each module at `depth` by one vertex, which takes in its parameters and constants.

    Above that depth a recurrent layer is one vertex too, beside its parameters: its ops mostly arrange memory.
    """

    def collapsed_call(vertex: Vertex) -> Call | None:
        path = vertex.call.path if vertex.call else ()
        if depth is not None and len(path) > depth:
            return path[depth]
        return path[-1] if path and type(path[-1].module) in _RECURRENT else None

    kept: list[Vertex] = []
    inside: dict[Vertex, Vertex] = {}
    for call, group in itertools.groupby(ops, collapsed_call):
        members = list(group)
        if call is None:
            kept += members
            continue
        own = set(call.module.parameters() if len(call.path) - 1 == depth else ())
        sources = dict.fromkeys(edge.source for member in members for edge in member.edges)
        grads = [each.grad for each in sources if each.tensor in own and isinstance(each.grad, Statistics)]
        result = next((each for each in reversed(members) if each.shape in call.shapes[:1]), members[-1])
        module = replace(result, kind="module", title=type(call.module).__name__, name=call.name, call=call.parent)
        module.ops, module.weights_grad = len(members), pooled(grads) if grads else None
        module.detail = f"{sum(each.numel() for each in own):,} params" if own else ""
        inside |= dict.fromkeys(members, module)
        outer = [each for each in sources if inside.get(each) is not module]
        module.edges = [Edge(each) for each in outer if each.kind != "constant" and each.tensor not in own]
        kept.append(module)
    for vertex in kept + ends:
        for edge in vertex.edges:
            edge.source = inside.get(edge.source, edge.source)
    return kept


@dataclass(eq=False, slots=True)
class Span:
    """Ops that ran one after another: a single one, a call of a module, or a folded repetition."""

    start: int
    stop: int
    likeness: int  # equal for spans that do the same
    depth: int | None = None  # of the module, if this is a call
    turns: int = 1
    parent: Span | None = None


class Outline:
    """Nests ops in boxes, and finds for each op the one that is drawn in its place."""

    def __init__(self, ops: list[Vertex], fold: bool) -> None:
        self.ops, self.fold = ops, fold
        self.drawn_as = list(range(len(ops)))
        self.spans: list[Span] = []  # of each op; the boxes around it are its parents
        self._likenesses: dict[tuple[object, ...], int] = {}
        self._ops_before = [0, *itertools.accumulate(op.ops for op in ops)]

        running: list[Call] = []
        levels: list[list[Span]] = [[]]  # the finished spans at the top, and in each running call
        for index, op in enumerate(ops):
            op.index, path = index, op.call.path if op.call else ()
            while running and (len(running) > len(path) or running[-1] is not path[len(running) - 1]):
                self._close(running.pop(), levels)
            for call in path[len(running) :]:
                running.append(call)
                levels.append([])
            weights = tuple(edge.source.shape for edge in op.edges if edge.source.kind == "parameter")
            traits = op.title, op.shape, op.dtype, len(op.edges), weights, op.detail if op.kind == "module" else ""
            self.spans.append(Span(index, index + 1, self._likeness(*traits, bool(op.name))))
            levels[-1].append(self.spans[-1])
        while running:
            self._close(running.pop(), levels)
        self._folded(levels[0])
        for index, earlier in enumerate(self.drawn_as):
            self.drawn_as[index] = self.drawn_as[earlier]

    def _likeness(self, *traits: object) -> int:
        return self._likenesses.setdefault(traits, len(self._likenesses))

    def _box(self, children: list[Span], stop: int, *traits: object) -> Span:
        box = Span(children[0].start, stop, self._likeness(*traits, *(child.likeness for child in children)))
        for child in children:
            child.parent = box
        return box

    def _close(self, call: Call, levels: list[list[Span]]) -> None:
        children = self._folded(levels.pop())
        box = self._box(children, children[-1].stop, type(call.module))
        box.depth = len(call.path) - 1
        levels[-1].append(box)

    def _folded(self, spans: list[Span]) -> list[Span]:
        """Folds the shortest repetitions first, and starts again after each success: repetitions nest."""
        while self.fold and (shorter := self._shortest_folded(spans)):
            spans = shorter
        return spans

    def _shortest_folded(self, spans: list[Span]) -> list[Span] | None:
        """`spans` with the repetitions of the shortest period folded; None if nothing repeats."""
        likenesses = np.array([span.likeness for span in spans])
        for period in range(1, min(len(spans) // MIN_TURNS, MAX_PERIOD) + 1):
            alike = np.concatenate([[False], likenesses[period:] == likenesses[:-period], [False]])
            runs = np.flatnonzero(alike[1:] != alike[:-1]).reshape(-1, 2)
            shorter: list[Span] = []
            done = 0
            for first, last in runs[runs[:, 1] - runs[:, 0] >= (MIN_TURNS - 1) * period].tolist():
                for start, turns in self._repetitions(spans, max(first, done), last + period, period):
                    shorter += [*spans[done:start], self._fold(spans[start : start + period], turns)]
                    done = start + turns * period
            if shorter:
                return shorter + spans[done:]
        return None

    def _repetitions(self, spans: list[Span], start: int, stop: int, period: int) -> Iterator[tuple[int, int]]:
        """The start and the count of each stretch of turns that are not only alike, but wired alike."""

        def sources(at: int) -> list[int]:
            turn = self.ops[spans[at].start : spans[at + period - 1].stop]
            return [edge.source.index for op in turn for edge in op.edges]

        def wiring(at: int) -> list[int]:
            return [max(source - spans[at].start, -1) for source in sources(at)]

        def has_weights(at: int) -> bool:
            op = self.ops[spans[at].start]
            holds_weights = op.kind == "module" and op.detail != ""
            return holds_weights or any(edge.source.kind == "parameter" for edge in op.edges)

        # With a part of a turn left over, there is a choice of where turns begin. A layer begins with its weights.
        start = next(filter(has_weights, range(start, min(start + (stop - start) % period + 1, stop))), start)
        misses = 0
        for _, group in itertools.groupby(range(start, stop - period + 1, period), wiring):
            turns = list(group)
            first, end = spans[turns[0]].start, spans[turns[-1] + period - 1].stop
            if len(turns) >= MIN_TURNS and self._ops_before[end] - self._ops_before[first] >= MIN_OPS:
                chained = any(first <= source < spans[turns[1]].start for source in sources(turns[1]))
                if chained or len(turns) >= MIN_PARALLEL_TURNS:
                    misses = 0
                    yield turns[0], len(turns)
                    continue
            misses += 1
            if misses == _MAX_MISSES:
                return

    def _fold(self, turn: list[Span], turns: int) -> Span:
        start, length = turn[0].start, turn[-1].stop - turn[0].start
        box = self._box(turn, start + turns * length, "repeated", turns)
        box.turns = turns
        for index in range(start + length, box.stop):
            offset = (index - start) % length
            self.drawn_as[index] = start + offset
            for edge in self.ops[index].edges:
                if start <= edge.source.index < index - offset:
                    edge.carried_in = box
        return box
