"""Takes recorded steps through the stages, and runs the result: stretches of native code between NumPy calls."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..compat.hardware import get_num_threads
from ..core.modes import QUIET
from . import team
from .fuse import fuse
from .ir import Call, Kernel, Kind, Step, View, leaves, tree_map
from .lower.builder import Source
from .lower.kernels import lower
from .memory import plan_memory, share_memory
from .simplify import simplify
from .split import nanoseconds, split

Stage = Callable[[], Any]  # true if the replay must stop
WORTH_THREADS = 300_000  # nanoseconds of work that repay waking them


def _is_native(kernel: Kernel) -> bool:
    return kernel.steps[0].op != "numpy"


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
    def __init__(self, steps: list[Step]) -> None:
        from . import native  # imports llvmlite, which is optional

        self.kernels = kernels = fuse(simplify(steps))
        sizes = native.target.vector_bytes, native.target.registers
        stretches = [list(run) for _, run in itertools.groupby(kernels, _is_native)]
        functions: dict[Kernel, list[Source]] = {}
        for stretch in filter(lambda stretch: _is_native(stretch[0]), stretches):
            threads = min(get_num_threads(), team.MAX_THREADS) if sum(map(nanoseconds, stretch)) > WORTH_THREADS else 1
            for kernel, parts in split(stretch, threads).items():
                functions[kernel] = [lower(part, *sizes) for part in parts]
        self.source = {kernel: [part.text for part in parts] for kernel, parts in functions.items()}
        self._code = code = native.compile_functions([*team.RUNTIME, *itertools.chain(*self.source.values())])
        self.arena_bytes = plan_memory(kernels)  # only now, so that it takes the memory that LLVM has freed
        self._workspaces = [  # the first part of every kernel has the same one, and so on
            [part.workspace for part in parts if part and part.workspace]
            for parts in itertools.zip_longest(*functions.values())
        ]
        for buffers in self._workspaces:
            share_memory(buffers)
        self._entries = {
            kernel: [[code[part.text].address, *map(_address, part.views)] for part in parts]
            for kernel, parts in functions.items()
        }
        self.stages = [
            self._stage(run) for stretch in stretches for run in ([stretch] if _is_native(stretch[0]) else zip(stretch))
        ]
        # State that has to be written before the last step that may fail is copied, so that it can be put back.
        last_risk = max((at for at, kernel in enumerate(kernels) if kernel.steps[0].may_fail), default=-1)
        at_risk = {
            view for kernel in kernels[: last_risk + 1] for view in kernel.stores if view.buffer.kind is Kind.STATE
        }
        self._backups = [(view.array(), np.empty(view.shape, view.dtype)) for view in at_risk]

    def _stage(self, kernels: Sequence[Kernel]) -> Stage:
        if not _is_native(kernels[0]):
            return _numpy_stage(kernels[0].steps[0].detail)
        return team.stage(
            [self._entries[each] for each in kernels], *(self._code[each].address for each in team.RUNTIME)
        )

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
