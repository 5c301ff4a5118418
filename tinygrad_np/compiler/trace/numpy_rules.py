"""Says, for the NumPy calls that have native code, which instructions give their result."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core.dtypes import Values
from ...core.trees import leaves
from ..ir import Instruction, View
from ..llvm.builder import BOOL
from ..llvm.functions import FUNCTIONS, LARGEST_ANGLE, REDUCTIONS
from .tape import Tape

INDEX = np.dtype(np.int64)
LARGEST_PRODUCT = 2**33  # multiplications; beyond, BLAS may use more threads, and its stage costs little to enter


class NoNativeCode(Exception):
    """This call is left to NumPy."""


def translate(tape: Tape, name: str, function: Any, out: Any, args: Any, options: Any, as_called: Any) -> bool:
    """Adds the instructions, if there are any, that leave the result of `function(*args, **options)` in `out`."""
    arrays = [each for each in leaves((out, args)) if isinstance(each, np.ndarray)]
    if name not in RULES or any(each.dtype.char not in "?bBhHiIlLqQfd" or not each.dtype.isnative for each in arrays):
        return False
    options, start = {key: value for key, value in options.items() if key != "out"}, len(tape.instructions)
    try:
        RULES[name](
            tape,
            out,
            *((function, as_called) if name in ("ufunc", "reduce", "at", "accumulate") else ()),
            *args,
            **options,
        )
    except (NoNativeCode, TypeError, OverflowError):  # or an option that a rule lacks, or a number out of range
        del tape.instructions[start:]
        return False
    return True


def _apply(tape: Tape, op: str, out: View, operands: Sequence[Any], dtypes: Sequence[np.dtype[Any]]) -> View:
    views = [each if type(each) is View else tape.view(each, dtype) for each, dtype in zip(operands, dtypes)]
    tape.elementwise(op, out, views, dtypes)
    return out


def _ufunc(tape: Tape, out: Values, ufunc: np.ufunc, as_called: Any, *operands: Any) -> None:
    kinds = [type(each) if type(each) in (int, float) else np.asarray(each).dtype for each in as_called[: ufunc.nin]]
    *dtypes, _ = ufunc.resolve_dtypes((*kinds, None))
    if ufunc.__name__ not in FUNCTIONS or len({*dtypes}) > 1 or dtypes[0].char == "e":
        raise NoNativeCode
    if dtypes[0].kind not in FUNCTIONS[ufunc.__name__].kinds:
        raise NoNativeCode
    if ufunc is np.power and out.dtype != np.float32:  # it takes a wider dtype to be accurate
        raise NoNativeCode
    if ufunc in (np.sin, np.cos):
        if not (abs(as_called[0]) < LARGEST_ANGLE).all():
            raise NoNativeCode
        size = _apply(tape, "absolute", View.fresh(out.shape, out.dtype), operands, dtypes)
        check(tape, "less", size, LARGEST_ANGLE)
    _apply(tape, ufunc.__name__, tape.view(out), operands, dtypes)


def check(tape: Tape, comparison: str, view: View, bound: Any) -> None:
    """Stops a replay unless the comparison holds for every element."""
    holds = _apply(tape, comparison, View.fresh(view.shape, BOOL), [view, bound], [view.dtype] * 2)
    always = View.fresh((1,) * len(view.shape), BOOL)
    tape.reduce("logical_and", always, holds)
    tape.add(Instruction("check", (), (always,)))


def _reduction(op: str) -> Callable[..., None]:
    def rule(
        tape: Tape, out: Values, x: Values, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
    ) -> None:
        if x.size == 0 or op not in REDUCTIONS or out.dtype.kind not in FUNCTIONS[op].kinds:
            raise NoNativeCode
        axes = range(x.ndim) if axis is None or x.ndim == 0 else normalize_axis_tuple(axis, x.ndim)
        kept = [1 if at in axes else size for at, size in enumerate(x.shape)]
        tape.reduce(op, tape.view(out.reshape(kept, copy=False)), tape.view(x))

    return rule


def _reduce(tape: Tape, out: Values, method: Any, _: Any, x: Values, axis: Any = 0, *more: Any, **options: Any) -> None:
    _reduction(method.__self__.__name__)(tape, out, x, axis, *more, **options)


def _accumulate(tape: Tape, out: Values, method: Any, _: Any, x: Values, axis: int, dtype: Any) -> None:
    if method.__self__ is not np.add or x.dtype == bool or not x.size:
        raise NoNativeCode
    tape.add(Instruction("cumsum", (tape.view(np.moveaxis(out, axis, 0)),), (tape.view(np.moveaxis(x, axis, 0)),)))


def _position(op: str) -> Callable[..., None]:
    """The least index at which an element is the extreme one, or NaN."""

    def rule(tape: Tape, out: Values, x: Values, axis: int | None = None, *, keepdims: bool = False) -> None:
        if not x.size or (axis is None and not x.flags.c_contiguous):
            raise NoNativeCode
        source = tape.view(x.reshape(-1) if axis is None else np.moveaxis(x, axis, -1))
        (*others, length), pair = source.shape, [x.dtype] * 2
        extreme, fresh = View.fresh((*others, 1), x.dtype), functools.partial(View.fresh, source.shape)
        tape.reduce(op, extreme, source)
        tests = [
            _apply(tape, name, fresh(BOOL), [source, y], pair)
            for name, y in (("equal", extreme), ("not_equal", source))
        ]
        wins = _apply(tape, "logical_or", fresh(BOOL), tests, [BOOL] * 2)
        places = _apply(tape, "where", fresh(INDEX), [wins, np.arange(length), length], [BOOL, INDEX, INDEX])
        tape.reduce("minimum", tape.view(out.reshape(*others, 1, copy=False)), places)

    return rule


def _count_nonzero(tape: Tape, out: Values, x: Values) -> None:
    if x.dtype != bool:
        raise NoNativeCode
    _reduction("add")(tape, out, x)


def _copy(tape: Tape, out: Values, x: Any, *_: Any, **__: Any) -> None:
    tape.copy(tape.view(out), tape.view(x, out.dtype))


def _reshape(tape: Tape, out: Values, x: Values, *args: Any, order: str = "C") -> None:
    if order != "C" or any(isinstance(each, str) for each in args):
        raise NoNativeCode
    _copy(tape, out.reshape(x.shape), x)


def _filled(number: int | None) -> Callable[..., None]:
    return lambda tape, out, *_, **__: None if number is None else _copy(tape, out, number)


def _copyto(tape: Tape, out: Values, _: Values, source: Any) -> None:
    _copy(tape, out, source)


def _is_basic(key: Any) -> bool:
    parts = key if isinstance(key, tuple) else (key,)
    return all(part is None or part is ... or type(part) in (int, slice) for part in parts)


def _with_ellipsis(key: Any) -> tuple[Any, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    return parts if ... in parts else (*parts, ...)


def _setitem(tape: Tape, out: Values, _: Values, key: Any, value: Any) -> None:
    if not _is_basic(key):
        raise NoNativeCode
    _copy(tape, out[_with_ellipsis(key)], value)


def _offsets(tape: Tape, x: Values, key: Any) -> View:
    """For a key of index arrays, each checked: how many bytes into `x` the runs of elements that it picks begin."""
    indices = key if isinstance(key, tuple) else (key,)
    if not all(isinstance(index, np.ndarray) and index.dtype.kind == "i" and index.size for index in indices):
        raise NoNativeCode
    if not (x.size and x[(0,) * len(indices) + (...,)].flags.c_contiguous):
        raise NoNativeCode
    shape = np.broadcast_shapes(*(index.shape for index in indices))
    offsets: Any = 0
    for index, size, stride in zip(indices, x.shape, x.strides):
        view = _apply(tape, "copy", View.fresh(index.shape, INDEX), [index], [INDEX])
        check(tape, "indexes", view, size)
        offsets = _apply(tape, "offset", View.fresh(shape, INDEX), [offsets, view, size, stride], [INDEX] * 4)
    return offsets  # type: ignore[no-any-return]


def _getitem(tape: Tape, out: Values, x: Values, key: Any) -> None:
    if _is_basic(key):
        return _copy(tape, out, x[_with_ellipsis(key)])
    if not out.flags.c_contiguous:
        raise NoNativeCode
    return tape.add(Instruction("gather", (tape.view(out),), (tape.view(x), _offsets(tape, x, key))))


def _at(tape: Tape, out: Values, method: Any, _: Any, x: Values, key: Any, values: Any) -> None:
    if method.__self__ is not np.add or x.dtype == bool:
        raise NoNativeCode
    offsets = _offsets(tape, x, key)
    runs = View.fresh(offsets.shape + x.shape[len(key) if isinstance(key, tuple) else 1 :], x.dtype)
    tape.copy(runs, tape.view(values, x.dtype))
    tape.add(Instruction("scatter_add", (tape.view(x),), (tape.view(x), runs, offsets)))


def _take(tape: Tape, out: Values, x: Values, index: Any, axis: int | None = None) -> None:
    if axis != 0:
        raise NoNativeCode
    _getitem(tape, out, x, index)


def _where(tape: Tape, out: Values, mask: Values, x: Any, y: Any) -> None:
    _apply(tape, "where", tape.view(out), [mask, x, y], [BOOL, out.dtype, out.dtype])


def _clip(tape: Tape, out: Values, x: Values, low: Any, high: Any) -> None:
    if low is None or high is None:
        raise NoNativeCode
    _apply(tape, "clip", tape.view(out), [x, low, high], [out.dtype] * 3)


def _concatenate(tape: Tape, out: Values, arrays: Sequence[Values], axis: int | None = 0) -> None:
    ends = np.cumsum([each.size if axis is None else each.shape[axis] for each in arrays])
    for part, source in zip(np.split(out, ends, axis or 0), arrays):
        _copy(tape, part.reshape(source.shape), source)
    dim, layouts = (axis or 0) % out.ndim - out.ndim, {(each.shape, each.strides, each.dtype) for each in arrays}
    is_matrix = out.size and out.ndim >= 2 and dim >= -2 and len(layouts) == 1 and arrays[0].dtype == out.dtype
    if is_matrix and all(each.buffer is not tape.view(out).buffer for each in map(tape.view, arrays)):
        # A product can read the pieces where they are, and then these copies are dead.
        tape.joined[tape.view(out).buffer] = tape.view(out), dim, list(map(tape.view, arrays)), tape.instructions[-1]


def _stack(tape: Tape, out: Values, arrays: Sequence[Values], axis: int = 0) -> None:
    for at, source in enumerate(arrays):
        _copy(tape, np.moveaxis(out, axis, 0)[at, ...], source)


def _matmul(tape: Tape, out: Values, a: Values, b: Values) -> None:
    if not a.dtype == b.dtype == out.dtype or out.dtype.kind != "f" or 0 in (a.size, b.size):
        raise NoNativeCode
    if b.ndim == 1:
        b, out = b[:, None], out[..., None]
    if a.ndim == 1:
        a, out = a[None], out[..., None, :]
    rows, columns = out.shape[-2:]
    depth = a.shape[-1]
    if rows * columns * depth > LARGEST_PRODUCT:
        raise NoNativeCode
    if 1 in (rows, columns, depth):
        return _thin_product(tape, tape.view(out), tape.view(a), tape.view(b))
    result, left, right = tape.view(out), tape.view(a), tape.view(b)
    if result.strides[-1] != out.itemsize or result.overlaps(left) or result.overlaps(right):
        raise NoNativeCode
    return product(tape, result, left, right)


def _thin_product(tape: Tape, out: View, a: View, b: View) -> None:
    """Too thin for tiles. As a sum of products it fuses with its neighbours, and reads joined rows where they are."""
    lefts, rights, pair = tape.pieces(a, -2), tape.pieces(b, -2), [out.dtype] * 2
    if len(lefts) > 1:
        for part, left in zip(out.pieces(-2, len(lefts)), lefts):
            _thin_product(tape, part, left, b)
    elif len(rights) == b.shape[-2]:  # row by row
        total = None
        for factors in zip(a.pieces(-1, len(rights)), rights):
            term = _apply(tape, "multiply", View.fresh(out.shape, out.dtype), factors, pair)
            total = _apply(tape, "add", View.fresh(out.shape, out.dtype), [total, term], pair) if total else term
        tape.copy(out, total or out)
    else:
        space = View.fresh((*out.shape[:-1], b.shape[-2], out.shape[-1]), out.dtype)
        tape.reduce(
            "add", out.unsqueezed(-2), _apply(tape, "multiply", space, [a.unsqueezed(-1), b.unsqueezed(-3)], pair)
        )


def _dot(tape: Tape, out: Values, a: Values, b: Values) -> None:
    if not {np.ndim(a), np.ndim(b)} <= {1, 2}:
        raise NoNativeCode
    _matmul(tape, out, a, b)


RULES: dict[str, Callable[..., None]] = {
    "ufunc": _ufunc, "where": _where, "clip": _clip, "matmul": _matmul, "dot": _dot,
    "reduce": _reduce, "sum": _reduction("add"), "max": _reduction("maximum"), "min": _reduction("minimum"),
    "all": _reduction("logical_and"), "any": _reduction("logical_or"), "count_nonzero": _count_nonzero,
    "argmax": _position("maximum"), "argmin": _position("minimum"), "accumulate": _accumulate,
    "copy": _copy, "astype": _copy, "reshape": _reshape, "ravel": _reshape, "copyto": _copyto, "fill": _copyto,
    "getitem": _getitem, "setitem": _setitem, "take": _take, "at": _at, "concatenate": _concatenate, "stack": _stack,
    "empty": _filled(None), "empty_like": _filled(None), "zeros": _filled(0), "zeros_like": _filled(0),
    "ones": _filled(1), "ones_like": _filled(1),
}  # fmt: skip


DEEPEST = 1024  # so that a strip of the right operand stays in the cache


def product(tape: Tape, out: View, a: View, b: View) -> None:
    """out = a @ b, which `out` must not overlap."""

    def pieces(view: View, dim: int) -> list[View]:
        found = tape.pieces(view, dim)
        is_usable = not any(map(out.overlaps, found)) and view.dtype.itemsize in found[0].strides[-2:]
        return [each.broadcast((*out.shape[:-2], *each.shape[-2:])) for each in (found if is_usable else [view])]

    rows, lefts, rights = pieces(a, -2), pieces(a, -1), pieces(b, -2)
    a, b = (each.broadcast((*out.shape[:-2], *each.shape[-2:])) for each in (a, b))
    if len(rows) > 1:
        return _stacked(tape, out, rows, b)
    if len(rights) == 1:
        rights = b.pieces(-2, len(lefts))
    return _summed(tape, out, lefts if len(lefts) == len(rights) else a.pieces(-1, len(rights)), rights)


def _summed(tape: Tape, out: View, lefts: list[View], rights: list[View]) -> None:
    """The sum of the products of pairs."""
    if len(rights) == 1:
        return _stacked(tape, out, lefts, rights[0])
    if len(rights) * rights[0].shape[-2] <= DEEPEST:
        return tape.add(Instruction("matmul", (out,), (*lefts, *rights)))
    half, other = len(rights) // 2, View.fresh(out.shape, out.dtype)
    _summed(tape, out, lefts[:half], rights[:half])
    _summed(tape, other, lefts[half:], rights[half:])
    return tape.elementwise("add", out, [out, other], [out.dtype] * 2)


def _stacked(tape: Tape, out: View, rows: list[View], b: View) -> None:
    """The products of several blocks of rows with one matrix."""
    depth = b.shape[-2]
    if depth <= DEEPEST:
        return tape.add(Instruction("matmul", tuple(out.pieces(-2, len(rows))), (*rows, b)))

    # A deeper one is a sum of shallow ones: a batch of equal depth for threads to share, and one for the rest.
    parts = 2 * math.ceil(depth / DEEPEST / 2)
    each, rest = divmod(depth, parts)

    def batch(view: View, dim: int) -> View:
        first = view.sliced(dim, range(rest, rest + each))
        return first._replace(shape=(parts, *first.shape), strides=(each * view.strides[dim], *view.strides))

    partial = View.fresh((parts + bool(rest), *out.shape), out.dtype)
    _stacked(tape, partial.sliced(0, range(parts)), [batch(a, -1) for a in rows], batch(b, -2))
    if rest:
        last = partial.sliced(0, range(parts, parts + 1)).broadcast(out.shape)
        _stacked(tape, last, [a.sliced(-1, range(rest)) for a in rows], b.sliced(-2, range(rest)))
    return tape.reduce("add", out.broadcast((1, *out.shape)), partial)
