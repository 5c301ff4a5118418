"""Everything that the rest of a run depends on, as plain data."""

from __future__ import annotations

import copy
import random
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from .._tensor import Tensor
from ..random import Generator, default_generator
from ..serialization import load

if TYPE_CHECKING:
    from .callbacks import Callback
    from .history import Path
    from .loop import Run

FORMAT, VERSION = "tinygrad_np.train", 1


def plain(data: Any) -> Any:
    """`data` in the types that `load` accepts by default: a NumPy number becomes Python's."""
    if isinstance(data, np.generic | np.ndarray):
        return plain(data.tolist())
    if isinstance(data, dict):
        items = {plain(key): plain(value) for key, value in data.items()}
        return Counter(items) if isinstance(data, Counter) else items
    if isinstance(data, list | tuple | range):
        return (tuple if isinstance(data, tuple) else list)(map(plain, data))
    if isinstance(data, Tensor) or type(data) in (type(None), bool, int, float, str, bytes):
        return data
    raise TypeError(f"can't save {data!r}: a {type(data).__name__} is neither a tensor nor plain data")


def load_versioned(path: Path, format: str, version: int, writer: str) -> dict[str, Any]:
    saved = load(path)
    if not isinstance(saved, dict) or str(saved.get("format")) != format:
        raise ValueError(f"{path} was not written by {writer}")
    if str(saved.get("version")) != str(version):
        raise ValueError(f"{path} has format version {saved.get('version')}, and this release reads version {version}")
    return saved


def _generators(loaders: tuple[Any, ...]) -> list[Generator]:
    owners = [*loaders, *(getattr(loader, "sampler", None) for loader in loaders)]
    found = (getattr(owner, "generator", None) for owner in owners)
    return [default_generator, *(each for each in found if isinstance(each, Generator))]


def random_state(*loaders: Any) -> dict[str, Any]:
    """Of all that the batches of these loaders may draw from."""
    return {
        "generators": [each.get_state() for each in _generators(loaders)],
        "numpy_random": np.random.get_state(),  # datasets often augment with these two
        "python_random": random.getstate(),
    }


def set_random_state(saved: dict[str, Any], *loaders: Any) -> None:
    for generator, state in zip(_generators(loaders), saved["generators"]):
        generator.set_state(state)
    np.random.set_state(saved["numpy_random"])
    random.setstate(saved["python_random"])


def _callbacks(run: Run) -> dict[tuple[str, int], Callback]:
    """Each callback under its class and its number within that class, so that others may come and go."""
    names = [type(each).__name__ for each in run.callbacks]
    return {(names[at], names[:at].count(names[at])): each for at, each in enumerate(run.callbacks)}


def capture(run: Run) -> Any:
    state = {
        "format": FORMAT,
        "version": VERSION,
        "model": run.model.state_dict(),
        "outside_weights": [each.detach() for each in run.outside_weights()],
        "optimizer": run.optimizer.state_dict(),
        "scheduler": run.scheduler and run.scheduler.state_dict(),
        "kinds": _kinds(run),
        "columns": run.columns,
        "options": run.options,
        "history": run.history,
        "seconds": run.history.seconds,
        "callbacks": {key: each.state_dict() for key, each in _callbacks(run).items()},
        **random_state(run.batches, run.validation),
    }
    return plain(state)


def _kinds(run: Run) -> str:
    return f"{type(run.optimizer).__name__} and {type(run.scheduler).__name__ if run.scheduler else 'no scheduler'}"


def _check_options(path: Path, theirs: dict[str, Any], ours: dict[str, Any]) -> None:
    """Weights and clipping may change, but not be forgotten. Another split would validate on rows already learnt."""
    for name, value in theirs.items():
        if value is not None and ours.get(name) is None:
            raise ValueError(f"{path} was trained with {name}, so pass that again to resume it")
    if theirs and ours["validation_split"] and theirs["validation_split"] != ours["validation_split"]:
        raise ValueError(
            f"{path} was trained with the validation_split and seed {theirs['validation_split']}, "
            f"but this run has {ours['validation_split']}"
        )


def split_seed(path: Path, default: int) -> int:
    """The `validation_seed` of the run that was saved, if it held rows out."""
    split = load_versioned(path, FORMAT, VERSION, "ModelCheckpoint").get("options", {}).get("validation_split")
    return int(split[1]) if split else default


def resume(run: Run, path: Path) -> None:
    saved = load_versioned(path, FORMAT, VERSION, "ModelCheckpoint")
    if saved["kinds"] != _kinds(run):
        raise ValueError(f"{path} is of a run with {saved['kinds']}, but this one has {_kinds(run)}")
    for theirs, ours in zip(saved.get("columns", ()), run.columns):
        if theirs and ours and theirs != ours:
            raise ValueError(f"{path} was trained with the columns {theirs}, but this run has {ours}")
    _check_options(path, saved.get("options", {}), run.options)
    copy.deepcopy(run.optimizer).load_state_dict(saved["optimizer"])  # fails, if it must, while nothing has changed
    for key, callback in _callbacks(run).items():  # before the model, since one may refuse
        if key in saved["callbacks"]:
            callback.load_state_dict(saved["callbacks"][key])
    run.model.load_state_dict(saved["model"])
    for weight, value in zip(run.outside_weights(), saved.get("outside_weights", ())):
        weight.detach().copy_(value)
    run.optimizer.load_state_dict(saved["optimizer"])
    if run.scheduler:
        run.scheduler.load_state_dict(saved["scheduler"])
    run.history.update(saved["history"])
    run.history.seconds = saved["seconds"]
    set_random_state(saved, run.batches, run.validation)
