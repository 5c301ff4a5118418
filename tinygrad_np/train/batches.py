"""Whatever `fit` is given as data, as an iterable of (x, y) batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from .. import nn
from ..autograd.models import float_dtype
from ..core import is_tensor, wrap
from ..dtypes import Values
from ..ops.shape import cat
from ..utils.data import DataLoader, Dataset
from ..utils.data.sampler import draw_seed
from .arguments import as_count
from .arrays import as_numbers, check_rows, column_names

_NEED_FLOATS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d, nn.LayerNorm


class ArrayBatches:
    """A DataLoader for two arrays, at about a microsecond a batch."""

    def __init__(self, x: Values, y: Values, batch_size: int, shuffle: bool) -> None:
        self.x, self.y, self.batch_size, self.shuffle = x, y, batch_size, shuffle

    def __len__(self) -> int:
        return -(-len(self.x) // self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        count, size, take_x, take_y = len(self.x), self.batch_size, self.x.take, self.y.take
        order = np.random.default_rng(draw_seed(None)).permutation(count) if self.shuffle else np.arange(count)
        for start in range(0, count, size):
            rows = order[start : start + size]
            yield wrap(take_x(rows, 0)), wrap(take_y(rows, 0))


def as_inputs(model: nn.Module, x: Any, name: str = "X", columns: list[str] | None = None) -> Values:
    """Floats take the model's dtype. Integers may be indices, so they stay, unless the first layer needs floats."""
    first = next((each for each in model.modules() if not isinstance(each, nn.Sequential | nn.Flatten)), None)
    return as_numbers(x, name, float_dtype(model), columns, keep_integers=not isinstance(first, _NEED_FLOATS))


def _is_pair(data: Any) -> bool:
    return isinstance(data, tuple) or (isinstance(data, list) and len(data) == 2 and hasattr(data[0], "shape"))


def as_batches(model: nn.Module, data: Any, batch_size: int, shuffle: bool, validates: Any = None) -> Iterable[Any]:
    """For validation data, `validates` is the training data, whose named columns set the order."""
    batch_size = as_count("batch_size", batch_size)
    prefix = "" if validates is None else "validation "
    if _is_pair(data):
        if len(data) != 2:
            raise ValueError(f"{prefix}data must be a pair (X, y), but it has {len(data)} parts")
        x_columns, y_columns = map(column_names, validates) if _is_pair(validates) else (None, None)
        y_columns = y_columns if y_columns and len(y_columns) > 1 else None  # a lone target may have any name
        x = as_inputs(model, data[0], f"{prefix}X", x_columns)
        y = as_numbers(data[1], f"{prefix}y", float_dtype(model), y_columns, keep_integers=True)
        check_rows(x, y, prefix)
        return ArrayBatches(x, y, batch_size, shuffle)
    if isinstance(data, Dataset):
        return DataLoader(data, batch_size, shuffle=shuffle and not isinstance(data, Iterable))
    if hasattr(data, "shape") or not isinstance(data, Iterable):
        raise TypeError(f"{prefix}data must be a pair (X, y), a Dataset or a DataLoader, got {type(data).__name__}")
    return data


def known_length(batches: Iterable[Any]) -> int:
    """The number of batches, or 0 if they can't tell."""
    try:
        return len(batches) if isinstance(batches, Sized) else 0
    except TypeError:  # a DataLoader on a stream
        return 0


def pairs(batches: Iterable[Any]) -> Iterator[Any]:
    """One pass over `batches`, after a look at the first."""
    rest = iter(batches)
    first = next(rest, None)
    if first is None:
        raise ValueError("the data gave no batches; a generator lasts for one epoch only, so use a DataLoader")
    if not isinstance(first, list | tuple) or len(first) != 2 or not is_tensor(first[1]):
        raise TypeError("each batch must be a pair (x, y), with y a tensor; a collate_fn can make it so")
    return itertools.chain([first], rest)


def without_lone_row(batches: Iterator[Any]) -> Iterator[Any]:
    """Joins a last batch of one row to the batch before it, because BatchNorm needs two."""
    held = list(itertools.islice(batches, 2))
    for batch in batches:
        held.append(batch)
        yield held.pop(0)
    fields = list(zip(*held))
    if len(held) == 2 and len(held[1][1]) == 1 and all(is_tensor(a) and a.shape[1:] == b.shape[1:] for a, b in fields):
        held = [[cat(field) for field in fields]]
    yield from held
