"""The peak memory of training steps, above that of the imported library. Each figure has a process of its own."""

import argparse
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from engines import ENGINES
from large_workloads import LARGE_WORKLOADS, OTHER_LARGE_WORKLOADS
from workloads import WORKLOADS

ALL = WORKLOADS | LARGE_WORKLOADS | OTHER_LARGE_WORKLOADS
COLUMNS = ("PyTorch", "NumPy alone", "with jit", "compiled")
STEPS = 60  # enough to turn native


def peak_mebibytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def growth(engine, name):
    # Both libraries import more on first use, such as LLVM, which a step of the smallest model leaves out of the count.
    for workload in WORKLOADS["toy"], ALL[name]:
        before, step = peak_mebibytes(), ENGINES[engine](workload)
        for _ in range(STEPS):
            step()
    return peak_mebibytes() - before, before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["wide", *LARGE_WORKLOADS], help=f"of {list(ALL)}")
    names = parser.parse_args().names
    print("| MiB above import (at import) |", " | ".join(COLUMNS), "|\n|---" + "|--:" * len(COLUMNS) + "|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in names:
            found = [pool.submit(growth, engine, name).result() for engine in COLUMNS]
            print(f"| {name} |", " | ".join(f"{above:.0f} ({before:.0f})" for above, before in found), "|", flush=True)


if __name__ == "__main__":
    main()
