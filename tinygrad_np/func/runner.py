"""Runs kernels under `vmap`: on the whole batch if they can take it, and otherwise sample by sample."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core import state
from ..core.arrays import add_into
from ..core.backward import BackwardPass
from ..core.differentiate import next_pass
from ..core.dispatch import Kernel
from ..core.modes import QUIET, keep_eager
from ..core.trees import leaves, tree_map
from ..random import Generator
from .batched import Batched, Level, one_by_one, read_only, top_level

_READS = np.ndarray.item, np.ndarray.tolist, np.ndarray.view
_SUMS = add_into, operator.iadd  # the backward pass goes on with what they return


class _Runner:
    def __init__(self, levels: tuple[Level, ...]) -> None:
        self.levels = levels

    def __call__(self) -> _Runner:
        return self

    def run(self, kernel: Kernel, *args: Any) -> Any:
        if args and type(args[0]) is Generator:
            return self._draw(self.levels, kernel, *args)
        if not (level := top_level(args)):
            return QUIET.copy().run(kernel, *args)
        if kernel is np.ndarray.item and args[0].dtype == bool and _library_asks():
            return bool(args[0])  # a check of ours on some values
        if kernel in _READS:
            raise RuntimeError(
                "vmap: a batched tensor has no single value, so .item(), .numpy() and data-dependent control flow are "
                "not supported. Use torch.where, or do that outside vmap."
            )
        if kernel in _SUMS:
            args = self._with_levels_of(args[1:], args[0]), *args[1:]
        # First the arrays that the samples share stay as they are. Then they are batches too, for `like=` and `+=`.
        for shared in read_only, lambda each: Batched(level.batch_of(each), level, each):
            given = tree_map(functools.partial(_if_shared, level, shared), args)
            with contextlib.suppress(Exception):  # the loop raises it again if the arguments are at fault
                return QUIET.copy().run(kernel, *given)
        try:
            return one_by_one(level, functools.partial(self.run, kernel), args, {})
        except ValueError as error:
            if "read-only" not in str(error):
                raise
        raise RuntimeError(
            "vmap: can't write batched values in place to a tensor that is not batched. Use the out-of-place op, or "
            "make that tensor from a batched one, as with zeros_like. Batch norm needs track_running_stats=False."
        )

    def _with_levels_of(self, others: Any, x: Any) -> Any:
        for other in leaves(others):
            if type(other) is Batched and _levels(other) - _levels(x):
                x = x + np.zeros((), x.dtype, like=other)
        return x

    def _draw(self, levels: tuple[Level, ...], kernel: Kernel, generator: Generator, *args: Any) -> Any:
        if not levels:
            return QUIET.copy().run(kernel, generator, *args)
        level, draw = levels[-1], functools.partial(self._draw, levels[:-1], kernel, generator)
        if level.randomness == "error":
            raise RuntimeError("vmap: called random operation while in randomness error mode: pass randomness=")
        if level.randomness == "different" and not any(getattr(each, "ndim", 0) or level.holds(each) for each in args):
            at = list(map(type, args)).index(tuple)  # of the shape
            return Batched(draw(*args[:at], (level.size, *args[at]), *args[at + 1 :]), level)
        if level.randomness == "different":
            return one_by_one(level, draw, args, {})
        if any(map(level.holds, leaves(args))):
            raise RuntimeError('vmap: a draw with batched parameters needs randomness="different"')
        return draw(*args)


def _library_asks() -> bool:
    """Whether the code that wants a tensor's truth is ours."""
    frame: Any = sys._getframe(2)
    while frame.f_code.co_name in ("item", "__bool__"):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith(f"{__name__.partition('.')[0]}.")


def _levels(x: Any) -> set[Level]:
    return {x.level} | _levels(x.batch) if type(x) is Batched else set()


def _if_shared(level: Level, convert: Kernel, x: Any) -> Any:
    return convert(x) if isinstance(x, np.ndarray) and not level.holds(x) else x


class _NoAccumulating(BackwardPass):
    def store(self, *args: Any) -> None:
        raise RuntimeError("backward() can't be called inside vmap: use func.grad or func.vjp")


def _stay_eager(*_: Any) -> None:
    """While there is a listener, compiled functions run eagerly."""


@contextlib.contextmanager
def running(level: Level) -> Iterator[None]:
    keep_eager("vmap")
    before = state.runner, state.listeners, next_pass.kind
    levels = (*getattr(state.runner, "levels", ()), level)
    state.runner, state.listeners, next_pass.kind = _Runner(levels), (*state.listeners, _stay_eager), _NoAccumulating
    level.depth = len(levels)
    try:
        yield
    finally:
        level.depth, (state.runner, state.listeners, next_pass.kind) = 0, before
