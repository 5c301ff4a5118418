"""The list of instructions while it is being recorded, and the buffer that each real array stands for."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...core.arrays import SHORT, SHORT_ROW
from ...core.dtypes import Values
from ..ir import Buffer, Call, Instruction, Kind, View

MAX_INSTRUCTIONS = 50_000
_RECENT_INSTRUCTIONS = 256


class Untraceable(Exception):
    """A kernel did something that can't be put into instructions, so it is replayed whole."""


def owner(array: Any) -> Values:
    """The outermost array around the memory of `array`."""
    found = array
    while (array := getattr(array, "base", None) if type(array) is not memoryview else array.obj) is not None:
        if isinstance(array, np.ndarray):
            found = array
    return found  # type: ignore[no-any-return]


def _bytes_of(array: Values) -> Values:
    low, high = byte_bounds(array)
    return (
        np.ctypeslib.as_array((ctypes.c_uint8 * (high - low)).from_address(low))
        if array.size
        else np.empty(0, np.uint8)
    )


class Tape:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.adopted: dict[Buffer, Values] = {}  # constants, with the arrays that they were copied from
        self.written: set[Buffer] = set()
        self.joined: dict[Buffer, tuple[View, int, list[View], Instruction]] = {}  # whole, dim, pieces, last copy
        self._buffers: dict[int, tuple[Buffer, int, Any]] = {}  # by an array's id: buffer, address, reference
        self._numbers: dict[tuple[Any, bytes], View] = {}

    def register(self, array: Values, kind: Kind = Kind.TEMPORARY) -> Buffer:
        """Gives `array`, and every view that is taken of it, a buffer."""
        memory, key, buffers = _bytes_of(array), id(array), self._buffers
        buffer = Buffer(
            len(memory), kind, memory.copy() if kind is Kind.CONSTANT else memory if kind is Kind.STATE else None
        )
        # An id is unique only while its array lives.
        buffers[key] = buffer, byte_bounds(array)[0], weakref.ref(array, lambda _: buffers.pop(key, None))
        return buffer

    def find(self, array: Values) -> View | None:
        """Where `array` lies, if that is in a buffer."""
        holder: Any = array
        while holder is not None and id(holder) not in self._buffers:
            holder = holder.obj if type(holder) is memoryview else getattr(holder, "base", None)
        if holder is None:
            return None
        buffer, start, _ = self._buffers[id(holder)]
        return View(buffer, array.__array_interface__["data"][0] - start, array.shape, array.strides, array.dtype)

    def made(self, array: Values) -> View:
        """The view for an array that an instruction has just produced."""
        if not self.find(array):
            self.register(owner(array))
        return self.view(array)

    def claim_zeros(self, array: Values) -> bool:
        """Takes an unknown array of zeros as filled by an instruction, which is cheaper than a constant."""
        if is_claimed := not self.find(array) and not array.any():
            self.copy(self.made(array), self.view(0, array.dtype))
        return is_claimed

    def adopt(self, array: Values) -> View:
        """The view for an array from outside the kernels. Unless it is known, Python code made it: a constant."""
        view, whole = self.find(array), owner(array)
        if view is not None and view.buffer in self.adopted and view.buffer not in self.written:
            view = view if np.array_equal(view.buffer.memory, _bytes_of(whole)) else None  # changed through NumPy
        if view is None:
            self.adopted[self.register(whole, Kind.CONSTANT)] = whole
        return self.view(array)

    def view(self, value: Any, dtype: np.dtype[Any] | None = None) -> View:
        """The view for an operand: an array, or a number to be held as `dtype`."""
        if isinstance(value, np.ndarray) and (found := self.find(value)) is not None:
            return found
        array = np.array(value, None if isinstance(value, np.ndarray) else dtype, order="C")
        key = array.dtype, array.tobytes()
        if key not in self._numbers:
            buffer = Buffer(array.nbytes, Kind.CONSTANT, np.frombuffer(key[1], np.uint8).copy())
            self._numbers[key] = View(buffer, 0, (), (), array.dtype)
        return self._numbers[key]._replace(shape=array.shape, strides=array.strides)

    def pieces(self, view: View, dim: int) -> list[View]:
        """The views that were just joined along `dim` (-1 or -2) to make `view`, or else `view` alone."""
        if view.buffer not in self.joined:
            return [view]
        whole, along, pieces, last_copy = self.joined[view.buffer]
        if (whole.place, along) != (view.place, dim):
            whole, along, pieces = whole.transposed, -3 - along, [each.transposed for each in pieces]
        buffers, recent = {each.buffer for each in (whole, *pieces)}, self.instructions[-_RECENT_INSTRUCTIONS:]
        if (whole.place, along) != (view.place, dim) or last_copy not in recent:
            return [view]
        since = recent[recent.index(last_copy) + 1 :]
        return [view] if any(out.buffer in buffers for inst in since for out in inst.outs) else pieces

    def add(self, inst: Instruction) -> None:
        if len(self.instructions) >= MAX_INSTRUCTIONS:
            raise Untraceable
        self.written.update(view.buffer for view in inst.outs)
        if inst.op in ("numpy", "check") or any(view.size for view in inst.outs):
            self.instructions.append(inst)

    def elementwise(self, op: str, out: View, ins: Sequence[View], dtypes: Sequence[np.dtype[Any]]) -> None:
        """out = op(*ins), each input broadcast to the shape of `out` and cast to its entry in `dtypes`."""
        spread = tuple(view.broadcast(out.shape) for view in ins)
        if any(view.overlaps(out) and view.place != out.place for view in spread):  # it would read what it has written
            between = View.fresh(out.shape, out.dtype)
            self.elementwise(op, between, ins, dtypes)
            return self.copy(out, between)
        return self.add(Instruction(op, (out,), spread, tuple(dtypes)))

    def copy(self, out: View, source: View) -> None:
        if "e" in (out.dtype.char, source.dtype.char):  # there is no native float16
            self.add(
                Instruction("numpy", (out,), (source,), detail=Call(np.copyto, (out, source, "unsafe"), may_fail=False))
            )
        elif out.place != source.place or out.dtype != source.dtype:
            self.elementwise("copy", out, [source], [out.dtype])

    def reduce(self, op: str, out: View, source: View) -> None:
        """Combines `source` along the dims where `out` has size 1."""
        if out.size == source.size:
            return self.elementwise("copy", out, [source], [out.dtype])
        dim = next(at for at, size in enumerate(source.shape) if size > 1)
        blocks = math.gcd(source.shape[dim], 8)
        is_large = source.size >= 2**15 or (source.shape[dim] > SHORT and out.size > 1)
        if out.shape[dim] == 1 < blocks < source.shape[dim] and is_large:
            # Summing blocks of rows first keeps the sums short, and each thread to the rows that it has in its cache.
            before, after = source.shape[:dim], source.shape[dim + 1 :]
            partial = View.fresh((*before, blocks, *out.shape[dim:]), out.dtype)
            self._reduce(op, partial, source.reshaped((*before, blocks, source.shape[dim] // blocks, *after)))
            source = partial.reshaped((*before, blocks, *out.shape[dim + 1 :]))  # type: ignore[assignment]
        return self._reduce(op, out, source)

    def _reduce(self, op: str, out: View, source: Any) -> None:
        # A long float32 sum would lose the precision that NumPy keeps by adding pairwise.
        pitches = [stride for kept, size, stride in zip(out.shape, source.shape, source.strides) if kept < size]
        terms = 2 * SHORT_ROW if source.dtype.itemsize in pitches else SHORT
        is_long = op == "add" and out.dtype == np.float32 and source.size > terms * out.size
        is_new = out.is_whole and out.buffer.kind is Kind.TEMPORARY and out.buffer not in self.written
        total = out if is_new and not is_long else View.fresh(out.shape, np.dtype(np.float64) if is_long else out.dtype)
        self.add(Instruction(op, (total.broadcast(source.shape),), (source,), (total.dtype,), reduces=True))
        return self.copy(out, total)
