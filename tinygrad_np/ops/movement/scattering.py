"""Writing to, or adding into, the places that an index tensor lists."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...core import Op, apply, is_tensor, run, state
from ...core.accumulate import add_at
from ...core.arrays import add_into
from ..arguments import axis, operand, public, require_same_dtype
from ..inplace import assign, fitted, is_recorded, put, update
from .indexing import Key, as_vector, check_indices, key_along

if TYPE_CHECKING:
    from ..._tensor import Tensor

__all__ = ["index_add", "index_copy", "index_fill", "scatter", "scatter_add"]

Write = tuple[Op, Any, Key]  # an op made from `put` or `add_at`, the values, and where they go


def _copy_with(x: Tensor, write: Write) -> Tensor:
    op, values, key = write
    result = apply(op, as_vector(x), values, *key)
    return result if x._array.ndim else result.reshape(())


def _in_place(x: Tensor, write: Write) -> Tensor:
    op, values, key = write
    if is_recorded(x, values) or state.listeners:
        return update(x, lambda old, _: _copy_with(old, write), values)
    arrays = [each._array if is_tensor(each) else each for each in (as_vector(x), values, *key)]
    run(add_into if op.forward is add_at.forward else assign, *arrays)  # costs the part written, not the whole
    x._version_counter[0] += 1
    return x


def _scattered(op: Op, x: Tensor, dim: int, index: Tensor, src: Any) -> Write:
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
    return op, fitted(x, src if sizes == available else src[tuple(map(slice, sizes))]), key_along(dim, picks)


def _scatter(x: Tensor, dim: int, index: Tensor, src: Any, value: Any, reduce: str | None) -> Write:
    if reduce not in (None, "add"):
        raise (NotImplementedError if reduce == "multiply" else RuntimeError)(f"scatter() has no reduce={reduce!r}")
    src = value if src is None else src
    if reduce and not is_tensor(src):
        src = x.new_full(index.shape, src)
    op = (add_at if reduce else put).named("scatter", "ScatterBackward0" if is_tensor(src) else "ScatterBackward1")
    return _scattered(op, x, dim, index, src)


@public
def scatter(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: float | None = None, reduce: str | None = None
) -> Tensor:
    """The reverse of `gather`. For dim 0: out[index[i][j]][j] = src[i][j], where `src` may be a number."""
    return _copy_with(input, _scatter(input, dim, index, src, value, reduce))


@public
def scatter_(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: float | None = None, reduce: str | None = None
) -> Tensor:
    """`scatter`, in place."""
    return _in_place(input, _scatter(input, dim, index, src, value, reduce))


@public
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Like `scatter`, but adds. An index that repeats counts each time."""
    return _copy_with(input, _scattered(add_at.named("scatter_add"), input, dim, index, src))


@public
def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter_add`, in place."""
    return _in_place(input, _scattered(add_at.named("scatter_add"), input, dim, index, src))


def _entries(op: Op, x: Tensor, dim: int, index: Tensor, source: Any) -> Write:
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
    return op, source, (*(slice(None),) * dim, index)


def _added(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float) -> Write:
    return _entries(add_at, x, dim, index, source if alpha == 1 else source * fitted(source, alpha))


@public
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """Adds alpha * source[i] to entry index[i] along `dim`."""
    return _copy_with(input, _added(input, dim, index, source, alpha))


@public
def index_add_(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """`index_add`, in place."""
    return _in_place(input, _added(input, dim, index, source, alpha))


@public
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Puts source[i] at entry index[i] along `dim`."""
    return _copy_with(input, _entries(put.named("index_copy"), input, dim, index, source))


@public
def index_copy_(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`index_copy`, in place."""
    return _in_place(input, _entries(put.named("index_copy"), input, dim, index, source))


@public
def index_fill(input: Tensor, dim: int, index: Tensor, value: float) -> Tensor:
    """Sets the listed entries along `dim` to `value`."""
    return _copy_with(input, _entries(put.named("index_fill"), input, dim, index, value))


@public
def index_fill_(input: Tensor, dim: int, index: Tensor, value: float) -> Tensor:
    """`index_fill`, in place."""
    return _in_place(input, _entries(put.named("index_fill"), input, dim, index, value))
