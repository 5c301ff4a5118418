"""What an MPI launcher says about this process, under the names that torchrun would give it."""

from __future__ import annotations

import os

from ..core.devices import GPUs

_NAMES = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),  # MPICH
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),  # last: it hosts the others
)


def _tasks_on_this_node(counts: str) -> str:
    """Slurm lists them for all nodes, as in "2(x3),1"."""
    runs = (each.rstrip(")").partition("(x") for each in counts.split(","))
    return [count for count, _, times in runs for _ in range(int(times or 1))][int(os.environ.get("SLURM_NODEID", 0))]


def launched_as() -> dict[str, str]:
    """This process's place in its job. Empty if no launcher started it."""
    for names in _LAUNCHERS:
        if all(name in os.environ for name in names):
            *place, local_size = (os.environ[name] for name in names)
            return dict(zip(_NAMES, [*place, local_size if local_size.isdigit() else _tasks_on_this_node(local_size)]))
    return {}


def adopt_launcher() -> None:
    """Gives a rank what a script for torchrun expects: its variables, and a device of its own."""
    if place := launched_as():
        os.environ.update(place)
        os.environ.setdefault("MASTER_ADDR", "localhost")  # scripts read these two, and MPI needs neither
        os.environ.setdefault("MASTER_PORT", "29500")
        GPUs.mean_cpu = True
