"""Traces one call of a kernel, or one backward pass, into native code for any arguments like these."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core import Node
from ...core.backward import BackwardPass
from ...core.graph import nodes_below
from ...core.modes import QUIET
from ...core.trees import leaves, tree_map
from ..ir import Buffer, Kind, View
from ..passes.memory import aligned, length_of
from ..passes.split import numpy_seconds
from ..runtime import threads
from ..runtime.program import Program, address_of
from ..trace.stand_ins import Traced, Tracer
from ..trace.tape import Tape
from . import entry
from .pattern import Pattern, Unsupported, require_pure


class _Scratch:
    """The temporaries of all variants. They run one at a time, since they hold the GIL."""

    memory = aligned(0)
    address = np.zeros(1, np.int64)
    _lock = threading.Lock()  # or a thread might put a smaller block in the place of another's

    def reserve(self, size: int) -> None:
        with self._lock:
            if size > len(self.memory):
                memory = aligned(size)
                self.address[0], self.memory = memory.ctypes.data, memory


_scratch = _Scratch()


class _Trace:
    """Runs kernels onto a tape. It changes none of their arguments for good."""

    def __init__(self) -> None:
        self.tape = Tape()
        self.tracer = Tracer(self.tape)
        self.pattern = Pattern(self.tracer)

    def run(self, kernel: Any, *args: Any) -> Any:
        """Floats are inputs of the code, unless the kernel needs to know their values."""
        try:
            return self._run(kernel, args)
        except Unsupported:
            if not any(type(each) is Traced for each in leaves(args)):
                raise
        return self._run(kernel, tree_map(lambda each: self.pattern.pin(each) if type(each) is Traced else each, args))

    def _run(self, kernel: Any, args: Any) -> Any:
        start = len(self.tape.instructions)
        try:
            result = QUIET.copy().run(self.tracer.run, kernel, *args)
            lacking = [inst.detail.name for inst in self.tape.instructions[start:] if inst.op == "numpy"]
        except Exception:
            lacking = [getattr(kernel, "__name__", "a kernel")]
        if lacking:
            del self.tape.instructions[start:]
            self.tracer.undo()
            self.tracer.known.clear()
            raise Unsupported(f"{lacking[0]} has no native form")
        for array in leaves(result):
            if type(array) is np.ndarray:
                self.tape.claim_zeros(array)
        return result


class Variant:
    def __init__(self, trace: _Trace, arity: int) -> None:
        self._trace, self._arity = trace, arity
        self._outputs: dict[Buffer, View] = {}
        self._result: list[tuple[int, Any]] = []  # in prefix order; a leaf is a register or an output's buffer
        self.address = 0  # once it is linked
        self.instructions = trace.tape.instructions

    @classmethod
    def of_kernel(cls, kernel: Any, args: Sequence[Any]) -> tuple[Variant, Any]:
        """Also returns the traced result, for `returning`."""
        require_pure(kernel)
        trace = _Trace()
        doubles = [trace.pattern.value(entry.ARGUMENTS, 8 * at, each) for at, each in enumerate(args)]
        result = trace.run(kernel, *doubles)
        trace.tracer.undo(for_good=True)
        for array in leaves(doubles):
            if type(array) is np.ndarray and trace.tape.view(array).buffer in trace.tape.written:
                trace.pattern.require_writeable(array)
        return cls(trace, len(args)), result

    @classmethod
    def of_backward(cls, roots: tuple[Any, ...], seeds: tuple[Any, ...], inputs: tuple[Any, ...]) -> Variant:
        """It returns the leaves, those that get a gradient, their gradients, and the nodes that a pass would free."""
        trace = _Trace()
        pattern, engine = trace.pattern, BackwardPass(retain_graph=False, create_graph=False)
        starts, ends = pattern.graph(entry.ARGUMENTS, 0, roots), pattern.graph(entry.ARGUMENTS, 16, inputs)
        if any(type(each) is Node for each in ends):
            raise Unsupported("it asks for the gradient of a tensor that is no leaf")
        nodes = nodes_below(starts)
        targets = itertools.chain(starts, ends, *(node.sources for node in nodes))
        found = tuple(dict.fromkeys(each for each in targets if type(each) is not Node))
        engine.run = engine.grads.run = trace.run
        engine.walk(starts, pattern.value(entry.ARGUMENTS, 8, seeds), ends or None)
        grads, freed = engine.grads.sums, tuple(node for node in nodes if node.saved is None)
        return cls(trace, 3).returning((found, tuple(grads), [*grads.values()], freed), None)

    def returning(self, traced: Any, real: Any) -> Variant:
        """Finishes the tape with its result, in the layout of the `real` one, and lowers it."""
        self._copies: dict[int, Buffer] = {}
        self._describe(traced, real)
        if not self.instructions:
            raise Unsupported("it computes nothing")
        self.program = Program(self.instructions)
        if self.program.at_risk or (self.program.may_fail and any(inst.draws for inst in self.instructions)):
            raise Unsupported("it may fail after it has written or drawn")
        self.numpy_seconds = numpy_seconds(self.instructions)
        texts = {part.text for parts in self.program.parts.values() for part in parts}
        self.llvm_seconds = sum(0.0005 + 1.8e-5 * text.count("\n") for text in texts)
        pattern, self._written = self._trace.pattern, self._trace.tape.written
        self._scratch_register = pattern.load(0, _scratch.address.ctypes.data)
        self._checks, self._objects, self._inputs = pattern.checks, pattern.objects, pattern.addresses
        del self._trace  # and with it the arrays
        return self

    def _describe(self, value: Any, real: Any) -> None:
        pattern = self._trace.pattern
        if type(value) in (tuple, list):
            self._result.append((entry.NEW_LIST if type(value) is list else entry.NEW_TUPLE, len(value)))
            for pair in zip(value, itertools.repeat(None) if real is None else real):
                self._describe(*pair)
        elif isinstance(value, np.ndarray | np.generic) and (real is None or id(value) not in pattern.registers):
            if real is None or id(value) not in self._copies:
                self._copies[id(value)] = self._output(np.asarray(value), real)
            self._result.append((entry.IN_REGISTER, self._copies[id(value)]))
        elif id(value) in pattern.registers or value is real is None:
            self._result.append((entry.IN_REGISTER, pattern.registers.get(id(value)) or pattern.constant(None)))
        else:
            raise Unsupported(f"it returns a {type(value).__name__}")

    def _output(self, array: Any, real: Any) -> Buffer:
        tape = self._trace.tape
        view, wanted = tape.adopt(array), View.fresh(array.shape, array.dtype)
        if real is not None:
            if view.buffer.kind is Kind.STATE or (real.shape, real.dtype) != (array.shape, array.dtype):
                raise Unsupported("it returns a view")
            wanted = wanted._replace(strides=np.empty_like(real).strides)
        if view.buffer.kind is Kind.TEMPORARY and view.is_whole and view.place[1:] == wanted.place[1:]:
            wanted = wanted._replace(buffer=view.buffer)
        else:
            tape.copy(wanted, view)
        wanted.buffer.kind = Kind.PORT
        self._outputs[wanted.buffer] = wanted
        return wanted.buffer

    def link(self) -> None:
        """Writes the tables that `entry.py` reads."""
        if self.address:
            return
        first = entry.ARGUMENTS + 1 + len(self._checks)
        registers = {buffer: first + 2 * at for at, buffer in enumerate(self._outputs)}
        places = self._inputs | {buffer: (register + 1, 0) for buffer, register in registers.items()}
        size = 0
        for slab in self.program.layout:
            places |= {buffer: (self._scratch_register, size + offset) for buffer, offset in slab.items()}
            size += length_of(slab)
        _scratch.reserve(size)

        jobs = list(map(self.program.jobs, self.program.fusions))
        words = [word for parts in jobs for job in parts for word in job]
        moving = {at: word for at, word in enumerate(words) if type(word) is View and word.buffer in places}
        table = self._keep(
            threads.Table([[[_fixed_address(word, places) for word in job] for job in parts] for parts in jobs])
        )
        relocations = (
            (table.jobs.ctypes.data + 8 * at, places[view.buffer][0], places[view.buffer][1] + view.offset)
            for at, view in moving.items()
        )
        used = dict.fromkeys(view.buffer for view in moving.values() if view.buffer.kind is Kind.STATE)
        spans = [
            (places[each][0], places[each][1], places[each][1] + each.size, each in self._written) for each in used
        ]
        outputs = (
            (registers[buffer], id(view.dtype), len(view.shape), self._words(view.shape), self._words(view.strides))
            for buffer, view in self._outputs.items()
        )
        tables = self._checks, sorted(spans, key=lambda span: -span[3]), outputs, relocations
        result = (word for kind, each in self._result for word in (kind, registers.get(each, each)))
        header = [self._arity, self._words([0] * (first + 2 * len(registers))), *map(self._table, tables)]
        self.address = self._words([*header, table.address, self._words(result)])

    def fits(self, args: tuple[Any, ...]) -> bool:
        return entry.would_fit(self.address, args)

    def _keep(self, value: Any) -> Any:
        self._objects.append(value)
        return value

    def _words(self, words: Iterator[int] | Sequence[int]) -> int:
        return int(self._keep(np.fromiter(words, np.int64)).ctypes.data)

    def _table(self, rows: Any) -> int:
        words = self._keep(np.fromiter(itertools.chain([0], *rows), np.int64))
        words[0] = words.ctypes.data + words.nbytes
        return int(words.ctypes.data)


def _fixed_address(word: View | int, places: dict[Buffer, Any]) -> int:
    return 0 if type(word) is View and word.buffer in places else address_of(word)
