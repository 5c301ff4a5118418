"""A compiled function. Each call replays a variant whose guard holds, or else goes through one `Stage`."""

from __future__ import annotations

import collections
import enum
import functools
import importlib.util
import itertools
import sys
import threading
import types
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...core import state
from ..passes.memory import Arena
from ..trace.tape import owner
from . import budget
from .call_capture import Recording
from .guards.executed_lines import users_line
from .guards.guard import Guard, Source
from .guards.roots import guard_for
from .guards.walk import Wrapper
from .kernel_capture import Scout
from .replay import MISS, Replay
from .report import FROM_NUMPY, CompileError, CompileWarning, Obstacle, Place, Report, failure

MAX_VARIANTS = 16
MAX_DISAGREEMENTS = 8
MAX_CHANGES = 4  # that are reported for one call
QUIET_REFUSALS = 8  # a function may be over its budget for so many calls more than it has replayed, before it warns
_NO_LLVMLITE = Obstacle("llvmlite is not installed", "it comes with the extra [jit]")


def _is_listened_to() -> bool:
    """An outer recording, anomaly detection and the like need to see every op."""
    return bool(state.listeners) or isinstance(state.runner(), Scout)


class Stage(enum.Enum):
    """What becomes of a call that no variant can replay. In each stage the function runs eagerly."""

    SCOUT = enum.auto()  # no guard holds: watch the call, and start a draft with its guard
    RECORD = enum.auto()  # a draft's guard holds: put the call on a tape, and compile once two tapes agree
    BLOCKED = enum.auto()  # the draft has met an obstacle: say which
    OVER_BUDGET = enum.auto()  # a new variant wouldn't pay: say what keeps changing


@dataclass(eq=False)
class _Draft:
    """A variant in the making: a guard, and what has been recorded under it."""

    guard: Guard
    call: int  # the latest one that it was for
    obstacles: Sequence[Obstacle] = ()
    signatures: list[str] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)


