"""Lays the optimizer state of many parameters out flat, so that one update covers them all.

For a small model that makes a step several times faster. It changes no result, since updates work element by element.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._tensor import Tensor
from ..core import is_eager, run
from ..core.arrays import CHUNK
from ..core.dtypes import Values
from ..core.modes import INNER_KERNELS

State = dict[str, Any]  # of one parameter


class Chunk(NamedTuple):
    """What one update covers: several small parameters, or some rows of a large one. It fits in the cache."""

    params: list[Values]
    names: tuple[str, ...]  # of the buffers
    buffers: list[Values]  # flat
    scratch: Values | None = None  # flat
    changes: Sequence[Values] = ()  # views of `scratch`, shaped as the parameters


def descend(grads: list[Values], update: Callable[..., Values], chunk: Chunk, *settings: Any) -> None:
    """One step on arrays. NumPy takes the whole chunk at once, and compiled code one parameter at a time."""
    if is_eager(grads[0]):
        return _descend(grads, update, chunk, *settings)
    for at, (param, grad) in enumerate(zip(chunk.params, grads)):
        start, scratch = sum(each.size for each in grads[:at]), np.empty(grad.size, grad.dtype, like=grad)
        buffers = [flat[start : start + grad.size] for flat in chunk.buffers]
        _descend(
            [grad], update, Chunk([param], chunk.names, buffers, scratch, [scratch.reshape(grad.shape)]), *settings
        )
    return None


def _descend(
    grads: list[Values],
    update: Callable[..., Values],
    chunk: Chunk,
    maximize: bool,
    decay: float,
    shrink: float,
    rate: float,
    *coefficients: float,
) -> None:
    """What all optimizers share, around the `update` in which they differ."""
    grad = np.concatenate(grads, None, out=chunk.scratch) if len(grads) > 1 else grads[0].reshape(-1)
    if maximize:
        grad = -grad
    if decay:
        grad = grad + decay * np.concatenate(chunk.params, None)
    np.multiply(update(grad, *coefficients, **dict(zip(chunk.names, chunk.buffers))), rate, out=chunk.scratch)
    for param, change in zip(chunk.params, chunk.changes):
        if shrink:
            param *= 1 - shrink
        param -= change


INNER_KERNELS.add(descend)


def _carved(flat: Values, like: list[Values]) -> list[Values]:
    """Consecutive views of `flat`, with the shapes of `like`."""
    ends = itertools.accumulate(each.size for each in like)
    return [flat[end - each.size : end].reshape(each.shape) for each, end in zip(like, ends)]


def _flattened(tensors: list[Tensor], dtype: Any) -> Values:
    """One flat array, of which the tensors become views. A single tensor stays where it is if it can."""
    arrays = [each._array for each in tensors]
    if len(arrays) == 1 and arrays[0].flags.c_contiguous and arrays[0].flags.writeable and arrays[0].dtype == dtype:
        return arrays[0].reshape(-1)
    flat: Values = run(np.concatenate, arrays, None).astype(dtype, copy=False)
    for tensor, view in zip(tensors, _carved(flat, arrays)):
        tensor._array = view
    return flat


def row_runs(param: Tensor, size: int) -> list[Any]:
    """Keys that cut a parameter into runs of about `size` elements."""
    if param.numel() <= size:
        return [...]
    rows = math.ceil(len(param) / math.ceil(param.numel() / size))
    return [slice(at, at + rows) for at in range(0, len(param), rows)]


def _partition(params: list[Tensor]) -> Iterator[tuple[list[Tensor], Any]]:
    """Gathers small parameters and cuts large ones into about CHUNK elements: the parameters, and which rows."""
    small: list[Tensor] = []
    size = 0
    for param in params:
        if small and size + param.numel() > CHUNK:
            yield small, ...
            small, size = [], 0
        if param.numel() <= CHUNK:
            small.append(param)
            size += param.numel()
        else:
            yield from (([param], rows) for rows in row_runs(param, CHUNK))
    if small:
        yield small, ...


class Pack:
    """Parameters of one dtype that have taken the same steps. Each one's state tensors are views of flat arrays."""

    def __init__(self, params: list[Tensor], states: list[State], buffers: list[str], counters: list[str]) -> None:
        self.params, dtype = params, params[0]._array.dtype
        self.buffers = {name: _flattened([each[name] for each in states], dtype) for name in buffers}
        self.counters = {name: _flattened([each[name] for each in states], states[0][name].dtype) for name in counters}
        self.counts = {name: flat.item(0) for name, flat in self.counters.items()}
        self._memory = self._arrays(states)

        parts = [(members, rows, [each._array[rows] for each in members]) for members, rows in _partition(params)]
        sizes = [sum(array.size for array in arrays) for _, _, arrays in parts]
        scratch = np.empty(max(sizes), dtype)
        self.chunks = []
        for (members, rows, arrays), size, end in zip(parts, sizes, itertools.accumulate(sizes)):
            state = (*self.buffers,), [flat[end - size : end] for flat in self.buffers.values()]
            self.chunks.append((members, rows, Chunk(arrays, *state, scratch[:size], _carved(scratch, arrays))))

    def _arrays(self, states: list[State]) -> list[Values]:
        names = *self.buffers, *self.counters
        return [each._array for each in self.params] + [state[name]._array for state in states for name in names]

    def is_current(self, states: dict[Tensor, State], buffers: dict[str, float]) -> bool:
        """False once the user has replaced a parameter's memory or some of its state, or wants other buffers."""
        try:
            arrays = self._arrays(list(map(states.get, self.params)))  # type: ignore[arg-type]
        except (KeyError, TypeError, AttributeError):
            return False
        is_same = all(map(operator.is_, arrays, self._memory)) and buffers.keys() == self.buffers.keys()
        return is_same and self.read_counts()

    def read_counts(self) -> bool:
        """Sets `counts` from the state. False if the parameters no longer agree on them."""
        for name, flat in self.counters.items():
            values = flat.tolist()
            self.counts[name] = values[0]
            if values.count(values[0]) < len(values):
                return False
        return True

    def store_counts(self) -> None:
        for name, flat in self.counters.items():
            flat.fill(self.counts[name])

    def step(self, update: Callable[..., Values], settings: tuple[Any, ...]) -> None:
        for members, rows, chunk in self.chunks:
            grads = [param._grad._array for param in members]  # type: ignore[union-attr]
            run(descend, grads if rows is ... else [grads[0][rows]], update, chunk, *settings)


class Packs(dict[Tensor, Pack]):
    """The pack that each parameter is in. It is only a cache: the state tensors hold all there is to know."""
