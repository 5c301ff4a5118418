"""The process group. There is one, of all the ranks that the launcher started."""

from __future__ import annotations

import importlib.util
import os
from datetime import timedelta
from typing import Any

from ..compat.launchers import adopt_launcher
from ..core.devices import require_cpu
from ..ops.arguments import refuse
from .job import current, is_initialized, started


class _Groups:
    @property
    def WORLD(self) -> Any:
        return current() if is_initialized() else None


group = _Groups()


class Backend:
    """The names of backends. Each means MPI."""

    GLOO, MPI, NCCL = "gloo", "mpi", "nccl"


def is_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def is_nccl_available() -> bool:
    """False, as there is no GPU."""
    return False


is_gloo_available = is_mpi_available = is_available


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Joins the other ranks over MPI, whatever `backend` and `init_method` say. With no launcher, there is one rank."""
    refuse("init_process_group", store=store, pg_options=pg_options)
    if is_initialized():
        raise ValueError("trying to initialize the default process group twice!")
    if not isinstance(timeout, timedelta | None):
        raise TypeError(f"Expected timeout argument to be of type datetime.timedelta, got {timeout!r}")
    adopt_launcher()
    require_cpu(device_id)
    job = started()
    size = int(os.environ.get("WORLD_SIZE", job.size)) if world_size == -1 else world_size
    if size != job.size:
        raise RuntimeError(
            f"the job should have {size} ranks, but MPI has started {job.size}. "
            f"Run `mpiexec -n {size} python -m tinygrad_np script.py`, with the launcher of the MPI that mpi4py loads: "
            + job.mpi.Get_library_version().splitlines()[0]
        )
    if rank not in (-1, job.rank):
        raise RuntimeError(f"rank={rank} was given to the process that the launcher made rank {job.rank}")
    job.backend, job.timeout = backend or "mpi", (timeout or timedelta(minutes=30)).total_seconds()


def destroy_process_group(group: Any = None) -> None:
    """Leaves the group. MPI itself ends with the process, so the group can be started again."""
    current(group).backend = None


def get_rank(group: Any = None) -> int:
    """This process's number, from 0."""
    return current(group).rank


def get_world_size(group: Any = None) -> int:
    """The number of ranks."""
    return current(group).size


def get_backend(group: Any = None) -> str:
    """The name that `init_process_group` was given."""
    return str(current(group).backend)
