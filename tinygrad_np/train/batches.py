"""Whatever `fit` is given as data, as an iterable of (x, y) batches."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from .. import nn
from ..autograd.models import float_dtype
from ..core import is_tensor
from ..core.dtypes import Values
from ..ops.movement.shape import cat
from ..utils.data import DataLoader, Dataset
from ..utils.data.sampler import draw_seed
from .arguments import as_count
from .arrays import Rows, as_numbers, check_rows
from .inputs import MOST_INPUTS, as_inputs, batch_taker, each_input, named_inputs, row_count
from .tables import Columns, column_names, known_columns
from .weights import as_weights


class ArrayBatches:
    """A DataLoader for arrays, at about a microsecond a batch. With `weights`, a batch has those as a third part."""

    def __init__(self, x: Rows, y: Rows, batch_size: int, shuffle: bool, weights: Values | None = None) -> None:
        self.x, self.y, self.batch_size, self.shuffle, self.weights = x, y, batch_size, shuffle, weights

    def __len__(self) -> int:
        return -(-int(self.y.shape[0]) // self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        count, size, take_x, take_y = self.y.shape[0], self.batch_size, batch_taker(self.x), batch_taker(self.y)
        take_weights = None if self.weights is None else batch_taker(self.weights)
        order = np.random.default_rng(draw_seed(None)).permutation(count) if self.shuffle else np.arange(count)
        for start in range(0, count, size):
            rows = order[start : start + size]
            yield (take_x(rows), take_y(rows), take_weights(rows)) if take_weights else (take_x(rows), take_y(rows))

    def subset(self, rows: Values, shuffle: bool) -> ArrayBatches:
        x, y = each_input(lambda each: each[rows], (self.x, self.y))
        return ArrayBatches(x, y, self.batch_size, shuffle, None if self.weights is None else self.weights[rows])


def _is_pair(data: Any) -> bool:
    return isinstance(data, tuple) or (isinstance(data, list) and len(data) == 2 and hasattr(data[0], "shape"))


def columns_for(model: nn.Module, data: Any) -> Columns:
    """The columns to train on: in the order that the model knows, unless `data` has other names."""

    def chosen(table: Any, old: list[str] | None) -> Any:
        new = column_names(table)
        return new if new and set(new) != set(old or ()) else old

    known = known_columns(model)
    if not (_is_pair(data) and len(data) == 2):
        return known
    (x, y), inputs = data, dict(known.inputs or {})
    for key, part in named_inputs(tuple(x) if isinstance(x, list) and len(x) <= MOST_INPUTS else x, "").items():
        if key and column_names(part):
            inputs[key] = chosen(part, inputs.get(key))
    has_names = len(column_names(y) or ()) > 1  # a lone target may have any name
    return Columns(chosen(x, known.x), chosen(y, known.y) if has_names else known.y, inputs or None)


def as_batches(
    model: nn.Module,
    data: Any,
    columns: Columns,
    batch_size: int,
    shuffle: bool = False,
    prefix: str = "",
    weights: Any = None,
) -> Iterable[Any]:
    """`prefix` goes before "X" and "y" in errors."""
    batch_size = as_count("batch_size", batch_size)
    if _is_pair(data):
        if prefix and len(data) == 3:
            *data, weights = data
        if len(data) != 2:
            hint = "; several inputs go in a tuple of their own, as in ((X1, X2), y)" * (len(data) > 2)
            raise ValueError(f"{prefix}data must be a pair (X, y), but it has {len(data)} parts{hint}")
        x = as_inputs(model, data[0], f"{prefix}X", columns)
        y = as_numbers(data[1], f"{prefix}y", float_dtype(model), columns.y, keep_integers=True)
        count = row_count(x, f"{prefix}X")
        check_rows(next(iter(named_inputs(x, "X").values())), y, prefix)
        weights = None if weights is None else as_weights(weights, f"{prefix}sample_weight", count)
        return ArrayBatches(x, y, batch_size, shuffle, weights)
    if weights is not None:
        raise TypeError(f"sample_weight needs the data as a pair (X, y), got {type(data).__name__}")
    if isinstance(data, Dataset):
        return DataLoader(data, batch_size, shuffle=shuffle and not isinstance(data, Iterable))
    if hasattr(data, "shape") or not isinstance(data, Iterable):
        raise TypeError(f"{prefix}data must be a pair (X, y), a Dataset or a DataLoader, got {type(data).__name__}")
    if getattr(data, "persistent_workers", False):
        iter(data)  # starting them draws a seed, which a resumed run must not do in a later epoch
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
    if isinstance(batches, ArrayBatches):
        return rest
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
    if len(held) == 2 and len(held[1][1]) == 1:
        with contextlib.suppress(TypeError, RuntimeError):  # parts that aren't tensors, or were padded differently
            held = [each_input(lambda *parts: cat(parts), *held)]
    yield from held
