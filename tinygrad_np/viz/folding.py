"""Making a large graph small: modules become boxes, and repetitions fold into one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .calls import Call
from .graph import Vertex

MIN_TURNS, MIN_PARALLEL_TURNS, MIN_OPS = 3, 6, 8  # less than this is clearer written out
MAX_PERIOD = 500  # ops or modules in a repeated block
_MAX_MISSES = 8  # like ops that are wired differently this often in a row are no repetition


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
            held = (edge.source for edge in op.edges if edge.source.kind == "parameter")
            weights = tuple(each.shape for source in held for each in source.parts or [source])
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
        for period in range(1, min(max(len(spans) // MIN_TURNS, 1), MAX_PERIOD) + 1):
            alike = np.concatenate([[False], likenesses[period:] == likenesses[:-period], [False]])
            runs = np.flatnonzero(alike[1:] != alike[:-1]).reshape(-1, 2)
            shorter: list[Span] = []
            done = 0
            for first, last in runs[runs[:, 1] - runs[:, 0] >= (MIN_TURNS - 1 if period > 1 else 1) * period].tolist():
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
            is_long = period == 1 and spans[turns[0]].stop - first >= MIN_OPS  # such as a transformer's layer
            ops = self._ops_before[end] - self._ops_before[first]
            if len(turns) >= (2 if is_long else MIN_TURNS) and ops >= MIN_OPS:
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
