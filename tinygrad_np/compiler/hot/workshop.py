"""Turns chosen pieces into variants. LLVM works on another thread, and is waited for only when its time is up."""

from __future__ import annotations

import contextlib
import os
import struct
import sys
import threading
from collections.abc import Iterator
from typing import Any

from ...compat.hardware import get_num_threads
from ...core import state
from ...core.modes import QUIET
from ..runtime import threads
from ..runtime.program import compile_programs
from . import entry
from .pattern import Unsupported
from .pieces import BACKWARD, Piece
from .variant import Variant


class _Batch(threading.Thread):
    """Nearly all of its work is LLVM's, without the GIL."""

    def __init__(self, work: list[tuple[Piece, Variant]], due: float) -> None:
        super().__init__(name="tinygrad_np compiler")
        self.work, self.due = work, due
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            entry.prepare()
            compile_programs([variant.program for _, variant in self.work if not variant.address])
        except Exception as error:
            self.error = error


def _finish_batches() -> None:
    for thread in threading.enumerate():
        if isinstance(thread, _Batch):
            thread.join()


if sys.platform != "win32":
    os.register_at_fork(before=_finish_batches)  # a child would find their locks held, and their work never done


@contextlib.contextmanager
def _working_on(piece: Piece) -> Iterator[None]:
    """An error only leaves the piece to NumPy."""
    previous, state.runner = state.runner, QUIET.copy
    try:
        yield
    except Exception as error:
        piece.reason = str(error) if type(error) is Unsupported else f"compiling it failed with {error!r}"
        error.__traceback__ = None  # in Python 3.12 it forms a cycle, which holds the tensors of all the callers
    finally:
        state.runner = previous


class Workshop:
    """Its times are the program's estimated seconds. It takes one of the `spare` variants if that fits."""

    def __init__(self, spare: dict[Any, list[Variant]]) -> None:
        self.variants: dict[Any, list[Variant]] = {}  # by kernel, newest first
        self._spare = spare
        self._addresses: dict[Any, Any] = {Workshop: self.variants}  # as `entry.py` reads them; it keeps them alive
        self._traced: list[tuple[Piece, Variant]] = []
        self._batches: list[_Batch] = []
        self._free_at = 0.0

    def _begin(self, piece: Piece, kernel: Any, args: tuple[Any, ...]) -> Variant | None:
        piece.is_due, piece.attempts = False, piece.attempts + 1
        return next((each for each in self._spare.get(kernel, ()) if each.fits(args)), None)

    def _add(self, piece: Piece, kernel: Any, variant: Variant) -> None:
        piece.kernel, piece.seconds = kernel, variant.numpy_seconds
        piece.spent = -float("inf")  # until it is installed
        self._traced.append((piece, variant))

    def trace_kernel(self, piece: Piece, kernel: Any, args: tuple[Any, ...]) -> Any:
        """Returns NumPy's result."""
        if not (spare := self._begin(piece, kernel, args)):
            with _working_on(piece):
                variant, traced = Variant.of_kernel(kernel, args)
        reason, piece.reason = piece.reason, None  # if NumPy raises too, the arguments were at fault
        result = QUIET.copy().run(kernel, *args)
        piece.reason = piece.reason or reason
        if not piece.reason:
            with _working_on(piece):
                self._add(piece, kernel, spare or variant.returning(traced, result))
        return result

    def trace_backward(self, piece: Piece, args: tuple[Any, ...]) -> None:
        with _working_on(piece):
            self._add(piece, BACKWARD, self._begin(piece, BACKWARD, args) or Variant.of_backward(*args))

    def send_off(self, now: float, waits: bool) -> float:
        """Hands LLVM what has been traced, and returns how long the program will wait for that."""
        work, self._traced = self._traced, []
        seconds = sum(0.002 + variant.llvm_seconds for _, variant in work)
        if work:
            due = now if waits else max(now + 0.03, self._free_at) + seconds
            self._batches.append(_Batch(work, due))
            self._free_at = max(self._free_at, due)
            with contextlib.suppress(RuntimeError):  # no thread starts once the interpreter is ending
                self._batches[-1].start()
        return seconds * waits

    def install(self, now: float) -> bool:
        """Puts to use what is due by `now`, and says whether there is any native code."""
        while self._batches and min(each.due for each in self._batches) <= now:
            batch = self._batches[0]
            for piece, variant in batch.work:
                with _working_on(piece):
                    batch.join()
                    if batch.error:
                        raise batch.error
                    variant.link()
                    variants = self.variants[piece.kernel] = [variant, *self.variants.get(piece.kernel, ())]
                    addresses = [each.address for each in variants]
                    self._addresses[piece.kernel] = struct.pack(f"{len(addresses) + 1}q", *addresses, 0)
                    piece.is_native, piece.spent = True, 0
            del self._batches[0]  # only now, as the wait may be interrupted
        return bool(self.variants)

    def share_cores(self, with_blas: bool) -> None:
        """LLVM needs a core, and BLAS's threads hold on to theirs between products."""
        threads.limit(1 if with_blas else max(get_num_threads() - bool(self._batches), 1))

    def forget(self) -> None:
        for kernel in list(self.variants):
            del self._addresses[kernel], self.variants[kernel]

    def entries(self) -> tuple[Any, Any]:
        """`attempt` and `run`, which take a kernel and its arguments."""
        attempt, run = (entry.as_builtin(each, self._addresses) for each in (entry.attempt_natively, entry.run_kernel))
        return attempt, run
