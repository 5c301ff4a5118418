"""Noticing that training has diverged, and the copies of its state to go back to."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import nn
from .._tensor import Tensor
from ..autograd.models import tensors_in
from ..core import run, wrap
from ..core.dtypes import Values
from ..optim import Optimizer
from .optimizers import trained_by

_SMALL = 2**14  # values in a buffer that is copied at every step


class NotFinite(Exception):
    """Says what turned NaN or infinite. `is_undone` if the batch has left no trace."""

    is_undone = False


def _sum_of_squares(arrays: Iterable[Values]) -> float:
    return sum([float((flat := each.ravel("K")).dot(flat)) for each in arrays if each.dtype.kind == "f"])


def is_tame(arrays: Iterable[Values]) -> bool:
    """Whether even the squares are finite. One pass with no temporary is several times faster than `isfinite`."""
    return math.isfinite(run(_sum_of_squares, arrays))


def fault_in(x: Any, y: Tensor) -> str | None:
    """Names the first value of a batch that is not finite."""
    for name, part in ("input", x), ("target", y):
        for array in (np.atleast_1d(each._array) for each in tensors_in(part)):
            if len(wrong := np.argwhere(~np.isfinite(array))):
                found = f"the {name} has {array[tuple(wrong[0])]} in row {wrong[0, 0]} of that batch"
                return f"the data is not finite: {found}, so fill in or drop NaN and infinite values"
    return None


def _put_back(tensor: Tensor, values: Values) -> None:
    array = tensor._array
    if (array.shape, array.dtype, array.flags.writeable) == (values.shape, values.dtype, True):
        tensor.detach().copy_(wrap(values))
    else:
        tensor.data = wrap(values)


Slot = tuple[nn.Module, str]  # a buffer's place, since a module may assign it a new tensor
Buffers = list[tuple[nn.Module, str, Any, Any]]  # each with its tensor and its values, which may be None


def copy_buffers(slots: list[Slot]) -> Buffers:
    return [
        (module, name, (each := getattr(module, name, None)), None if each is None else each._array.copy())
        for module, name in slots
    ]


def restore_buffers(buffers: Buffers) -> None:
    for module, name, tensor, values in buffers:
        setattr(module, name, tensor)
        if tensor is not None:
            _put_back(tensor, values)


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(each) for key, each in value.items()}
    return wrap(value._array.copy("K")) if isinstance(value, Tensor) else copy.deepcopy(value)


class Snapshot(NamedTuple):
    place: str  # the batch that it was taken before
    weights: dict[Tensor, Values]
    buffers: Buffers
    optimizer_state: dict[Any, Any]


class LastGood:
    """The weights, buffers and optimizer state of a run. What is not finite at the start, as a mask, may stay so."""

    def __init__(self, modules: list[nn.Module], optimizer: Optimizer, place: str) -> None:
        self.modules, self.optimizer = modules, optimizer
        self.exempt = set(self._not_finite())
        self.snapshot = self.take(place)

    def _weights(self) -> dict[Tensor, str]:
        held = trained_by(self.optimizer)
        names = {each: f"the optimizer's parameter {at}" for at, each in enumerate(held)}
        return names | {each: name for module in self.modules for name, each in module.named_parameters()}

    def _not_finite(self) -> Iterator[str]:
        weights = self._weights()
        named = [(name, each) for each, name in weights.items()]
        named += [pair for module in self.modules for pair in module.named_buffers() if not pair[1].is_sparse]
        for weight, name in weights.items():
            state = self.optimizer.state.get(weight, {}).items()
            named += [(f"the optimizer's {key} of {name}", each) for key, each in state if isinstance(each, Tensor)]
        if not is_tame(each._array for _, each in named):
            yield from (name for name, each in named if not np.isfinite(each._array).all())

    def spoilt(self) -> str | None:
        """The name of a tensor that has turned NaN or infinite."""
        return next((name for name in self._not_finite() if name not in self.exempt), None)

    def check(self) -> None:
        if name := self.spoilt():
            raise NotFinite(f"{name} turned NaN or infinite")

    def _slots(self) -> list[Slot]:
        slots = [(each, name) for module in self.modules for each in module.modules() for name in each._buffers]
        return [slot for slot in slots if not getattr(getattr(*slot), "is_sparse", False)]  # those are constants

    def small_buffers(self) -> list[Slot]:
        """Those, such as running statistics, that are cheap to copy and to check at every step."""
        found = ((slot, getattr(*slot)) for slot in self._slots())
        return [slot for slot, each in found if each is not None and each.numel() <= _SMALL and is_tame([each._array])]

    def take(self, place: str) -> Snapshot:
        weights = {each: each._array.copy("K") for each in self._weights()}
        return Snapshot(place, weights, copy_buffers(self._slots()), _copied(self.optimizer.state))

    def restore(self, snapshot: Snapshot) -> None:
        for weight, values in snapshot.weights.items():
            _put_back(weight, values)
            weight.grad = None
        restore_buffers(snapshot.buffers)
        self.optimizer.state.clear()
        self.optimizer.state.update(snapshot.optimizer_state)
