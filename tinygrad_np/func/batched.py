"""A stand-in for one array that holds a whole batch of them. Kernels run on it as they are."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.dispatch import HELD_TYPES
from ..core.trees import leaves, tree_map, with_leaves

# By the name of a NumPy call: rule(level, function, *args, **kwargs) gives the whole batch, or NotImplemented.
RULES: dict[str, Callable[..., Any]] = {}


@dataclass(eq=False)
class Level:
    """One call of `vmap`."""

    size: int
    randomness: str
    depth: int = 0  # among the levels that are running, from 1

    def holds(self, x: Any) -> bool:
        return type(x) is Batched and x.level is self

    def batch_of(self, x: Any) -> Any:
        """`x` with this level's dim in front. If it is the same for all samples, that is a read-only view."""
        if self.holds(x):
            return x.batch
        x = x if isinstance(x, np.ndarray) else np.asarray(x)
        return np.broadcast_to(x, (self.size, *x.shape))


def top_level(tree: Iterable[Any]) -> Level | None:
    """The innermost level of the arrays in `tree`."""
    top, items = None, list(tree)
    for item in items:  # which grows
        if type(item) is Batched:
            if not item.level.depth:
                raise RuntimeError("a batched tensor has escaped from vmap: return it, and don't store it")
            top = item.level if top is None or item.level.depth > top.depth else top
        elif type(item) in (tuple, list):
            items += item
    return top


def _memory(x: Any) -> Any:
    """The ndarray with the dims of all levels."""
    return _memory(x.batch) if type(x) is Batched else x


def read_only(x: Any) -> Any:
    if type(x) is Batched:
        return Batched(read_only(x.batch), x.level, x)
    if type(x) is np.ndarray:
        x = x.view()
        x.flags.writeable = False
    return x


def one_by_one(level: Level, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """What a rule would give, from a call for each sample. What the samples share must not be written to."""

    def call(at: int) -> Any:
        own = tree_map(lambda each: each.batch[at, ...] if level.holds(each) else read_only(each), (args, kwargs))
        return function(*own[0], **own[1])

    def stacked(*parts: Any) -> Any:
        if not isinstance(parts[0], np.ndarray | np.generic):
            if any(each != parts[0] for each in parts):
                raise RuntimeError("vmap: the samples' values lead different ways, which is not supported")
            return parts[0]
        if any(each.shape != parts[0].shape for each in parts):
            raise RuntimeError("vmap: an op whose result's shape depends on values, such as nonzero, is not supported")
        whole, sources = np.stack(parts), (_memory(each) for each in leaves(args) if level.holds(each))
        is_view = any(np.may_share_memory(_memory(parts[0]), each) for each in sources)
        return Batched(read_only(whole) if is_view else whole, level)  # a write to this copy would be lost

    results = list(map(call, range(level.size)))
    return with_leaves(results[0], map(stacked, *map(leaves, results)))


def _dispatch(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    level: Any = top_level((*args, *kwargs.values()))
    batch = RULES[name](level, function, *args, **kwargs) if name in RULES else NotImplemented
    if batch is NotImplemented:
        return one_by_one(level, function, args, kwargs)
    if "out" in kwargs or batch is None:
        return kwargs.get("out")
    if isinstance(batch, tuple):
        return tree_map(lambda each: Batched(each, level), batch)
    is_view = _memory(batch).base is not None and level.holds(first := args[0]) and _owner(batch) is _owner(first)
    return Batched(batch, level, (first if first.base is None else first.base) if is_view else None)


def _owner(x: Any) -> Any:
    memory = _memory(x)
    return memory if memory.base is None else memory.base


def _method(name: str) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


class Batched(np.lib.mixins.NDArrayOperatorsMixin):
    """It has the shape of one sample. `batch` has a dim more, in front, and is itself Batched under a nested `vmap`."""

    __slots__ = ("batch", "level", "base", "shape", "ndim", "dtype")
    __class__ = property(lambda self: np.ndarray)  # for isinstance() in kernels

    def __init__(self, batch: Any, level: Level, base: Any = None) -> None:
        self.batch, self.level, self.base = batch, level, base
        self.shape, self.ndim, self.dtype = batch.shape[1:], batch.ndim - 1, batch.dtype

    def __getattr__(self, name: str) -> Any:
        if name in ("size", "itemsize", "nbytes", "strides", "flags"):
            memory = _memory(self)
            return getattr(memory[(0,) * (memory.ndim - self.ndim) + (...,)], name)
        if name in ("T", "mT"):
            return self.transpose() if name == "T" else self.swapaxes(-1, -2)
        if name.startswith("__") or not callable(getattr(np.ndarray, name)):
            raise AttributeError(name)
        return lambda *args, **kwargs: _dispatch(name, _method(name), self, *args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        if method != "__call__":
            return _dispatch(method, getattr(ufunc, method), *inputs, **kwargs)
        return _dispatch(ufunc.__name__ if ufunc.signature else "ufunc", ufunc, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.empty, np.zeros, np.ones, np.full):  # with `like=self`
            shape = self.level.size, *np.broadcast_shapes(args[0])
            return Batched(function(shape, *args[1:], **kwargs, like=self.batch), self.level)
        return _dispatch(function.__name__, function, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return _dispatch("getitem", operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _dispatch("setitem", operator.setitem, self, key, value)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        """A branch in a kernel, such as a range check, is fine if all samples take it alike."""
        if self.size != 1 or (truth := bool(_memory(self).any())) != _memory(self).all():
            raise RuntimeError("vmap: some samples pass a check on their values, and some fail it")
        return truth

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a batch can't become one array")

    def __repr__(self) -> str:
        return f"Batched({self.batch!r})"


HELD_TYPES.add(Batched)
