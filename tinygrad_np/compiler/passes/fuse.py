"""Merges elementwise instructions into loops, so that the values between them stay in registers."""

from __future__ import annotations

from collections import defaultdict

from ...core.arrays import Shape
from ..ir import Buffer, Fusion, Instruction, View
from .simplify import Regions, is_needed

MAX_INSTRUCTIONS_IN_A_LOOP = 80


def _contacts(first: Fusion, second: Fusion) -> list[tuple[View, View, bool]]:
    """The pairs of views at which two fusions meet, and whether either writes there."""
    ours, theirs = first.accesses, second.accesses
    return [
        (view, other, writes or other_writes)
        for buffer in ours.keys() & theirs.keys()
        for view, writes in ours[buffer]
        for other, other_writes in theirs[buffer]
        if view.overlaps(other)
    ]


def _reshaped(fusion: Fusion, shape: Shape) -> Fusion | None:
    if fusion.shape == shape:
        return fusion
    instructions = [inst.with_views(lambda view: view.reshaped(shape)) for inst in fusion.instructions]
    return Fusion(instructions) if all(None not in (*inst.ins, *inst.outs) for inst in instructions) else None


def _merged(first: Fusion, second: Fusion) -> Fusion | None:
    """One loop for both, if each element that they share is handled in the same iteration."""
    if (
        not (first.is_loop and second.is_loop)
        or first.instructions[0].outs[0].size != second.instructions[0].outs[0].size
    ):
        return None
    if len(first.instructions) + len(second.instructions) > MAX_INSTRUCTIONS_IN_A_LOOP:
        return None
    for shape in dict.fromkeys((first.shape, second.shape)):
        if (one := _reshaped(first, shape)) and (two := _reshaped(second, shape)):
            sums = {inst.outs[0].buffer for inst in one.instructions + two.instructions if inst.reduces}
            shared = [(view, other) for view, other, writes in _contacts(one, two) if writes]
            if all(view.place == other.place and view.buffer not in sums for view, other in shared):
                return Fusion(one.instructions + two.instructions)
    return None


def _sweep(fusions: list[Fusion], backwards: bool) -> list[Fusion]:
    """Moves each fusion into the nearest one before it that works on the same data, if none between is in the way."""
    done: list[Fusion] = []
    users: defaultdict[Buffer, set[int]] = defaultdict(set)
    last_stop = -1  # nothing crosses an instruction that may fail: checks guard what follows, and state waits for them
    for fusion in reversed(fusions) if backwards else fusions:
        buffers, place = fusion.accesses, len(done)
        near = sorted({at for buffer in buffers for at in users[buffer] if at > last_stop}, reverse=True)
        for at in near[:32] if fusion.is_loop else ():
            contacts = _contacts(done[at], fusion)
            if any(writes or not view.repeats for view, _, writes in contacts):
                if merged := _merged(fusion, done[at]) if backwards else _merged(done[at], fusion):
                    done[at], place = merged, at
                if merged or any(writes for _, _, writes in contacts):
                    break
        if place == len(done):
            done.append(fusion)
            last_stop = place if fusion.instructions[0].may_fail else last_stop
        for buffer in buffers:
            users[buffer].add(place)
    return done[::-1] if backwards else done


def fuse(instructions: list[Instruction]) -> list[Fusion]:
    fusions = _sweep(_sweep([Fusion([inst]) for inst in instructions], backwards=False), backwards=True)
    read_later = Regions()
    for fusion in reversed(fusions):
        outs = {view.place: view for inst in fusion.instructions for view in inst.outs}.values()
        fusion.stores = [view for view in outs if not fusion.is_loop or is_needed(view, read_later)]
        for view in outs:
            read_later.remove(view)
        read_later.add(fusion.loads)
    return fusions
