"""What all schedulers share: counting steps, writing the rates, and saving state."""

from __future__ import annotations

import copy
import inspect
import math
import warnings
from typing import Any

from ..optimizer import Group as Group
from ..optimizer import Optimizer


class LRScheduler:
    """Sets the optimizer's learning rates at each `step()`. A subclass defines `get_lr()`."""

    _is_initial = _get_lr_called_within_step = False
    _tg_code: tuple[str, ...] = ()  # attributes with functions or schedulers, of which a state dict holds only the data

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer, self.last_epoch = optimizer, last_epoch
        for index, group in enumerate(groups_of(optimizer)):
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError(
                    f"param_groups[{index}] has no 'initial_lr': to resume, load the optimizer's state first"
                )
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        del self._is_initial

    def step(self, epoch: Any = None) -> None:
        """Moves on by one step."""
        # An optimizer with a `step` of its own doesn't tell us whether that has run.
        tells = getattr(self.optimizer.step, "__func__", None) is Optimizer.step
        if self._step_count == 1 and tells and not getattr(self.optimizer, "_opt_called", False):
            message = "Detected call of `lr_scheduler.step()` before `optimizer.step()`, which skips the first rate"
            warnings.warn(message, stacklevel=2)
        warn_of_epoch(epoch)
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: Any = None) -> None:
        """Sets the rates of the next step or, by the closed formula if there is one, those of `epoch`."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        rule = self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)
        self._get_lr_called_within_step = True
        try:
            rates = rule()
        finally:
            del self._get_lr_called_within_step
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self._tg_note_rates()

    def _tg_note_rates(self) -> None:
        self._last_lr: list[float] = [group["lr"] for group in self.optimizer.param_groups]

    def get_lr(self) -> list[float]:
        """Computes each group's rate for step `last_epoch`. To read the rates, use `get_last_lr()`."""
        rates = [self._tg_rate(index, group) for index, group in enumerate(self.optimizer.param_groups)]
        if not self._get_lr_called_within_step:
            warnings.warn("get_lr() computes rates for step(); to read them, use `get_last_lr()`", stacklevel=2)
        return rates

    def _tg_rate(self, index: int, group: Group) -> float:
        raise NotImplementedError(f"{type(self).__name__} must implement get_lr()")

    def _tg_base_lr(self, index: int) -> float:
        require(index < len(self.base_lrs), f"param_groups[{index}] was added after the scheduler was made")
        return self.base_lrs[index]

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as the last step left it."""
        return self._last_lr

    def state_dict(self) -> dict[str, Any]:
        """The scheduler's settings and progress. The rates themselves are in the optimizer's state dict."""
        state = {name: value for name, value in vars(self).items() if name != "optimizer"}
        return state | {name: _data_of(state[name]) for name in self._tg_code}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Goes on from a state that `state_dict` returned."""
        for name in self._tg_code:
            _restore(getattr(self, name), state_dict[name])
        vars(self).update({name: value for name, value in state_dict.items() if name not in self._tg_code})


def _data_of(code: Any) -> Any:
    if isinstance(code, list):
        return [_data_of(each) for each in code]
    if isinstance(code, LRScheduler):
        return code.state_dict()
    return None if inspect.isroutine(code) else copy.copy(getattr(code, "__dict__", None))


def _restore(code: Any, data: Any) -> None:
    if isinstance(code, list):
        require(len(code) == len(data), f"the state is of {len(data)} schedules, but the scheduler has {len(code)}")
        for pair in zip(code, data):
            _restore(*pair)
    elif isinstance(code, LRScheduler):
        code.load_state_dict(data)
    elif data:
        vars(code).update(data)


def groups_of(optimizer: Optimizer) -> list[Group]:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer.param_groups


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    """An argument that is one value for all parameter groups, or a list with one for each."""
    count = len(groups_of(optimizer))
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    require(len(values) == count, f"{name} has {len(values)} values, but the optimizer has {count} parameter groups")
    return values


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def positive_integer(name: str, value: Any) -> int:
    require(isinstance(value, int) and value > 0, f"{name} must be a positive integer, got {value!r}")
    return int(value)


def warn_of_epoch(epoch: Any) -> None:
    if epoch is not None:
        warnings.warn("The epoch parameter of `scheduler.step()` is deprecated; leave it out", stacklevel=3)


def cosine(start: float, end: float, progress: float) -> float:
    """Half a cosine wave, from `start` at progress 0 to `end` at 1."""
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress
