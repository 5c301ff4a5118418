"""Stand-ins for arrays. A kernel runs on them as usual, and each NumPy call that it makes lands on the tape."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...core.dtypes import Values
from ...core.trees import leaves, tree_map
from ...random import Generator
from ..ir import Buffer, Call, Instruction, Kind, View
from . import numpy_rules
from .tape import MAX_INSTRUCTIONS, Tape, Untraceable

_LONG_KERNEL = 64  # instructions


def _real(value: Any) -> Any:
    if type(value) is not Traced:
        return value
    return value.array.item() if value.weak else value.array


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray


def _read_only(value: Any, unless: Any = None) -> Any:
    if not _is_array(value) or value is unless:
        return value
    frozen = value.view()
    frozen.flags.writeable = False
    return frozen


def _snapshot(array: Values) -> Values:
    """A copy that is contiguous only if `array` is, since layouts are compared along with values."""
    return array.copy() if array.flags.c_contiguous else np.stack([array, array], -1)[..., 0]


class Tracer:
    """Runs one kernel on stand-ins. They hold the real arrays, so the kernel really computes its result."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.known: dict[Any, Values] = {}  # what was worked out from weak numbers, which never change
        self.streams: list[tuple[Any, Any]] = []  # each that it drew from, with its state before
        self._overwritten: dict[View, tuple[Values, Values]] = {}  # each input written to, and its old contents
        self._start = self._latest = len(tape.instructions)  # where its first run began, and its latest
        self._own = set[Buffer]()
        self.took_views = False  # in a whole run, so that a replay won't take them again

    def changes(self) -> list[tuple[Values, Values]]:
        """Each input that the kernel wrote to, after a copy of what it holds now."""
        return [(_snapshot(array), array) for array, _ in self._overwritten.values()]

    def undo(self, for_good: bool = False) -> None:
        """Takes back the kernel's writes and draws. Unless it is `for_good`, that can be repeated."""
        for array, before in reversed(self._overwritten.values()):
            array[...] = before
        for stream, before in reversed(self.streams):
            stream.state = before
        if for_good:
            self._overwritten.clear()

    def roll_back(self) -> None:
        del self.tape.instructions[self._start :]
        self.undo()

    def stand_in(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            self.tape.adopt(value)
            return Traced(self, value)
        return _TracedGenerator(self, value) if isinstance(value, Generator) else value

    def run(self, kernel: Callable[..., Any], *args: Any) -> Any:
        self._latest = len(self.tape.instructions)
        result = kernel(*tree_map(self.stand_in, args))
        return tree_map(lambda leaf: leaf.array if type(leaf) is Traced else leaf, result)

    def _will_write(self, target: Any) -> None:
        if type(target) is not Traced:
            raise Untraceable  # later uses of a plain array would go unseen
        view = self.tape.view(target.array)
        if view.buffer.kind is Kind.TEMPORARY and view.buffer not in self.tape.written:
            self._own.add(view.buffer)  # scratch space, with nothing in it to restore
        if view.buffer not in self._own and view not in self._overwritten:
            self._overwritten[view] = target.array, target.array.copy()

    def call(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any, target: Any = None) -> Any:
        """Makes one NumPy call and puts it on the tape. `target` is the argument that it writes to."""
        if len(self.tape.instructions) > max(self._latest + _LONG_KERNEL, MAX_INSTRUCTIONS * 3 // 4):
            raise Untraceable  # replayed whole, it leaves room on the tape for the rest
        real_args, real_kwargs = tree_map(_real, (args, kwargs))
        if target is not None:
            self._will_write(target)
        elif name not in numpy_rules.RULES:  # an unknown function has to prove that it writes to nothing
            function(*tree_map(_read_only, real_args), **tree_map(_read_only, real_kwargs))
        result = function(*real_args, **real_kwargs)
        is_scalar = isinstance(result, np.generic) or name == "count_nonzero"
        out = target.array if target is not None else np.asarray(result) if is_scalar else result
        if not all(map(_is_array, leaves(out))):
            raise Untraceable  # a value has escaped into Python
        fresh = [each for each in leaves(out) if not self.tape.find(each)]
        self._own.update(self.tape.made(each).buffer for each in fresh)

        if target is None and not fresh:  # it only took views, and a replay won't take them again
            viewed = {self.tape.view(each).buffer for each in leaves(out)}
            operands = [each.array for each in leaves((args, kwargs)) if type(each) is Traced]
            if any(self.tape.view(each).buffer not in viewed for each in operands):
                raise Untraceable  # the values of another array have said where
        else:
            operands, options = tree_map(lambda each: each.array if type(each) is Traced else each, (args, kwargs))
            if not numpy_rules.translate(self.tape, name, function, out, operands, options, real_args):
                if any(getattr(each, "weak", False) for each in leaves((args, kwargs))):
                    raise Untraceable  # it would be replayed with today's value
                if target is not None:
                    self.replay_in_numpy(function, real_args, real_kwargs, None, [out])
                elif isinstance(function, np.ufunc) and function.nout == 1:
                    self.replay_in_numpy(function, real_args, {**real_kwargs, "out": out}, None, [out])
                else:
                    self.replay_in_numpy(function, real_args, real_kwargs, out, [])
        return tree_map(lambda array: Traced(self, array, is_scalar), out) if target is None else target

    def replay_in_numpy(self, function: Any, args: Any, kwargs: Any, result: Any, written: list[Values]) -> None:
        """Puts a call on the tape as it is. `result` is what it returned in new memory, if that is needed."""
        tape = self.tape
        args, kwargs = tree_map(lambda each: tape.view(each) if isinstance(each, np.ndarray) else each, (args, kwargs))
        results = [] if result is None else [each if each is None else tape.view(each) for each in leaves(result)]
        generators = tuple(each for each in leaves(args) if isinstance(each, Generator))
        call = Call(function, args, kwargs, results, not isinstance(function, np.ufunc), generators)
        outs = [*filter(None, results), *map(tape.view, written)]
        tape.add(
            Instruction(
                "numpy", tuple(outs), tuple(each for each in leaves((args, kwargs)) if type(each) is View), detail=call
            )
        )

    def run_whole(self, kernel: Callable[..., Any], *args: Any) -> Any:
        """Runs a kernel that can't be traced on the real arrays, and puts it on the tape as one call."""
        for array in filter(_is_array, leaves(args)):
            self.tape.adopt(array)
        result, written = _run_finding_writes(kernel, args)
        self.took_views = not written and any(self.tape.find(each) for each in filter(_is_array, leaves(result)))
        if self.took_views:
            result = kernel(*args)  # for views that are not read-only
        result = tree_map(lambda each: np.asarray(each) if isinstance(each, np.generic) else each, result)
        fresh = tree_map(lambda each: each if _is_array(each) and not self.tape.find(each) else None, result)
        for array in filter(_is_array, leaves(fresh)):
            self.tape.made(array)
        self.replay_in_numpy(kernel, args, {}, fresh, written)
        return result


def _run_finding_writes(kernel: Callable[..., Any], args: Any) -> tuple[Any, list[Values]]:
    """Tries the kernel with all of its arrays read-only, and then with each in turn writable."""
    for writable in [None, *filter(_is_array, leaves(args))]:
        try:
            result = kernel(*tree_map(functools.partial(_read_only, unless=writable), args))
            return result, [] if writable is None else [writable]
        except ValueError as error:
            if "read-only" not in str(error):
                raise
    raise Untraceable


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """An array on the tape. A weak one stands for a Python float, which takes the dtype of what it meets."""

    __slots__ = ("tracer", "array", "is_scalar", "weak")
    __class__ = property(lambda self: float if self.weak else np.ndarray)  # for isinstance() in kernels

    def __init__(self, tracer: Tracer, array: Values, is_scalar: bool = False, weak: bool = False) -> None:
        self.tracer, self.array, self.is_scalar, self.weak = tracer, array, is_scalar or weak, weak

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags"):
            return getattr(self.array, name)
        if name in ("T", "mT"):
            return Traced(self.tracer, getattr(self.array, name))
        if name.startswith("__"):
            raise AttributeError(name)
        method = getattr(np.ndarray, name)
        if not callable(method):
            raise Untraceable
        return lambda *args, **kwargs: self._call(name, method, (self, *args), kwargs)

    def _call(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        target = args[0] if name in ("copyto", "fill", "setitem", "at") else kwargs.get("out")
        return self.tracer.call(name, function, args, kwargs, target)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            (out,) = kwargs.pop("out")
            if not getattr(out, "is_scalar", False):  # `x += y` rebinds a scalar
                kwargs["out"] = out
        if (
            method == "__call__"
            and not kwargs
            and all(getattr(each, "weak", type(each) in (int, float)) for each in inputs)
        ):
            key = ufunc, *(id(each.array) if type(each) is Traced else repr(each) for each in inputs)
            if key not in self.tracer.known:
                self.tracer.known[key] = self._call("ufunc", ufunc, inputs, {}).array
            return Traced(self.tracer, self.tracer.known[key], weak=True)
        if method == "__call__":
            return self._call("matmul" if ufunc is np.matmul else "ufunc", ufunc, inputs, kwargs)
        return self._call(method, getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._call(function.__name__, function, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._call("getitem", operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        self._call("setitem", operator.setitem, (self, key, value), {})

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        """A branch in a kernel, such as a range check. A replay that would go the other way stops here."""
        truth, tape = bool(self.array), self.tracer.tape
        if id(self.array) not in self.tracer.known:
            numpy_rules.check(tape, "not_equal" if truth else "equal", tape.view(self.array), 0)
        if self.weak:
            self.tracer.known[id(self.array)] = self.array
        return truth

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise Untraceable


class _TracedGenerator:
    """Offers the two streams of words, which native code can draw from too, and the methods that are built on them."""

    uniform, normal = Generator.uniform, Generator.normal

    def __init__(self, tracer: Tracer, generator: Generator) -> None:
        self._tracer, self._generator = tracer, generator

    def words(self, count: int, bits: int = 32) -> Traced:
        return self._drawn(self._generator.main_stream, bits // 8, self._generator.words, count, bits)

    def fast_words(self, count: int, dtype: np.dtype[Any]) -> Traced:
        return self._drawn(self._generator.fast_stream, 8, self._generator.fast_words, count, dtype)

    def _drawn(self, stream: Any, size: int, draw: Callable[..., Values], *args: Any) -> Traced:
        tracer = self._tracer
        tracer.streams.append((stream, stream.state))
        words = draw(*args)
        buffer = tracer.tape.made(words).buffer
        whole = View(buffer, 0, (buffer.size // size,), (size,), np.dtype(f"u{size}"))
        tracer.tape.add(Instruction("random", (whole,), (), detail=stream))
        return Traced(tracer, words)
