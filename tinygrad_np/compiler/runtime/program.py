"""Takes recorded instructions through the stages, and runs the result: stretches of native code between NumPy calls."""

from __future__ import annotations

import ctypes
import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compat.hardware import get_num_threads
from ...core.modes import QUIET
from ...core.trees import leaves, tree_map
from ..ir import Call, Fusion, Instruction, Kind, View
from ..llvm.builder import Source
from ..llvm.lower import lower
from ..passes.fuse import fuse
from ..passes.memory import plan_memory, size_of
from ..passes.simplify import simplify
from ..passes.split import split
from . import threads

_Runner = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
Stage = Callable[[], Any]  # true if the replay must stop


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


def address_of(view: View | int) -> int:
    return view if isinstance(view, int) else view.buffer.memory.ctypes.data + view.offset


class Program:
    """It runs once it has been compiled and linked."""

    def __init__(self, instructions: list[Instruction]) -> None:
        from ..llvm import jit  # imports llvmlite, which is optional

        self.fusions = fusions = fuse(simplify(instructions))
        sizes, count = (jit.target.vector_bytes, jit.target.registers), min(get_num_threads(), threads.MAX_THREADS)
        stretches = [list(run) for _, run in itertools.groupby(fusions, _is_native)]
        self.parts: dict[Fusion, list[Source]] = {}
        for stretch in filter(lambda stretch: _is_native(stretch[0]), stretches):
            for fusion, parts in split(stretch, count).items():
                self.parts[fusion] = [lower(part, *sizes) for part in parts]
        self._code: dict[str, Any] = {}
        self._runs = [run for stretch in stretches for run in ([stretch] if _is_native(stretch[0]) else zip(stretch))]
        # State that has to be written before the last instruction that may fail is copied, so that it can be put back.
        last_risk = max((at for at, fusion in enumerate(fusions) if fusion.instructions[0].may_fail), default=-1)
        self.may_fail = last_risk >= 0
        stores = (view for fusion in fusions[: last_risk + 1] for view in fusion.stores)
        self.at_risk = {view: View.fresh(view.shape, view.dtype) for view in stores if view.buffer.kind is Kind.STATE}
        self.layout = plan_memory(fusions)
        self.arena_bytes = size_of(self.layout)
        self.layout += [{backup.buffer: 0} for backup in self.at_risk.values()]
        for sources in itertools.zip_longest(*self.parts.values()):  # each thread has one workspace for all fusions
            self.layout.append({source.workspace: 0 for source in sources if source and source.workspace})

    def jobs(self, fusion: Fusion) -> list[list[View | int]]:
        """For each part: the address of its function, and what it works on."""
        return [[self._code[part.text].address, *part.views] for part in self.parts[fusion]]

    def link(self) -> None:
        """Makes it ready to run, once the buffers in `layout` have their memory, and again whenever that moves."""
        threads.limit(get_num_threads())
        self.stages = [self._stage(run) for run in self._runs]
        self._backups = [(view.array(), backup.array()) for view, backup in self.at_risk.items()]

    def _stage(self, fusions: Sequence[Fusion]) -> Stage:
        if not _is_native(fusions[0]):
            return _numpy_stage(fusions[0].instructions[0].detail)
        from ..llvm import jit

        table = threads.Table([[list(map(address_of, job)) for job in self.jobs(each)] for each in fusions])
        run = _Runner(jit.compile_words(threads.RUNTIME)[threads.run_table].address)
        return lambda: run(table.address)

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


def compile_programs(programs: Sequence[Program]) -> None:
    """All in one go, which is quicker."""
    from ..llvm import jit

    texts = [[part.text for parts in program.parts.values() for part in parts] for program in programs]
    code = jit.compile_functions(itertools.chain(*texts))
    for program, own in zip(programs, texts):
        program._code = {text: code[text] for text in own}
