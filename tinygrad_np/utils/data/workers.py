"""A DataLoader's workers take turns in this process. Each has the random streams that its process would have."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from ...random import default_generator

_current: ContextVar[WorkerInfo | None] = ContextVar("worker", default=None)


def get_worker_info() -> WorkerInfo | None:
    """The worker that is loading, or None outside one."""
    return _current.get()


def _random_state() -> tuple[Any, ...]:
    ours = default_generator.initial_seed(), default_generator.snapshot()
    return *ours, random.getstate(), np.random.get_state(legacy=False)


def _set_random_state(seed: int, ours: Any, pythons: Any, numpys: Any) -> None:
    default_generator._seed = seed
    default_generator.restore(ours)
    random.setstate(pythons)
    np.random.set_state(numpys)


class WorkerInfo:
    """One of `num_workers` workers, with its `id`, `seed` and `dataset`."""

    def __init__(self, id: int, num_workers: int, base_seed: int, dataset: Any) -> None:
        self.id, self.num_workers, self.seed, self.dataset = id, num_workers, base_seed + id, dataset
        self._state = _random_state()
        with self.turn():
            default_generator.manual_seed(self.seed)
            random.seed(self.seed)
            np.random.seed(np.random.SeedSequence([id, base_seed % 2**32, base_seed >> 32, 0]).generate_state(4))

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Within this block, draws and seeding leave the program's own generators alone."""
        outer, token = _random_state(), _current.set(self)
        _set_random_state(*self._state)
        try:
            yield
        finally:
            self._state = _random_state()
            _set_random_state(*outer)
            _current.reset(token)
