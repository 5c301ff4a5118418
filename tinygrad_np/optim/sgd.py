"""Gradient descent, and the methods that divide it by the size of recent gradients."""

from __future__ import annotations

import numpy as np

from ..core import Array
from .optimizer import Counts, Group, Params, Standard, blend, blend_square, defaults_from, over_root

__all__ = ["SGD", "Adadelta", "Adagrad", "RMSprop"]


class SGD(Standard):
    """Stochastic gradient descent, optionally with momentum."""

    counters = {}

    def __init__(
        self, params: Params = None, lr: float = 1e-3, momentum: float = 0, dampening: float = 0,
        weight_decay: float = 0, nesterov: bool = False, *, maximize: bool = False, foreach: bool | None = None,
        differentiable: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        super().__init__(params, defaults_from(locals()))

    def buffers(self, group: Group) -> dict[str, float]:
        return {"momentum_buffer": 0} if group["momentum"] else {}

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        return group["lr"], group["momentum"], group["dampening"] if counts["step"] > 1 else 0, group["nesterov"]

    @staticmethod
    def update(grad: Array, momentum: float, dampening: float, nesterov: float, momentum_buffer: Array = None) -> Array:
        if momentum_buffer is None:
            return grad
        momentum_buffer *= momentum
        momentum_buffer += grad * (1 - dampening) if dampening else grad
        return grad + momentum * momentum_buffer if nesterov else momentum_buffer


class Adagrad(Standard):
    """Divides by the root of the sum of all squared gradients."""

    def __init__(
        self, params: Params = None, lr: float = 1e-2, lr_decay: float = 0, weight_decay: float = 0,
        initial_accumulator_value: float = 0, eps: float = 1e-10, foreach: bool | None = None, *,
        maximize: bool = False, differentiable: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__(params, defaults_from(locals()))
        for group in self.param_groups:  # PyTorch's Adagrad alone has its state from the start
            self._tg_pack(group["params"], self._tg_buffers(group))

    def buffers(self, group: Group) -> dict[str, float]:
        return {"sum": self.defaults["initial_accumulator_value"]}

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        return group["lr"] / (1 + (counts["step"] - 1) * group["lr_decay"]), group["eps"]

    @staticmethod
    def update(grad: Array, eps: float, sum: Array) -> Array:
        sum += grad * grad
        return over_root(grad, sum, eps)


class RMSprop(Standard):
    """Divides by the root of a moving average of squared gradients."""

    def __init__(
        self, params: Params = None, lr: float = 1e-2, alpha: float = 0.99, eps: float = 1e-8, weight_decay: float = 0,
        momentum: float = 0, centered: bool = False, capturable: bool = False, foreach: bool | None = None,
        maximize: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, defaults_from(locals()))

    def buffers(self, group: Group) -> dict[str, float]:
        wanted = {"square_avg": True, "momentum_buffer": group["momentum"] > 0, "grad_avg": group["centered"]}
        return {name: 0 for name in wanted if wanted[name]}

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        return group["lr"], group["alpha"], group["eps"], group["momentum"]

    @staticmethod
    def update(
        grad: Array, alpha: float, eps: float, momentum: float,
        square_avg: Array, momentum_buffer: Array = None, grad_avg: Array = None,
    ) -> Array:  # fmt: skip
        blend_square(square_avg, grad, alpha)
        if grad_avg is not None:
            blend(grad_avg, grad, alpha)
        scaled = over_root(grad, square_avg if grad_avg is None else square_avg - grad_avg * grad_avg, eps)
        return SGD.update(scaled, momentum, 0, False, momentum_buffer)


class Adadelta(Standard):
    """RMSprop, scaled by the size of its own recent steps."""

    def __init__(
        self, params: Params = None, lr: float = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0,
        foreach: bool | None = None, *, capturable: bool = False, maximize: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, defaults_from(locals()))

    def buffers(self, group: Group) -> dict[str, float]:
        return {"square_avg": 0, "acc_delta": 0}

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        return group["lr"], group["rho"], group["eps"]

    @staticmethod
    def update(grad: Array, rho: float, eps: float, square_avg: Array, acc_delta: Array) -> Array:
        blend_square(square_avg, grad, rho)
        delta = np.sqrt((acc_delta + eps) / (square_avg + eps)) * grad
        blend_square(acc_delta, delta, rho)
        return delta
