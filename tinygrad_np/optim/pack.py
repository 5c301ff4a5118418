"""Lays the optimizer state of many parameters out flat, so that one update covers them all."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core import run

BLOCK = 2**15  # elements in one update: its arrays stay in cache from one NumPy call to the next
Values = np.ndarray[Any, np.dtype[Any]]
Piece = tuple[Tensor, Any]  # a parameter, and which of its rows


def _flattened(tensors: list[Tensor], dtype: Any) -> Values:
    """Moves the tensors into one new array, and returns it."""
    flat, start = run(np.concatenate, [each._array for each in tensors], None).astype(dtype, copy=False), 0
    for each in tensors:
        each._array, start = flat[start : start + each._array.size].reshape(each._array.shape), start + each._array.size
    return flat  # type: ignore[no-any-return]


def _blocks(params: list[Tensor]) -> list[tuple[list[Piece], slice]]:
    """Gathers small parameters, and cuts large ones by rows, into blocks. Each has its place in the flat state."""
    blocks: list[tuple[list[Piece], slice]] = []
    end = 0
    for param in params:
        array = param._array
        rows = math.ceil(len(array) / round(array.size / BLOCK)) if array.size > 1.5 * BLOCK else 0
        for key in [slice(at, at + rows) for at in range(0, len(array), rows)] if rows else [...]:
            start, end = end, end + array[key].size
            pieces, place = blocks.pop() if blocks and end - blocks[-1][1].start <= BLOCK else ([], slice(start, end))
            blocks.append(([*pieces, (param, key)], slice(place.start, end)))
    return blocks


def _joined(arrays: list[Values]) -> Values:
    return np.concatenate(arrays, None) if len(arrays) > 1 else arrays[0].reshape(-1)


def descend(
    update: Callable[..., Values],
    params: list[Values],
    grads: list[Values],
    buffers: dict[str, Values],
    maximize: bool,
    decay: float,
    shrink: float,
    *coefficients: float,
) -> None:
    """One step on arrays: what all optimizers share, around the `update` in which they differ."""
    grad = -_joined(grads) if maximize else _joined(grads)
    if decay:
        grad = grad + decay * _joined(params)
    change, start = update(grad, *coefficients, **buffers), 0
    for param in params:
        if shrink:
            param *= 1 - shrink
        param -= change[start : start + param.size].reshape(param.shape)
        start += param.size


class Pack:
    """Parameters of one dtype that have taken the same steps. Each one's state tensors are views of flat arrays."""

    def __init__(
        self, params: list[Tensor], states: list[dict[str, Any]], buffers: list[str], counters: list[str]
    ) -> None:
        self.params = params
        self.buffers = {name: _flattened([each[name] for each in states], params[0]._array.dtype) for name in buffers}
        self.counters = {name: _flattened([each[name] for each in states], states[0][name].dtype) for name in counters}
        self.blocks = [
            (pieces, {name: flat[place] for name, flat in self.buffers.items()}) for pieces, place in _blocks(params)
        ]
        self.counts = {name: flat.item(0) for name, flat in self.counters.items()}

    def is_in_step(self) -> bool:
        """Whether the counters still hold what `count` wrote to them."""
        return all(set(flat.tolist()) == {self.counts[name]} for name, flat in self.counters.items())

    def store_counts(self) -> None:
        for name, flat in self.counters.items():
            flat.fill(self.counts[name])
            self.counts[name] = flat.item(0)  # as rounded, so that a run resumed from a state dict is the same run

    def step(self, update: Callable[..., Values], settings: tuple[Any, ...]) -> None:
        for pieces, buffers in self.blocks:
            params = [param._array[key] for param, key in pieces]
            grads = [param._grad._array[key] for param, key in pieces]  # type: ignore[union-attr]
            run(descend, update, params, grads, buffers, *settings)
        for param in self.params:
            param._counter[0] += 1
