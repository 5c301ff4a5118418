"""Takes recorded steps through the stages, and runs the result: stretches of native code between NumPy calls."""

from __future__ import annotations

import ctypes
import functools
import itertools
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..core.modes import QUIET
from .fuse import fuse
from .ir import Buffer, Call, Kernel, Kind, Step, View, leaves, tree_map
from .lower.kernels import DRIVER, lower
from .memory import plan_memory
from .simplify import simplify

Stage = Callable[[], Any]  # true if the replay must stop
_Driver = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


def _numpy_stage(call: Call) -> Stage:
    args, kwargs, results = tree_map(
        lambda each: each.array() if type(each) is View else each, (call.args, call.kwargs, call.results)
    )

    def replay() -> bool:
        try:
            returned = call.function(*args, **kwargs)
        except Exception:  # the eager run that follows raises it where users expect it
            return True
        for target, value in zip(results, leaves(returned)):
            if target is not None:
                if np.shape(value) != target.shape:
                    return True
                target[...] = value
        return False

    return lambda: QUIET.copy().run(replay)


def _address(view: View | int) -> int:
    return view if isinstance(view, int) else view.buffer.memory.ctypes.data + view.offset


class Program:
    def __init__(self, steps: list[Step], ports: Iterable[Buffer]) -> None:
        from . import native  # imports llvmlite, which is optional

        self.kernels = kernels = fuse(simplify(steps))
        self.arena_bytes = plan_memory(kernels, ports)
        sizes = native.target.vector_bytes, native.target.registers
        functions = {kernel: lower(kernel, *sizes) for kernel in kernels if kernel.steps[0].op != "numpy"}
        self.source = {kernel: function.text() for kernel, function in functions.items()}
        self._code = native.compile_functions([DRIVER, *self.source.values()])
        self._driver = _Driver(self._code[DRIVER].address)

        table: list[int] = []
        self._entries: dict[Kernel, tuple[int, int]] = {}
        for kernel, function in functions.items():
            start = len(table)
            table += [self._code[self.source[kernel]].address, 2 + len(function.views), *map(_address, function.views)]
            self._entries[kernel] = start, len(table)
        self._table = np.array(table, np.uintp)

        self.stages: list[Stage] = []
        for is_native, group in itertools.groupby(kernels, self._entries.__contains__):
            run = list(group)
            self.stages += [self._stage(run)] if is_native else [self._stage([kernel]) for kernel in run]
        # State that has to be written before the last step that may fail is copied, so that it can be put back.
        last_risk = max((at for at, kernel in enumerate(kernels) if kernel.steps[0].may_fail), default=-1)
        at_risk = {
            view for kernel in kernels[: last_risk + 1] for view in kernel.stores if view.buffer.kind is Kind.STATE
        }
        self._backups = [(view.array(), np.empty(view.shape, view.dtype)) for view in at_risk]
        self.may_fail = last_risk >= 0

    def _stage(self, kernels: list[Kernel]) -> Stage:
        if kernels[0] not in self._entries:
            return _numpy_stage(kernels[0].steps[0].detail)
        bounds = self._entries[kernels[0]][0], self._entries[kernels[-1]][1]
        pointers = (ctypes.c_void_p(self._table.ctypes.data + at * self._table.itemsize) for at in bounds)
        return functools.partial(self._driver, *pointers)

    def run(self) -> bool:
        """False if a check failed, and then the state is as it was."""
        for state, backup in self._backups:
            backup[...] = state
        for stage in self.stages:
            if stage():
                for state, backup in self._backups:
                    state[...] = backup
                return False
        return True

    def timed_stages(self, seconds: dict[Kernel, float]) -> list[Stage]:
        """Stages of one kernel each, which note their time in `seconds`."""

        def timed(kernel: Kernel, stage: Stage) -> Any:
            start = time.perf_counter()
            stop = stage()
            seconds[kernel] = time.perf_counter() - start
            return stop

        return [functools.partial(timed, kernel, self._stage([kernel])) for kernel in self.kernels]
