"""DataLoader: a dataset, a sampler and a collate function, put together."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic

from ...random import Generator
from .collate import default_collate, default_convert
from .dataset import Dataset, IterableDataset, Sample, Subset, TensorDataset, gather_rows, holds_plain_rows, samples_at
from .sampler import BatchSampler, RandomSampler, SequentialSampler, draw_seed
from .workers import WorkerInfo
from .workers import get_worker_info as get_worker_info

_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


class DataLoader(Generic[Sample]):
    """Iterates over a dataset in batches, or sample by sample with `batch_size=None`.

    Batches are loaded in this process: the `num_workers` workers take turns, each with its own random streams.
    """

    __initialized = False
    _tg_workers: Sequence[WorkerInfo] = ()  # the persistent ones

    def __init__(
        self,
        dataset: Dataset[Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        streams = isinstance(dataset, IterableDataset)
        if min(num_workers, timeout, prefetch_factor or 0) < 0:
            raise ValueError("num_workers, timeout and prefetch_factor should be non-negative")
        if not num_workers and (prefetch_factor is not None or persistent_workers or multiprocessing_context):
            raise ValueError("prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0")
        if streams and (shuffle or sampler is not None or batch_sampler is not None):
            raise ValueError("an IterableDataset sets its own order: leave out shuffle, sampler and batch_sampler")
        if shuffle and sampler is not None:
            raise ValueError("sampler option is mutually exclusive with shuffle")
        if batch_sampler is not None and (batch_size != 1 or shuffle or sampler is not None or drop_last):
            raise ValueError("batch_sampler is mutually exclusive with batch_size, shuffle, sampler, and drop_last")
        if batch_size is None and drop_last:
            raise ValueError("batch_size=None turns batching off, and is mutually exclusive with drop_last")
        if timeout:
            raise NotImplementedError("DataLoader loads in the main process, so it does not support timeout")

        source: Any = dataset
        if streams:
            sampler = source  # a stream is batched as a sampler is, with samples in place of indices
        elif sampler is None:
            sampler = RandomSampler(source, generator=generator) if shuffle else SequentialSampler(source)
        self.sampler: Any = sampler
        self.batch_size = batch_size if batch_sampler is None else None
        self.batch_sampler: Any = (
            batch_sampler if self.batch_size is None else BatchSampler(self.sampler, self.batch_size, drop_last)
        )
        self.collate_fn = collate_fn or (default_collate if self._auto_collation else default_convert)
        self.dataset, self.drop_last, self.generator = dataset, drop_last, generator
        self.num_workers, self.worker_init_fn, self.timeout = num_workers, worker_init_fn, timeout
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.persistent_workers, self.multiprocessing_context = persistent_workers, multiprocessing_context
        self.pin_memory, self.pin_memory_device, self.in_order = pin_memory, pin_memory_device, in_order
        self._tg_has_started, self.__initialized = False, True
        self.check_worker_number_rationality()

    def check_worker_number_rationality(self) -> None:
        """Does nothing: workers take no core of their own."""

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and self.__initialized:
            raise ValueError(f"{name} attribute should not be set after {type(self).__name__} is initialized")
        super().__setattr__(name, value)

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        """What to fetch at each step: a list of indices, or one index when batching is off."""
        return self.batch_sampler if self._auto_collation else self.sampler

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __iter__(self) -> Iterator[Any]:
        return self._get_iterator()

    def _get_iterator(self) -> Iterator[Any]:
        return _Epoch(self)


class _Epoch(Iterator[Any]):
    """One pass over a DataLoader."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._batches = loader, loader._auto_collation
        self._streams = isinstance(loader.dataset, IterableDataset)
        self._gathers = loader.collate_fn is default_collate and holds_plain_rows(loader.dataset)
        shards = self._streams and loader.num_workers and loader.worker_init_fn
        self._keys = iter(() if shards else loader._index_sampler)
        workers = loader._tg_workers
        if not (loader.persistent_workers and loader._tg_has_started):
            workers = self._start_workers(draw_seed(loader.generator))  # as in PyTorch, drawn even with no workers
            loader._tg_workers = workers if loader.persistent_workers else ()
        loader._tg_has_started = True
        self._turns = deque((each, self._own_stream(each.dataset) if shards else self._keys) for each in workers)

    def _start_workers(self, seed: int) -> Sequence[WorkerInfo]:
        loader, count, prepare = self._loader, self._loader.num_workers, self._loader.worker_init_fn
        if not prepare:
            source = loader.dataset
            while type(source) is Subset:
                source = source.dataset
            # A stream is read once, not once by each worker. Rows of tensors draw nothing, so turns would only cost.
            if self._streams or (self._gathers and type(source) is TensorDataset):
                return []
            return [WorkerInfo(id, count, seed, loader.dataset) for id in range(count)]
        workers = [WorkerInfo(id, count, seed, copy.copy(loader.dataset)) for id in range(count)]
        for worker in workers:
            with worker.turn():
                prepare(worker.id)
        return workers

    def _own_stream(self, stream: Any) -> Iterator[Any]:
        size = self._loader.batch_size
        yield from stream if size is None else BatchSampler(stream, size, self._loader.drop_last)

    def __next__(self) -> Any:
        while self._turns:
            worker, keys = self._turns[0]
            self._turns.rotate(-1)
            if not self._streams:
                key = next(keys)  # the sampler draws from the program's generators
                with worker.turn():
                    return self._fetch(worker.dataset, key)
            with worker.turn():
                for samples in keys:
                    return self._fetch(worker.dataset, samples)
            self._turns.pop()
        return self._fetch(self._loader.dataset, next(self._keys))

    def _fetch(self, dataset: Any, key: Any) -> Any:
        collate = self._loader.collate_fn
        if self._streams:
            return collate(key)
        if not self._batches:
            return collate(dataset[key])
        batch = gather_rows(dataset, key) if self._gathers else None
        return batch or collate(samples_at(dataset, key))

    def __len__(self) -> int:
        return len(self._loader)
