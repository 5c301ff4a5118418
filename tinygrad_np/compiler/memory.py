"""Gives every buffer its memory. Temporaries share one arena, each for as long as it lives.

The arena is allocated in slabs, which fit into the holes that the recording has left in the process's heap.
"""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict

import numpy as np

from ..dtypes import Values
from .ir import Buffer, Kernel, Kind

ALIGNMENT = 64  # a cache line
SLAB = 2**20  # bytes, unless one buffer needs more


def aligned(size: int) -> Values:
    padded = np.zeros(size + ALIGNMENT, np.uint8)
    return padded[-padded.ctypes.data % ALIGNMENT :][:size]


def share_memory(buffers: list[Buffer]) -> None:
    """Gives the same memory to buffers that are never in use together."""
    memory = aligned(max((buffer.size for buffer in buffers), default=0))
    for buffer in buffers:
        buffer.memory = memory


def _heirs(kernel: Kernel, dying: set[Buffer]) -> dict[Buffer, Buffer]:
    """For the results of a loop: an input that each can overwrite, since every element is read just before that."""
    views, heirs = [*kernel.loads, *kernel.stores], {}
    uses = Counter(view.buffer for view in views)
    whole = [view for view in views if kernel.is_loop and view.is_whole and uses[view.buffer] == 1]
    spare = {view.place[1:]: view.buffer for view in whole if view.buffer in dying and view not in kernel.stores}
    for view in whole:
        if view in kernel.stores and view.buffer.kind is Kind.TEMPORARY and view.place[1:] in spare:
            heirs[view.buffer] = spare.pop(view.place[1:])
    return heirs


def plan_memory(kernels: list[Kernel]) -> int:
    """Sets `memory` on the temporaries that kernels load or store. Returns the arena's size."""
    used = [dict.fromkeys(view.buffer for view in (*kernel.loads, *kernel.stores)) for kernel in kernels]
    last_use = {buffer: at for at, buffers in enumerate(used) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int, int]] = []  # start, end and last use, by address
    edges = [0]  # of the slabs; each stands in `live` as an empty block
    for at, buffers in enumerate(used):
        live = [block for block in live if block[2] >= at or block[0] == block[1]]
        dying = {buffer for buffer in buffers if buffer in offsets and last_use[buffer] == at and buffer.size}
        for heir, buffer in _heirs(kernels[at], dying).items():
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
    return _allocate(offsets, edges)


def _allocate(offsets: dict[Buffer, int], edges: list[int]) -> int:
    by_slab: defaultdict[int, dict[Buffer, int]] = defaultdict(dict)
    for buffer, offset in offsets.items():
        edge = edges[bisect.bisect(edges, offset) - 1]
        by_slab[edge][buffer] = offset - edge
    total = 0
    for starts in by_slab.values():
        slab = aligned(max(start + buffer.size for buffer, start in starts.items()))
        total += len(slab)
        for buffer, start in starts.items():
            buffer.memory = slab[start : start + buffer.size]
    return total
