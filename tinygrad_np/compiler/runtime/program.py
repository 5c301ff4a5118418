"""Takes recorded instructions through the stages, and runs the result: stretches of native code between NumPy calls."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compat.hardware import get_num_threads
from ...core.modes import QUIET
from ..ir import Call, Fusion, Instruction, Kind, View, leaves, tree_map
from ..llvm.builder import Source
from ..llvm.lower import lower
from ..passes.fuse import fuse
from ..passes.memory import plan_memory, size_of
from ..passes.simplify import simplify
from ..passes.split import nanoseconds, split
from . import threads

Stage = Callable[[], Any]  # true if the replay must stop
WORTH_THREADS = 300_000  # nanoseconds of work that repay waking them


def _is_native(fusion: Fusion) -> bool:
    return fusion.instructions[0].op != "numpy"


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
    def __init__(self, instructions: list[Instruction]) -> None:
        from ..llvm import jit  # imports llvmlite, which is optional

        self.fusions = fusions = fuse(simplify(instructions))
        sizes = jit.target.vector_bytes, jit.target.registers
        stretches = [list(run) for _, run in itertools.groupby(fusions, _is_native)]
        functions: dict[Fusion, list[Source]] = {}
        for stretch in filter(lambda stretch: _is_native(stretch[0]), stretches):
            count = min(get_num_threads(), threads.MAX_THREADS) if sum(map(nanoseconds, stretch)) > WORTH_THREADS else 1
            for fusion, parts in split(stretch, count).items():
                functions[fusion] = [lower(part, *sizes) for part in parts]
        self.source = {fusion: [part.text for part in parts] for fusion, parts in functions.items()}
        self._code = jit.compile_functions([*threads.RUNTIME, *itertools.chain(*self.source.values())])
        self._functions = {
            fusion: [(self._code[part.text].address, part.views) for part in parts]
            for fusion, parts in functions.items()
        }
        self._runs = [run for stretch in stretches for run in ([stretch] if _is_native(stretch[0]) else zip(stretch))]
        # State that has to be written before the last instruction that may fail is copied, so that it can be put back.
        last_risk = max((at for at, fusion in enumerate(fusions) if fusion.instructions[0].may_fail), default=-1)
        stores = (view for fusion in fusions[: last_risk + 1] for view in fusion.stores)
        self._at_risk = {view: View.fresh(view.shape, view.dtype) for view in stores if view.buffer.kind is Kind.STATE}
        self.layout = plan_memory(fusions)
        self.arena_bytes = size_of(self.layout)
        self.layout += [{backup.buffer: 0} for backup in self._at_risk.values()]
        for sources in itertools.zip_longest(*functions.values()):  # each thread has one workspace for all fusions
            self.layout.append({source.workspace: 0 for source in sources if source and source.workspace})

    def link(self) -> None:
        """Makes it ready to run, once the buffers in `layout` have their memory, and again whenever that moves."""
        self.stages = [self._stage(run) for run in self._runs]
        self._backups = [(view.array(), backup.array()) for view, backup in self._at_risk.items()]

    def _stage(self, fusions: Sequence[Fusion]) -> Stage:
        if not _is_native(fusions[0]):
            return _numpy_stage(fusions[0].instructions[0].detail)
        entries = [[[address, *map(_address, views)] for address, views in self._functions[each]] for each in fusions]
        return threads.stage(entries, *(self._code[each].address for each in threads.RUNTIME))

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

    def timed_stages(self, seconds: dict[Fusion, float]) -> list[Stage]:
        """Stages of one fusion each, which note their time in `seconds`."""

        def timed(fusion: Fusion, stage: Stage) -> Any:
            start = time.perf_counter()
            stop = stage()
            seconds[fusion] = time.perf_counter() - start
            return stop

        return [functools.partial(timed, fusion, self._stage([fusion])) for fusion in self.fusions]
