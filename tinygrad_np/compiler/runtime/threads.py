"""Runs a stretch of native fusions, on several threads where fusions come in parts.

Each thread follows a table of calls. It tries its own part of a fusion and then the others', and waits until all are
done. So a helper that starts late, or never, holds nobody up.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

Entry = list[int]  # the address of a function, and its arguments

# Runs the entries of a table, each being a function, the entry's length and the function's arguments.
DRIVER = """(ptr %first, ptr %end) nounwind {
start:
  br label %next
next:
  %entry = phi ptr [%first, %start], [%following, %succeeded]
  %kernel = load ptr, ptr %entry
  %length.slot = getelementptr ptr, ptr %entry, i64 1
  %length = load i64, ptr %length.slot
  %args = getelementptr ptr, ptr %entry, i64 2
  %status = call i32 %kernel(ptr %args)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %stop, label %succeeded
succeeded:
  %following = getelementptr ptr, ptr %entry, i64 %length
  %done = icmp eq ptr %following, %end
  br i1 %done, label %stop, label %next
stop:
  ret i32 %status
}"""
FREE, TAKEN, DONE, STOPPED = range(4)  # the states of a flag
# Takes a flag, a function and its arguments. Calls the function, unless another thread has taken the flag.
ATTEMPT = f"""(ptr %args) nounwind {{
  %flag = load ptr, ptr %args
  %exchange = cmpxchg ptr %flag, i32 {FREE}, i32 {TAKEN} acquire monotonic
  %won = extractvalue {{i32, i1}} %exchange, 1
  br i1 %won, label %run, label %end
run:
  %kernel.slot = getelementptr ptr, ptr %args, i64 1
  %kernel = load ptr, ptr %kernel.slot
  %own = getelementptr ptr, ptr %args, i64 2
  call i32 %kernel(ptr %own)
  store atomic i32 {DONE}, ptr %flag release, align 4
  br label %end
end:
  ret i32 0
}}"""
SIGNAL = f"""(ptr %args) nounwind {{
  %flag = load ptr, ptr %args
  store atomic i32 {DONE}, ptr %flag release, align 4
  ret i32 0
}}"""
WAIT = f"""(ptr %args) nounwind {{
  %flag = load ptr, ptr %args
  br label %spin
spin:
  %state = load atomic i32, ptr %flag acquire, align 4
  %status = sub i32 %state, {DONE}
  %waiting = icmp slt i32 %status, 0
  br i1 %waiting, label %spin, label %end
end:
  ret i32 %status
}}"""
RUNTIME = (DRIVER, ATTEMPT, SIGNAL, WAIT)
MAX_THREADS = 8
_Driver = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(MAX_THREADS - 1, "tinygrad_np")


def _runner(driver: int, entries: list[Entry]) -> Callable[[], Any]:
    table = np.array([word for function, *args in entries for word in (function, 2 + len(args), *args)], np.uintp)
    return functools.partial(
        _Driver(driver), table.ctypes.data_as(ctypes.c_void_p), ctypes.c_void_p(table.ctypes.data + table.nbytes)
    )


def stage(fusions: list[list[Entry]], driver: int, attempt: int, signal: int, wait: int) -> Callable[[], Any]:
    """A function that runs the fusions, each given as its parts, and is true if one of them failed."""
    threads = max(map(len, fusions))
    if threads == 1:
        return _runner(driver, [entry for (entry,) in fusions])
    flags = np.zeros((sum(map(len, fusions)), 32), np.int32)  # each in a cache line of its own
    addresses = (row.ctypes.data for row in flags)
    tables: list[list[Entry]] = [[] for _ in range(threads)]
    for before, parts in zip([[], *fusions], fusions):
        if len(parts) == 1:
            tables[0] += parts
            continue
        if len(before) == 1:  # the helpers wait for what the first thread did alone
            ready = next(addresses)
            for thread, table in enumerate(tables):
                table.append([wait if thread else signal, ready])
        attempts = [[attempt, next(addresses), *entry] for entry in parts]
        for thread, table in enumerate(tables):
            table += attempts[thread:] + attempts[:thread] + [[wait, flag] for _, flag, *_ in attempts]
    own, *others = (_runner(driver, table) for table in tables)

    def run() -> Any:
        flags[:, 0] = FREE
        helpers: list[Future[Any]] = []
        try:
            with contextlib.suppress(RuntimeError):  # once the main thread has ended, no helper starts
                helpers += map(_helpers(os.getpid()).submit, others)
            return own()
        finally:
            flags[:, 0] = STOPPED
            for helper in helpers:
                helper.cancel() or helper.result()

    return run
