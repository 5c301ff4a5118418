"""A compiled function: its cache of variants, and the calls that it takes to make one."""

from __future__ import annotations

import functools
import importlib.util
import sys
import threading
import types
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..core import state
from ..core.modes import QUIET
from .guards import Guard
from .record import Listener, Recorder
from .replay import MISS, Replay
from .report import Report
from .watch import Obstacle, Place, users_line

MAX_VARIANTS = 16
PATIENCE = 30  # calls in a row that may be spent on recording; replays, and more slowly eager runs, earn them back
_NOT_RECORDING = QUIET.copy


def _is_listened_to() -> bool:
    """An outer recording, anomaly detection and the like need to see every op."""
    return bool(state.listeners) or state.context != _NOT_RECORDING


class CompileWarning(UserWarning):
    """A compiled function runs eagerly."""


class CompileError(RuntimeError):
    """A function compiled with `fullgraph=True` had to run eagerly."""


@dataclass(eq=False)
class _Draft:
    """A variant in the making: a guard, and what has been recorded under it."""

    guard: Guard
    obstacle: Obstacle | None
    signatures: list[str] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)


class Compiled:
    """Behaves as the function does. See `compile`."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool = False, quiet: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self._guarded, self._fullgraph, self._quiet = function, fullgraph, quiet
        self._replays: list[Replay] = []
        self._drafts: list[_Draft] = []
        self._obstacles: dict[Obstacle, int] = {}
        self._patience: float = PATIENCE
        self._credited = 0
        self._lock = threading.RLock()  # a variant has one arena

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _is_listened_to():
            return self._guarded(*args, **kwargs)
        with self._lock:
            for replay in self._replays:
                result = replay(args, kwargs)
                if result is not MISS:
                    return result
        return self._learn(args, kwargs)

    def rehearse(self, *args: Any, **kwargs: Any) -> Any:
        """An eager call, which is recorded unless a variant is ready. After three, the next call is a replay."""
        is_ready = any(replay.guard(args, kwargs) is not None for replay in self._replays)
        return self._guarded(*args, **kwargs) if is_ready or _is_listened_to() else self._learn(args, kwargs)

    def _learn(self, args: Any, kwargs: Any) -> Any:
        with self._lock:
            draft = next((each for each in self._drafts if each.guard.holds(args, kwargs) is not None), None)
            obstacle = draft and draft.obstacle or self._reason_not_to_record(args, kwargs)
            if not obstacle:
                return self._record(draft, args, kwargs) if draft else self._scout(args, kwargs)
            self._report(obstacle)
        return self._guarded(*args, **kwargs)

    def _reason_not_to_record(self, args: Any, kwargs: Any) -> Obstacle | None:
        if importlib.util.find_spec("llvmlite") is None:
            return Obstacle("llvmlite is not installed; it comes with the extra tinygrad_np[jit]")
        replayed = sum(replay.calls for replay in self._replays)
        self._patience = min(self._patience + max(replayed - self._credited, 0) / 20 + 1 / 200, PATIENCE)
        self._credited = replayed
        if self._patience >= 1:
            self._patience -= 1
            return None
        change = self._drafts[0].guard.first_change(args, kwargs) if self._drafts else Obstacle("what it reads")
        return Obstacle(f"{change.reason} keeps changing", change.place)

    def _scout(self, args: Any, kwargs: Any) -> Any:
        """The first call finds what to guard. State that it creates, as an optimizer's, is there from then on."""
        listener = Listener()
        result = listener.call(self._guarded, args, kwargs)
        guard = Guard(self._guarded, args, kwargs, listener.watcher)
        self._drafts = [_Draft(guard, guard.obstacle), *self._drafts[: MAX_VARIANTS - 1]]
        self._report(listener.watcher.obstacle or guard.obstacle)
        return result

    def _record(self, draft: _Draft, args: Any, kwargs: Any) -> Any:
        """Later calls are recorded until two agree."""
        guard = draft.guard
        recorder = Recorder(guard.tensors, guard.holds(args, kwargs))
        before = guard.random_states()
        result = recorder.call(self._guarded, args, kwargs)
        draws = [obstacle for obstacle, after in guard.random_states().items() if after != before[obstacle]]
        if guard.holds(args, kwargs) is None:
            change = guard.first_change(args, kwargs)
            self._drafts.remove(draft)
            self._patience -= PATIENCE / 3
            self._report(recorder.watcher.obstacle or Obstacle(f"it changes {change.reason}", change.place))
        elif recorder.watcher.obstacle or draws:
            draft.obstacle = recorder.watcher.obstacle or draws[0]
        elif not guard.covers(recorder.watcher):
            self._drafts[self._drafts.index(draft)] = _Draft(Guard(self._guarded, args, kwargs, recorder.watcher), None)
        elif (signature := recorder.signature()) in draft.signatures:
            # An array that is the same object as last time is some tensor's that the guard didn't reach.
            lasting = set(map(id, draft.constants))
            arrays = recorder.tape.adopted.values()
            guard.include((each for each in arrays if id(each) in lasting and each.flags.writeable), "a hidden tensor")
            draft.obstacle = guard.obstacle
            if not draft.obstacle:
                self._replays = [Replay(guard, recorder), *self._replays[: MAX_VARIANTS - 1]]
                self._drafts.remove(draft)
        else:
            draft.signatures.append(signature)
            draft.constants += recorder.tape.adopted.values()
            if len(draft.signatures) > 4:
                draft.obstacle = Obstacle("it computes something else at each call, from state that can't be watched")
        self._report(draft.obstacle)
        return result

    def _report(self, obstacle: Obstacle | None) -> None:
        """Warns of the first obstacle only. `explain` lists them all."""
        if obstacle is None:
            return
        is_first = not self._obstacles
        self._obstacles[obstacle] = self._obstacles.get(obstacle, 0) + 1
        if self._fullgraph or (is_first and not self._quiet):
            place = obstacle.place or self._own_place()
            message = f"{getattr(self, '__name__', 'the function')} runs eagerly: {obstacle.reason} ({place})"
            if self._fullgraph:
                raise CompileError(message)
            warnings.warn_explicit(message, CompileWarning, *place)

    def _own_place(self) -> Place:
        return users_line(sys._getframe()) or Place("<unknown>", 0)

    def explain(self) -> Report:
        """The kernels of each variant, and the reasons for any eager runs."""
        return Report([(replay.calls, replay.program) for replay in self._replays], dict(self._obstacles))

    def profile(self, *args: Any, **kwargs: Any) -> Report:
        """Makes one call, and returns `explain()` with the time that each kernel took in it."""
        with self._lock:
            seconds: dict[Any, float] = {}
            programs = {replay.program: replay.program.stages for replay in self._replays}
            try:
                for program in programs:
                    program.stages = program.timed_stages(seconds)
                self(*args, **kwargs)
            finally:
                for program, stages in programs.items():
                    program.stages = stages
            return self.explain()._replace(seconds=seconds)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """By name where it has replaced the function, as a decorator does. The variants are made again."""
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Compiled, (self._guarded, self._fullgraph, self._quiet))
