"""The MultilayerPerceptron: it checks the data, and leaves the rest to `nn`, `optim` and `train.fit`."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self, get_args

import numpy as np

from .. import nn, train
from .._tensor import Tensor
from ..autograd.models import float_dtype
from ..core.dtypes import Values
from ..ops.creation import zeros
from ..optim import Optimizer, lr_scheduler
from ..optim.lr_scheduler import LRScheduler
from ..random import Generator, get_rng_state, set_rng_state
from ..serialization import save
from ..train.arguments import as_count
from ..train.arrays import Rows, as_array, check_rows, is_sparse, is_wide, read_table
from ..train.callbacks import as_callbacks
from ..train.checkpoint import load_versioned, plain, split_seed
from ..train.history import Path
from ..train.objective import LOSSES, Loss, Objective
from ..train.optimizers import OPTIMIZERS, as_optimizer, optimizer_for
from ..train.tables import Columns, column_names, remember_columns
from ..train.tally import Metric, listed
from .layers import Input, Layer, build, check_next, lacks_input, widths
from .losses import MissingLoss, loss_state, restored_loss
from .tasks import (
    Classification,
    Multilabel,
    Regression,
    Task,
    classifies,
    distinct_labels,
    positions,
    task_for,
)

FORMAT, VERSION = "tinygrad_np.mlp", 1
_LAYERS = {each.__name__: each for each in get_args(Layer)}
_TASKS: dict[str, Any] = {each.__name__: each for each in get_args(Task)}
_SCHEDULERS = {name: getattr(lr_scheduler, name) for name in lr_scheduler.__all__}


class MultilayerPerceptron:
    """A stack of layers to `compile`, `fit` and `predict` with. With no `seed`, NumPy's global generator gives one."""

    def __init__(self, layers: Iterable[Layer] = (), seed: int | None = None) -> None:
        self.seed = int(np.random.randint(2**31)) if seed is None else as_count("seed", seed, 0)
        self.layers: list[Layer] = []
        self.loss: str | Loss | None = None
        self.metrics: list[Metric] = []
        self.optimizer: Optimizer | None = None
        self.scheduler: LRScheduler | None = None
        self.history = train.History()  # of the latest `fit`
        self.columns: list[str] | None = None
        self._network: nn.Sequential | None = None
        self._task: Task | None = None
        for layer in layers:
            self.add(layer)

    def add(self, layer: Layer) -> None:
        if self.loss is not None:
            raise RuntimeError("add all layers before compile()")
        check_next(self.layers, layer)
        self.layers.append(copy.deepcopy(layer))
        self._network = None

    @property
    def network(self) -> nn.Sequential:
        """The layers as `nn` modules. Outside `fit` they are in eval mode, so threads can predict side by side."""
        if self._network is None:
            self._random_state = Generator().manual_seed(self.seed).get_state()
            with self._own_random_numbers():
                self._network = build(self.layers).eval()
        return self._network

    @contextlib.contextmanager
    def _own_random_numbers(self) -> Iterator[None]:
        """Lends the default generator this model's streams, so that neither disturbs the other."""
        outside = get_rng_state()
        set_rng_state(self._random_state)
        try:
            yield
        finally:
            self._random_state = get_rng_state()
            set_rng_state(outside)

    def summary(self) -> Any:
        """Prints the layers, their shapes and their parameter counts."""
        from ..viz import summary

        weight = next(self.network.parameters())
        example = zeros(2, widths(self.layers)[0]).type_as(weight)
        return summary(self.network, example)

    # Training

    def compile(
        self,
        optimizer: str | Optimizer | None = None,
        metrics: Metric | Iterable[Metric] | None = None,
        scheduler: LRScheduler | None = None,
        loss: str | Loss | None = None,
    ) -> None:
        """Chooses how to train: by default with Adam, on the first loss among `metrics`. `loss` may be any."""
        chosen = listed(metrics)
        if loss is None:
            implied = "CrossEntropy" if "Accuracy" in chosen else None
            loss = next((each for each in chosen if isinstance(each, str) and each in LOSSES), implied)
        if loss is None:
            raise ValueError(f"name a loss, in loss= or among the metrics: one of {', '.join(LOSSES)}")
        loss, task = Objective(loss).given, self._task
        if isinstance(task, Regression) and classifies(loss, chosen):
            task = None
        elif task is not None:
            task = type(task)(loss, self.network, **task.settings)
        optimizer = as_optimizer(optimizer, scheduler)
        self.optimizer = optimizer if lacks_input(self.layers) else optimizer_for(self.network, optimizer, scheduler)
        self.loss, self.metrics, self.scheduler, self._task = loss, chosen, scheduler, task

    def fit(
        self,
        X: Any,
        y: Any,
        epochs: int = 1,
        batch_size: int = 32,
        validation_data: tuple[Any, ...] | None = None,
        use_progress_bar: bool = False,
        callbacks: train.Callback | Iterable[train.Callback] | None = None,
        **options: Any,
    ) -> train.History:
        """Trains on from the present weights. `options` go to `train.fit`.

        Among them are `class_weight`, `sample_weight`, `validation_split`, `max_grad_norm` and `resume_from`.
        """
        if self.optimizer is None or self.loss is None:
            raise RuntimeError("call compile() before fit()")
        if isinstance(self.loss, MissingLoss):
            self.loss()
        with self._width_from(X, self.optimizer):
            columns = self.columns or column_names(X)
            features, labels = self._features(X, "X", columns), as_array(y, "y")
            check_rows(features, labels)
            task = self._task or task_for(self.loss, self.metrics, self.network, y)
            data = features, _targets(task, y, options)
            if validation_data is not None:
                validation_data = self._validation(validation_data, task, labels, columns)
            seed = self._seed_for(options)
            options.setdefault("validation_seed", seed)
            with self._own_random_numbers():
                return train.fit(
                    task.body, data, task, self.optimizer, epochs=epochs, batch_size=batch_size, metrics=self.metrics,
                    validation_data=validation_data, scheduler=self.scheduler, use_progress_bar=use_progress_bar,
                    callbacks=[*as_callbacks(callbacks), _Adopt(self, task, columns, seed)], **options,
                )  # fmt: skip

    def _seed_for(self, options: dict[str, Any]) -> int:
        """A resumed run takes the checkpoint's, as it takes its weights: an unseeded model has drawn another."""
        is_open = options.get("resume_from") and options.get("validation_split") and "validation_seed" not in options
        return split_seed(options["resume_from"], self.seed) if is_open else self.seed

    @contextlib.contextmanager
    def _width_from(self, X: Any, optimizer: Optimizer) -> Iterator[None]:
        """Gives a model with no Input one for `X`, and takes it back if the fit is refused."""
        given, parameters = self.layers, optimizer.param_groups[0]["params"]
        if lacks_input(given):
            shape = X.shape if is_sparse(X) else as_array(X, "X").shape
            self.layers = MultilayerPerceptron([Input(shape[1] if shape[1:] else 1), *given], self.seed).layers
        try:
            yield
        finally:
            if self._task is None and self.layers is not given:
                self.layers, self._network, optimizer.param_groups[0]["params"] = given, None, parameters

    def _validation(self, data: Any, task: Task, labels: Values, columns: list[str] | None) -> tuple[Any, ...]:
        if not isinstance(data, tuple | list) or len(data) not in (2, 3):
            raise TypeError("validation_data must be a pair (X, y), or (X, y, sample_weight)")
        X, y, *weights = data
        held = as_array(y, "validation y")
        is_labelled = not (is_wide(labels) or is_wide(held))
        if self._task is None and isinstance(task, Classification) and is_labelled:
            positions(held, "validation y", distinct_labels(labels, "y"))  # refuses a class that training lacks
        return self._features(X, "validation X", columns), task.encode(y, "validation y"), *weights

    def _features(self, X: Any, name: str, columns: list[str] | None) -> Rows:
        return read_table(X, name, widths(self.layers)[0], columns, float_dtype(self.network))

    # Using the model

    def _fitted(self) -> Task:
        if self._task is None:
            raise RuntimeError("this model is not trained yet: call fit() first")
        return self._task

    def _classifier(self) -> Classification | Multilabel:
        if isinstance(task := self._fitted(), Regression):
            raise AttributeError('a regression has no classes; to classify, compile with "CrossEntropy" or "Accuracy"')
        return task

    def _outputs(self, X: Any, batch_size: int) -> Tensor:
        return train.predict(self._fitted().body, self._features(X, "X", self.columns), batch_size)

    @property
    def classes_(self) -> Values:
        """The labels, in the order of the columns of `predict_proba`."""
        return self._classifier().labels

    def predict(self, X: Any, batch_size: int = 512) -> Values:
        """A label for each row; in a regression or with several labels, values in the shape that y had."""
        return self._fitted().decode(self._outputs(X, batch_size))

    def predict_proba(self, X: Any, batch_size: int = 512) -> Values:
        """The probability of each of `classes_`, for each row."""
        return self._classifier().probabilities(self._outputs(X, batch_size)).numpy()

    def evaluate(self, X: Any, y: Any, batch_size: int = 512, **weights: Any) -> dict[str, float]:
        """The loss and the metrics on this data. `weights` are `sample_weight` and `class_weight`."""
        task = self._fitted()
        data = self._features(X, "X", self.columns), _targets(task, y, weights)
        return train.evaluate(task.body, data, task, self.metrics, batch_size, **weights)

    # The latest run

    def _tracked(self, key: str, validation: bool) -> list[float]:
        self._fitted()
        key = f"val_{key}" if validation else key
        if key not in self.history and self.history.epochs:
            raise ValueError(f"{key} was not tracked; see metrics= in compile() and validation_data= in fit()")
        return list(self.history.get(key, ()))

    def loss_tracker(self, validation: bool = False) -> list[float]:
        """The loss of each epoch."""
        return self._tracked("loss", validation)

    def accuracy_tracker(self, validation: bool = False) -> list[float]:
        """The accuracy of each epoch, from 0 to 1."""
        return self._tracked("accuracy", validation)

    def training_time(self) -> float:
        """In seconds, with validation."""
        return self.history.seconds

    def plot_loss(self, path: Path | None = None, ax: Any = None) -> Any:
        self.loss_tracker()  # raises if there is nothing to plot
        return self.history.plot("loss", path, ax)

    def plot_accuracy(self, path: Path | None = None, ax: Any = None) -> Any:
        self.accuracy_tracker()
        return self.history.plot("accuracy", path, ax)

    # Files

    def save(self, path: Path) -> None:
        """Writes the model as plain data, which loads without running any code."""
        state = {
            "format": FORMAT,
            "version": VERSION,
            "layers": [(type(layer).__name__, vars(layer)) for layer in self.layers],
            "weights": self.network.state_dict(),
            "seed": self.seed,
            "random_state": self._random_state,
            "columns": self.columns,
            "task": self._task and (type(self._task).__name__, self._task.settings),
            "loss": loss_state(self.loss),
            "metrics": [each for each in self.metrics if isinstance(each, str)],
            "training": _training_state(self.optimizer, self.scheduler),
            "history": (self.history, vars(self.history)),
        }
        save(plain(state), path)

    @classmethod
    def load(cls, path: Path) -> Self:
        """The model that `save` wrote, ready to predict and to train on."""
        mlp, saved = cls(seed=0), load_versioned(path, FORMAT, VERSION, "MultilayerPerceptron.save")
        try:
            mlp._restore(saved)
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise ValueError(f"{path} is not a whole model ({type(error).__name__}: {error})") from error
        return mlp

    def _restore(self, saved: dict[str, Any]) -> None:
        for kind, settings in saved["layers"]:
            self.add(_LAYERS[kind](**settings))
        weights = saved["weights"].values()
        held = sum(each.numel() for each in weights if each.is_contiguous())
        if (needed := sum(a * b for a, b in itertools.pairwise(widths(self.layers)))) > held:
            raise ValueError(f"its layers claim {needed} weights, but it holds {held}")
        vars(self).update(
            {key: saved[key] for key in ("seed", "columns", "metrics")}, loss=restored_loss(saved["loss"])
        )
        self.network.to(next(iter(weights)).dtype).load_state_dict(saved["weights"])
        remember_columns(self.network, Columns(self.columns))
        self._random_state = saved["random_state"]
        curves, notes = saved["history"]
        self.history.update(curves)
        self.history.seconds, self.history.stopped = notes.get("seconds", 0.0), notes.get("stopped")
        if saved["task"]:
            kind, settings = saved["task"]
            self._task = _TASKS[kind](self.loss, self.network, **settings)
        if saved["training"]:
            (kind, state), schedule = saved["training"]
            optimizer = self.optimizer = OPTIMIZERS[kind](self.network.parameters())
            optimizer.load_state_dict(state)
            optimizer.defaults = {name: optimizer.param_groups[0][name] for name in optimizer.defaults}
            if schedule:
                kind, state = schedule
                self.scheduler = object.__new__(_SCHEDULERS[kind])  # its state holds all that `__init__` would set
                vars(self.scheduler).update(state, optimizer=optimizer)


