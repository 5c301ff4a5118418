"""Times whole programs beside PyTorch, warm-up included. Each run has a new process, and the median counts."""

import argparse
import importlib
import math
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean, median

from program_cases import PROGRAMS

ENGINES = ("PyTorch", "NumPy alone", "with jit")


def run(engine, name):
    """The seconds, without imports, and the last loss."""
    torch = importlib.import_module("torch" if engine == "PyTorch" else "tinygrad_np")
    if engine == "NumPy alone":
        torch.compiler.auto_native(False)
    torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0).step()  # PyTorch imports much at its first optimizer
    torch.manual_seed(0)
    start = time.perf_counter()
    loss = PROGRAMS[name](torch, torch.nn, torch.nn.functional)
    return time.perf_counter() - start, loss


def run_apart(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(function, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROGRAMS), help=f"of {list(PROGRAMS)}")
    parser.add_argument("--rounds", type=int, default=3)
    args, speed_ups = parser.parse_args(), []
    print("| seconds |", " | ".join(ENGINES), "| speed-up, NumPy alone | speed-up with jit |\n|---" + "|--:" * 5 + "|")
    for name in args.names:
        rounds = [[run_apart(run, engine, name) for engine in ENGINES] for _ in range(args.rounds)]
        assert all(math.isclose(loss, rounds[0][0][1], rel_tol=0.05) for _, loss in rounds[0]), (name, rounds[0])
        theirs, *ours = (median(seconds for seconds, _ in runs) for runs in zip(*rounds))
        speed_ups.append([theirs / each for each in ours])
        print(f"| {name} |", " | ".join(f"{each:.2f}" for each in (theirs, *ours, *speed_ups[-1])), "|", flush=True)
    print("| geometric mean | | | |", " | ".join(f"{geometric_mean(each):.2f}" for each in zip(*speed_ups)), "|")


if __name__ == "__main__":
    main()
