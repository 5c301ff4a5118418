"""Schedules made of other schedules."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

from ..optimizer import Optimizer
from .base import LRScheduler, require
from .plateau import ReduceLROnPlateau


class _Combined(LRScheduler):
    _tg_code = ("_schedulers",)

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        self._schedulers = list(schedulers)
        require(bool(self._schedulers), f"{type(self).__name__} needs at least one scheduler")
        for index, each in enumerate(self._schedulers):
            if not isinstance(each, LRScheduler):
                raise TypeError(f"schedulers[{index}] is a {type(each).__name__}, not a scheduler")
            self.optimizer = optimizer = optimizer or each.optimizer
            require(each.optimizer is optimizer, f"schedulers[{index}] belongs to another optimizer")
            require(not isinstance(each, ReduceLROnPlateau), "ReduceLROnPlateau needs a metric: step it on its own")


class ChainedScheduler(_Combined):
    """Steps all of `schedulers` at each step."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(schedulers, optimizer)
        self._tg_note_rates()

    def step(self) -> None:  # type: ignore[override]
        for each in self._schedulers:
            each.step()
        self._tg_note_rates()


class SequentialLR(_Combined):
    """Follows one of `schedulers` at a time, and starts the next at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(schedulers, optimizer)
        needed = len(self._schedulers) - 1
        require(len(milestones) == needed, f"{needed + 1} schedulers need {needed} milestones, got {len(milestones)}")
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        # Each scheduler took its first step when it was made. Take those back, and let only the first one start.
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"]
        self.recursive_undo()
        first = self._schedulers[bisect.bisect_right(milestones, 0)]
        first._initial_step()
        self._last_lr = first.get_last_lr()

    def recursive_undo(self, sched: Any = None) -> None:
        """Takes back one step of each scheduler within."""
        sched = self if sched is None else sched
        for each in getattr(sched, "_schedulers", ()):
            self.recursive_undo(each)
        if not hasattr(sched, "_schedulers"):
            sched.last_epoch -= 1

    def step(self) -> None:  # type: ignore[override]
        self.last_epoch += 1
        active = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            active._update_lr(0)
        else:
            active.step()
        self._last_lr = active.get_last_lr()
