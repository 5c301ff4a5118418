"""L-BFGS, after Nocedal and Wright's "Numerical Optimization", with PyTorch's choices of steps and stopping rules."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._tensor import Tensor
from ..core.modes import enable_grad, no_grad
from ..core.overrides import refuses_overrides
from ..ops.movement.shape import cat
from .optimizer import Optimizer, Params

_DECREASE, _CURVATURE = 1e-4, 0.9  # the constants of the two Wolfe conditions


class Trial(NamedTuple):
    """What the closure gives at distance `t` along the search direction."""

    t: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Trial, b: Trial, lowest: float, highest: float) -> float:
    """The minimum, within bounds, of the cubic through the losses and slopes of two trials."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        best = b.t - (b.t - a.t) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        best = math.nan
    return (lowest + highest) / 2 if math.isnan(best) else min(max(best, lowest), highest)


def _strong_wolfe(evaluate: Callable[[float], Trial], start: Trial, t: float, scale: float, budget: int) -> Trial:
    """A trial that has lowered the loss and flattened its slope enough, or else the best that `budget` allows."""

    def too_high(trial: Trial) -> bool:
        return trial.loss > start.loss + _DECREASE * trial.t * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * start.slope

    # Go further and further, until two trials enclose a good one.
    last, trial, used = start, evaluate(t), 0
    while used < budget and not (too_high(trial) or (used > 1 and trial.loss >= last.loss)):
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        further = _cubic_minimum(last, trial, trial.t + 0.01 * (trial.t - last.t), 10 * trial.t)
        last, trial, used = trial, evaluate(further), used + 1
    last = last if used < budget else start
    best, other = (last, trial) if last.loss <= trial.loss else (trial, last)

    # Close in on it.
    was_near_end = False
    for _ in range(used, budget):
        low, high = sorted((best.t, other.t))
        if (high - low) * scale < 1e-9:
            break
        t, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        near_end = min(high - t, t - low) < margin
        if near_end and (was_near_end or t in (low, high)):  # such trials would hardly narrow the interval
            t, near_end = min(max(t, low + margin), high - margin), False
        trial, was_near_end = evaluate(t), near_end
        if too_high(trial) or trial.loss >= best.loss:
            best, other = (trial, best) if trial.loss < best.loss else (best, trial)
        elif is_flat(trial):
            return trial
        else:
            best, other = trial, best if trial.slope * (other.t - best.t) >= 0 else other
    return best


def _largest(x: Tensor) -> float:
    return float(x.abs().max())


@refuses_overrides("_gather_flat_grad", "_add_grad", "_clone_param", "_set_param", "_directional_evaluate", "_numel")
class LBFGS(Optimizer):
    """A quasi-Newton method for full-batch problems. `step` needs a closure, which it calls many times."""

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if not lr >= 0:
            raise ValueError(f"Invalid learning rate: {lr}")
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        defaults = {  # unchecked, as in PyTorch: a negative tolerance turns its stopping rule off
            "lr": lr, "max_iter": max_iter, "max_eval": max_eval, "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change, "history_size": history_size, "line_search_fn": line_search_fn,
        }  # fmt: skip
        super().__init__(params, defaults)
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS doesn't support per-parameter options (parameter groups)")

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Takes up to `max_iter` steps, and returns the loss from before the first."""
        group = self.param_groups[0]
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(f"line_search_fn must be None or 'strong_wolfe', got {group['line_search_fn']!r}")
        self._opt_called = True
        state, tolerance = self.state[group["params"][0]], group["tolerance_change"]
        limit = state.setdefault("func_evals", 0) + group["max_eval"]
        state.setdefault("n_iter", 0)
        first_loss, grad = self.__evaluate(closure)
        loss = float(first_loss)

        for remaining in reversed(range(group["max_iter"])):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction = self.__direction(state, grad, group["history_size"])
            t = float(group["lr"]) * (min(1.0, 1 / float(grad.abs().sum())) if state["n_iter"] == 1 else 1)
            state.update(d=direction, t=t, prev_flat_grad=grad, prev_loss=loss)
            start = Trial(0.0, loss, float(grad.dot(direction)), grad)
            if start.slope > -tolerance:
                break
            if group["line_search_fn"]:
                t, loss, _, grad = self.__search(closure, start, t, direction, limit - state["func_evals"])
                state["t"] = t
            self.__move(t, direction)
            if remaining and not group["line_search_fn"]:
                found, grad = self.__evaluate(closure)
                loss = float(found)
            has_stalled = _largest(direction * t) <= tolerance or abs(loss - start.loss) < tolerance
            if has_stalled or state["func_evals"] >= limit:
                break
        return first_loss

    def __evaluate(self, closure: Callable[[], Any]) -> tuple[Any, Tensor]:
        """The loss, and all the gradients as one vector."""
        params = self.param_groups[0]["params"]
        with enable_grad():
            loss = closure()
        self.state[params[0]]["func_evals"] += 1
        return loss, cat([p.new_zeros(p.numel()) if p.grad is None else p.grad.reshape(-1) for p in params])

    def __move(self, t: float, direction: Tensor) -> None:
        params = self.param_groups[0]["params"]
        for param, part in zip(params, (direction * t).split([param.numel() for param in params])):
            param.add_(part.view_as(param))

    def __search(self, closure: Callable[[], Any], start: Trial, t: float, direction: Tensor, budget: int) -> Trial:
        origin = [(param, param.clone()) for param in self.param_groups[0]["params"]]

        def evaluate(t: float) -> Trial:
            self.__move(t, direction)
            loss, grad = self.__evaluate(closure)
            for param, value in origin:
                param.copy_(value)
            return Trial(t, float(loss), float(grad.dot(direction)), grad)

        return _strong_wolfe(evaluate, start, t, _largest(direction), budget)

    @staticmethod
    def __direction(state: dict[str, Any], grad: Tensor, history_size: int) -> Tensor:
        """Remembers how the last step changed the gradient, and applies the history's inverse Hessian."""
        if state["n_iter"] == 1:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
            return -grad
        change, step = grad - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := float(change.dot(step))) > 1e-10:
            for name, newest in (("old_dirs", change), ("old_stps", step), ("ro", 1 / curvature)):
                state[name] = [*state[name], newest][-history_size:]
            state["H_diag"] = curvature / float(change.dot(change))
        history = list(zip(state["old_dirs"], state["old_stps"], state["ro"]))
        direction, weights = -grad, []
        for change, step, inverse_curvature in reversed(history):
            weights.append(step.dot(direction).item() * inverse_curvature)
            direction -= change * weights[-1]
        direction *= state["H_diag"]
        for change, step, inverse_curvature in history:
            direction += step * (weights.pop() - change.dot(direction).item() * inverse_curvature)
        return direction
