"""Cuts large fusions into parts that threads can run side by side. The results don't depend on the cuts.

Data is slow to pass from one core to another. So the products choose their cuts first, and the loops around them cut
the same buffers in the same way. A cut deals a buffer out to the threads again and again, and the bytes from one round
to the next are its period: a row of a matrix that is cut by columns, or all of it if it is cut by rows.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from ..ir import Buffer, Fusion, Instruction, View

WORTH_SPLITTING = 12_000  # nanoseconds; for less, waiting for each other costs the threads more than they gain
WORTH_LEAVING = 2**13  # bytes that are better worked on where they are, however quick the loop
_LEAST_PERIOD = 2**12  # with a shorter one, each core prefetches the lines that the others write


def nanoseconds(fusion: Fusion) -> float:
    """A rough estimate of a fusion's time."""
    inst, size = fusion.instructions[0], math.prod(fusion.shape)
    if inst.op == "matmul":
        return size * len(inst.factors[0]) * inst.ins[0].shape[-1] / 100
    return size * (len(fusion.loads) + len(fusion.stores) + len(fusion.instructions) / 4) / 50 if fusion.is_loop else 0


def numpy_seconds(instructions: list[Instruction]) -> float:
    """A rough estimate of what NumPy takes for the same."""
    elements = sum(view.size for inst in instructions for view in inst.outs)
    matmuls = [inst for inst in instructions if inst.op == "matmul"]
    products = sum(inst.outs[0].size * len(inst.factors[0]) * inst.ins[0].shape[-1] for inst in matmuls)
    return 7e-7 * len(instructions) + 2e-10 * elements + 8e-12 * products


def _cuts(length: int, parts: int, multiple: int) -> list[range]:
    size = math.ceil(length / parts / multiple) * multiple
    return [range(start, min(start + size, length)) for start in range(0, length, size)]


def _period(view: View, dim: int) -> int:
    return abs(view.strides[dim]) * view.shape[dim]


class _Splitter:
    def __init__(self, fusions: list[Fusion], parts: int) -> None:
        self.parts = parts
        self.periods: dict[Buffer, int] = {}
        self.reads = {view.buffer: view for fusion in fusions if fusion.is_loop for view in fusion.loads}

    def _even(self, shape: Sequence[int], dims: Sequence[int]) -> list[int]:
        """Those of `dims` that divide into nearly equal parts."""
        return [at for at in dims if shape[at] % self.parts == 0 or shape[at] >= 8 * self.parts]

    def _note(self, views: Sequence[View], dim: int) -> None:
        for view in views:
            if view.strides[dim]:
                self.periods.setdefault(view.buffer, _period(view, dim))

    def _in_blocks(self, inst: Instruction) -> Instruction:
        """If loops read the result in blocks of rows, such as the gates of an LSTM, each block is cut by itself."""
        (out,), (lefts, rights) = inst.outs, inst.factors
        read = self.reads.get(out.buffer, out)
        if len(read.shape) != 2 or (read.strides, read.shape[1:]) != (out.strides, out.shape[1:]):
            return inst
        count, rest = divmod(out.shape[0], read.shape[0])
        if rest or read.shape[0] < 16 * self.parts:
            return inst
        blocks = itertools.chain(*zip(*(left.pieces(0, count) for left in lefts)))
        return Instruction("matmul", tuple(out.pieces(0, count)), (*blocks, *rights))

    def product(self, inst: Instruction) -> list[Fusion]:
        (*batch, rows, columns), parts = inst.outs[0].shape, self.parts
        # Each part copies the columns of b that it uses, which few rows don't repay.
        by_rows = rows >= min(columns, 96 * parts) and (rows >= columns or columns < 1024 * parts)
        dim = [*self._even(batch, range(len(batch))), -2 if by_rows else -1][0]
        inst = self._in_blocks(inst) if dim == -2 and len(inst.outs) == 1 else inst
        lefts, rights = inst.factors
        whole = lefts if dim == -1 else rights if dim == -2 else ()
        self._note([*inst.outs, *(view for view in inst.ins if view not in whole)], dim)

        def part(cut: range) -> Instruction:
            def sliced(views: tuple[View, ...], unless: int | None = None) -> tuple[View, ...]:
                return views if dim == unless else tuple(view.sliced(dim, cut) for view in views)

            return Instruction("matmul", sliced(inst.outs), sliced(lefts, unless=-1) + sliced(rights, unless=-2))

        return [Fusion([part(cut)]) for cut in _cuts(inst.outs[0].shape[dim], parts, 16 if dim == -1 else 1)]

    def loop(self, fusion: Fusion, may_lead: bool) -> list[Fusion]:
        """Unless it `may_lead`, it is cut only where that follows an earlier cut."""
        shape, stores, views = fusion.shape, fusion.stores, [*fusion.loads, *fusion.stores]

        def bytes_in_place(dim: int) -> int:
            known = [view for view in views if self.periods.get(view.buffer, 0) >= _LEAST_PERIOD and not view.repeats]
            kept = [view for view in known if 0.8 < _period(view, dim) / self.periods[view.buffer] < 1.25]
            return sum(view.size * view.dtype.itemsize for view in kept)

        free = [at for at in range(len(shape)) if all(view.strides[at] for view in stores)]  # not summed over
        dim = max(
            self._even(shape, free), key=lambda at: (bytes_in_place(at), abs(stores[0].strides[at])), default=None
        )
        leads = may_lead and nanoseconds(fusion) >= WORTH_SPLITTING
        if dim is None or not (leads or bytes_in_place(dim) >= WORTH_LEAVING):
            return [fusion]
        self._note(views, dim)
        is_innermost = any(abs(view.strides[dim]) == view.dtype.itemsize for view in views if not view.repeats)
        return [
            Fusion(
                [inst.with_views(functools.partial(View.sliced, dim=dim, cut=cut)) for inst in fusion.instructions],
                [view.sliced(dim, cut) for view in stores],
            )
            for cut in _cuts(shape[dim], self.parts, 16 if is_innermost else 1)
        ]


def split(fusions: list[Fusion], parts: int) -> dict[Fusion, list[Fusion]]:
    """The parts of each fusion."""
    found = {fusion: [fusion] for fusion in fusions}
    if parts == 1:
        return found
    splitter, loops = _Splitter(fusions, parts), [fusion for fusion in fusions if fusion.is_loop and fusion.stores]
    for fusion in fusions:
        if fusion.instructions[0].op == "matmul" and nanoseconds(fusion) >= WORTH_SPLITTING:
            found[fusion] = splitter.product(fusion.instructions[0])
    for order, may_lead in (loops, False), (loops[::-1], False), (loops, True):
        found |= {fusion: splitter.loop(fusion, may_lead) for fusion in order if len(found[fusion]) == 1}
    return found
