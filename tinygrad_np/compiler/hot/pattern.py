"""Says what a variant takes for granted about its arguments, as checks on the words of Python's objects.

Describing a value also gives its double for tracing, in which each array and each float is an input of the tape.
"""

from __future__ import annotations

import ctypes
import functools
import types
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...core import Constant, Node, TensorBase, wrap
from ...core.dispatch import Frozen
from ...random import Generator
from ..ir import Buffer, Kind
from ..llvm.words import INT32
from ..trace.stand_ins import Traced, Tracer
from . import entry
from .entry import BODY, EQUAL, MASKED, SAME
from .pieces import module_of

_WRITEABLE = 0x400  # among an array's flags
_PURE_PACKAGES = (__name__.partition(".")[0], "numpy", "_operator")
_SINGLETONS = (bool, type(None), type(...), type, np.dtype, np.ufunc, Generator, Frozen)


class Unsupported(Exception):
    """Says why a piece stays in NumPy."""


def require_pure(function: Any) -> None:
    if module_of(function).partition(".")[0] not in _PURE_PACKAGES:
        raise Unsupported(f"{getattr(function, '__qualname__', function)} is not the library's, and may keep state")


@functools.cache
def _offset(slot: Any) -> int:
    """Where objects keep a slot, as found by setting it."""
    probe, mark = object.__new__(slot.__objclass__), object()
    slot.__set__(probe, mark)
    return 8 * list((ctypes.c_int64 * (type(probe).__basicsize__ // 8)).from_address(id(probe))).index(id(mark))


class Pattern:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.checks: list[tuple[int, ...]] = []
        self.objects: list[Any] = []  # those whose addresses the checks hold
        self.addresses: dict[Buffer, tuple[int, int]] = {}  # of each input: a register, and an offset from that
        self.registers: dict[int, int] = {}  # where the original of each double is, by the double's id
        self._doubles: dict[int, Any] = {}  # by the original's id

    def load(self, base: int, offset: int, expected: int = 0, mask: int = 0, how: int = MASKED) -> int:
        """Adds a check, and returns its register."""
        self.checks.append((base, offset, how, mask, expected))
        return entry.ARGUMENTS + len(self.checks)

    def identical(self, base: int, offset: int, value: Any, how: int = MASKED) -> int:
        self.objects.append(value)
        return self.load(base, offset, id(value), -1, how)

    def constant(self, value: Any) -> int:
        """A register that holds `value`."""
        self.objects.append(cell := ctypes.py_object(value))
        return self.load(0, ctypes.addressof(cell))

    def pin(self, number: Traced) -> float:
        """Makes a float a constant after all."""
        self.load(self.registers[id(number)], BODY, number.array.view(np.int64).item(), -1)
        return float(number.array)

    def require_writeable(self, array: Any) -> None:
        self.load(self.registers[id(array)], entry.FLAGS, _WRITEABLE, _WRITEABLE)

    def _typed(self, base: int, offset: int, value: Any) -> int:
        register = self.load(base, offset)
        self.identical(register, entry.TYPE, type(value))
        return register

    def _items(self, base: int, offset: int, sequence: Any) -> list[tuple[int, int]]:
        register, first = self._typed(base, offset, sequence), entry.TUPLE_ITEMS
        self.load(register, BODY, len(sequence), -1)
        if type(sequence) is list:
            register, first = self.load(register, entry.LIST_ITEMS), 0
        return [(register, first + 8 * at) for at in range(len(sequence))]

    def _is_known(self, base: int, offset: int, value: Any) -> bool:
        """An object that is met twice must be one object at every call."""
        if id(value) in self._doubles:
            self.load(base, offset, self.registers[id(self._doubles[id(value)])], how=SAME)
        return id(value) in self._doubles

    def _remember(self, value: Any, double: Any, register: int) -> Any:
        self._doubles[id(value)], self.registers[id(double)] = double, register
        return double

    def value(self, base: int, offset: int, value: Any) -> Any:
        """Describes the object whose address is at `offset` from the register `base`."""
        kind = type(value)
        if kind is np.ndarray:
            return self._doubles[id(value)] if self._is_known(base, offset, value) else self._array(base, offset, value)
        if kind is float:
            register, number = self._typed(base, offset, value), Traced(self.tracer, np.array(value), weak=True)
            self.addresses[self.tracer.tape.register(number.array, Kind.PORT)] = register, BODY
            return self._remember(number, number, register)
        if kind is list or issubclass(kind, tuple):
            items = [self.value(*place, item) for place, item in zip(self._items(base, offset, value), value)]
            return getattr(kind, "_make", kind)(items)
        if kind is slice:
            register = self._typed(base, offset, value)
            return slice(*(self.value(register, BODY + 8 * at, each) for at, each in enumerate(value.__reduce__()[1])))
        if kind in (int, str, range):
            self._typed(base, offset, value)
        elif kind is types.FunctionType:
            require_pure(value)
        elif not isinstance(value, _SINGLETONS):
            raise Unsupported(f"it takes a {kind.__name__}")
        self.identical(base, offset, value, EQUAL if kind in (int, str, range) else MASKED)
        return value

    def _layout(self, base: int, offset: int, array: Any) -> int:
        register = self._typed(base, offset, array)
        self.load(register, entry.NDIM, array.ndim, INT32)
        for field, numbers in (entry.SHAPE, array.shape), (entry.STRIDES, array.strides):
            first = self.load(register, field)
            for at, number in enumerate(numbers):
                if field == entry.SHAPE or array.shape[at] > 1:
                    self.load(first, 8 * at, number, -1)
        self.identical(register, entry.DTYPE, array.dtype)
        return register

    def _array(self, base: int, offset: int, array: Any) -> Any:
        register, double = self._layout(base, offset, array), as_strided(array)  # its views are told from the array's
        self.tracer.tape.register(double, Kind.STATE)
        view = self.tracer.tape.view(double)
        self.addresses[view.buffer] = self.load(register, entry.DATA), -view.offset
        return self._remember(array, double, register)

    def graph(self, base: int, offset: int, targets: tuple[Any, ...]) -> list[Any]:
        """Describes a tuple of nodes and leaves, and all the graph below them."""
        pending: list[tuple[Any, Any]] = []
        doubles = [self._target(*at, each, pending) for at, each in zip(self._items(base, offset, targets), targets)]
        while pending:  # a long chain is too deep for recursion
            self._node(*pending.pop(), pending)
        return doubles

    def _target(self, base: int, offset: int, target: Any, pending: list[tuple[Any, Any]]) -> Any:
        if self._is_known(base, offset, target):
            return self._doubles[id(target)]
        register, fields = self._typed(base, offset, target), vars(TensorBase)
        if isinstance(target, TensorBase):
            self._layout(register, _offset(fields["_array"]), target._array)
            return self._remember(target, wrap(target._array), register)
        if type(target) is not Node or target.hooks is not None or target.retained:
            raise Unsupported("it has a hook, a retained gradient or a custom Function")
        pending.append((target, Node()))
        return self._remember(*pending[-1], register)

    def _node(self, node: Node, double: Node, pending: list[tuple[Any, Any]]) -> None:
        register, plan = self.registers[id(double)], node.plan

        def field(slot: Any) -> tuple[int, int]:
            return register, _offset(slot)

        slots: Any = Node
        for rule in filter(None, (plan.op.joint, *plan.op.rules.values())):
            require_pure(rule)
        for slot in slots.plan, slots.dtype, slots.hooks, slots.retained:
            self.identical(*field(slot), slot.__get__(node))
        double.plan, double.dtype, double.order = plan, node.dtype, node.order
        double.shape = self.value(*field(slots.shape), node.shape)
        double.kept = self.value(*field(slots.kept), node.kept)
        double.hooks = double.retained = None

        double.saved = ()
        for place, saved in zip(self._items(*field(slots.saved), node.saved), node.saved or ()):
            position, array, counter, version = self._items(*place, saved)
            self.value(*position, saved[0])
            self.load(*self._items(*counter, saved[2])[0], self.load(*version), how=SAME)
            double.saved += ((saved[0], self.value(*array, saved[1]), *saved[2:]),)

        double.inputs = list(node.inputs)
        for at, (place, each) in enumerate(zip(self._items(*field(slots.inputs), node.inputs), node.inputs)):
            if at in plan.edges:
                double.inputs[at] = self._target(*place, each, pending)
            elif at == 0 and plan.reads_shape:
                if type(each) is not Constant:
                    raise Unsupported(f"{plan.op.name} reads the shape of an input that has no rule")
                self.value(*self._items(*place, each)[0], each.shape)
            if at in plan.saves and all(at != position for position, *_ in double.saved):
                double.inputs[at] = self.value(*place, each)