class Compiled(Wrapper):
    """Behaves as the function does. See `compile`."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool = False, quiet: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._fullgraph, self._may_warn = function, fullgraph, not quiet
        self._quiet = quiet
        self._replays: list[Replay] = []
        self._drafts: list[_Draft] = []
        self._eager_runs: collections.Counter[Obstacle] = collections.Counter()
        self._calls = self._refusals = 0  # that were no replay, and that were over the budget
        self._budget, self._arena = budget.Budget(), Arena()
        self._restless: Sequence[Obstacle] = ()  # why the budget ran out
        self._has_llvmlite = importlib.util.find_spec("llvmlite") is not None
        self._lock = threading.RLock()  # the variants share one arena

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _is_listened_to():
            return self._function(*args, **kwargs)
        with self._lock:
            for replay in self._replays:
                result = replay(args, kwargs)
                if result is not MISS:
                    self._budget.seconds += replay.earns
                    return result
            # Still under the lock, or another thread might finish this very variant in between.
            if lesson := self._lesson(args, kwargs, insists=self._fullgraph):
                return lesson()
        return self._function(*args, **kwargs)

    def rehearse(self, *args: Any, **kwargs: Any) -> Any:
        """An eager call, which is recorded unless a variant is ready. After three, the next call is a replay."""
        with self._lock:
            is_ready = any(replay.guard(args, kwargs) is not None for replay in self._replays)
            if not is_ready and not _is_listened_to() and (lesson := self._lesson(args, kwargs, insists=True)):
                return lesson()
        return self._function(*args, **kwargs)

    def _lesson(self, args: Any, kwargs: Any, insists: bool) -> Callable[[], Any] | None:
        """What makes the call and learns from it. None, after a report of the reason, for a plain eager run."""
        self._calls += 1
        self._budget.seconds += budget.OF_EAGER * self._budget.cost.eager
        draft = next((each for each in self._drafts if each.guard.holds(args, kwargs) is not None), None)
        is_free = insists and len(self._replays) < MAX_VARIANTS
        match self._stage(draft, insists, is_free):
            case Stage.SCOUT:
                return functools.partial(self._scout, args, kwargs)
            case Stage.RECORD if draft:
                return functools.partial(self._record, draft, args, kwargs, is_free)
            case Stage.BLOCKED:
                self._report(draft.obstacles if draft else [_NO_LLVMLITE])
            case Stage.OVER_BUDGET:
                self._refusals += 1
                self._restless = self._restless or self._keeps_changing(args, kwargs, draft)
                replayed = sum(replay.calls for replay in self._replays)
                self._report(self._restless, may_warn=self._refusals > replayed + QUIET_REFUSALS)
        return None

    def _stage(self, draft: _Draft | None, insists: bool, is_free: bool) -> Stage:
        if not self._has_llvmlite or (draft and draft.obstacles):
            return Stage.BLOCKED
        if draft is None:
            can_pay = self._budget.seconds >= budget.SCOUTING and (insists or self._budget.allows(2))
            return Stage.SCOUT if can_pay else Stage.OVER_BUDGET
        is_steady = draft.call == self._calls - 1 and not self._replays and self._calls <= 6  # a loop's usual start
        draft.call = self._calls
        can_pay = is_free or is_steady or self._budget.allows(1 if draft.signatures else 2)
        return Stage.RECORD if can_pay else Stage.OVER_BUDGET

    def _changes(self, args: Any, kwargs: Any, guard: Guard) -> list[Source]:
        return list(dict.fromkeys(itertools.islice(guard.changes(args, kwargs), MAX_CHANGES)))

    def _keeps_changing(self, args: Any, kwargs: Any, own: _Draft | None) -> list[Obstacle]:
        guards = [each.guard for each in self._drafts if each is not own] + [each.source for each in self._replays]
        changes = self._changes(args, kwargs, guards[0]) if guards else []
        changes = changes or [Source("a gradient, a module's mode or the optimizer's state")]
        lasting = guards[0].obstacles if guards else []  # these would remain if nothing changed
        return lasting + [Obstacle(f"{label} keeps changing", remedy, place) for label, place, remedy in changes]

    def _scout(self, args: Any, kwargs: Any) -> Any:
        """The first call finds what to guard. State that it creates, as an optimizer's, is there from then on."""
        changes = self._changes(args, kwargs, self._drafts[0].guard) if self._drafts else []
        scout = Scout()
        result = scout.call(self._function, args, kwargs)
        self._budget.seconds -= budget.SCOUTING
        self._budget.cost = max(self._budget.cost, budget.Cost(eager=2e-6 * scout.kernels))
        self._restless = ()
        obstacles = [
            Obstacle(f"{label} is another NumPy array at each call", remedy, place)
            for label, place, remedy in changes
            if remedy == FROM_NUMPY
        ]
        if not scout.watcher.has_seen:
            obstacles += scout.watcher.obstacles
        else:
            try:
                guard = guard_for(self._function, args, kwargs, scout.watcher)
                self._drafts = [_Draft(guard, self._calls), *self._drafts[: 2 * MAX_VARIANTS]]
            except Exception as error:
                obstacles.append(failure("guarding it", error))
        self._report(obstacles)
        return result

    def _record(self, draft: _Draft, args: Any, kwargs: Any, is_free: bool) -> Any:
        """Later calls are recorded until two agree."""
        try:
            recording = Recording(draft.guard, draft.guard.holds(args, kwargs) or [])
        except Exception as error:
            draft.obstacles = [failure("recording it", error)]
            self._report(draft.obstacles)
            return self._function(*args, **kwargs)
        result = recording.call(self._function, args, kwargs)
        cost = self._budget.cost = budget.Cost.of(recording.tape.instructions)
        try:
            obstacles = self._review(draft, recording, args, kwargs)
            if not obstacles:
                obstacles = draft.obstacles = self._compare(draft, recording)
        except Exception as error:
            obstacles = draft.obstacles = [failure("guarding it", error)]
        is_compiled = bool(self._replays) and self._replays[0].source is draft.guard
        self._budget.seconds -= 0 if is_free else cost.recording + cost.compiling * is_compiled
        self._report(obstacles)
        return result

    def _review(self, draft: _Draft, recording: Recording, args: Any, kwargs: Any) -> Sequence[Obstacle]:
        """The obstacles in a recorded call. A draft whose guard turns out not to fit is dropped, or gets another."""
        if not recording.watcher.has_seen:
            return recording.watcher.obstacles
        guard, needed = draft.guard, guard_for(self._function, args, kwargs, recording.watcher)
        obstacles = [*recording.watcher.obstacles, *needed.obstacles]
        after = guard.holds(args, kwargs)
        if after is None:
            changes = self._changes(args, kwargs, guard)
        else:
            changes = [at for at, a, b in zip(guard.arguments.values(), recording.arguments, after) if a is not b]
        if changes:
            self._drafts.remove(draft)
            self._budget.seconds -= budget.START / 3  # it will most likely do that again
            self._restless = obstacles + [Obstacle(f"it changes {each.label}", place=each.place) for each in changes]
            return self._restless
        if not obstacles and not guard.covers(needed):  # it took another path, so the next call has to confirm this one
            if draft.signatures:  # paths that take turns, as for train() and eval(), would oust each other for ever
                needed.include(guard)
            draft.guard, draft.signatures = needed, []
        draft.obstacles = obstacles
        return obstacles

    def _compare(self, draft: _Draft, recording: Recording) -> Sequence[Obstacle]:
        """Compiles the recording if it agrees with an earlier one."""
        tape, signature = recording.tape, recording.signature()
        if signature not in draft.signatures:
            draft.signatures.append(signature)
            draft.constants += tape.adopted.values()
            is_hopeless = len(draft.signatures) > MAX_DISAGREEMENTS
            return [Obstacle("it computes something else at each call, from hidden state")] * is_hopeless
        known = set(map(id, draft.constants))  # what is the same array as last time outlives a call
        lasting = {buffer: each for buffer, each in tape.adopted.items() if id(each) in known and each.flags.writeable}
        if not tape.written.isdisjoint(lasting):
            return [Obstacle("it writes to a NumPy array", "make it a tensor")]
        if set(map(id, lasting.values())) - {id(owner(each)) for each in draft.guard.arrays}:
            return [Obstacle("it reads a tensor by a way that can't be watched", "pass it as an argument")]
        try:
            replay = Replay(draft.guard, recording, self._arena, budget.OF_REPLAY * self._budget.cost.eager)
            has_grown = self._arena.make_room(replay.layout)
            self._replays = self._replays[: MAX_VARIANTS - 1]
            for each in (*self._replays[: has_grown * MAX_VARIANTS], replay):
                each.link()
        except Exception as error:
            return [failure("compiling it", error)]
        self._replays.insert(0, replay)
        self._drafts.remove(draft)
        self._budget.seconds += budget.SCOUTING * (len(self._replays) < MAX_VARIANTS)
        return ()

    def _report(self, obstacles: Sequence[Obstacle], may_warn: bool = True) -> None:
        """Warns of the first obstacle only. `explain` lists them all."""
        for obstacle in dict.fromkeys(obstacles):
            self._eager_runs[obstacle] += 1
        if obstacles and (self._fullgraph or (may_warn and self._may_warn)):
            self._may_warn = False
            place = obstacles[0].place or users_line(sys._getframe()) or Place("<unknown>", 0)
            message = f"{getattr(self, '__name__', 'the function')} runs eagerly: {obstacles[0]._replace(place=place)}"
            if self._fullgraph:
                raise CompileError(message)
            warnings.warn_explicit(message, CompileWarning, *place)

    def explain(self) -> Report:
        """The fusions of each variant, and the reasons for any eager runs."""
        return Report([(replay.calls, replay.program) for replay in self._replays], dict(self._eager_runs))

    def profile(self, *args: Any, **kwargs: Any) -> Report:
        """Makes one call, and returns `explain()` with the time that each fusion took in it."""
        with self._lock:
            seconds: dict[Any, float] = {}
            replays = list(self._replays)
            try:
                for replay in replays:
                    replay.program.stages = replay.program.timed_stages(seconds)
                self(*args, **kwargs)
            finally:
                for replay in replays:
                    replay.link()
            return self.explain()._replace(seconds=seconds)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """By name where it has replaced the function, as a decorator does. The variants are made again."""
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Compiled, (self._function, self._fullgraph, self._quiet))
