"""Schedules that follow one curve. All but LambdaLR change the current rate, so they can share an optimizer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..optimizer import Optimizer
from .base import Group, LRScheduler, cosine, linear, per_group, require


class _Scaling(LRScheduler):
    """A schedule that scales the rate. `_tg_factor` is the product of each step's `_tg_ratio` up to `epoch`."""

    def _tg_factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _tg_ratio(self, epoch: int) -> float:
        raise NotImplementedError

    def _tg_rate(self, index: int, group: Group) -> float:
        rate: float = group["lr"] * self._tg_ratio(self.last_epoch)
        return rate

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._tg_factor(self.last_epoch) for base in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _tg_factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _tg_ratio(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1.0


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1):
        self.milestones, self.gamma = Counter[float](milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _tg_factor(self, epoch: int) -> float:
        return self.gamma ** sum(milestone <= epoch for milestone in self.milestones.elements())

    def _tg_ratio(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        saved = Counter(self.milestones)
        self.milestones = Counter({float(at): saved[at] for at in saved})  # JSON turns keys into text


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _tg_factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def _tg_ratio(self, epoch: int) -> float:
        return 1.0 if self._is_initial else self.gamma


class ConstantLR(_Scaling):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1):
        require(0 <= factor <= 1, f"factor must be between 0 and 1, got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _tg_factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1.0

    def _tg_ratio(self, epoch: int) -> float:
        return self.factor if epoch == 0 else 1 / self.factor if epoch == self.total_iters else 1.0


class _Ramp(_Scaling):
    """A factor that moves for `total_iters` steps, and then stays."""

    total_iters: int

    def _tg_progress(self, epoch: int) -> float:
        return min(epoch / self.total_iters, 1) if self.total_iters else 0.0

    def _tg_ratio(self, epoch: int) -> float:
        if epoch == 0:
            return self._tg_factor(0)
        if self._is_initial or epoch > self.total_iters:  # on resuming, the optimizer holds this step's rate already
            return 1.0
        return self._tg_factor(epoch) / self._tg_factor(epoch - 1)


class LinearLR(_Ramp):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` equal steps."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        require(0 < start_factor <= 1, f"start_factor must be above 0 and at most 1, got {start_factor}")
        require(0 <= end_factor <= 1, f"end_factor must be between 0 and 1, got {end_factor}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _tg_factor(self, epoch: int) -> float:
        return linear(self.start_factor, self.end_factor, self._tg_progress(epoch))


class PolynomialLR(_Ramp):
    """Takes the rate to 0 in `total_iters` steps, as the share of steps left to the given `power`."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _tg_factor(self, epoch: int) -> float:
        return float((1 - self._tg_progress(epoch)) ** self.power)


class CosineAnnealingLR(LRScheduler):
    """Takes the rate down to `eta_min` along half a cosine wave of `T_max` steps, and then up again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _tg_rate(self, index: int, group: Group) -> float:
        rate: float = group["lr"]
        if self._is_initial:
            return rate
        now, before = (cosine(1, 0, epoch / self.T_max) for epoch in (self.last_epoch, self.last_epoch - 1))
        if before == 0:  # no ratio leads out of the trough
            return rate + (self._tg_base_lr(index) - self.eta_min) * now
        return self.eta_min + (rate - self.eta_min) * now / before

    def _get_closed_form_lr(self) -> list[float]:
        return [cosine(base, self.eta_min, self.last_epoch / self.T_max) for base in self.base_lrs]


class LambdaLR(LRScheduler):
    """Sets the rate to the initial one times `lr_lambda(step)`."""

    _tg_code = ("lr_lambdas",)

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        self.lr_lambdas: list[Callable[[int], float]] = per_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def _tg_rate(self, index: int, group: Group) -> float:
        return self._tg_base_lr(index) * self.lr_lambdas[index](self.last_epoch)
