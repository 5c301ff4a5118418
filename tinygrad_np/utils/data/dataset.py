"""Collections of samples, and ways to split and join them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from ...core import apply, is_tensor, wrap
from ...core.overrides import overrides
from ...ops.movement.indexing import take
from ...ops.random import randperm
from ...random import Generator, default_generator

if TYPE_CHECKING:
    from ..._tensor import Tensor

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """Samples by index. Define `__getitem__` and `__len__`, and optionally `__getitems__` for a list of indices."""

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must implement __getitem__")

    def __add__(self, other: Any) -> Dataset[Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample], Iterable[Sample]):
    """A stream of samples. Define `__iter__`."""

    def __add__(self, other: Any) -> Dataset[Sample]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple["Tensor", ...]]):
    """Sample i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        for each in tensors:
            if not is_tensor(each):
                raise TypeError(f"TensorDataset takes tensors, not {type(each).__name__}; convert it with tensor()")
        if len(set(map(len, tensors))) > 1:
            raise AssertionError(f"Size mismatch between tensors: they have {list(map(len, tensors))} rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([each[index] for each in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])

    def _tg_gather(self, rows: Any) -> list[Tensor] | None:
        index = wrap(rows)
        return [apply(take, each, index) for each in self.tensors] if all(map(is_tensor, self.tensors)) else None


class Subset(Dataset[Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: Any) -> Sample:
        return self.dataset[[self.indices[each] for each in idx] if isinstance(idx, list) else self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> Any:
        if overrides(self, Subset, "__getitem__") and not overrides(self, Subset, "__getitems__"):
            return [self[each] for each in indices]
        return samples_at(self.dataset, [self.indices[each] for each in indices])

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Sample]):
    """Several datasets, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets or any(isinstance(each, IterableDataset) for each in self.datasets):
            raise AssertionError("ConcatDataset needs at least one dataset, and no IterableDataset")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """Where each dataset ends."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: int) -> Sample:
        if not -len(self) <= idx < len(self):
            raise (ValueError if idx < 0 else IndexError)(f"index {idx} is out of range for {len(self)} samples")
        idx = idx % len(self)
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        sample: Sample = self.datasets[part][idx - self.cumulative_sizes[part - 1] if part else idx]
        return sample

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Sample]):
    """Several streams, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Sample]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = default_generator
) -> list[Subset[Any]]:
    """Deals the samples at random into subsets. `lengths` are counts, or fractions that sum to 1."""
    total, counts = len(dataset), list[Any](lengths)
    if any(each < 0 for each in counts):
        raise ValueError(f"random_split() got a negative length in {counts}")
    if math.isclose(sum(counts), 1):
        counts = [math.floor(total * fraction) for fraction in counts]
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"Length of split at index {counts.index(0)} is 0: that subset is empty", stacklevel=2)
    if sum(counts) != total:
        raise ValueError(f"Sum of input lengths {counts} is neither 1 nor the length of the input dataset, {total}")
    order = randperm(total, generator=generator).tolist()
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [Subset(dataset, order[start:stop]) for start, stop in bounds]


def samples_at(dataset: Any, indices: Iterable[Any]) -> Any:
    """The samples at `indices`, by `__getitems__` if the dataset has it."""
    get_many = getattr(dataset, "__getitems__", None)
    return get_many(indices) if get_many else [dataset[index] for index in indices]


def holds_plain_rows(dataset: Any) -> bool:
    """Whether `dataset` can gather a batch, or is Subsets of one that can, with no code of the user's on the way."""
    gathering = (each for each in type(dataset).__mro__ if "_tg_gather" in vars(each))
    base = Subset if isinstance(dataset, Subset) else next(gathering, None)
    if not base or overrides(dataset, base, "__getitem__") or overrides(dataset, base, "__getitems__"):
        return False
    return base is not Subset or holds_plain_rows(dataset.dataset)


def gather_rows(dataset: Any, indices: Any) -> list[Tensor] | None:
    """A collated batch of plain rows, made all at once. None if they must be fetched one by one."""
    try:
        rows = np.array(indices)
    except ValueError:  # ragged
        return None
    if rows.ndim != 1 or rows.dtype.kind != "i" or not rows.size:
        return None
    if isinstance(dataset, Subset):
        table: Any = dataset.indices
        if is_tensor(table) or isinstance(table, np.ndarray):
            return gather_rows(dataset.dataset, np.asarray(table)[rows])
        return gather_rows(dataset.dataset, list(map(table.__getitem__, rows.tolist())))
    batch: list[Tensor] | None = dataset._tg_gather(rows)
    return batch
