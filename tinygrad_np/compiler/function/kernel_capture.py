"""Runs a step eagerly, and puts every kernel that it calls on a tape."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._tensor import Tensor
from ...core import run
from ...core.arrays import CHUNK
from ...core.modes import INNER_KERNELS, QUIET, kernels_in
from ...core.trees import leaves
from ...optim.optimizer import Group, Optimizer, advance, step_pack, update_rule
from ...optim.pack import Chunk, Pack, descend, row_runs
from ..ir import Kind, View
from ..trace.stand_ins import Traced, Tracer
from ..trace.tape import MAX_INSTRUCTIONS, Tape, Untraceable
from .guards.covered import Origin, origin
from .guards.executed_lines import Watcher
from .report import failure

_READERS = (np.ndarray.item, np.ndarray.tolist, np.ndarray.view, np.asarray)  # how values leave a tensor
_READS_VALUE = "it reads a tensor's value in Python", "return the tensor and read it outside, or use torch.where()"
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
    blocks = np.nditer([traced, real], ["external_loop", "buffered"], buffersize=CHUNK)  # to save memory
    return all(np.allclose(ours, theirs, 0, rounding, equal_nan=True) for ours, theirs in blocks)


def _pieces(params: list[Tensor]) -> Iterator[tuple[Tensor, Any]]:
    """Each parameter, a large one by runs of rows: tracing takes several times the memory of what is updated."""
    for param in params:
        yield from ((param, rows) for rows in row_runs(param, max(4 * CHUNK, param.numel() // 8)))


def _library_asks() -> bool:
    """Whether the code that wants a tensor's value is ours."""
    frame: Any = sys._getframe(2)
    while frame.f_code in _ON_THE_WAY:
        frame = frame.f_back
    return origin(frame.f_globals.get("__name__")) is Origin.PURE


def _is_users(kernel: Callable[..., Any]) -> bool:
    return origin(getattr(kernel, "__module__", None) or "numpy") is Origin.USER


def _name(kernel: Callable[..., Any]) -> str:
    return str(getattr(kernel, "__qualname__", kernel))


class Scout:
    """Stands in for the context that kernels run in, while a call is watched."""

    def __init__(self) -> None:
        self.watcher, self.kernels = Watcher(), 0

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        with kernels_in(self):
            return self.watcher.call(function, args, kwargs)

    def run(self, kernel: Callable[..., Any], *args: Any) -> Any:
        self.kernels += 1
        return QUIET.copy().run(kernel, *args)

    def hand_over(self, to: str) -> None:
        """Called by what puts a runner of its own in this one's place."""
        self.watcher.object_to(f"it calls {to}, whose kernels can't be recorded", "leave that out of the step")


class Recorder(Scout):
    def __init__(self) -> None:
        super().__init__()
        self.tape = Tape()
        self.optimizer_steps: list[OptimizerStep] = []
        self.is_whole = True  # until a kernel can't be put on the tape
        self._running: Callable[..., Any] | None = None  # the kernel that is being recorded

    def run(self, kernel: Callable[..., Any], *args: Any) -> Any:
        if self._running is not None:
            if kernel not in INNER_KERNELS:  # kernels take arrays, so this one has got hold of a tensor by another way
                self.watcher.object_to("it gives a tensor to an op that takes a Python number", "pass a number")
            return QUIET.copy().run(kernel, *args)
        if kernel is np.ndarray.item and args[0].dtype == bool and _library_asks():
            kernel = bool  # a check of ours on some values; traced, it becomes a check in the replay
        elif kernel in _READERS and len(args) == 1:
            self.watcher.object_to(*_READS_VALUE)
            return kernel(*args)
        if self.is_whole and len(self.tape.instructions) >= MAX_INSTRUCTIONS - 1:
            self._give_up(f"it has over {MAX_INSTRUCTIONS:,} instructions", "compile a part of it")
        if not self.is_whole:
            return QUIET.copy().run(kernel, *args)
        self._running = kernel
        try:
            return QUIET.copy().run(
                self.watcher.switched, False, self._step if kernel is step_pack else self._record, kernel, *args
            )
        except Exception:
            self._give_up("it catches an error that depends on its data", "check for that outside")
            raise
        finally:
            self._running = None

    def _give_up(self, reason: str, remedy: str) -> None:
        self.watcher.object_to(reason, remedy)
        self.is_whole = False

    def _record(self, kernel: Callable[..., Any], *args: Any) -> Any:
        tracer = Tracer(self.tape)
        with contextlib.suppress(Exception):  # whatever is wrong with the arguments comes up again below
            result, changes = tracer.run(kernel, *args), tracer.changes()
            tracer.undo()
            pairs = list(zip(leaves(result), leaves(self.watcher.switched(True, kernel, *args)), strict=True))
            term_size = functools.cache(lambda: 0 if _is_users(kernel) else _least_magnitude(args))  # only if needed
            if all(_agree(traced, real, term_size) for traced, real in pairs + changes):
                return self._with_real_values(result, pairs)
        tracer.roll_back()
        try:
            result = tracer.run_whole(kernel, *args)
        except Exception as error:
            result = kernel(*args)  # raises if the error is the user's
            several = f"the op {_name(kernel)} writes to several arrays", "write to one in each op"
            self._give_up(*(several if type(error) is Untraceable else failure("recording it", error)[:2]))
            return result
        if not all(each is None or isinstance(each, np.ndarray) for each in leaves(result)):
            self.watcher.object_to(*_READS_VALUE)
        elif tracer.took_views and (_is_users(kernel) or sum(type(each) is np.ndarray for each in leaves(args)) > 1):
            self.watcher.object_to("it takes a view whose place may depend on a tensor's value", "pass a number")
        return result

    def _with_real_values(self, result: Any, pairs: list[tuple[Any, Any]]) -> Any:
        """Makes a recorded call equal to an eager one down to the last bit."""
        for traced, real in pairs:
            is_traced = isinstance(traced, np.ndarray) and not self.tape.claim_zeros(traced)
            if is_traced and traced.flags.writeable and not np.may_share_memory(traced, real):
                traced[...] = real
        return result

    def _step(self, _: Any, optimizer: Optimizer, group: Group, pack: Pack) -> None:
        """Traces the optimizer's own `descend`, with settings that can change later."""
        settings = np.array(advance(optimizer, group, pack), float)
        self.tape.register(settings, Kind.PORT)
        self.optimizer_steps.append(OptimizerStep(optimizer, group, pack, self.tape.view(settings), dict(group)))
        tracer, update = Tracer(self.tape), update_rule(optimizer)
        numbers = [Traced(tracer, settings[at, ...], weak=True) for at in range(len(settings))]
        try:
            for param, rows in _pieces(pack.params):
                array, grad = param._array[rows], param._grad._array[rows]  # type: ignore[union-attr]
                buffers = [optimizer.state[param][name]._array[rows].reshape(-1) for name in pack.buffers]
                tracer.run(descend, [grad], update, Chunk([array], (*pack.buffers,), buffers), *numbers)
                tracer.undo(for_good=True)
        except Exception:
            tracer.roll_back()
            name = type(optimizer).__name__
            self._give_up(f"{name}.update has no native form", "do sums on its numbers in coefficients()")
        self.watcher.switched(True, pack.step, update, tuple(settings.tolist()))
        pack.store_counts()
