"""Writing to, or adding into, the places that an index tensor lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ...core import Op, apply, is_tensor, run, state
from ...core.accumulate import add_at
from ...core.arrays import add_into
from ..arguments import axis, operand, public, require_same_dtype, variant
from ..creation import made_from
from ..inplace import assign, fitted, is_recorded, put, setitem, update
from .indexing import Key, as_vector, check_indices, getitem, key_along, split_key

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["index_add", "index_copy", "index_fill", "index_put", "scatter", "scatter_add"]

# Each op here has two forms, which differ in how they write: (op made from `put` or `add_at`, target, values, key).
Write = Callable[[Op, "Tensor", Any, Key], "Tensor"]


def _copy_with(op: Op, x: Tensor, values: Any, key: Key) -> Tensor:
    result = apply(op, as_vector(x), values, *key)
    return result if x._array.ndim else result.reshape(())


def _in_place(op: Op, x: Tensor, values: Any, key: Key) -> Tensor:
    if is_recorded(x, values) or state.listeners:
        return update(x, lambda old, _: _copy_with(op, old, values, key), values)
    arrays = [each._array if is_tensor(each) else each for each in (as_vector(x), values, *key)]
    run(add_into if op.forward is add_at.forward else assign, *arrays)  # costs the part written, not the whole
    x._version_counter[0] += 1
    return x


def _write_elements(write: Write, op: Op, x: Tensor, dim: int, index: Tensor, src: Any) -> Tensor:
    dim, shape, picks = axis(dim, x._array.ndim), x._array.shape or (1,), as_vector(index)
    src = operand(src)
    if is_tensor(src):
        require_same_dtype(op.name, x, src)
        src = as_vector(src)
    if not picks._array.size:
        picks = picks.reshape((0,) * len(shape)).long()
    sizes, available = picks._array.shape, (src if is_tensor(src) else picks)._array.shape
    if not len(sizes) == len(shape) == len(available) or any(
        size > available[at] or (size > shape[at] and at != dim) for at, size in enumerate(sizes)
    ):
        raise RuntimeError(
            f"{op.name}(): index {list(sizes)} must fit within src {list(available)}, "
            f"and within input {list(shape)} apart from dim {dim}"
        )
    check_indices(picks, shape[dim], RuntimeError)
    return write(op, x, fitted(x, src if sizes == available else src[tuple(map(slice, sizes))]), key_along(dim, picks))


def _scatter(
    write: Write,
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    if reduce not in (None, "add"):
        raise (NotImplementedError if reduce == "multiply" else RuntimeError)(f"scatter() has no reduce={reduce!r}")
    src = value if src is None else src
    if reduce and not is_tensor(src):
        src = input.new_full(index.shape, src)
    op = (add_at if reduce else put).named("scatter", "ScatterBackward0" if is_tensor(src) else "ScatterBackward1")
    return _write_elements(write, op, input, dim, index, src)


def _scatter_add(write: Write, input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _write_elements(write, add_at.named("scatter_add"), input, dim, index, src)


def _write_entries(write: Write, op: Op, x: Tensor, dim: int, index: Tensor, source: Any) -> Tensor:
    """A write to whole entries along `dim`."""
    if index._array.ndim > 1:
        raise IndexError(f"{op.name}(): the index must be a vector, got shape {list(index.shape)}")
    dim, shape, index = axis(dim, x._array.ndim), x._array.shape or (1,), as_vector(index)
    if op.name == "index_fill":
        index, source = index + (index < 0) * shape[dim], fitted(x, source)
        index = index.unique() if is_tensor(source) else index  # a place counts once in the value's gradient
    else:
        require_same_dtype(op.name, x, source)
        source, expected = as_vector(source), (*shape[:dim], len(index), *shape[dim + 1 :])
        if source._array.shape != expected:
            raise RuntimeError(f"{op.name}() expects a source of shape {list(expected)}, got {list(source.shape)}")
    check_indices(index, shape[dim])
    return write(op, x, source, (*(slice(None),) * dim, index))


def _index_add(write: Write, input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    return _write_entries(write, add_at, input, dim, index, source if alpha == 1 else source * fitted(source, alpha))


def _index_copy(write: Write, input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _write_entries(write, put.named("index_copy"), input, dim, index, source)


def _index_fill(write: Write, input: Tensor, dim: int, index: Tensor, value: float) -> Tensor:
    return _write_entries(write, put.named("index_fill"), input, dim, index, value)


@public
def index_put_(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """`index_put`, in place."""
    if not isinstance(indices, tuple | list) or not all(map(is_tensor, indices)):
        raise TypeError("index_put() expects the indices as a tuple of Tensors")
    require_same_dtype("index_put", input, values)
    if not accumulate:
        setitem(input, tuple(indices), values)
        return input
    basic, advanced = split_key(tuple(indices), input._array.ndim)
    target = getitem(input, basic) if basic else input
    try:
        _in_place(add_at.named("index_put"), target, values, advanced or (...,))
    except ValueError as error:
        raise RuntimeError(
            f"index_put(): values of shape {list(values.shape)} don't fit the indices: {error}"
        ) from None
    return input


@public
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with out[indices] = values. With `accumulate` it adds them, each time that an index repeats."""
    return index_put_(made_from([*indices, values], input.clone()), indices, values, accumulate)


scatter = variant("scatter", _scatter, _copy_with, "For dim 0: out[index[i][j]][j] = src[i][j]. `src` may be a number.")
scatter_add = variant("scatter_add", _scatter_add, _copy_with, "`scatter` that adds. A repeated index adds each time.")
index_add = variant("index_add", _index_add, _copy_with, "Adds alpha * source[i] to entry index[i] along `dim`.")
index_copy = variant("index_copy", _index_copy, _copy_with, "Puts source[i] at entry index[i] along `dim`.")
index_fill = variant("index_fill", _index_fill, _copy_with, "Sets the listed entries along `dim` to `value`.")
scatter_ = variant("scatter_", _scatter, _in_place, "`scatter`, in place.")
scatter_add_ = variant("scatter_add_", _scatter_add, _in_place, "`scatter_add`, in place.")
index_add_ = variant("index_add_", _index_add, _in_place, "`index_add`, in place.")
index_copy_ = variant("index_copy_", _index_copy, _in_place, "`index_copy`, in place.")
index_fill_ = variant("index_fill_", _index_fill, _in_place, "`index_fill`, in place.")
