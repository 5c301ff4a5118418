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
from .record import hooked
from .recording import Recording
from .replay import MISS, Replay
from .report import Report
from .watch import Obstacle, Place, Watcher, users_line

MAX_VARIANTS = 16
# Watching and recording slow a call down, so a function whose variants never get used must stop doing them.
PATIENCE = 30  # the most such calls that it can save up
REPLAYS_TO_EARN_ONE, EAGER_RUNS_TO_EARN_ONE = 20, 200
CALLS_FOR_A_VARIANT = 3
MAX_DISAGREEMENTS = 8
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
    obstacle: Obstacle | None = None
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
        self._restless: Obstacle | None = None  # what used the patience up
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
        earned = max(replayed - self._credited, 0) / REPLAYS_TO_EARN_ONE + 1 / EAGER_RUNS_TO_EARN_ONE
        self._patience, self._credited = min(self._patience + earned, PATIENCE), replayed
        if self._patience >= 1:
            self._patience -= 1
            return None
        if self._restless is None:
            change = self._drafts[0].guard.first_change(args, kwargs) if self._drafts else Obstacle("what it reads")
            self._restless = Obstacle(f"{change.reason} keeps changing", change.place)
        return self._restless

    def _scout(self, args: Any, kwargs: Any) -> Any:
        """The first call finds what to guard. State that it creates, as an optimizer's, is there from then on."""
        watcher = Watcher()
        # The lambda is another context, so that compiled functions inside show their code.
        with hooked(watcher, lambda: QUIET.copy()):
            result = self._guarded(*args, **kwargs)
        self._add_draft(args, kwargs, watcher)
        return result

    def _add_draft(self, args: Any, kwargs: Any, watcher: Watcher) -> None:
        self._drafts = [_Draft(Guard(self._guarded, args, kwargs, watcher)), *self._drafts[: MAX_VARIANTS - 1]]

    def _record(self, draft: _Draft, args: Any, kwargs: Any) -> Any:
        """Later calls are recorded until two agree."""
        guard = draft.guard
        recording, before = Recording(guard, guard.holds(args, kwargs)), guard.random_states()
        result = recording.call(self._guarded, args, kwargs)
        draws = (obstacle for obstacle, after in guard.random_states().items() if after != before[obstacle])
        obstacle = next(draws, recording.watcher.obstacle or guard.obstacle)
        if guard.holds(args, kwargs) is None:
            change = guard.first_change(args, kwargs)
            self._drafts.remove(draft)
            self._patience -= PATIENCE / 3  # it will most likely do that again
            obstacle = Obstacle(f"it changes {change.reason}", change.place)
        elif obstacle:
            draft.obstacle = obstacle
        elif not guard.covers(recording.watcher):
            self._drafts.remove(draft)
            self._add_draft(args, kwargs, recording.watcher)
        else:
            obstacle = draft.obstacle = self._compare(draft, recording)
        self._report(obstacle)
        return result

    def _compare(self, draft: _Draft, recording: Recording) -> Obstacle | None:
        """Compiles the recording if it agrees with an earlier one."""
        guard, tape, signature = draft.guard, recording.tape, recording.signature()
        if signature not in draft.signatures:
            draft.signatures.append(signature)
            draft.constants += tape.adopted.values()
            is_hopeless = len(draft.signatures) > MAX_DISAGREEMENTS
            return Obstacle("it computes something else at each call, from hidden state") if is_hopeless else None
        # What is the same array as last time outlives a call: a user's own, or a tensor's that the guard didn't reach.
        known = set(map(id, draft.constants))
        lasting = {buffer: each for buffer, each in tape.adopted.items() if id(each) in known and each.flags.writeable}
        if not tape.written.isdisjoint(lasting):
            return Obstacle("it writes to a NumPy array")
        guard.include(lasting.values(), "a hidden tensor")
        if not guard.obstacle:
            self._patience += CALLS_FOR_A_VARIANT * (len(self._replays) < MAX_VARIANTS)  # filling the cache is free
            self._replays = [Replay(guard, recording), *self._replays[: MAX_VARIANTS - 1]]
            self._drafts.remove(draft)
        return guard.obstacle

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
