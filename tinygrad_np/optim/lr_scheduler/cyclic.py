"""Schedules that rise as well as fall."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ...core.overrides import refuses_overrides
from ...ops.arguments import one_of
from ..optimizer import Optimizer
from .base import Group, LRScheduler, cosine, linear, per_group, positive_integer, require

PerGroup = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine decay to `eta_min` that starts again after `T_0` steps, each time `T_mult` times as long."""

    def __init__(self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1):
        require(isinstance(eta_min, float | int), f"eta_min must be a number, got {eta_min!r}")
        self.T_0 = self.T_i = positive_integer("T_0", T_0)
        self.T_mult, self.eta_min = positive_integer("T_mult", T_mult), eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: Any = None) -> None:
        """Moves on by one step, or to `epoch`, which may have a fraction."""
        if epoch is None:
            epoch = self.last_epoch + 1
            self.T_cur = self.T_cur + 1 if self.last_epoch >= 0 else 0
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            require(0 <= epoch < math.inf, f"epoch must be finite and not negative, got {epoch}")
            self.T_i = self.T_0
            self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
            while self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._update_lr(math.floor(epoch))

    def _tg_rate(self, index: int, group: Group) -> float:
        return cosine(self._tg_base_lr(index), self.eta_min, self.T_cur / self.T_i)


class _MomentumCycling(LRScheduler):
    """A schedule that can lower the momentum, or Adam's first beta, as it raises the rate."""

    def _tg_start_momentum(self, optimizer: Optimizer, lows: list[float], highs: list[float], last_epoch: int) -> None:
        self.use_beta1 = "betas" in optimizer.defaults
        message = f"{type(optimizer).__name__} has no momentum or betas to cycle; pass cycle_momentum=False"
        require(self.use_beta1 or "momentum" in optimizer.defaults, message)
        if last_epoch == -1:
            for group, low, high in zip(optimizer.param_groups, lows, highs):
                group.update(base_momentum=low, max_momentum=high)

    def _tg_set_momentum(self, group: Group, value: float) -> None:
        group.update({"betas": (value, *group["betas"][1:])} if self.use_beta1 else {"momentum": value})


@refuses_overrides("_init_scale_fn", "_triangular_scale_fn", "_triangular2_scale_fn", "_exp_range_scale_fn")
class CyclicLR(_MomentumCycling):
    """Triangles from `base_lr` up to `max_lr` and back, whose height `mode` or `scale_fn` scales."""

    _tg_code = ("_scale_fn_custom",)

    def __init__(
        self, optimizer: Optimizer, base_lr: PerGroup, max_lr: PerGroup, step_size_up: int = 2000,
        step_size_down: int | None = None, mode: str = "triangular", gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None, scale_mode: str = "cycle", cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8, max_momentum: PerGroup = 0.9, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        base_lrs = per_group("base_lr", base_lr, optimizer)
        self.max_lrs = per_group("max_lr", max_lr, optimizer)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        if scale_fn is None:
            one_of("mode", mode, ("triangular", "triangular2", "exp_range"))
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.mode, self.gamma, self._scale_fn_custom, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.base_momentums = per_group("base_momentum", base_momentum, optimizer)
            self.max_momentums = per_group("max_momentum", max_momentum, optimizer)
            self._tg_start_momentum(optimizer, self.base_momentums, self.max_momentums, last_epoch)
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, base_lrs):
                group["lr"] = rate
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The triangle's height in cycle `x`, or at step `x`, as `scale_mode` says."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return float(self.gamma**x)
        return float(0.5 ** (x - 1)) if self.mode == "triangular2" else 1.0

    def _tg_rate(self, index: int, group: Group) -> float:
        base = self._tg_base_lr(index)
        cycles, phase = divmod(self.last_epoch / self.total_size, 1)
        height = phase / self.step_ratio if phase <= self.step_ratio else (1 - phase) / (1 - self.step_ratio)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            self._tg_set_momentum(group, linear(self.max_momentums[index], self.base_momentums[index], height))
        return linear(base, self.max_lrs[index], height)


