"""The training loop."""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import nn
from .._tensor import Tensor
from ..compiler.hot import own_policy
from ..core.modes import enable_grad, no_grad
from ..nn.parameter import UninitializedParameter
from ..ops.movement.shape import cat
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from . import checkpoint
from .arguments import as_count, resolve
from .arrays import as_array
from .batches import ArrayBatches, as_batches, columns_for, known_length, pairs, without_lone_row
from .callbacks import Callback, ModelCheckpoint, ProgressBar, as_callbacks, log
from .history import History, Path
from .inputs import as_inputs, batch_taker, call, row_count, warn_of_scales
from .objective import METRICS, Loss, Objective
from .optimizers import optimizer_for, steps_each_batch, trained_by
from .parallel import OneProcess, ranks_for
from .recovery import NotFinite, fault_in
from .split import split_rows, strata
from .stepper import Stepper
from .tables import Columns, known_columns, remember_columns
from .tally import Metric, Metrics, Tally, add_metric, keyed
from .weights import SAMPLES_ONLY, ClassWeights, Weighting
from .wrappers import unwrapped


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
    validation_split: float | None = None,
    validation_seed: int = 0,
    sample_weight: Any = None,
    class_weight: Any = None,
    max_grad_norm: float | None = None,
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
    ranks, model = ranks_for(model), unwrapped(model)
    hooks = as_callbacks(callbacks) + ([ProgressBar()] if use_progress_bar else [])
    hooks.sort(key=lambda each: isinstance(each, ModelCheckpoint))  # last, to save what the others changed
    columns, objective, scored = columns_for(model, data), _as_objective(loss), keyed(metrics)
    if max_grad_norm is not None and not (isinstance(max_grad_norm, numbers.Real) and max_grad_norm > 0):
        raise ValueError(f"max_grad_norm must be a number above 0, or None, got {max_grad_norm!r}")
    batches, validation = as_batches(model, data, columns, batch_size, shuffle, weights=sample_weight), None
    if validation_data is not None:
        validation = as_batches(model, validation_data, columns, batch_size, prefix="validation ")
    if validation_split:
        if validation is not None or not isinstance(batches, ArrayBatches):
            raise ValueError("validation_split needs the data as a pair (X, y), and no validation_data")
        groups = strata(as_array(batches.y, "y"), objective, class_weight is not None or "accuracy" in scored)
        kept, held = split_rows(groups, validation_split, as_count("validation_seed", validation_seed, 0))
        batches, validation = batches.subset(kept, shuffle), batches.subset(held, False)
    if any(isinstance(each, UninitializedParameter) for each in model.parameters()):
        batches, ahead = itertools.tee(batches) if isinstance(batches, Iterator) else (batches, batches)
        _first_output(model, ahead)
        del ahead  # or `tee` would keep every batch for it
    run = Run(
        model,
        objective,
        columns,
        batches,
        validation,
        as_count("epochs", epochs, 0),
        scored,
        ranks.callbacks(hooks),
        optimizer_for(model, optimizer, scheduler),
        scheduler,
        steps_each_batch(scheduler, scheduler_interval),
        ranks,
        _weighting(model, objective, batches, class_weight, ranks.batches),
        {
            "validation_split": (float(validation_split), int(validation_seed)) if validation_split else None,
            "sample_weight": None if sample_weight is None else True,
            "class_weight": None if class_weight is None else True,
            "max_grad_norm": max_grad_norm and float(max_grad_norm),
        },
    )
    run.prepare(scheduler_metric, resume_from)
    if type(batches) is ArrayBatches:  # an estimator, which has its own kind, warns only at its first call
        warn_of_scales(model, batches.x, run.columns)
    run.train()
    return run.history


def evaluate(
    model: nn.Module,
    data: Any,
    loss: str | Loss | Objective,
    metrics: Metric | Iterable[Metric] | None = None,
    batch_size: int = 256,
    *,
    sample_weight: Any = None,
    class_weight: Any = None,
) -> dict[str, float]:
    """The loss and the metrics on `data`, in eval mode."""
    model = unwrapped(model)
    batches = as_batches(model, data, known_columns(model), batch_size, weights=sample_weight)
    objective = _as_objective(loss)
    weighting = _weighting(model, objective, batches, class_weight, pairs)
    return _evaluate(model, pairs(batches), objective, keyed(metrics), weighting)


