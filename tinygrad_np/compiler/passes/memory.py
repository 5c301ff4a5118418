"""Gives every buffer its memory. Temporaries share one arena, each for as long as it lives.

The arena is allocated in slabs, which fit into the holes that the recording has left in the process's heap.
"""

from __future__ import annotations

import bisect
import weakref
from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np

from ...core.dtypes import Values
from ..ir import Buffer, Fusion, Kind

ALIGNMENT = 64  # a cache line
SLAB = 2**20  # bytes, unless one buffer needs more


def aligned(size: int) -> Values:
    padded = np.zeros(size + ALIGNMENT, np.uint8)
    return padded[-padded.ctypes.data % ALIGNMENT :][:size]


Slab = dict[Buffer, int]  # buffers, each with its offset


def length_of(slab: Slab) -> int:
    return max((offset + buffer.size for buffer, offset in slab.items()), default=0)


class Arena:
    """The memory of a compiled function. Its variants never run at once, so they all use the same slabs."""

    def __init__(self) -> None:
        self._slabs: list[Values] = []  # from the largest down
        self._lasting: weakref.WeakValueDictionary[Hashable, Values] = weakref.WeakValueDictionary()

    def make_room(self, layout: list[Slab]) -> bool:
        """Whether that moved a slab, which then has to be placed again for every variant."""
        lengths = sorted(map(length_of, layout), reverse=True)
        too_short = [at for at, (slab, length) in enumerate(zip(self._slabs, lengths)) if len(slab) < length]
        for at in too_short:
            self._slabs[at] = aligned(lengths[at])
        self._slabs += map(aligned, lengths[len(self._slabs) :])
        return bool(too_short)

    def place(self, layout: list[Slab]) -> None:
        for memory, slab in zip(self._slabs, sorted(layout, key=length_of, reverse=True)):
            for buffer, offset in slab.items():
                buffer.memory = memory[offset : offset + buffer.size]

    def lasting(self, purpose: Hashable, size: int) -> Values:
        """Memory that keeps its contents from call to call. Variants that need it for the same purpose share it."""
        return self._lasting.setdefault((purpose, size), aligned(size))


def size_of(layout: list[Slab]) -> int:
    return sum(map(length_of, layout))


def reusable_inputs(fusion: Fusion, dying: set[Buffer]) -> dict[Buffer, Buffer]:
    """For the results of a loop: an input that each can overwrite, since every element is read just before that."""
    views, heirs = [*fusion.loads, *fusion.stores], {}
    uses = Counter(view.buffer for view in views)
    whole = [view for view in views if fusion.is_loop and view.is_whole and uses[view.buffer] == 1]
    spare = {view.place[1:]: view.buffer for view in whole if view.buffer in dying and view not in fusion.stores}
    for view in whole:
        if view in fusion.stores and view.buffer.kind is Kind.TEMPORARY and view.place[1:] in spare:
            heirs[view.buffer] = spare.pop(view.place[1:])
    return heirs


def plan_memory(fusions: list[Fusion]) -> list[Slab]:
    """A place for each temporary that fusions load or store."""
    used = [dict.fromkeys(view.buffer for view in (*fusion.loads, *fusion.stores)) for fusion in fusions]
    last_use = {buffer: at for at, buffers in enumerate(used) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int, int]] = []  # start, end and last use, by address
    edges = [0]  # of the slabs; each stands in `live` as an empty block
    for at, buffers in enumerate(used):
        live = [block for block in live if block[2] >= at or block[0] == block[1]]
        dying = {buffer for buffer in buffers if buffer in offsets and last_use[buffer] == at and buffer.size}
        for heir, buffer in reusable_inputs(fusions[at], dying).items():
            if heir not in offsets:
                offsets[heir] = offsets[buffer]
                live = [(begin, end, last_use[heir] if begin == offsets[heir] else last) for begin, end, last in live]
        for buffer in buffers:
            if buffer.kind is Kind.TEMPORARY and buffer not in offsets:
                length, start = -(-max(buffer.size, 1) // ALIGNMENT) * ALIGNMENT, 0
                for begin, end, _ in live:  # the lowest gap, which is the likeliest to be in cache
                    if begin - start >= length:
                        break
                    start = end
                else:
                    edges.append(start + max(length, SLAB))
                    live.append((edges[-1], edges[-1], at))
                bisect.insort(live, (start, start + length, last_use[buffer]))
                offsets[buffer] = start
    by_slab: defaultdict[int, Slab] = defaultdict(dict)
    for buffer, offset in offsets.items():
        edge = edges[bisect.bisect(edges, offset) - 1]
        by_slab[edge][buffer] = offset - edge
    return list(by_slab.values())
