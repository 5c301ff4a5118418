"""Code that `fit` calls as it goes."""

from __future__ import annotations

import logging
import math
import os
import time
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..compat.extras import require
from ..ops.arguments import one_of
from ..serialization import save
from ..utils.tensorboard import SummaryWriter
from . import checkpoint
from .arguments import as_count
from .batches import known_length
from .objective import METRICS

if TYPE_CHECKING:
    from .history import Path
    from .loop import Run
    from .tally import Metric

log = logging.getLogger(__package__)


class Callback:
    """Override any of these. `run` has the model, the optimizer, the history, `epoch` and `stop()`."""

    def on_train_begin(self, run: Run) -> None:
        """The place to forget an earlier run."""

    def on_epoch_begin(self, run: Run) -> None: ...

    def on_batch_end(self, run: Run) -> None: ...

    def on_epoch_end(self, run: Run, logs: dict[str, float]) -> None:
        """`logs` is what the history has just gained."""

    def on_train_end(self, run: Run) -> None:
        """Called however training ends."""

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint keeps of this callback."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def as_callbacks(given: Callback | Iterable[Callback] | None) -> list[Callback]:
    callbacks = [given] if isinstance(given, Callback) else list(given or ())
    for each in callbacks:
        if not isinstance(each, Callback):
            raise TypeError(f"callbacks must be instances of train.Callback, got {each!r}")
    return callbacks


