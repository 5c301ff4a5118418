"""Adam and its variants: momentum, divided by the size of recent gradients."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core import Array
from .optimizer import Counts, Group, Params, Standard, blend, blend_square, defaults_from, over_root

__all__ = ["Adam", "AdamW", "Adamax", "NAdam", "RAdam"]

Betas = tuple[float, float]


def _corrections(group: Group, counts: Counts) -> tuple[float, float]:
    """How far each of the two averages has come from its start at zero."""
    first, second = group["betas"]
    return 1 - first ** counts["step"], 1 - second ** counts["step"]


def _advance_moments(grad: Array, beta1: float, beta2: float, exp_avg: Array, exp_avg_sq: Array) -> None:
    blend(exp_avg, grad, beta1)
    blend_square(exp_avg_sq, grad, beta2)


class _Moments(Standard):
    _tg_decouples = True

    def buffers(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0}


class Adam(_Moments):
    """Kingma and Ba's Adam. With `amsgrad`, the divisor never shrinks."""

    def __init__(
        self, params: Params = None, lr: float = 1e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, amsgrad: bool = False, *, foreach: bool | None = None, maximize: bool = False,
        capturable: bool = False, differentiable: bool = False, fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, defaults_from(locals()))

    def buffers(self, group: Group) -> dict[str, float]:
        return super().buffers(group) | ({"max_exp_avg_sq": 0} if group["amsgrad"] else {})

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        first, second = _corrections(group, counts)
        return group["lr"] * math.sqrt(second) / first, *group["betas"], group["eps"] * math.sqrt(second)

    @staticmethod
    def update(
        grad: Array, beta1: float, beta2: float, eps: float,
        exp_avg: Array, exp_avg_sq: Array, max_exp_avg_sq: Array = None,
    ) -> Array:  # fmt: skip
        _advance_moments(grad, beta1, beta2, exp_avg, exp_avg_sq)
        if max_exp_avg_sq is not None:
            exp_avg_sq = np.maximum(max_exp_avg_sq, exp_avg_sq, out=max_exp_avg_sq)
        return over_root(exp_avg, exp_avg_sq, eps)


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly."""

    def __init__(
        self, params: Params = None, lr: float = 1e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 1e-2, amsgrad: bool = False, *, maximize: bool = False, foreach: bool | None = None,
        capturable: bool = False, differentiable: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__(params, **defaults_from(locals()), decoupled_weight_decay=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # the state may be an Adam's
            group["decoupled_weight_decay"] = True


class Adamax(Standard):
    """Adam that divides by a decaying maximum of the gradient's size."""

    def __init__(
        self, params: Params = None, lr: float = 2e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, foreach: bool | None = None, *, maximize: bool = False, differentiable: bool = False,
        capturable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, defaults_from(locals()))

    def buffers(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_inf": 0}

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        return group["lr"] / _corrections(group, counts)[0], *group["betas"], group["eps"]

    @staticmethod
    def update(grad: Array, beta1: float, beta2: float, eps: float, exp_avg: Array, exp_inf: Array) -> Array:
        blend(exp_avg, grad, beta1)
        np.maximum(exp_inf * beta2, abs(grad) + eps, out=exp_inf)
        return exp_avg / exp_inf


class NAdam(_Moments):
    """Adam with Nesterov momentum."""

    counters = {"step": 0.0, "mu_product": 1.0}

    def __init__(
        self, params: Params = None, lr: float = 2e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, momentum_decay: float = 4e-3, decoupled_weight_decay: bool = False, *,
        foreach: bool | None = None, maximize: bool = False, capturable: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, defaults_from(locals()))

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        steps = counts["step"], counts["step"] + 1
        mu, next_mu = (group["betas"][0] * (1 - 0.5 * 0.96 ** (step * group["momentum_decay"])) for step in steps)
        counts["mu_product"] *= mu
        root = math.sqrt(_corrections(group, counts)[1])
        grad_share = (1 - mu) / (1 - counts["mu_product"])
        average_share = next_mu / (1 - counts["mu_product"] * next_mu)
        return group["lr"] * root, *group["betas"], grad_share, average_share, group["eps"] * root

    @staticmethod
    def update(
        grad: Array, beta1: float, beta2: float, grad_share: float, average_share: float, eps: float,
        exp_avg: Array, exp_avg_sq: Array,
    ) -> Array:  # fmt: skip
        _advance_moments(grad, beta1, beta2, exp_avg, exp_avg_sq)
        return over_root(grad * grad_share + exp_avg * average_share, exp_avg_sq, eps)


class RAdam(_Moments):
    """Adam that uses plain momentum until its divisor rests on enough steps."""

    def __init__(
        self, params: Params = None, lr: float = 1e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, decoupled_weight_decay: bool = False, *, foreach: bool | None = None,
        maximize: bool = False, capturable: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, defaults_from(locals()))

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        first, second = _corrections(group, counts)
        limit = 2 / (1 - group["betas"][1]) - 1
        length = limit - 2 * counts["step"] * (1 - second) / second
        if length <= 5:
            return group["lr"] / first, *group["betas"], 0, 1
        rectifier = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        return group["lr"] * math.sqrt(rectifier * second) / first, *group["betas"], 1, group["eps"]

    @staticmethod
    def update(
        grad: Array,
        beta1: float,
        beta2: float,
        adaptive: float,
        eps: float,
        exp_avg: Array,
        exp_avg_sq: Array,
    ) -> Array:
        _advance_moments(grad, beta1, beta2, exp_avg, exp_avg_sq)
        return over_root(exp_avg, exp_avg_sq * adaptive, eps)
