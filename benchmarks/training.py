"""Times a training step of each workload on each engine: python benchmarks/training.py [WORKLOAD ...]

Every engine has a process of its own. They take turns, so that drift in the machine's speed reaches all alike.
"""

import argparse
import functools
import math
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean, median

import numpy as np
import threadpoolctl
from engines import ENGINES, tiny_ops
from workloads import WORKLOADS

CHAIN_LENGTH = 300
COOL_DOWN = 0.15  # seconds for the last engine's BLAS threads to stop spinning


def median_seconds(step, duration):
    for _ in range(4):
        step()
    times, end = [], time.perf_counter() + duration
    while (start := time.perf_counter()) < end or len(times) < 5:
        step()
        times.append(time.perf_counter() - start)
    return median(times)


@functools.cache
def built_step(engine, name):
    if name == "chain":
        return tiny_ops("torch" if engine == "PyTorch" else "tinygrad_np", CHAIN_LENGTH)
    return ENGINES[engine](WORKLOADS[name])


def take_turn(engine, name, duration):
    return median_seconds(built_step(engine, name), duration)


def first_losses(engine, name):
    step = ENGINES[engine](WORKLOADS[name].without_dropout())  # each engine draws its own masks
    return [step() for _ in range(5)]


def microseconds(workers, name, rounds):
    turns = {engine: [] for engine in workers}
    for _ in range(rounds):
        for engine, worker in workers.items():
            time.sleep(COOL_DOWN)
            turns[engine].append(worker.submit(take_turn, engine, name, 0.2).result())
    return {engine: median(seconds) * 1e6 for engine, seconds in turns.items()}


def check_same_losses(workers, name):
    losses = {engine: worker.submit(first_losses, engine, name).result() for engine, worker in workers.items()}
    for engine, found in losses.items():
        assert all(math.isclose(a, b, rel_tol=5e-3) for a, b in zip(found, losses["PyTorch"])), (name, engine, losses)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    blas = next(pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas")
    print(f"NumPy {np.__version__}, {blas['internal_api']} {blas.get('architecture')}, {blas['num_threads']} threads\n")

    workers = {engine: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for engine in ENGINES}
    print("| µs a step |", " | ".join(workers), "| eager over PyTorch |\n" + "|---" * (len(workers) + 2) + "|")
    ratios = []
    for name in args.workloads:
        check_same_losses(workers, name)
        times = microseconds(workers, name, args.rounds)
        ratios.append(times["PyTorch"] / times["eager"])
        print(f"| {name} |", " | ".join(f"{each:,.0f}" for each in times.values()), f"| {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean: {geometric_mean(ratios):.2f}")
    chain = microseconds({engine: workers[engine] for engine in ("PyTorch", "eager")}, "chain", args.rounds)
    print(
        "µs for a tiny op, forward and backward:",
        {engine: round(each / CHAIN_LENGTH, 2) for engine, each in chain.items()},
    )


if __name__ == "__main__":
    main()