class _Watcher(Callback):
    """Follows one metric, and remembers its best value."""

    def __init__(self, criterion: Metric | None, mode: str, min_delta: float = 0.0) -> None:
        if not min_delta >= 0:
            raise ValueError(f"min_delta can't be negative, got {min_delta}")
        self.criterion, self.mode, self.min_delta = criterion, one_of("mode", mode, ("min", "max")), min_delta

    def on_train_begin(self, run: Run) -> None:
        self.key, self.best, self.best_epoch = run.watch(self.criterion), math.inf * self._sign, 0
        if "accuracy" in self.key and self.mode == "min":
            log.warning('%s looks for the lowest %s; for the highest, pass mode="max"', type(self).__name__, self.key)

    @property
    def _sign(self) -> int:
        return 1 if self.mode == "min" else -1

    def _improves(self, run: Run, logs: dict[str, float]) -> bool:
        improves = self._sign * logs[self.key] < self._sign * self.best - self.min_delta
        if improves:
            self.best, self.best_epoch = logs[self.key], run.epoch
        return improves

    def state_dict(self) -> dict[str, Any]:
        return {"key": self.key, "mode": self.mode, "best": self.best, "best_epoch": self.best_epoch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if (state["key"], state["mode"]) == (self.key, self.mode):  # the best of another metric means nothing here
            super().load_state_dict(state)


class EarlyStopping(_Watcher):
    """Stops once `criterion` has not improved by more than `min_delta` for `patience` epochs.

    `criterion` is a metric's name, or a function of (y_true, y_pred). The first `start_from_epoch` epochs don't count.
    """

    def __init__(
        self,
        criterion: Metric,
        min_delta: float = 0.0,
        patience: int = 5,
        mode: str = "min",
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(criterion, mode, min_delta)
        self.patience, self.restore_best_weights = as_count("patience", patience, 0), restore_best_weights
        self.start_from_epoch = as_count("start_from_epoch", start_from_epoch, 0)

    def on_train_begin(self, run: Run) -> None:
        super().on_train_begin(run)
        self.waited = 0
        self.best_weights: dict[str, Any] | None = None

    def on_epoch_begin(self, run: Run) -> None:
        if self.waited >= max(self.patience, 1):  # asked here, so that a resumed run stops as well
            run.stop(f"{self.key} has not improved since epoch {self.best_epoch}")

    def on_epoch_end(self, run: Run, logs: dict[str, float]) -> None:
        if run.epoch > self.start_from_epoch:
            self.waited = 0 if self._improves(run, logs) else self.waited + 1
            if self.restore_best_weights and not self.waited:
                self.best_weights = {name: each.clone() for name, each in run.model.state_dict().items()}

    def on_train_end(self, run: Run) -> None:
        if self.restore_best_weights and self.best_weights is not None:
            run.model.load_state_dict(self.best_weights)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"waited": self.waited, "best_weights": self.best_weights}


class ModelCheckpoint(_Watcher):
    """After each epoch, or each best one, saves all that `fit(resume_from=path)` needs. `path` may hold {epoch}."""

    def __init__(
        self, path: Path, criterion: Metric | None = None, mode: str = "min", save_best_only: bool = False
    ) -> None:
        super().__init__(criterion, mode)
        self.path, self.save_best_only = os.fspath(path), save_best_only
        if self.path.lower().endswith(".safetensors"):
            raise ValueError(f"a checkpoint is nested, so it can't be a .safetensors file: {self.path}")

    def _path_at(self, epoch: int) -> str:
        path = self.path.format(epoch=epoch) if "{epoch" in self.path else self.path
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        return path

    def on_train_begin(self, run: Run) -> None:
        super().on_train_begin(run)
        self._path_at(1)  # a bad path shows now, and not after an epoch's work

    def on_epoch_end(self, run: Run, logs: dict[str, float]) -> None:
        if self._improves(run, logs) or not self.save_best_only:
            save(checkpoint.capture(run), self._path_at(run.epoch))


class TensorBoard(Callback):
    """Logs each epoch's metrics and learning rate under `log_dir`, and with `histograms` the parameters too."""

    def __init__(self, log_dir: Path | None = None, histograms: bool = False) -> None:
        self.log_dir, self.histograms = log_dir, histograms
        self.writer: SummaryWriter | None = None

    def on_epoch_begin(self, run: Run) -> None:
        # A resumed run replaces what was logged after its checkpoint.
        self.writer = self.writer or SummaryWriter(self.log_dir, purge_step=run.epoch if run.epoch > 1 else None)

    def on_epoch_end(self, run: Run, logs: dict[str, float]) -> None:
        assert self.writer
        for key, value in ({"lr": run.optimizer.param_groups[0]["lr"]} | logs).items():
            self.writer.add_scalar(key, value, run.epoch)
        for name, parameter in run.model.named_parameters() if self.histograms else ():
            self.writer.add_histogram(name, parameter, run.epoch)

    def on_train_end(self, run: Run) -> None:
        if self.writer:
            self.writer.close()
        self.writer = None


class ProgressBar(Callback):
    """One tqdm bar for the whole run, with the metrics of the epoch so far."""

    def __init__(self) -> None:
        with warnings.catch_warnings():  # a notebook without ipywidgets gets a bar of text, which needs no warning
            warnings.simplefilter("ignore", require("tqdm").TqdmWarning)
            self.tqdm, self.due = require("tqdm.auto").tqdm, 0.0
        self.bar: Any = None
        self.shown: dict[str, float] = {}

    def on_epoch_begin(self, run: Run) -> None:
        if self.bar is None:
            length = known_length(run.batches)
            self.length, self.done = length, length * run.history.epochs
            self.bar = self.tqdm(total=length * run.epochs or None, initial=self.done, unit="batch")

    def on_batch_end(self, run: Run) -> None:
        self.done += 1
        if time.monotonic() > self.due:
            self._show(run, run.tally.so_far())

    def on_epoch_end(self, run: Run, logs: dict[str, float]) -> None:
        self.done = self.length * run.epoch or self.done
        self._show(run, logs)

    def _show(self, run: Run, values: dict[str, float]) -> None:
        twin = METRICS.get(str(run.objective.given))  # a metric that repeats the loss
        self.shown |= {key: value for key, value in values.items() if key.removeprefix("val_") != twin}
        self.bar.set_description(f"epoch {run.epoch}/{run.epochs}", refresh=False)
        self.bar.set_postfix(self.shown, refresh=False)
        self.bar.update(self.done - self.bar.n)
        self.due = time.monotonic() + 0.1

    def on_train_end(self, run: Run) -> None:
        if self.bar is not None:
            self.bar.close()
