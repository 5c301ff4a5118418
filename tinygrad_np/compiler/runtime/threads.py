"""Runs a table of native fusions, on several threads where a fusion comes in parts.

The caller posts each part but the first in a helper's mailbox, runs the first, and then takes back any that nobody has
begun. So a helper that starts late, or never, holds nobody up. Waiting threads yield, and idle helpers soon end.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..llvm.words import INT32, Word, atomic_load, atomic_swap, compare_swap


def c_function(name: str, library: Any = ctypes.pythonapi) -> Word:
    return ctypes.cast(getattr(library, name), ctypes.c_void_p).value


MAX_THREADS = 8
_LINE = 128  # bytes; each mailbox has a cache line of its own
_PATIENCE = 2**21  # looks at an empty mailbox before a helper ends: a few milliseconds
_TAKEN = 1  # in a mailbox, which otherwise holds a job's address or 0
_start_thread = c_function("PyThread_start_new_thread")
if sys.platform == "win32":
    _yield = c_function("SwitchToThread", ctypes.windll.kernel32)
else:
    _yield = c_function("sched_yield", ctypes.CDLL(None))

# The board says whether a program has the helpers, and how many threads it may use. After it come the mailboxes, each
# with a word that says whether its helper is alive. It is never freed, as a helper may outlive the interpreter.
_board = np.zeros((MAX_THREADS, _LINE // 8), np.int64)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_board))
_BOARD: Word = _board.ctypes.data


def _forget_helpers() -> None:
    _board[1:] = _board[0, 0] = 0


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_helpers)


def limit(count: int) -> None:
    """Sets how many threads may run at once."""
    _board[0, 1] = min(count, MAX_THREADS)


def attempt(mailbox: Word) -> Word:
    job = atomic_load(mailbox)
    if job > _TAKEN and compare_swap(mailbox, job, _TAKEN):
        job[0](job + 8)
        atomic_swap(mailbox, 0)
        return True
    return False


def assist(mailbox: Word) -> Word:
    idle = 0
    while idle < _PATIENCE:
        idle += 1
        if attempt(mailbox):
            idle = 0
        elif not idle & 1023:
            _yield()
    atomic_swap(mailbox + 8, False)


def run_parts(jobs: Word, count: Word) -> Word:
    helped = count
    if helped > _BOARD[1]:
        helped = _BOARD[1]
    if not compare_swap(_BOARD, False, True):
        helped = 0
    for at in range(1, helped):
        mailbox = _BOARD + at * _LINE
        atomic_swap(mailbox, jobs[at])
        if not mailbox[1]:
            mailbox[1] = True
            _start_thread(assist, mailbox)
    for at in range(count):
        if at == 0 or not at < helped:
            jobs[at][0](jobs[at] + 8)
    for at in range(1, helped):
        attempt(_BOARD + at * _LINE)
    for at in range(1, helped):
        waited = 0
        while atomic_load(_BOARD + at * _LINE):
            waited += 1
            if not waited & 1023:
                _yield()
    if helped:
        atomic_swap(_BOARD, False)


def run_table(entry: Word) -> Word:
    """True if a check failed."""
    while entry[0]:
        if entry[0] > 1:
            run_parts(entry + 8, entry[0])
        elif entry[1][0](entry[1] + 8) & INT32:
            return True
        entry += 8 * (1 + entry[0])
    return False


RUNTIME = (attempt, assist, run_parts, run_table)


class Table:
    """For each fusion, the number of its parts and the address of a job for each: a function, and its arguments."""

    def __init__(self, fusions: Sequence[Sequence[Sequence[int]]]) -> None:
        self.jobs = np.array([word for parts in fusions for job in parts for word in job], np.int64)
        entries, address = [], self.jobs.ctypes.data
        for parts in fusions:
            entries.append(len(parts))
            for job in parts:
                entries.append(address)
                address += 8 * len(job)
        self._entries = np.array([*entries, 0], np.int64)
        self.address: int = self._entries.ctypes.data
