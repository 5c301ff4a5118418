"""This process's part in an MPI job.

A collective that some rank never joins would wait for ever. So the ranks first meet and compare what they are about
to do, and a process that ends comes to a last meeting to say so.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import math
import os
import sys
import time
import zlib
from typing import Any

import numpy as np

from ..compat.extras import require
from ..compat.hardware import get_num_threads, set_num_threads, usable_cores
from ..core.modes import keep_eager

_ENDED = "has ended"
_WIDTH = 120  # bytes in which a rank says what it is about to do
_EAGER_SECONDS = 0.05  # a longer wait sleeps, and leaves the core to others
_give_way = getattr(os, "sched_yield", lambda: None)


class DistError(RuntimeError):
    """The ranks are out of step: one has ended, is late, or has called another collective."""


class Job:
    def __init__(self) -> None:
        self.mpi: Any = require("mpi4py.MPI")
        self.world = self.mpi.COMM_WORLD.Dup()  # apart from any messages of the script's own
        self.rank: int = self.world.rank
        self.size: int = self.world.size
        self.backend: str | None = None  # None while there is no process group
        self.timeout = math.inf
        self._unfinished: Any = None  # a meeting that this rank has walked out of, with its memory
        if self.size > 1:
            self._share_cores()
            self._report, sys.excepthook = sys.excepthook, self._fail
            atexit.register(self._leave, os.getpid())

    def _share_cores(self) -> None:
        host, cores = self.mpi.Get_processor_name(), usable_cores()
        rivals = sum(at == host and bool(cores & theirs) for at, theirs in self.world.allgather((host, cores)))
        set_num_threads(min(get_num_threads(), max(len(cores) // rivals, 1)))

    def meet(self, purpose: str) -> Any:
        """Returns the communicator, once every rank has come for the same purpose."""
        keep_eager("torch.distributed")
        mine, text = f"calls {purpose}".encode(), _WIDTH - 16
        mine = mine if len(mine) <= _WIDTH else b"%s... #%x" % (mine[:text], zlib.crc32(mine))
        for rank, theirs in enumerate(self._exchange(mine, self.timeout)):
            if theirs != mine:
                raise DistError(
                    f"rank {self.rank} {mine.decode()}, but rank {rank} {theirs.decode()}. "
                    "Every rank must make the same collective calls, and so take the same number of steps."
                )
        return self.world

    def _exchange(self, mine: bytes, timeout: float) -> list[bytes]:
        if self._unfinished:
            raise DistError(f"rank {self.rank} gave up an earlier collective, so the job can't go on")
        said = np.full(self.size, mine, f"S{_WIDTH}")
        request, start = self.world.Iallgather(self.mpi.IN_PLACE, said.view(np.uint8)), time.monotonic()
        self._unfinished = request, said
        while not request.Test():  # MPI's own wait would hold the core, and be deaf to Ctrl-C
            waited = time.monotonic() - start
            if waited > timeout:
                raise DistError(f"rank {self.rank} {mine.decode()}, and has waited over {timeout:g} s for the others")
            _give_way() if waited < _EAGER_SECONDS else time.sleep(0.001)
        self._unfinished = None
        return list(said.tolist())

    def _fail(self, *error: Any) -> None:
        try:
            self._report(*error)
        finally:
            self._abort()

    def _abort(self) -> None:
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()
        time.sleep(0.2)  # the launcher drops output that it hasn't passed on yet
        self.mpi.COMM_WORLD.Abort(1)

    def _leave(self, pid: int) -> None:
        if pid != os.getpid() or self.mpi.Is_finalized():  # a forked child is no rank
            return
        if self._unfinished:
            self._abort()
        while set(self._exchange(_ENDED.encode(), math.inf)) != {_ENDED.encode()}:
            pass


started = functools.cache(Job)  # MPI starts only once in a process


def is_initialized() -> bool:
    """Whether this process is between `init_process_group` and `destroy_process_group`."""
    return bool(started.cache_info().currsize) and started().backend is not None


def current(group: Any = None) -> Job:
    if not is_initialized():
        raise ValueError("Default process group has not been initialized, please make sure to call init_process_group.")
    if group is not None and group is not started():
        raise NotImplementedError("the only process group is that of all ranks; pass group=None")
    return started()
