"""Runs a step eagerly, and puts every kernel that it calls on a tape."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._tensor import Tensor
from ..core import run, state
from ..core.modes import QUIET
from ..ops.kernels import BLOCK
from ..optim.optimizer import Group, Optimizer, step_pack
from ..optim.pack import Block, Pack, descend, row_runs
from .ir import Kind, View, leaves
from .tape import MAX_STEPS, Tape, Untraceable
from .trace import Traced, Tracer
from .watch import Watcher, is_library, is_users

_READERS = (np.ndarray.item, np.ndarray.tolist, np.ndarray.view, np.asarray)  # how values leave a tensor
_READS_VALUE = "it reads a tensor's value in Python"
_ON_THE_WAY = {each.__code__ for each in (run, Tensor.item, Tensor.__bool__)}  # from `if tensor:` to the recorder


class OptimizerStep(NamedTuple):
    optimizer: Optimizer
    group: Group
    pack: Pack
    settings: View  # filled anew for each replay, so that a scheduler needs no new code
    group_then: Group


def _magnitude(x: Any) -> float:
    return float(max(abs(each.reduce(x, None, initial=0, where=np.isfinite(x))) for each in (np.maximum, np.minimum)))


def _least_magnitude(inputs: Any) -> float:
    terms = [each for each in leaves(inputs) if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
    return min(map(_magnitude, terms), default=0)


def _agree(traced: Any, real: Any, term_size: Callable[[], float]) -> bool:
    """Whether a kernel gave the same on stand-ins as on arrays, for which it may choose other NumPy calls."""
    if not isinstance(real, np.ndarray | np.generic):
        return bool(traced is real or traced == real)
    traced, real = np.asarray(traced), np.asarray(real)
    if (traced.shape, traced.dtype, traced.flags.c_contiguous) != (real.shape, real.dtype, real.flags.c_contiguous):
        return False
    if (is_equal := np.array_equal(traced, real)) or real.dtype.kind != "f":
        return is_equal
    # Where terms cancel, as in the gradient of a bias before batch norm, the result is nothing but their rounding.
    rounding = 1e-3 * max(_magnitude(real), term_size())
    blocks = np.nditer([traced, real], ["external_loop", "buffered"], buffersize=BLOCK)  # to save memory
    return all(np.allclose(ours, theirs, 0, rounding, equal_nan=True) for ours, theirs in blocks)


def _pieces(params: list[Tensor]) -> Iterator[tuple[Tensor, Any]]:
    """Each parameter, a large one by runs of rows: tracing takes several times the memory of what is updated."""
    for param in params:
        yield from ((param, rows) for rows in row_runs(param, max(4 * BLOCK, param.numel() // 8)))


def _library_asks() -> bool:
    """Whether the code that wants a tensor's value is ours."""
    frame: Any = sys._getframe(2)
    while frame.f_code in _ON_THE_WAY:
        frame = frame.f_back
    return is_library(frame.f_globals.get("__name__"))


@contextlib.contextmanager
def hooked(watcher: Watcher, context: Callable[[], Any], watching: bool = True) -> Iterator[None]:
    """Sends kernels to `context`, and shows the Python code that runs to `watcher`."""
    previous, state.context = state.context, context
    try:
        with watcher.watching(watching):
            yield
    finally:
        state.context = previous


class Recorder:
    """Stands in for the context that kernels run in."""

    def __init__(self) -> None:
        self.tape, self.watcher = Tape(), Watcher()
        self.optimizer_steps: list[OptimizerStep] = []

    def run(self, kernel: Callable[..., Any], *args: Any) -> Any:
        if kernel is np.ndarray.item and args[0].dtype == bool and _library_asks():
            kernel = bool  # a check of ours on some values; traced, it becomes a check in the replay
        elif kernel in _READERS and len(args) == 1:
            self.watcher.object_to(_READS_VALUE)
        if len(self.tape.steps) >= MAX_STEPS - 1:
            self.watcher.object_to(f"it has over {MAX_STEPS:,} steps")
        if self.watcher.obstacle:
            return QUIET.copy().run(kernel, *args)
        code = type(args[0])._tg_update if kernel is step_pack else kernel
        with hooked(self.watcher, QUIET.copy, watching=is_users(getattr(code, "__module__", None) or "numpy")):
            try:
                return QUIET.copy().run(self._step if kernel is step_pack else self._record, kernel, *args)
            except Exception:
                self.watcher.object_to("it catches an error that depends on its data")
                raise

    def _record(self, kernel: Callable[..., Any], *args: Any) -> Any:
        tracer = Tracer(self.tape)
        with contextlib.suppress(Exception):  # whatever is wrong with the arguments comes up again below
            result, changes = tracer.run(kernel, *args), tracer.changes()
            tracer.undo()
            pairs = list(zip(leaves(result), leaves(kernel(*args)), strict=True))
            terms = args if is_library(getattr(kernel, "__module__", None) or "") else ()  # users' get no leeway
            term_size = functools.cache(lambda: _least_magnitude(terms))  # found once, and only if needed
            if all(_agree(traced, real, term_size) for traced, real in pairs + changes):
                return self._with_real_values(result, pairs)
        tracer.roll_back()
        try:
            result = tracer.run_whole(kernel, *args)
        except Untraceable:
            self.watcher.object_to("an op writes to several arrays")
            return kernel(*args)
        if not all(each is None or isinstance(each, np.ndarray) for each in leaves(result)):
            self.watcher.object_to(_READS_VALUE)
        return result

    def _with_real_values(self, result: Any, pairs: list[tuple[Any, Any]]) -> Any:
        """Makes a recorded call equal to an eager one down to the last bit."""
        for traced, real in pairs:
            if not isinstance(traced, np.ndarray):
                continue
            if not self.tape.find(traced) and not traced.any():
                self.tape.copy(self.tape.made(traced), self.tape.view(0, traced.dtype))  # cheaper than a constant
            elif traced.flags.writeable and not np.may_share_memory(traced, real):
                traced[...] = real
        return result

    def _step(self, _: Any, optimizer: Optimizer, group: Group, pack: Pack) -> None:
        """Traces the optimizer's own `descend`, with settings that can change later."""
        settings = np.array(optimizer._tg_advance(group, pack.counts), float)
        self.tape.register(settings, Kind.PORT)
        self.optimizer_steps.append(OptimizerStep(optimizer, group, pack, self.tape.view(settings), dict(group)))
        tracer, update = Tracer(self.tape), type(optimizer)._tg_update
        numbers = [Traced(tracer, settings[at, ...], weak=True) for at in range(len(settings))]
        try:
            for param, rows in _pieces(pack.params):
                array, grad = param._array[rows], param._grad._array[rows]  # type: ignore[union-attr]
                scratch = np.empty(array.size, array.dtype)
                self.tape.made(scratch)
                buffers = {name: optimizer.state[param][name]._array[rows].reshape(-1) for name in pack.buffers}
                block = Block([array], buffers, scratch, [scratch.reshape(array.shape)])
                tracer.run(descend, update, block, [grad], *numbers)
                tracer.undo(for_good=True)
        except Exception:
            tracer.roll_back()
            name = type(optimizer).__name__
            self.watcher.object_to(f"{name}.update has no native form; do sums on its numbers in coefficients()")
        pack.step(update, tuple(settings.tolist()))
        pack.store_counts()
