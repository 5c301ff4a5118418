"""Merges elementwise steps into loops, so that the values between them stay in registers."""

from __future__ import annotations

from collections import defaultdict

from ..ops.arguments import Shape
from .ir import Buffer, Kernel, Step, View
from .simplify import Regions, is_needed

MAX_STEPS_IN_A_LOOP = 80


def _contacts(first: Kernel, second: Kernel) -> list[tuple[View, View, bool]]:
    """The pairs of views at which two kernels meet, and whether either writes there."""
    ours, theirs = first.accesses, second.accesses
    return [
        (view, other, writes or other_writes)
        for buffer in ours.keys() & theirs.keys()
        for view, writes in ours[buffer]
        for other, other_writes in theirs[buffer]
        if view.overlaps(other)
    ]


def _reshaped(kernel: Kernel, shape: Shape) -> Kernel | None:
    if kernel.shape == shape:
        return kernel
    steps = [step.with_views(lambda view: view.reshaped(shape)) for step in kernel.steps]
    return Kernel(steps) if all(None not in (*step.ins, *step.outs) for step in steps) else None


def _merged(first: Kernel, second: Kernel) -> Kernel | None:
    """One loop for both, if each element that they share is handled in the same iteration."""
    if not (first.is_loop and second.is_loop) or first.steps[0].outs[0].size != second.steps[0].outs[0].size:
        return None
    if len(first.steps) + len(second.steps) > MAX_STEPS_IN_A_LOOP:
        return None
    for shape in dict.fromkeys((first.shape, second.shape)):
        if (one := _reshaped(first, shape)) and (two := _reshaped(second, shape)):
            sums = {step.outs[0].buffer for step in one.steps + two.steps if step.reduces}
            shared = [(view, other) for view, other, writes in _contacts(one, two) if writes]
            if all(view.place == other.place and view.buffer not in sums for view, other in shared):
                return Kernel(one.steps + two.steps)
    return None


def _sweep(kernels: list[Kernel], backwards: bool) -> list[Kernel]:
    """Moves each kernel into the nearest one before it that works on the same data, if none between is in the way."""
    done: list[Kernel] = []
    users: defaultdict[Buffer, set[int]] = defaultdict(set)
    last_stop = -1  # nothing crosses a step that may fail: checks guard what follows, and state waits for them
    for kernel in reversed(kernels) if backwards else kernels:
        buffers, place = kernel.accesses, len(done)
        near = sorted({at for buffer in buffers for at in users[buffer] if at > last_stop}, reverse=True)
        for at in near[:32] if kernel.is_loop else ():
            contacts = _contacts(done[at], kernel)
            if any(writes or not view.repeats for view, _, writes in contacts):
                if merged := _merged(kernel, done[at]) if backwards else _merged(done[at], kernel):
                    done[at], place = merged, at
                if merged or any(writes for _, _, writes in contacts):
                    break
        if place == len(done):
            done.append(kernel)
            last_stop = place if kernel.steps[0].may_fail else last_stop
        for buffer in buffers:
            users[buffer].add(place)
    return done[::-1] if backwards else done


def fuse(steps: list[Step]) -> list[Kernel]:
    kernels = _sweep(_sweep([Kernel([step]) for step in steps], backwards=False), backwards=True)
    read_later = Regions()
    for kernel in reversed(kernels):
        outs = {view.place: view for step in kernel.steps for view in step.outs}.values()
        kernel.stores = [view for view in outs if not kernel.is_loop or is_needed(view, read_later)]
        for view in outs:
            read_later.remove(view)
        read_later.add(kernel.loads)
    return kernels
