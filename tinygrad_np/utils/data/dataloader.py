"""DataLoader: a dataset, a sampler and a collate function, put together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

from ...random import Generator
from .collate import default_collate, default_convert
from .dataset import Dataset, IterableDataset, Sample, gather_rows, holds_plain_rows, samples_at
from .sampler import BatchSampler, RandomSampler, SequentialSampler, draw_seed

_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


def get_worker_info() -> None:
    """None, which tells a dataset that it runs in the main process and should give all its samples."""


class DataLoader(Generic[Sample]):
    """Iterates over a dataset in batches, or sample by sample with `batch_size=None`.

    Batches are loaded in this process, whatever `num_workers` and the other hints for speed say.
    """

    __initialized = False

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
        # Run here, a worker_init_fn would reseed the program's own generators at every epoch.
        if timeout or (num_workers and worker_init_fn):
            raise NotImplementedError(
                f"DataLoader loads in the main process, so it does not support "
                f"{'timeout' if timeout else 'worker_init_fn'}; leave that argument out"
            )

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
        """Does nothing: there are no workers."""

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
        self._loader, self._keys = loader, iter(loader._index_sampler)
        self._batches = loader._auto_collation
        self._streams = isinstance(loader.dataset, IterableDataset)
        self._gathers = loader.collate_fn is default_collate and holds_plain_rows(loader.dataset)
        if not (loader.persistent_workers and loader._tg_has_started):
            draw_seed(loader.generator)  # PyTorch's seed for its workers: drawn to keep the generator in step
        loader._tg_has_started = True

    def __next__(self) -> Any:
        loader, key = self._loader, next(self._keys)
        if self._streams:
            return loader.collate_fn(key)
        if not self._batches:
            return loader.collate_fn(loader.dataset[key])
        batch = gather_rows(loader.dataset, key) if self._gathers else None
        return batch or loader.collate_fn(samples_at(loader.dataset, key))

    def __len__(self) -> int:
        return len(self._loader)
