"""A MultilayerPerceptron as plain data, and back."""

from __future__ import annotations

import itertools
import typing
from typing import TYPE_CHECKING, Any

from ..optim import lr_scheduler
from ..serialization import save
from ..train.checkpoint import load_versioned, plain
from ..train.history import Path
from ..train.optimizers import OPTIMIZERS
from ..train.tables import Columns, remember_columns
from .layers import Layer, widths
from .tasks import Classification, Regression

if TYPE_CHECKING:
    from .model import MultilayerPerceptron

FORMAT, VERSION = "tinygrad_np.mlp", 1
_LAYERS = {each.__name__: each for each in typing.get_args(Layer)}
_TASKS: dict[str, Any] = {each.__name__: each for each in (Classification, Regression)}
_SCHEDULERS = {name: getattr(lr_scheduler, name) for name in lr_scheduler.__all__}


def write(mlp: MultilayerPerceptron, path: Path) -> None:
    state = {
        "format": FORMAT,
        "version": VERSION,
        "layers": [(type(layer).__name__, vars(layer)) for layer in mlp.layers],
        "weights": mlp.network.state_dict(),
        "seed": mlp.seed,
        "random_state": mlp._random_state,
        "columns": mlp.columns,
        "task": mlp._task and (type(mlp._task).__name__, mlp._task.settings),
        "loss": mlp.loss,
        "metrics": [each for each in mlp.metrics if isinstance(each, str)],
        "training": _training_state(mlp.optimizer, mlp.scheduler),
        "history": (mlp.history, vars(mlp.history)),
    }
    save(plain(state), path)


def _training_state(optimizer: Any, scheduler: Any) -> Any:
    """None if either holds code, which a file can't: then the loaded model asks to be compiled again."""
    if type(optimizer) not in OPTIMIZERS.values():
        return None
    if scheduler and (type(scheduler) not in _SCHEDULERS.values() or any(map(vars(scheduler).get, scheduler._tg_code))):
        return None
    return [each and (type(each).__name__, each.state_dict()) for each in (optimizer, scheduler)]


def read_into(mlp: MultilayerPerceptron, path: Path) -> None:
    saved = load_versioned(path, FORMAT, VERSION, "MultilayerPerceptron.save")
    try:
        _restore(mlp, saved)
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise ValueError(f"{path} is not a whole model ({type(error).__name__}: {error})") from error


def _restore(mlp: MultilayerPerceptron, saved: dict[str, Any]) -> None:
    for kind, settings in saved["layers"]:
        mlp.add(_LAYERS[kind](**settings))
    weights = saved["weights"].values()
    held = sum(each.numel() for each in weights if each.is_contiguous())
    if (needed := sum(a * b for a, b in itertools.pairwise(widths(mlp.layers)))) > held:
        raise ValueError(f"its layers claim {needed} weights, but it holds {held}")
    mlp.seed, mlp.columns, mlp.loss, mlp.metrics = (saved[key] for key in ("seed", "columns", "loss", "metrics"))
    mlp.network.to(next(iter(weights)).dtype).load_state_dict(saved["weights"])
    remember_columns(mlp.network, Columns(mlp.columns))
    mlp._random_state = saved["random_state"]
    curves, notes = saved["history"]
    mlp.history.update(curves)
    mlp.history.seconds, mlp.history.stopped = notes.get("seconds", 0.0), notes.get("stopped")
    if saved["task"]:
        kind, settings = saved["task"]
        mlp._task = _TASKS[kind](mlp.loss, mlp.network, **settings)
    if saved["training"]:
        (kind, state), schedule = saved["training"]
        optimizer = mlp.optimizer = OPTIMIZERS[kind](mlp.network.parameters())
        optimizer.load_state_dict(state)
        optimizer.defaults = {name: optimizer.param_groups[0][name] for name in optimizer.defaults}
        if schedule:
            kind, state = schedule
            mlp.scheduler = object.__new__(_SCHEDULERS[kind])  # its state holds all that its constructor would set
            vars(mlp.scheduler).update(state, optimizer=optimizer)
