"""Runs the scripts in tests/distributed/ranks as real MPI jobs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
RANKS = ROOT / "tests" / "distributed" / "ranks"
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))


def runner(script, *args):
    return [sys.executable, "-m", "tinygrad_np", str(RANKS / script), *args]


def mpiexec(folder, *words, timeout=90):
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    pipe = subprocess.PIPE
    with subprocess.Popen([MPIEXEC, *words], cwd=folder, env=env, stdout=pipe, stderr=pipe, text=True) as job:
        try:
            output = job.communicate(timeout=timeout)
        finally:
            job.terminate()  # unlike a kill, this lets the launcher end its ranks
    return job.returncode, "".join(output)


def launch(folder, ranks, script, *args):
    """The exit code, and all that the job printed."""
    return mpiexec(folder, "-n", str(ranks), *runner(script, *args))
