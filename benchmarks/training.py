"""Times a training step on each engine. Every engine has a process of its own, and they take turns."""

import argparse
import functools
import math
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean, median

import numpy as np
import threadpoolctl
from engines import ENGINES, one_row, tiny_ops
from large_workloads import LARGE_WORKLOADS, OTHER_LARGE_WORKLOADS, OTHER_LAYERS
from workloads import OTHER_WORKLOADS, WORKLOADS

ALL = WORKLOADS | LARGE_WORKLOADS | OTHER_WORKLOADS | OTHER_LARGE_WORKLOADS | OTHER_LAYERS
GROUPS = {
    "mlps": WORKLOADS,
    "large": LARGE_WORKLOADS,
    "other-mlps": OTHER_WORKLOADS,
    "other-large": OTHER_LARGE_WORKLOADS,
    "other-layers": OTHER_LAYERS,
}
PEERS = ("PyTorch", "PyTorch, fused", "jax.jit")
CHAIN_LENGTH = 300
WARM_UP = 4  # seconds for an ordinary loop to turn native
COOL_DOWN = 0.15  # seconds for the last engine's BLAS threads to stop spinning


def median_seconds(step, duration=0.15):
    for _ in range(4):
        step()
    times, end = [], time.perf_counter() + duration
    while (start := time.perf_counter()) < end or len(times) < 5:
        step()
        times.append(time.perf_counter() - start)
    return median(times)


@functools.lru_cache(maxsize=1)
def built_step(engine, name):
    if name == "one row":
        return one_row(engine, ALL["deep32"])
    step = tiny_ops(engine, CHAIN_LENGTH) if name == "chain" else ENGINES[engine](ALL[name])
    if engine == "with jit":
        median_seconds(step, WARM_UP)
    return step


def take_turn(engine, name):
    step = built_step(engine, name)
    return median_seconds(step) if step else math.nan


def first_losses(engine, name):
    step = ENGINES[engine](ALL[name].without_dropout())  # each engine draws its own masks
    return [step() for _ in range(6)] if step else []


def seconds_to_start(engine):
    step, start = ENGINES[engine](ALL["deep32"]), time.perf_counter()
    for _ in range(4):
        step()
    return round(time.perf_counter() - start, 2)


class Race:
    def __init__(self, rounds):
        self.rounds = rounds
        self.workers = {engine: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for engine in ENGINES}

    def ask(self, function, engine, *args):
        return self.workers[engine].submit(function, engine, *args).result()

    def microseconds(self, name, engines=ENGINES):
        turns = {engine: [] for engine in engines}
        for _ in range(self.rounds):
            for engine in engines:
                time.sleep(COOL_DOWN)
                turns[engine].append(self.ask(take_turn, engine, name))
        return {engine: median(seconds) * 1e6 for engine, seconds in turns.items()}

    def check_same_losses(self, name):
        losses = {engine: self.ask(first_losses, engine, name) for engine in ENGINES if engine != "products alone"}
        for found in losses.values():
            assert all(math.isclose(a, b, rel_tol=5e-3) for a, b in zip(found, losses["PyTorch"])), (name, losses)

    def table(self, names):
        print("\n| µs a step |", " | ".join(ENGINES), "| with jit over PyTorch | compiled over fastest peer |")
        print("|---" + "|--:" * (len(ENGINES) + 2) + "|")
        ratios = []
        for name in names:
            self.check_same_losses(name)
            times = self.microseconds(name)
            ratios.append(
                (times["PyTorch"] / times["with jit"], np.nanmin([times[peer] for peer in PEERS]) / times["compiled"])
            )
            cells = ["" if math.isnan(each) else f"{each:,.{each < 100:d}f}" for each in times.values()]
            print(f"| {name} |", " | ".join(cells + [f"{ratio:.2f}" for ratio in ratios[-1]]), "|", flush=True)
        means = [f"{geometric_mean(column):.2f}" for column in zip(*ratios)]
        print("| geometric mean |" + " |" * len(ENGINES), " | ".join(means), "|")

    def small_things(self):
        chain = self.microseconds("chain", ["PyTorch", "NumPy alone", "with jit"])
        print("\nµs for a tiny op, forward and backward:", {key: round(chain[key] / CHAIN_LENGTH, 2) for key in chain})
        row = self.microseconds("one row", ["PyTorch", "NumPy alone", "compiled"])
        print("µs for one row through the deep network:", {key: round(row[key], 1) for key in row})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["mlps", "small", "large"], help=f"of {[*GROUPS, 'small', *ALL]}")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    blas = next(pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas")
    print(f"NumPy {np.__version__}, {blas['internal_api']} {blas.get('architecture')}, {blas['num_threads']} threads")
    race = Race(args.rounds)
    print(
        "Seconds for the first four steps of deep32:",
        {e: race.ask(seconds_to_start, e) for e in ("jax.jit", "compiled")},
    )
    for name in args.names:
        race.small_things() if name == "small" else race.table(GROUPS.get(name, [name]))


if __name__ == "__main__":
    main()
