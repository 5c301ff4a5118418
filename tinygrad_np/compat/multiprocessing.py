"""`torch.multiprocessing`: Python's own module. A tensor that is sent to another process is copied, not shared."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from multiprocessing import *  # noqa: F403
from multiprocessing.connection import wait
from typing import Any

from ..ops.arguments import refuse
from .launchers import launched_as


class ProcessExitedException(Exception):
    """A process that `spawn` started has failed."""


def set_sharing_strategy(new_strategy: str) -> None:
    """Has no effect: no memory is shared."""


def spawn(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Calls `fn(rank, *args)` in each of `nprocs` processes, and waits. When one fails, the others are ended.

    Where an MPI launcher has started that many on this host already, each of them makes its own call.
    """
    refuse("spawn", join=not join)
    if nprocs > 1 and (place := launched_as()).get("LOCAL_WORLD_SIZE") == str(nprocs):
        fn(int(place["LOCAL_RANK"]), *args)
        return
    context: Any = multiprocessing.get_context(start_method)
    running = {}
    try:
        for rank in range(nprocs):
            process = context.Process(target=fn, args=(rank, *args), daemon=daemon)
            process.start()
            running[process.sentinel] = rank, process
        while running:
            rank, process = running.pop(wait(list(running))[0])
            process.join()
            if process.exitcode:
                raise ProcessExitedException(f"process {rank} terminated with exit code {process.exitcode}")
    finally:
        for _, process in running.values():
            process.terminate()
            process.join()