def predict(model: nn.Module, x: Any, batch_size: int = 256) -> Tensor:
    """The model's outputs for the rows of `x`, in eval mode."""
    model = unwrapped(model)
    rows, size = as_inputs(model, x, "X", known_columns(model)), as_count("batch_size", batch_size)
    take, order = batch_taker(rows), np.arange(row_count(rows))
    with _in_mode(model, training=False), no_grad():
        return cat([call(model, take(order[start : start + size])) for start in range(0, len(order) or 1, size)])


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
    ranks: OneProcess
    weighting: Weighting | None
    options: dict[str, Any]  # what a checkpoint notes of how the data was split and weighted, and of clipping
    history: History = field(default_factory=History)
    epoch: int = 0  # the one under way, counted from 1

    def __post_init__(self) -> None:
        self.validation_metrics = dict(self.metrics)
        self.stepper = Stepper(self.ranks.model, self.objective, self.optimizer, self.options["max_grad_norm"])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("model", "objective", "optimizer", "scheduler") and vars(self).get(name, value) is not value:
            raise AttributeError(f"run.{name} can't be replaced: change it in place, or stop and call fit() again")
        super().__setattr__(name, value)

    def outside_weights(self) -> list[Tensor]:
        """Those that the optimizer trains and the model doesn't hold, such as a loss's own."""
        held = set(self.model.parameters())
        return [each for each in trained_by(self.optimizer) if each not in held]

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
        logs = self.ranks.averaged(logs) | {"lr": rate}
        self.history.update({key: [*self.history.get(key, ()), value] for key, value in logs.items()})
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(logs[self.plateau_key])
        elif self.scheduler and not self.schedules_batches:
            self.scheduler.step()
        for callback in self.callbacks:
            callback.on_epoch_end(self, logs)

    def _validate(self, batches: Iterable[Any]) -> dict[str, float]:
        model, batches = self.ranks.model, self.ranks.batches(batches)
        scores = _evaluate(model, batches, self.objective, self.validation_metrics, self.weighting, "validation ")
        return {f"val_{key}": value for key, value in scores.items()}

    def _train_on_batches(self) -> dict[str, float]:
        tally = self.tally = Tally(self.objective, self.metrics, self.weighting is not None)
        scheduler = self.scheduler if self.schedules_batches else None
        hooks = [each.on_batch_end for each in self.callbacks]
        hooks = [hook for hook in hooks if getattr(hook, "__func__", None) is not Callback.on_batch_end]
        may_change_the_step = any(type(getattr(hook, "__self__", None)) is not ProgressBar for hook in hooks)
        normalises = any(hasattr(each, "running_mean") and each.training for each in self.model.modules())
        batches = self.ranks.batches(self.batches, self.epoch - 1, without_lone_row if normalises else iter)
        first = next(batches)
        stepper, weighting = self.stepper, self.weighting
        stepper.begin_epoch(self.epoch, self.batches, first)
        try:
            for x, y, *weights in itertools.chain([first], batches):
                loss, count, output = stepper.step(x, y, weighting(self.objective, y, *weights) if weighting else None)
                tally.add(loss, count, output, y, *weights)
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


def _first_output(model: nn.Module, batches: Iterable[Any]) -> Any:
    """Also gives lazy layers their shapes."""
    if isinstance(batches, ArrayBatches):
        batches = batches.subset(np.arange(min(batches.y.shape[0], batches.batch_size)), False)
    with _in_mode(model, training=False), no_grad():
        return call(model, next(pairs(batches))[0])


def _weighting(
    model: nn.Module,
    objective: Objective,
    batches: Iterable[Any],
    class_weight: Any,
    one_pass: Callable[[Any], Iterator[Any]],
) -> Weighting | None:
    if class_weight is None and not (isinstance(batches, ArrayBatches) and batches.weights is not None):
        return None
    if isinstance(batches, ArrayBatches):
        y, weights = as_array(batches.y, "y"), batches.weights
    elif isinstance(batches, Iterator):
        raise TypeError("class_weight reads the labels first, which would use up a generator; use a DataLoader")
    else:  # labels that are sequences may be padded to other lengths in each batch
        parts, weights = [each._array for _, each in one_pass(batches)], None
        y = np.concatenate(parts if len({each.shape[1:] for each in parts}) == 1 else [each.ravel() for each in parts])
    if class_weight is None:
        return Weighting(None, y, weights)
    shape: Any = getattr(_first_output(model, batches), "shape", ())
    return Weighting(ClassWeights(class_weight, objective, y, weights, shape[1] if shape[1:] else 1), y, weights)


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
    model: nn.Module,
    batches: Iterable[Any],
    objective: Objective,
    metrics: Metrics,
    weighting: Weighting | None,
    prefix: str = "",
) -> dict[str, float]:
    tally = Tally(objective, metrics, weighting is not None)
    with _in_mode(model, training=False), no_grad():
        for number, (x, y, *weights) in enumerate(batches, 1):
            output = call(model, x)
            weighted = (weighting or SAMPLES_ONLY)(objective, y, *weights) if weighting or weights else objective
            loss, count = weighted.measure(output, y, weighted.count(y))
            if not math.isfinite(value := loss.item()) and count and (cause := fault_in(x, y)):
                raise ValueError(f"the loss is {value} in {prefix}batch {number}; {cause}")
            tally.add(value, count, output, y, *weights)
    return tally.result()
