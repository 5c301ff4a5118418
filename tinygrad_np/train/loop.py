"""The training loop."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import nn
from .._tensor import Tensor
from ..compiler.hot import own_policy
from ..core import wrap
from ..core.modes import enable_grad, no_grad
from ..ops.movement.shape import cat
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from . import checkpoint
from .arguments import as_count, resolve
from .arrays import row_taker
from .batches import as_batches, as_inputs, columns_for, known_length, pairs, without_lone_row
from .callbacks import Callback, ModelCheckpoint, ProgressBar, as_callbacks, log
from .history import History, Path
from .objective import METRICS, Loss, Objective
from .optimizers import optimizer_for, steps_each_batch
from .recovery import NotFinite, fault_in
from .stepper import Stepper
from .tables import Columns, known_columns, remember_columns
from .tally import Metric, Metrics, Tally, add_metric, keyed


class TrainingDiverged(FloatingPointError):
    """Training turned NaN or infinite, and went back to its last good state. `history` has the finished epochs."""

    history: History


def fit(
    model: nn.Module,
    data: Any,
    loss: str | Loss | Objective,
    optimizer: str | Optimizer | None = None,
    *,
    epochs: int = 1,
    batch_size: int = 32,
    shuffle: bool = True,
    metrics: Metric | Iterable[Metric] | None = None,
    validation_data: Any = None,
    scheduler: LRScheduler | None = None,
    scheduler_interval: str | None = None,
    scheduler_metric: Metric | None = None,
    callbacks: Callback | Iterable[Callback] | None = None,
    use_progress_bar: bool = False,
    resume_from: Path | None = None,
) -> History:
    """Trains `model` on a pair (X, y), a Dataset, or a DataLoader, which has its own batch size and order.

    `resume_from` is a file of ModelCheckpoint's, and its epochs count towards `epochs`.
    """
    hooks = as_callbacks(callbacks) + ([ProgressBar()] if use_progress_bar else [])
    columns = columns_for(model, data)
    run = Run(
        model,
        _as_objective(loss),
        columns,
        as_batches(model, data, columns, batch_size, shuffle),
        None
        if validation_data is None
        else as_batches(model, validation_data, columns, batch_size, prefix="validation "),
        as_count("epochs", epochs, 0),
        keyed(metrics),
        sorted(hooks, key=lambda each: isinstance(each, ModelCheckpoint)),  # last, to save what the others changed
        optimizer_for(model, optimizer, scheduler),
        scheduler,
        steps_each_batch(scheduler, scheduler_interval),
    )
    run.prepare(scheduler_metric, resume_from)
    run.train()
    return run.history


def evaluate(
    model: nn.Module,
    data: Any,
    loss: str | Loss | Objective,
    metrics: Metric | Iterable[Metric] | None = None,
    batch_size: int = 256,
) -> dict[str, float]:
    """The loss and the metrics on `data`, in eval mode."""
    batches = as_batches(model, data, known_columns(model), batch_size)
    return _evaluate(model, batches, _as_objective(loss), keyed(metrics))


def predict(model: nn.Module, x: Any, batch_size: int = 256) -> Tensor:
    """The model's outputs for the rows of `x`, in eval mode."""
    rows, size = as_inputs(model, x, "X", known_columns(model).x), as_count("batch_size", batch_size)
    take, order = row_taker(rows), np.arange(rows.shape[0])
    with _in_mode(model, training=False), no_grad():
        return cat([model(wrap(take(order[start : start + size], 0))) for start in range(0, len(order) or 1, size)])


