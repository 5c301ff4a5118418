"""Loss functions as modules."""

from __future__ import annotations

from typing import Any

from ..._tensor import Tensor
from .. import functional as F
from ..functional.loss import chosen_reduction
from .stateless import Stateless

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "HuberLoss", "KLDivLoss", "L1Loss", "MSELoss", "NLLLoss",
    "SmoothL1Loss",
]  # fmt: skip

Legacy = bool | None  # `size_average` and `reduce`, which `reduction` has replaced


class _Loss(Stateless):
    def __init__(
        self, size_average: Legacy = None, reduce: Legacy = None, reduction: str = "mean", **settings: Any
    ) -> None:
        self._tg_configure(reduction=chosen_reduction(size_average, reduce, reduction), **settings)

    def forward(self, input: Tensor, target: Tensor) -> Any:  # type: ignore[override]
        return self._tg_function(input, target, **{name: getattr(self, name) for name in self._tg_settings})

    def extra_repr(self) -> str:
        return ""


class MSELoss(_Loss, function=F.mse_loss):
    def __init__(self, size_average: Legacy = None, reduce: Legacy = None, reduction: str = "mean") -> None:
        super().__init__(size_average, reduce, reduction)


class L1Loss(_Loss, function=F.l1_loss):
    def __init__(self, size_average: Legacy = None, reduce: Legacy = None, reduction: str = "mean") -> None:
        super().__init__(size_average, reduce, reduction)


class SmoothL1Loss(_Loss, function=F.smooth_l1_loss):
    def __init__(
        self, size_average: Legacy = None, reduce: Legacy = None, reduction: str = "mean", beta: float = 1.0
    ) -> None:
        super().__init__(size_average, reduce, reduction, beta=beta)


class HuberLoss(_Loss, function=F.huber_loss):
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction, delta=delta)


class KLDivLoss(_Loss, function=F.kl_div):
    def __init__(
        self, size_average: Legacy = None, reduce: Legacy = None, reduction: str = "mean", log_target: bool = False
    ) -> None:
        super().__init__(size_average, reduce, reduction, log_target=log_target)


class BCELoss(_Loss, function=F.binary_cross_entropy):
    def __init__(
        self, weight: Tensor | None = None, size_average: Legacy = None, reduce: Legacy = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction, weight=weight)


class BCEWithLogitsLoss(_Loss, function=F.binary_cross_entropy_with_logits):
    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: Legacy = None,
        reduce: Legacy = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(size_average, reduce, reduction, weight=weight, pos_weight=pos_weight)


class NLLLoss(_Loss, function=F.nll_loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: Legacy = None,
        ignore_index: int = -100,
        reduce: Legacy = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction, weight=weight, ignore_index=ignore_index)


class CrossEntropyLoss(_Loss, function=F.cross_entropy):
    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: Legacy = None,
        ignore_index: int = -100,
        reduce: Legacy = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            size_average, reduce, reduction, weight=weight, ignore_index=ignore_index, label_smoothing=label_smoothing
        )
