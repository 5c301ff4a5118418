"""What the stages pass along: a list of instructions, each reading and writing views of buffers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Shape
from ..core.dtypes import Values


class Kind(Enum):
    TEMPORARY = auto()  # lives for part of a call
    CONSTANT = auto()  # holds what it held when it was recorded
    STATE = auto()  # the memory of a tensor outside the function, such as a parameter
    PORT = auto()  # filled before a call or read after it: arguments, results, gradients, optimizer settings


@dataclass(eq=False)
class Buffer:
    size: int
    kind: Kind = Kind.TEMPORARY
    memory: Any = None  # its bytes: recorded for constants and state, and planned for the others


@functools.lru_cache(maxsize=1024)
def _reach(shape: Shape, strides: Shape, below: float) -> tuple[int, int]:
    reach = [stride * (size - 1) for stride, size in zip(strides, shape) if abs(stride) < below]
    return sum(min(each, 0) for each in reach), sum(max(each, 0) for each in reach)


class View(NamedTuple):
    """An array within a buffer. The offset and the strides are in bytes."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]

    @property
    def is_atom(self) -> bool:
        """To `tree_map`."""
        return True

    @classmethod
    def fresh(cls, shape: Shape, dtype: np.dtype[Any]) -> View:
        """All of a new temporary, row by row."""
        strides = tuple(dtype.itemsize * math.prod(shape[at + 1 :]) for at in range(len(shape)))
        return cls(Buffer(dtype.itemsize * math.prod(shape)), 0, shape, strides, dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def place(self) -> tuple[Any, ...]:
        """Equal for two views that have the same bytes at every index."""
        pitches = self.strides
        if 1 in self.shape:
            pitches = tuple([stride * (size > 1) for stride, size in zip(pitches, self.shape)])
        return self.buffer, self.offset, self.shape, pitches, self.dtype.itemsize

    @property
    def repeats(self) -> bool:
        return any(stride == 0 and size > 1 for stride, size in zip(self.strides, self.shape))

    @property
    def is_whole(self) -> bool:
        """Whether it covers all of its buffer."""
        return self.size * self.dtype.itemsize == self.buffer.size and not self.repeats

    def array(self) -> Values:
        return np.ndarray(self.shape, self.dtype, self.buffer.memory, self.offset * bool(self.size), self.strides)

    def _span(self, below: float = math.inf) -> tuple[int, int]:
        """The first byte and the one past the last, along the dims whose strides are smaller than `below`."""
        low, high = _reach(self.shape, self.strides, below)
        return self.offset + low, self.offset + high + self.dtype.itemsize

    def overlaps(self, other: View) -> bool:
        """Whether the two may share a byte."""
        if self.buffer is not other.buffer or self == other:
            return self.buffer is other.buffer
        (low, high), (other_low, other_high) = self._span(), other._span()
        if high <= other_low or other_high <= low:
            return False
        # Column blocks of one matrix interleave without meeting: compare them modulo the length of a row.
        pitches = [abs(stride) for view in (self, other) for stride, size in zip(view.strides, view.shape) if size > 1]
        for row in {stride for stride in pitches if stride}:
            if all(stride < row or stride % row == 0 for stride in pitches):
                (low, high), (other_low, other_high) = self._span(row), other._span(row)
                if high - low <= (other_low - low) % row <= row - (other_high - other_low):
                    return False
        return True

    def broadcast(self, shape: Shape) -> View:
        own = [0 if size == 1 else stride for stride, size in zip(self.strides, self.shape)]
        padded = [0] * len(shape) + own  # surplus leading dims of size 1 drop out, as in NumPy's assignment
        return self._replace(shape=shape, strides=tuple(padded[len(own) :]))

    def permuted(self, order: list[int]) -> View:
        shape, strides = (tuple(each[at] for at in order) for each in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    @property
    def transposed(self) -> View:
        return self.permuted([*range(len(self.shape) - 2), -1, -2])

    def unsqueezed(self, dim: int) -> View:
        """With one more dim of size 1. `dim` is negative."""
        at = len(self.shape) + 1 + dim
        shape, strides = ((*each[:at], new, *each[at:]) for each, new in ((self.shape, 1), (self.strides, 0)))
        return self._replace(shape=shape, strides=strides)

    def sliced(self, dim: int, cut: range) -> View:
        shape = list(self.shape)
        shape[dim] = len(cut)
        return self._replace(offset=self.offset + cut.start * self.strides[dim], shape=tuple(shape))

    def pieces(self, dim: int, count: int) -> list[View]:
        """Cuts it into `count` views of one shape."""
        each = self.shape[dim] // count
        return [self.sliced(dim, range(at * each, (at + 1) * each)) for at in range(count)]

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements in the same order, or None if strides can't express that."""
        dims = [(size, stride) for size, stride in zip(self.shape, self.strides) if size > 1]
        strides: list[int] = []
        left, stride = 1, 0  # the run of evenly spaced elements that is being cut into new dims
        for wanted in reversed(shape):
            while left % wanted:
                size, outer_stride = dims.pop()
                if left > 1 and outer_stride != left * stride:
                    return None
                left, stride = left * size, stride if left > 1 else outer_stride
            strides.insert(0, stride)
            left, stride = left // wanted, stride * wanted
        return self._replace(shape=shape, strides=tuple(strides))


@dataclass(eq=False)
class Instruction:
    """One operation. In an elementwise instruction, all views have one shape, and `op` is a name in `llvm.functions`.

    A "matmul" works on equal blocks: out[i] is the sum of a[i, j] @ b[j]. Its inputs are the a, row by row, and the b.
    """

    op: str
    outs: tuple[View, ...]
    ins: tuple[View, ...]
    dtypes: tuple[np.dtype[Any], ...] = ()  # for an elementwise instruction: what each input is cast to
    reduces: bool = False  # combines with `op` the elements that land on one place of the output
    detail: Any = None  # a Call for "numpy", and NumPy's bit generator for "random"

    @property
    def may_fail(self) -> bool:
        return self.op == "check" or (self.op == "numpy" and self.detail.may_fail)

    @property
    def draws(self) -> bool:
        return self.op == "random" or (self.op == "numpy" and bool(self.detail.generators))

    @property
    def factors(self) -> tuple[tuple[View, ...], tuple[View, ...]]:
        """The blocks of a product's left and right operands."""
        count = len(self.ins) // (len(self.outs) + 1)
        return self.ins[:-count], self.ins[-count:]

    def with_views(self, change: Callable[[View], Any]) -> Instruction:
        return replace(self, outs=tuple(map(change, self.outs)), ins=tuple(map(change, self.ins)))


@dataclass(eq=False)
class Call:
    """A function that is replayed as it is, with arrays in place of the Views among its arguments."""

    function: Callable[..., Any]
    args: Any
    kwargs: dict[str, Any] = field(default_factory=dict)
    results: list[Any] = field(default_factory=list)  # for each leaf of its result: a View to copy it to, or None
    may_fail: bool = True
    generators: tuple[Any, ...] = ()

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


@dataclass(eq=False)
class Fusion:
    """Instructions that run as one piece of code: fused elementwise instructions, or any other instruction alone."""

    instructions: list[Instruction]
    stores: list[View] = field(default_factory=list)  # the outputs that anything reads afterwards

    @property
    def is_loop(self) -> bool:
        return bool(self.instructions[0].dtypes)

    @property
    def shape(self) -> Shape:
        return next((view.shape for view in self.instructions[0].outs), ())

    @functools.cached_property
    def accesses(self) -> dict[Buffer, set[tuple[View, bool]]]:
        """By buffer, constants aside: each view that the fusion touches, and whether it writes to it."""
        found: dict[Buffer, set[tuple[View, bool]]] = {}
        for inst in self.instructions:
            for views, writes in (inst.ins, False), (inst.outs, True):
                for view in views:
                    if view.buffer.kind is not Kind.CONSTANT:
                        found.setdefault(view.buffer, set()).add((view, writes))
        return found

    @functools.cached_property
    def loads(self) -> list[View]:
        """The inputs that come from memory, and not from an earlier instruction of this fusion."""
        made: set[Any] = set()
        found: dict[View, None] = {}
        for inst in self.instructions:
            found.update({view: None for view in inst.ins if view.place not in made})
            made.update(view.place for view in inst.outs)
        return list(found)

    def __str__(self) -> str:
        names = (
            inst.detail.name if inst.op == "numpy" else f"{inst.op}.reduce" if inst.reduces else inst.op
            for inst in self.instructions
        )
        return f"{'NumPy' if self.instructions[0].op == 'numpy' else 'native'} {list(self.shape)}: {', '.join(names)}"
