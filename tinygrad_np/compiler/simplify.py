"""Drops steps that nothing needs, and moves those that may stop a replay ahead of the writes to state."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from .ir import Buffer, Kind, Step, View


class Regions:
    """A set of views that can say whether another one meets any of them."""

    def __init__(self) -> None:
        self._views: defaultdict[Buffer, set[View]] = defaultdict(set)

    def add(self, views: Iterable[View]) -> None:
        for view in views:
            self._views[view.buffer].add(view)

    def remove(self, view: View) -> None:
        """Forgets the views that a write to `view` covers."""
        known = self._views[view.buffer]
        known -= set(known) if view.is_whole else {each for each in known if each.place == view.place}

    def meets(self, view: View) -> bool:
        return any(map(view.overlaps, self._views[view.buffer]))


def is_needed(view: View, read_later: Regions) -> bool:
    return view.buffer.kind is not Kind.TEMPORARY or read_later.meets(view)


def _with_constants_restored(steps: list[Step]) -> list[Step]:
    """A constant that steps write to becomes a temporary, which gets its first contents just before its first use."""
    written = {view.buffer for step in steps for view in step.outs}
    result = []
    for step in steps:
        for view in (*step.ins, *step.outs):
            if (buffer := view.buffer).kind is Kind.CONSTANT and buffer in written:
                whole = View(buffer, 0, (buffer.size,), (1,), np.dtype(np.uint8))
                contents = whole._replace(buffer=Buffer(buffer.size, Kind.CONSTANT, buffer.memory))
                result.append(Step("copy", (whole,), (contents,), (whole.dtype,)))
                buffer.kind, buffer.memory = Kind.TEMPORARY, None
        result.append(step)
    return result


def _without_dead_steps(steps: list[Step]) -> list[Step]:
    read_later, alive = Regions(), []
    for step in reversed(steps):
        if step.may_fail or step.draws or any(is_needed(view, read_later) for view in step.outs):
            for view in step.outs:
                read_later.remove(view)
            read_later.add(step.ins)
            alive.append(step)
    return alive[::-1]


def _numbers_first(steps: list[Step]) -> list[Step]:
    """Moves arithmetic on an optimizer's settings to the front, from where it can't cut a loop in two."""
    writes = Counter(view.buffer for step in steps for view in step.outs)
    ready: set[Buffer] = set()
    early, late = [], []
    for step in steps:
        is_early = not step.draws and all(
            view.size == 1
            and (view.buffer in ready or (view.buffer.kind is not Kind.STATE and not writes[view.buffer]))
            for view in step.ins
        )
        outs = [view.buffer for view in step.outs]
        if is_early and all(each.size <= 8 and each.kind is Kind.TEMPORARY and writes[each] == 1 for each in outs):
            ready.update(outs)
            early.append(step)
        else:
            late.append(step)
    return early + late


def _connected(steps: list[Step], is_seed: Callable[[Step], bool]) -> set[Step]:
    """The seeds, and the steps further down the list that can't change places with one of those found."""
    reads, writes, found = Regions(), Regions(), set()
    for step in steps:
        if is_seed(step) or any(map(writes.meets, (*step.ins, *step.outs))) or any(map(reads.meets, step.outs)):
            reads.add(step.ins)
            writes.add(step.outs)
            found.add(step)
    return found


def _checks_first(steps: list[Step]) -> list[Step]:
    """Postpones each write to state, with whatever has to follow it, unless a step that may fail is among those."""
    end = max((at + 1 for at, step in enumerate(steps) if step.may_fail), default=0)
    needed = _connected(steps[:end][::-1], lambda step: step.may_fail)
    late = _connected(
        steps[:end], lambda step: step not in needed and any(v.buffer.kind is Kind.STATE for v in step.outs)
    )
    return sorted(steps[:end], key=late.__contains__) + steps[end:]


def simplify(steps: list[Step]) -> list[Step]:
    return _checks_first(_numbers_first(_without_dead_steps(_with_constants_restored(steps))))