@dataclass
class Run:
    """One call of `fit`, as callbacks see it."""

    model: nn.Module
    objective: Objective
    columns: Columns
    batches: Iterable[Any]
    validation: Iterable[Any] | None
    epochs: int
    metrics: Metrics
    callbacks: list[Callback]
    optimizer: Optimizer
    scheduler: LRScheduler | None
    schedules_batches: bool
    history: History = field(default_factory=History)
    epoch: int = 0  # the one under way, counted from 1

    def __post_init__(self) -> None:
        self.validation_metrics = dict(self.metrics)
        self.stepper = Stepper(self.model, self.objective, self.optimizer)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("model", "objective", "optimizer", "scheduler") and vars(self).get(name, value) is not value:
            raise AttributeError(f"run.{name} can't be replaced: change it in place, or stop and call fit() again")
        super().__setattr__(name, value)

    def stop(self, reason: str = "a callback stopped it") -> None:
        """Ends training after this batch. The epoch so far is validated and recorded."""
        self.history.stopped = reason

    def watch(self, criterion: Metric | None) -> str:
        """The key in the history for `criterion`. Only a key can mean the training data if there is validation data."""
        validates = self.validation is not None
        prefix = "val_" if validates else ""
        if callable(criterion):
            return prefix + add_metric(self.validation_metrics if validates else self.metrics, criterion)
        if criterion is None or criterion == self.objective.given:
            return prefix + "loss"
        keys = ["loss", *self.metrics, *(f"val_{key}" for key in ["loss", *self.validation_metrics] if validates)]
        return prefix + METRICS[criterion] if METRICS.get(criterion) in keys else resolve("metric", criterion, keys)

    def prepare(self, scheduler_metric: Metric | None, resume_from: Path | None) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            if scheduler_metric is None and self.scheduler.mode == "max":
                raise ValueError('with mode="max", say what to maximise, as in scheduler_metric="Accuracy"')
            self.plateau_key = self.watch(scheduler_metric)
        elif scheduler_metric is not None:
            raise ValueError("scheduler_metric is only for ReduceLROnPlateau")
        for callback in self.callbacks:
            callback.on_train_begin(self)
        if resume_from is not None:
            checkpoint.resume(self, resume_from)
        remember_columns(self.model, self.columns)

    def train(self) -> None:
        with contextlib.ExitStack() as ending:
            for callback in reversed(self.callbacks):
                ending.callback(callback.on_train_end, self)
            ending.enter_context(_in_mode(self.model, training=True))
            ending.enter_context(enable_grad())
            try:
                while self.history.epochs < self.epochs and self.history.stopped is None:
                    self._epoch()
            except KeyboardInterrupt:
                self.stop(f"interrupted in epoch {self.epoch}")
                log.warning("Training was %s", self.history.stopped)

    def _epoch(self) -> None:
        self.epoch = self.history.epochs + 1
        for callback in self.callbacks:
            callback.on_epoch_begin(self)
        if self.history.stopped is not None:
            return
        start, rate = time.perf_counter(), float(self.optimizer.param_groups[0]["lr"])
        try:
            with own_policy(self.stepper.new_policy((self.epoch - 1) * known_length(self.batches))):
                logs = self._train_on_batches()
                if self.validation is not None:
                    logs |= self._validate(self.validation)
        finally:
            self.history.seconds += time.perf_counter() - start
        logs["lr"] = rate
        self.history.update({key: [*self.history.get(key, ()), value] for key, value in logs.items()})
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(logs[self.plateau_key])
        elif self.scheduler and not self.schedules_batches:
            self.scheduler.step()
        for callback in self.callbacks:
            callback.on_epoch_end(self, logs)

    def _validate(self, batches: Iterable[Any]) -> dict[str, float]:
        scores = _evaluate(self.model, batches, self.objective, self.validation_metrics, "validation ")
        return {f"val_{key}": value for key, value in scores.items()}

    def _train_on_batches(self) -> dict[str, float]:
        tally = self.tally = Tally(self.objective, self.metrics)
        scheduler = self.scheduler if self.schedules_batches else None
        hooks = [each.on_batch_end for each in self.callbacks]
        hooks = [hook for hook in hooks if getattr(hook, "__func__", None) is not Callback.on_batch_end]
        may_change_the_step = any(type(getattr(hook, "__self__", None)) is not ProgressBar for hook in hooks)
        batches = pairs(self.batches)
        if any(hasattr(each, "running_mean") and each.training for each in self.model.modules()):
            batches = without_lone_row(batches)
        first = next(batches)
        stepper = self.stepper
        stepper.begin_epoch(self.epoch, self.batches, first)
        try:
            for x, y in itertools.chain([first], batches):
                loss, count, output = stepper.step(x, y)
                tally.add(loss, count, output, y)
                if scheduler:
                    scheduler.step()
                for hook in hooks:
                    hook(self)
                if hooks and self.history.stopped is not None:
                    break
                if may_change_the_step:
                    stepper.look_again()
            stepper.last_good.check()  # no loss has seen the last step yet
        except NotFinite as fault:
            raise self._diverged(fault, x, y) from None
        return tally.result()

    def _diverged(self, fault: NotFinite, x: Any, y: Tensor) -> TrainingDiverged:
        self.stop(f"{fault} in epoch {self.epoch}, batch {self.stepper.batch}")
        cause = fault_in(x, y) or "try a lower learning rate, or standardise the data"
        kept = f"The model and the optimizer are as they were before {self.stepper.recover(fault)}"
        error = TrainingDiverged(f"{self.history.stopped}; {cause}. {kept}")
        error.history = self.history
        return error


def _as_objective(loss: str | Loss | Objective) -> Objective:
    return loss if isinstance(loss, Objective) else Objective(loss)


@contextlib.contextmanager
def _in_mode(model: nn.Module, training: bool) -> Iterator[None]:
    """Puts each module's mode back afterwards. In a model that is training, a part in eval mode was meant to be."""
    modes = [(module, module.training) for module in model.modules()]
    must_switch = not model.training if training else any(mode for _, mode in modes)
    try:
        if must_switch:
            model.train(training)
        yield
    finally:
        for module, mode in modes:
            vars(module)["training"] = mode


def _evaluate(
    model: nn.Module, batches: Iterable[Any], objective: Objective, metrics: Metrics, prefix: str = ""
) -> dict[str, float]:
    tally = Tally(objective, metrics)
    with _in_mode(model, training=False), no_grad():
        for number, (x, y) in enumerate(pairs(batches), 1):
            output = model(x)
            loss, count = objective.measure(output, y, objective.count(y))
            if not math.isfinite(value := loss.item()) and count and (cause := fault_in(x, y)):
                raise ValueError(f"the loss is {value} in {prefix}batch {number}; {cause}")
            tally.add(value, count, output, y)
    return tally.result()
