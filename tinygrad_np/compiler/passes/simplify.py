"""Drops instructions that nothing needs, and moves those that may stop a replay ahead of the writes to state."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from ..ir import Buffer, Instruction, Kind, View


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


def _with_constants_restored(instructions: list[Instruction]) -> list[Instruction]:
    """A constant that is written to becomes a temporary, which gets its first contents just before its first use."""
    written = {view.buffer for inst in instructions for view in inst.outs}
    result = []
    for inst in instructions:
        for view in (*inst.ins, *inst.outs):
            if (buffer := view.buffer).kind is Kind.CONSTANT and buffer in written:
                whole = View(buffer, 0, (buffer.size,), (1,), np.dtype(np.uint8))
                contents = whole._replace(buffer=Buffer(buffer.size, Kind.CONSTANT, buffer.memory))
                result.append(Instruction("copy", (whole,), (contents,), (whole.dtype,)))
                buffer.kind, buffer.memory = Kind.TEMPORARY, None
        result.append(inst)
    return result


def _without_dead_code(instructions: list[Instruction]) -> list[Instruction]:
    read_later, alive = Regions(), []
    for inst in reversed(instructions):
        if inst.may_fail or inst.draws or any(is_needed(view, read_later) for view in inst.outs):
            for view in inst.outs:
                read_later.remove(view)
            read_later.add(inst.ins)
            alive.append(inst)
    return alive[::-1]


def _numbers_first(instructions: list[Instruction]) -> list[Instruction]:
    """Moves arithmetic on an optimizer's settings to the front, from where it can't cut a loop in two."""
    writes = Counter(view.buffer for inst in instructions for view in inst.outs)
    ready: set[Buffer] = set()
    early, late = [], []
    for inst in instructions:
        is_early = not inst.draws and all(
            view.size == 1
            and (view.buffer in ready or (view.buffer.kind is not Kind.STATE and not writes[view.buffer]))
            for view in inst.ins
        )
        outs = [view.buffer for view in inst.outs]
        if is_early and all(each.size <= 8 and each.kind is Kind.TEMPORARY and writes[each] == 1 for each in outs):
            ready.update(outs)
            early.append(inst)
        else:
            late.append(inst)
    return early + late


def _connected(instructions: list[Instruction], is_seed: Callable[[Instruction], bool]) -> set[Instruction]:
    """The seeds, and the instructions further down the list that can't change places with one of those found."""
    reads, writes, found = Regions(), Regions(), set()
    for inst in instructions:
        if is_seed(inst) or any(map(writes.meets, (*inst.ins, *inst.outs))) or any(map(reads.meets, inst.outs)):
            reads.add(inst.ins)
            writes.add(inst.outs)
            found.add(inst)
    return found


def _checks_first(instructions: list[Instruction]) -> list[Instruction]:
    """Postpones each write to state, with whatever has to follow it, unless something that may fail is among those."""
    end = max((at + 1 for at, inst in enumerate(instructions) if inst.may_fail), default=0)
    needed = _connected(instructions[:end][::-1], lambda inst: inst.may_fail)
    late = _connected(
        instructions[:end], lambda inst: inst not in needed and any(v.buffer.kind is Kind.STATE for v in inst.outs)
    )
    return sorted(instructions[:end], key=late.__contains__) + instructions[end:]


def simplify(instructions: list[Instruction]) -> list[Instruction]:
    return _checks_first(_numbers_first(_without_dead_code(_with_constants_restored(instructions))))