def _targets(task: Task, y: Any, options: dict[str, Any]) -> Values:
    if isinstance(task, Regression) and options.get("class_weight") is not None:
        raise ValueError("a regression has no classes for class_weight; use sample_weight")
    return task.encode(y, "y")


def _training_state(optimizer: Any, scheduler: Any) -> Any:
    """None if either holds code, which a file can't: then the loaded model asks to be compiled again."""
    if type(optimizer) not in OPTIMIZERS.values():
        return None
    if scheduler and (type(scheduler) not in _SCHEDULERS.values() or any(map(vars(scheduler).get, scheduler._tg_code))):
        return None
    return [each and (type(each).__name__, each.state_dict()) for each in (optimizer, scheduler)]


class _Adopt(train.Callback):
    """Hands the model what it learnt of the data, after all checks, so that a refused fit changes nothing."""

    def __init__(self, mlp: MultilayerPerceptron, task: Task, columns: list[str] | None, seed: int) -> None:
        self.mlp, self.task, self.columns, self.seed = mlp, task, columns, seed

    def on_train_begin(self, run: train.Run) -> None:
        run.columns = Columns(self.columns)  # `fit` got a plain array

    def on_epoch_begin(self, run: train.Run) -> None:
        self.mlp._task, self.mlp.columns, self.mlp.history = self.task, self.columns, run.history
        remember_columns(self.mlp.network, Columns(self.columns))
        self.mlp.seed = self.seed  # so that later runs hold out the same rows

    on_train_end = on_epoch_begin

    def state_dict(self) -> dict[str, Any]:
        labels = self.task.settings.get("labels")
        return {"columns": self.columns, "labels": labels and list(map(str, labels))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for what, ours in self.state_dict().items():
            if ours and (theirs := state.get(what)) and ours != theirs:
                raise ValueError(f"the checkpoint was trained with the {what} {theirs}, but this run has {ours}")
