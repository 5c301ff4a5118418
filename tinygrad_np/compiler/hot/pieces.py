"""What may turn native, and estimates of its time. They come from shapes alone, and never from a clock."""

from __future__ import annotations

import math
import types
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.dispatch import Frozen

BACKWARD = "backward"  # stands for a kernel that takes a pass's roots, seeds and inputs
_BY_VALUE = {int, bool, str}


def module_of(function: Any) -> str:
    """Where it was written; `functools.wraps` may have given it another's `__module__`. Ufuncs may have none."""
    if isinstance(function, types.FunctionType):
        return str(function.__globals__.get("__name__"))
    return getattr(function, "__module__", None) or "numpy"


def weakly(function: Any) -> Any:
    """A key that doesn't keep alive what a closure holds."""
    return weakref.ref(function) if type(function) is types.FunctionType else function


def signature(value: Any) -> Any:
    """All that native code depends on. Floats are inputs, like the elements of arrays."""
    kind = type(value)
    if kind is np.ndarray:
        return value.shape, value.strides, value.dtype
    if kind is list or issubclass(kind, tuple):
        return tuple(map(signature, value))
    if kind is slice:
        return signature(value.__reduce__()[1])
    if kind is types.FunctionType:
        return weakly(value)
    return value if kind in _BY_VALUE or issubclass(kind, (np.dtype, Frozen)) else kind


@dataclass(eq=False)
class Piece:
    """A kernel with one signature, or the backward pass of one graph."""

    kernel: Any = None  # once it has been traced
    name: str = ""
    seconds: float = 0  # of one call in NumPy
    cost: float = 0  # the seconds of tracing and lowering it
    spent: float = 0  # in NumPy, since it was last compiled
    last_sample: float = -math.inf  # that it was in, before the present one
    attempts: int = 0  # at compiling it. A variant may miss, as when a float that it has pinned changes.
    is_threaded: bool = False  # by BLAS
    is_due: bool = False  # to be traced when a sample meets it
    is_native: bool = False
    reason: str | None = None  # why it stays in NumPy for good

    def is_rare(self, sample: int) -> bool:
        return self.last_sample < sample - 3

    def is_ripe(self, sample: int) -> bool:
        """Whether the time that NumPy has spent on it would have paid for compiling it."""
        cost = self.cost + 0.02 * self.is_rare(sample)  # it then has a run of LLVM to itself
        return self.spent > cost * 4**self.attempts and self.last_sample >= 0 and not self.reason

    def estimate(self, kernel: Any, args: Sequence[Any], result: Any, products: int) -> None:
        """From a kernel's first call."""
        flat = [each for item in args for each in (item if type(item) is list else [item])]
        given = [each for each in flat if type(each) is np.ndarray]
        made = [each for each in (result if type(result) is tuple else [result]) if type(each) is np.ndarray]
        calls = 3e-6 if type(kernel) is types.FunctionType else 8e-7
        self.seconds = calls + 1e-10 * sum(each.nbytes for each in given + made) + 1e-11 * products
        self.cost = 0.0015 + 10 * self.seconds
        if (name := kernel.__name__) == "<lambda>":
            name = f"{module_of(kernel).rpartition('.')[2]}:{kernel.__code__.co_firstlineno}"
        self.name = f"{name}({', '.join(str(list(each.shape)) for each in given[:3])}{', ...' * (len(given) > 3)})"