class OneCycleLR(_MomentumCycling):
    """Rises from `max_lr / div_factor` to `max_lr`, then falls to `final_div_factor` times less than at the start."""

    def __init__(
        self, optimizer: Optimizer, max_lr: PerGroup, total_steps: int | None = None, epochs: int | None = None,
        steps_per_epoch: int | None = None, pct_start: float = 0.3, anneal_strategy: str = "cos",
        cycle_momentum: bool = True, base_momentum: PerGroup = 0.85, max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0, final_div_factor: float = 1e4, three_phase: bool = False, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        max_lrs = per_group("max_lr", max_lr, optimizer)
        if total_steps is None:
            require(None not in (epochs, steps_per_epoch), "pass either total_steps, or epochs and steps_per_epoch")
            total_steps = positive_integer("epochs", epochs) * positive_integer("steps_per_epoch", steps_per_epoch)
        self.total_steps = positive_integer("total_steps", total_steps)
        require(isinstance(pct_start, float) and 0 <= pct_start <= 1, f"pct_start {pct_start} is no float in [0, 1]")
        self._anneal_func_type = one_of("anneal_strategy", anneal_strategy, ("cos", "linear"))
        peak = pct_start * total_steps - 1
        corners = [(0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        corners += [(2 * peak, "initial_lr", "max_momentum")] if three_phase else []
        self._schedule_phases = _phases([*corners, (total_steps - 1, "min_lr", "max_momentum")])
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            lows = per_group("base_momentum", base_momentum, optimizer)
            self._tg_start_momentum(optimizer, lows, per_group("max_momentum", max_momentum, optimizer), last_epoch)
        if last_epoch == -1:
            for group, top in zip(optimizer.param_groups, max_lrs):
                group.update(initial_lr=top / div_factor, max_lr=top, min_lr=top / div_factor / final_div_factor)
        super().__init__(optimizer, last_epoch)

    @functools.cached_property
    def _schedule_phases(self) -> list[Group]:
        return _phases(vars(self).pop("_corners"))  # which release 0.1.0 saved in their place

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state = dict(state_dict)
        if "_corners" in state and "_schedule_phases" not in state:
            state["_schedule_phases"] = _phases(state.pop("_corners"))
        super().load_state_dict(state)

    _annealing_cos, _annealing_linear = staticmethod(cosine), staticmethod(linear)

    def _anneal_func(self, start: float, end: float, pct: float) -> float:
        return (self._annealing_cos if self._anneal_func_type == "cos" else self._annealing_linear)(start, end, pct)

    def _tg_rate(self, index: int, group: Group) -> float:
        step, phases = self.last_epoch, self._schedule_phases
        require(step <= self.total_steps, f"Tried to step {step} times, but total_steps is {self.total_steps}")
        at = next((at for at, phase in enumerate(phases) if step <= phase["end_step"]), len(phases) - 1)
        phase, start, end = phases[at], phases[at - 1]["end_step"] if at else 0, phases[at]["end_step"]
        progress = (step - start) / (end - start) if end != start else 1.0
        if self.cycle_momentum:
            momentum = self._anneal_func(group[phase["start_momentum"]], group[phase["end_momentum"]], progress)
            self._tg_set_momentum(group, momentum)
        return self._anneal_func(group[phase["start_lr"]], group[phase["end_lr"]], progress)


def _phases(corners: list[Any]) -> list[Group]:
    """The stretches between corners. A corner is a step, and the group's keys for the rate and the momentum there."""
    return [
        {"end_step": end, "start_lr": lr, "end_lr": end_lr, "start_momentum": momentum, "end_momentum": end_momentum}
        for (_, lr, momentum), (end, end_lr, end_momentum) in itertools.pairwise(corners)
    ]
