"""Fused elementwise steps and reductions, as one nest of loops whose innermost runs on vectors."""

from __future__ import annotations

import math
from typing import Any

from ..ir import Kernel, Step, View
from .builder import Accumulator, Function, Vector
from .functions import FUNCTIONS, REDUCTIONS
from .products import lower_transpose


def _arranged(kernel: Kernel) -> Kernel:
    """The same kernel with its dims in the order of memory, and merged wherever every view allows."""
    views, shape = [*kernel.loads, *kernel.stores], kernel.shape

    def scattered(at: int) -> tuple[int, bool, int]:
        steps = [abs(view.strides[at]) // view.dtype.itemsize for view in views]
        return sum(step > 1 for step in steps), 1 not in steps, sum(steps)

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

    return Kernel([step.with_views(arrange) for step in kernel.steps], list(map(arrange, kernel.stores)))


def _combine(step: Step, x: Vector, y: Vector) -> Vector:
    return FUNCTIONS[step.op].emit(x, y)  # type: ignore[no-any-return]


def _start(f: Function, step: Step) -> Vector:
    dtype = step.outs[0].dtype
    return f.constant(REDUCTIONS[step.op](dtype), dtype)


def _across_lanes(f: Function, step: Step, x: Vector) -> Vector:
    distance = f.lanes
    while distance := distance // 2:
        x = _combine(step, x, x.shuffle(x, [lane ^ distance for lane in range(f.lanes)]))
    return x


class _Loop:
    def __init__(self, kernel: Kernel, vector_bytes: int) -> None:
        self.steps, self.loads, self.stores = kernel.steps, kernel.loads, kernel.stores
        *self.outer, self.length = kernel.shape
        widest = max(
            (view.dtype.itemsize for step in self.steps for view in step.outs if view.dtype.kind == "f"), default=4
        )
        self.f = f = Function(min(vector_bytes // widest, 1 << (self.length - 1).bit_length()))
        self.views = {view.place: view for view in self.loads + self.stores}
        self.pointers = {place: f.argument(view) for place, view in self.views.items()}
        self.sums = [step for step in self.steps if step.reduces and step.outs[0].place in self.views]
        self.numbers = {  # inputs that are the same in every iteration
            (view, dtype): f.load(self.pointers[view.place], view.dtype, 0, 1).astype(dtype)
            for step in self.steps
            for view, dtype in zip(step.ins, step.dtypes)
            if view in self.loads and not any(view.strides)
        }

    def emit(self) -> Function:
        f = self.f
        for step in self.sums:
            out = step.outs[0]
            *outer, length = (size if stride else 1 for size, stride in zip(out.shape, out.strides))
            with f.loops(outer) as indices:
                for index, count in f.vectors(length):
                    first = f.address(self.pointers[out.place], [*indices, index], out.strides)
                    f.store(_start(f, step), first, out.strides[-1], count)
        with f.loops(self.outer) as indices:
            rows = {place: f.address(self.pointers[place], indices, view.strides) for place, view in self.views.items()}
            totals = {step: Accumulator(_start(f, step)) for step in self.sums if step.outs[0].strides[-1] == 0}
            for index, count in f.vectors(self.length):
                here = {place: f.address(rows[place], [index], view.strides[-1:]) for place, view in self.views.items()}
                self._body(here, count, totals)
            for step, total in totals.items():
                out = step.outs[0]
                row = _combine(step, f.load(rows[out.place], out.dtype, 0, 1), _across_lanes(f, step, total.get()))
                f.store(row, rows[out.place], 0, 1)
        return f

    def _body(self, here: dict[Any, str], count: int, totals: dict[Step, Accumulator]) -> None:
        """All the steps, on `count` elements."""
        f = self.f

        def load(view: View) -> Vector:
            return f.load(here[view.place], view.dtype, view.strides[-1], count)

        values = {view.place: load(view) for view in self.loads if any(view.strides)}
        for step in self.steps:
            out = step.outs[0]
            operands = [
                values[view.place].view(view.dtype).astype(dtype) if view.place in values else self.numbers[view, dtype]
                for view, dtype in zip(step.ins, step.dtypes)
            ]
            if step in totals:
                used = [lane if lane < count else lane + f.lanes for lane in range(f.lanes)]
                totals[step].set(_combine(step, totals[step].get(), operands[0].shuffle(_start(f, step), used)))
            elif step in self.sums:
                values[out.place] = _combine(step, load(out), operands[0])
            elif not step.reduces:
                values[out.place] = FUNCTIONS[step.op].emit(*operands).astype(out.dtype)
        for view in self.stores:
            if view.place in values:
                f.store(values[view.place], here[view.place], view.strides[-1], count)


def _run_dim(view: View) -> int | None:
    """The dim along which the elements lie side by side, if it is long enough for vectors."""
    return next(
        (at for at, size in enumerate(view.shape) if size >= 4 and view.strides[at] == view.dtype.itemsize), None
    )


def lower_loop(kernel: Kernel, vector_bytes: int) -> Function:
    kernel = _arranged(kernel)
    if [step.op for step in kernel.steps] == ["copy"] and kernel.stores:
        (out,), (source,) = kernel.stores, kernel.loads
        to, origin = (_run_dim(view) for view in (out, source))
        if out.dtype == source.dtype and to is not None and origin is not None and to != origin:
            order = [*(at for at in range(len(out.shape)) if at not in (to, origin)), origin, to]
            return lower_transpose(out.permuted(order), source.permuted(order), vector_bytes)
    return _Loop(kernel, vector_bytes).emit()
