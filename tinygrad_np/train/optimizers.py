"""Fits the optimizer and the scheduler that `fit` is given to the model."""

from __future__ import annotations

from .. import nn, optim
from .._tensor import Tensor
from ..ops.arguments import one_of
from ..optim import Optimizer
from ..optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau
from .arguments import resolve

OPTIMIZERS = {
    name: each for name, each in vars(optim).items() if isinstance(each, type) and each not in (Optimizer, optim.LBFGS)
}


def as_optimizer(optimizer: str | Optimizer | None, scheduler: LRScheduler | None) -> Optimizer:
    if optimizer is None:
        optimizer = scheduler.optimizer if scheduler else "Adam"
    if scheduler and scheduler.optimizer is not optimizer:
        raise ValueError("the scheduler belongs to another optimizer; pass the very one that it was made with")
    made = OPTIMIZERS[resolve("optimizer", optimizer, OPTIMIZERS)]() if isinstance(optimizer, str) else optimizer
    if not isinstance(made, Optimizer):
        raise TypeError(f"optimizer must be a name or an instance such as Adam(lr=1e-3), got {made!r}")
    if isinstance(made, optim.LBFGS):
        raise NotImplementedError("fit() does not support LBFGS, which needs a closure; step it in a loop of your own")
    return made


def trained_by(optimizer: Optimizer) -> list[Tensor]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def optimizer_for(model: nn.Module, optimizer: str | Optimizer | None, scheduler: LRScheduler | None) -> Optimizer:
    """Makes an optimizer from its name, or gives the model's parameters to one that has none."""
    made = as_optimizer(optimizer, scheduler)
    ours, theirs = list(model.parameters()), set(trained_by(made))
    if not ours:
        raise ValueError("the model has no parameters to train")
    if not theirs:
        made.param_groups[0]["params"] = ours
    elif theirs.isdisjoint(ours):
        raise ValueError("the optimizer holds the parameters of another model; make a new optimizer for this one")
    return made


def steps_each_batch(scheduler: LRScheduler | None, interval: str | None) -> bool:
    if interval is None:
        parts = getattr(scheduler, "_schedulers", ())
        return isinstance(scheduler, OneCycleLR | CyclicLR) or any(steps_each_batch(each, None) for each in parts)
    if one_of("scheduler_interval", interval, ("batch", "epoch")) == "batch":
        if isinstance(scheduler, ReduceLROnPlateau):
            raise ValueError("ReduceLROnPlateau follows a metric, so it steps once an epoch")
        return scheduler is not None
    return False
