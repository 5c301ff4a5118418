"""Fused elementwise instructions and reductions, as one nest of loops whose innermost runs on vectors."""

from __future__ import annotations

import math
from typing import Any

from ..ir import Fusion, Instruction, View
from .builder import Accumulator, Function, Vector
from .functions import FUNCTIONS, REDUCTIONS
from .matmul import lower_transpose


def _arranged(fusion: Fusion) -> Fusion:
    """The same fusion with its dims in the order of memory, and merged wherever every view allows."""
    views, shape = [*fusion.loads, *fusion.stores], fusion.shape

    def scattered(at: int) -> tuple[int, bool, int]:
        pitches = [abs(view.strides[at]) // view.dtype.itemsize for view in views]
        return sum(stride > 1 for stride in pitches), 1 not in pitches, sum(pitches)

    order = sorted((at for at, size in enumerate(shape) if size > 1), key=scattered, reverse=True)
    runs: list[list[int]] = []
    for at in order:
        if runs and all(view.strides[runs[-1][-1]] == view.strides[at] * shape[at] for view in views):
            runs[-1].append(at)
        else:
            runs.append([at])
    merged = tuple(math.prod(shape[at] for at in run) for run in runs) or (1,)
    names: dict[Any, View] = {}
    places = {view.place: view for view in views}

    def arrange(view: View) -> View:
        if view.place not in places:  # it lives in registers, so any distinct name will do
            return names.setdefault(view.place, View.fresh(merged, view.dtype))._replace(dtype=view.dtype)
        return view._replace(shape=merged, strides=tuple(view.strides[run[-1]] for run in runs) or (0,))

    return Fusion([inst.with_views(arrange) for inst in fusion.instructions], list(map(arrange, fusion.stores)))


def _combine(inst: Instruction, x: Vector, y: Vector) -> Vector:
    return FUNCTIONS[inst.op].emit(x, y)  # type: ignore[no-any-return]


def _start(f: Function, inst: Instruction) -> Vector:
    dtype = inst.outs[0].dtype
    return f.constant(REDUCTIONS[inst.op](dtype), dtype)


def _across_lanes(f: Function, inst: Instruction, x: Vector) -> Vector:
    distance = f.lanes
    while distance := distance // 2:
        x = _combine(inst, x, x.shuffle(x, [lane ^ distance for lane in range(f.lanes)]))
    return x


class _Loop:
    def __init__(self, fusion: Fusion, vector_bytes: int) -> None:
        self.instructions, self.loads, self.stores = fusion.instructions, fusion.loads, fusion.stores
        *self.outer, self.length = fusion.shape
        widest = max(
            (view.dtype.itemsize for inst in self.instructions for view in inst.outs if view.dtype.kind == "f"),
            default=4,
        )
        self.f = f = Function(min(vector_bytes // widest, 1 << (self.length - 1).bit_length()))
        self.views = {view.place: view for view in self.loads + self.stores}
        self.pointers = {place: f.argument(view) for place, view in self.views.items()}
        self.sums = [inst for inst in self.instructions if inst.reduces and inst.outs[0].place in self.views]
        self.numbers = {  # inputs that are the same in every iteration
            (view, dtype): f.load(self.pointers[view.place], view.dtype, 0, 1).astype(dtype)
            for inst in self.instructions
            for view, dtype in zip(inst.ins, inst.dtypes)
            if view in self.loads and not any(view.strides)
        }

    def emit(self) -> Function:
        f = self.f
        for inst in self.sums:
            out = inst.outs[0]
            *outer, length = (size if stride else 1 for size, stride in zip(out.shape, out.strides))
            with f.loops(outer) as indices:
                for index, count in f.vectors(length):
                    first = f.address(self.pointers[out.place], [*indices, index], out.strides)
                    f.store(_start(f, inst), first, out.strides[-1], count)
        with f.loops(self.outer) as indices:
            rows = {place: f.address(self.pointers[place], indices, view.strides) for place, view in self.views.items()}
            totals = {inst: Accumulator(_start(f, inst)) for inst in self.sums if inst.outs[0].strides[-1] == 0}
            for index, count in f.vectors(self.length):
                here = {place: f.address(rows[place], [index], view.strides[-1:]) for place, view in self.views.items()}
                self._body(here, count, totals)
            for inst, total in totals.items():
                out = inst.outs[0]
                row = _combine(inst, f.load(rows[out.place], out.dtype, 0, 1), _across_lanes(f, inst, total.get()))
                f.store(row, rows[out.place], 0, 1)
        return f

    def _body(self, here: dict[Any, str], count: int, totals: dict[Instruction, Accumulator]) -> None:
        """All the instructions, on `count` elements."""
        f = self.f

        def load(view: View) -> Vector:
            return f.load(here[view.place], view.dtype, view.strides[-1], count)

        values = {view.place: load(view) for view in self.loads if any(view.strides)}
        for inst in self.instructions:
            out = inst.outs[0]
            operands = [
                values[view.place].view(view.dtype).astype(dtype) if view.place in values else self.numbers[view, dtype]
                for view, dtype in zip(inst.ins, inst.dtypes)
            ]
            if inst in totals:
                used = [lane if lane < count else lane + f.lanes for lane in range(f.lanes)]
                totals[inst].set(_combine(inst, totals[inst].get(), operands[0].shuffle(_start(f, inst), used)))
            elif inst in self.sums:
                values[out.place] = _combine(inst, load(out), operands[0])
            elif not inst.reduces:
                values[out.place] = FUNCTIONS[inst.op].emit(*operands).astype(out.dtype)
        for view in self.stores:
            if view.place in values:
                f.store(values[view.place], here[view.place], view.strides[-1], count)


def _run_dim(view: View) -> int | None:
    """The dim along which the elements lie side by side, if it is long enough for vectors."""
    return next(
        (at for at, size in enumerate(view.shape) if size >= 4 and view.strides[at] == view.dtype.itemsize), None
    )


def lower_loop(fusion: Fusion, vector_bytes: int) -> Function:
    fusion = _arranged(fusion)
    if [inst.op for inst in fusion.instructions] == ["copy"] and fusion.stores:
        (out,), (source,) = fusion.stores, fusion.loads
        to, origin = (_run_dim(view) for view in (out, source))
        if out.dtype == source.dtype and to is not None and origin is not None and to != origin:
            order = [*(at for at in range(len(out.shape)) if at not in (to, origin)), origin, to]
            return lower_transpose(out.permuted(order), source.permuted(order), vector_bytes)
    return _Loop(fusion, vector_bytes).emit()
