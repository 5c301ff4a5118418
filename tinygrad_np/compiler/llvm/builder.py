"""A function under construction, and the vectors in it, with Python's operators."""

from __future__ import annotations

import contextlib
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.dtypes import NumpyDtype
from ..ir import Buffer, View

BOOL = np.dtype(bool)


def scalar_type(dtype: NumpyDtype) -> str:
    """LLVM's type for an element in memory. Booleans are bytes in registers too, until LLVM narrows them."""
    return {"f": "float", "d": "double"}.get(dtype.char) or f"i{8 * dtype.itemsize}"


class Source(NamedTuple):
    """The body of `i32 kernel(ptr %args)`, where `%args` holds the address of each of `views`. 0 is success."""

    text: str
    views: list[View | int]
    workspace: Buffer | None


class Function:
    """A `Source` in the making."""

    def __init__(self, lanes: int) -> None:
        self.lanes, self.status = lanes, "0"
        self.views: list[View | int] = []
        self.workspace: Buffer | None = None
        self._entry: list[str] = []
        self._lines: list[str] = []

    def finish(self) -> Source:
        text = "\n".join(["(ptr %args) nounwind {", *self._entry, *self._lines, f"ret i32 {self.status}", "}"])
        return Source(sys.intern(text), self.views, self.workspace)  # equal kernels share their text

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def value(self, instruction: str) -> str:
        self._lines.append(f"%v{len(self._lines)} = {instruction}")
        return f"%v{len(self._lines) - 1}"

    def argument(self, view: View | int) -> str:
        """A pointer to the first element of a view, or one that is given as a number."""
        at = len(self.views)
        self.views.append(view)
        self._entry += [f"%s{at} = getelementptr ptr, ptr %args, i64 {at}", f"%p{at} = load ptr, ptr %s{at}"]
        return f"%p{at}"

    def one_of(self, views: Sequence[View], index: str) -> str:
        """A pointer to the first element of views[index]."""
        if len(views) == 1:
            return self.argument(views[0])
        slot = self.address("%args", [len(self.views), index], [8, 8])
        self.views += views
        return self.value(f"load ptr, ptr {slot}")

    def variable(self, type: str, first: str) -> str:
        """Mutable storage. LLVM moves it to a register."""
        name = f"%m{len(self._entry)}"
        self._entry.append(f"{name} = alloca {type}")
        self.do(f"store {type} {first}, ptr {name}")
        return name

    def scratch(self, size: int) -> str:
        """Bytes for this function's own use."""
        view = View.fresh((size,), np.dtype(np.uint8))
        self.workspace = view.buffer
        return self.argument(view)

    @contextlib.contextmanager
    def loop(self, end: int, step: int = 1) -> Iterator[str]:
        """for index in range(0, end, step), which must not be empty."""
        if end <= step:
            yield "0"
            return
        counter, label = self.variable("i64", "0"), f"loop{len(self._lines)}"
        self.do(f"br label %{label}\n{label}:")
        index = self.value(f"load i64, ptr {counter}")
        yield index
        following = self.value(f"add nuw nsw i64 {index}, {step}")
        self.do(f"store i64 {following}, ptr {counter}")
        again = self.value(f"icmp ult i64 {following}, {end}")
        self.do(f"br i1 {again}, label %{label}, label %{label}.end\n{label}.end:")

    @contextlib.contextmanager
    def loops(self, shape: Sequence[int]) -> Iterator[list[str]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.loop(size)) for size in shape]

    def vectors(self, length: int) -> Iterator[tuple[str | int, int]]:
        """Loops over whole vectors and then does the rest, giving each body its index and number of elements."""
        whole, rest = divmod(length, self.lanes)
        if whole:
            with self.loop(whole * self.lanes, self.lanes) as index:
                yield index, self.lanes
        if rest:
            yield whole * self.lanes, rest

    def at_most(self, index: str, limit: int) -> str:
        return self.value(f"call i64 @llvm.smin.i64(i64 {index}, i64 {limit})")

    def address(self, pointer: str, indices: Sequence[str | int], strides: Sequence[int]) -> str:
        for index, stride in zip(indices, strides):
            if stride and index not in (0, "0"):
                offset = index * stride if isinstance(index, int) else self.value(f"mul nsw i64 {index}, {stride}")
                pointer = self.value(f"getelementptr i8, ptr {pointer}, i64 {offset}")
        return pointer

    def type(self, dtype: NumpyDtype) -> str:
        return f"<{self.lanes} x {scalar_type(dtype)}>"

    def constant(self, number: float, dtype: NumpyDtype) -> Vector:
        text = "0x" + struct.pack(">d", dtype.type(number)).hex() if dtype.kind == "f" else str(int(number))
        return Vector(self, f"splat ({scalar_type(dtype)} {text})", dtype)

    def list_of(self, type: str, numbers: Sequence[int]) -> str:
        return f"<{len(numbers)} x {type}> <{', '.join(f'{type} {number}' for number in numbers)}>"

    def first_lanes(self, count: int) -> str:
        return self.list_of("i1", [int(lane < count) for lane in range(self.lanes)])

    def _lane_pointers(self, pointer: str, stride: int) -> str:
        offsets = self.list_of("i64", [lane * stride for lane in range(self.lanes)])
        return f"<{self.lanes} x ptr> " + self.value(f"getelementptr i8, ptr {pointer}, {offsets}")

    def _spaced_lanes(self, dtype: NumpyDtype, stride: int, count: int) -> tuple[int, str, str] | None:
        """For a small stride, which beats a gather as a masked run of memory: the gap, the run's type and the mask."""
        gap, rest = divmod(stride, dtype.itemsize)
        if rest or not 2 <= gap <= 4:
            return None
        width = self.lanes << (gap - 1).bit_length()
        mask = self.list_of("i1", [int(at % gap == 0 and at < count * gap) for at in range(width)])
        return gap, f"<{width} x {scalar_type(dtype)}>", mask

    def load(self, pointer: str, dtype: NumpyDtype, stride: int, count: int) -> Vector:
        """`count` elements, `stride` bytes apart. The other lanes touch no memory."""
        type, scalar = self.type(dtype), scalar_type(dtype)
        rest = (
            f"i32 1, {self.first_lanes(count)}, {type} zeroinitializer"
            if count < self.lanes or stride != dtype.itemsize
            else ""
        )
        if stride == 0 or count == 1:
            one = self.value(
                f"insertelement {type} poison, {scalar} {self.value(f'load {scalar}, ptr {pointer}, align 1')}, i32 0"
            )
            instruction = f"shufflevector {type} {one}, {type} poison, <{self.lanes} x i32> zeroinitializer"
        elif spaced := self._spaced_lanes(dtype, stride, count):
            gap, wide, mask = spaced
            run = self.value(f"call {wide} @llvm.masked.load(ptr {pointer}, i32 1, {mask}, {wide} zeroinitializer)")
            picks = self.list_of("i32", range(0, gap * self.lanes, gap))
            instruction = f"shufflevector {wide} {run}, {wide} poison, {picks}"
        elif stride != dtype.itemsize:
            instruction = f"call {type} @llvm.masked.gather({self._lane_pointers(pointer, stride)}, {rest})"
        elif count < self.lanes:
            instruction = f"call {type} @llvm.masked.load(ptr {pointer}, {rest})"
        else:
            instruction = f"load {type}, ptr {pointer}, align 1"
        loaded = Vector(self, self.value(instruction), dtype)
        return loaded.view(np.dtype(np.uint8)).astype(BOOL) if dtype == BOOL else loaded  # True may be any byte but 0

    def store(self, vector: Vector, pointer: str, stride: int, count: int) -> None:
        if count == 1:
            first = self.value(f"extractelement {vector}, i32 0")
            self.do(f"store {scalar_type(vector.dtype)} {first}, ptr {pointer}, align 1")
        elif spaced := self._spaced_lanes(vector.dtype, stride, count):
            gap, wide, mask = spaced
            picks = self.list_of("i32", [at // gap for at in range(self.lanes << (gap - 1).bit_length())])
            run = self.value(f"shufflevector {vector}, {vector}, {picks}")
            self.do(f"call void @llvm.masked.store({wide} {run}, ptr {pointer}, i32 1, {mask})")
        elif stride != vector.dtype.itemsize:
            pointers = self._lane_pointers(pointer, stride)
            self.do(f"call void @llvm.masked.scatter({vector}, {pointers}, i32 1, {self.first_lanes(count)})")
        elif count < self.lanes:
            self.do(f"call void @llvm.masked.store({vector}, ptr {pointer}, i32 1, {self.first_lanes(count)})")
        else:
            self.do(f"store {vector}, ptr {pointer}, align 1")


class Accumulator:
    """A vector that a loop updates."""

    def __init__(self, first: Vector) -> None:
        self._first, self._slot = first, first.function.variable(first.type, first.name)

    def get(self) -> Vector:
        return self._first.emit(f"load {self._first.type}, ptr {self._slot}")

    def set(self, value: Vector) -> None:
        value.function.do(f"store {value}, ptr {self._slot}")


def _arithmetic(floating: str, integer: str, swapped: bool = False) -> Any:
    def method(self: Vector, other: Any) -> Vector:
        left, right = (self.like(other), self) if swapped else (self, self.like(other))
        return self.emit(f"{floating if self.dtype.kind == 'f' else integer} {left}, {right.name}")

    return method


def _comparison(floating: str, integer: str) -> Any:
    def method(self: Vector, other: Any) -> Vector:
        sign = "" if integer in ("eq", "ne") else "s" if self.dtype.kind == "i" else "u"
        test = f"fcmp {floating}" if self.dtype.kind == "f" else f"icmp {sign}{integer}"
        bits = self.function.value(f"{test} {self}, {self.like(other).name}")
        return self.emit(f"zext <{self.function.lanes} x i1> {bits} to {self.function.type(BOOL)}", BOOL)

    return method


class Vector:
    """One element in each lane. An operator on it adds an instruction to its function."""

    def __init__(self, function: Function, name: str, dtype: NumpyDtype) -> None:
        self.function, self.name, self.dtype, self.type = function, name, dtype, function.type(dtype)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def emit(self, instruction: str, dtype: NumpyDtype | None = None) -> Vector:
        return Vector(self.function, self.function.value(instruction), self.dtype if dtype is None else dtype)

    def like(self, other: Any) -> Vector:
        return other if isinstance(other, Vector) else self.function.constant(other, self.dtype)

    def call(self, intrinsic: str, *others: Any) -> Vector:
        operands = ", ".join(str(self.like(each)) for each in (self, *others))
        return self.emit(f"call {self.type} @llvm.{intrinsic}({operands})")

    def choose(self, yes: Any, no: Any) -> Vector:
        """`yes` in the lanes where this boolean holds, and `no` in the others."""
        model = yes if isinstance(yes, Vector) else no
        bits = self.function.value(f"icmp ne {self}, zeroinitializer")
        return model.emit(f"select <{self.function.lanes} x i1> {bits}, {model.like(yes)}, {model.like(no)}")

    def shuffle(self, other: Vector, lanes: Sequence[int]) -> Vector:
        return self.emit(f"shufflevector {self}, {other}, {self.function.list_of('i32', lanes)}")

    def view(self, dtype: NumpyDtype) -> Vector:
        """The same bits as another dtype."""
        type = self.function.type(dtype)
        return (
            Vector(self.function, self.name, dtype)
            if type == self.type
            else self.emit(f"bitcast {self} to {type}", dtype)
        )

    def astype(self, dtype: NumpyDtype) -> Vector:
        if dtype == BOOL != self.dtype:
            return self != 0  # type: ignore[no-any-return]
        source, grows = self.dtype.kind, dtype.itemsize > self.dtype.itemsize
        if (source == "f") == (dtype.kind == "f") and dtype.itemsize == self.dtype.itemsize:
            return self.view(dtype)
        if dtype.kind == "f":
            cast = ("fpext" if grows else "fptrunc") if source == "f" else "sitofp" if source == "i" else "uitofp"
        elif source == "f":  # by way of int32 or int64, as NumPy's casts do; frozen, since NaN has no defined result
            through = np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
            whole = self.emit(f"fptosi {self} to {self.function.type(through)}", through)
            return whole.emit(f"freeze {whole}").astype(dtype)
        else:
            cast = ("sext" if source == "i" else "zext") if grows else "trunc"
        return self.emit(f"{cast} {self} to {self.function.type(dtype)}", dtype)

    def __neg__(self) -> Vector:
        return self.emit(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Vector:
        return self.call("fabs") if self.dtype.kind == "f" else (self < 0).choose(-self, self)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swapped=True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __eq__, __ne__ = _comparison("oeq", "eq"), _comparison("une", "ne")
    __lt__, __le__ = _comparison("olt", "lt"), _comparison("ole", "le")
    __gt__, __ge__ = _comparison("ogt", "gt"), _comparison("oge", "ge")
