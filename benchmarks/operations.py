"""Times each op, layer, loss and optimizer, the DataLoader and gradcheck, beside PyTorch, worst ratio first.

    python benchmarks/operations.py [PATTERN ...] [--sizes tiny medium large] [--over RATIO]

A pattern is a regular expression that picks cases by their text. Each library has a process of its own.
Ours runs on NumPy alone, since a case is timed too briefly to turn native.
"""

import argparse
import functools
import importlib
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean, median

import numpy as np
from operation_cases import CASES, SIZES, inputs

LIBRARIES = ("tinygrad_np", "torch")
TURN = 40  # cases in a turn; the libraries alternate, so that drift in the machine's speed reaches both
COOL_DOWN = 0.15  # seconds for the other library's threads to stop spinning


def assign(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def stepper(optimizer_class, *tensors):
    params = [tensor.detach().clone().requires_grad_() for tensor in tensors]
    for param, tensor in zip(params, tensors):
        param.grad = tensor.detach().clone()
    return functools.partial(optimizer_class(params, lr=1e-3).step, lambda: 1.0)


class Rows:
    """A dataset that gives one row at a time."""

    def __init__(self, x, labels):
        self.x, self.labels = x, labels

    def __len__(self):
        return len(self.x)

    def __getitem__(self, at):
        return self.x[at], self.labels[at]


@functools.lru_cache(maxsize=2)
def namespace(library, size, requires_grad):
    torch, names = importlib.import_module(library), inputs(size)
    names |= {"array": names["x"], "numbers": names["x"][:128].tolist()}
    for name, value in names.items():
        if isinstance(value, np.ndarray) and name != "array":
            tracked = requires_grad and value.dtype.kind == "f" and name not in ("target", "edges")
            names[name] = torch.tensor(value, requires_grad=tracked)

    def epoch(dataset):
        loader = torch.utils.data.DataLoader(dataset, batch_size=32, shuffle=True)
        return lambda: sum(1 for _ in loader)

    def checker(function, x):
        return functools.partial(torch.autograd.gradcheck, function, x[:16, :16].detach().double().requires_grad_())

    modules = {"nn": torch.nn, "F": torch.nn.functional, "D": torch.distributions, "optim": torch.optim}
    helpers = {"assign": assign, "stepper": stepper, "Rows": Rows, "epoch": epoch, "checker": checker}
    return names | modules | helpers | {"torch": torch, "data": torch.utils.data}


def built(library, case, size, backward):
    """The function to time; None where there is no backward pass."""
    torch, names = importlib.import_module(library), dict(namespace(library, size, backward))
    if match := re.fullmatch(r"(.*\)) \|(.*)", case):
        names["module"], case = eval(match[1], names), f"module({match[2]})"
    forward = eval(f"lambda: {case}", names)
    parameters = list(names["module"].parameters()) if isinstance(names.get("module"), torch.nn.Module) else []
    if not backward:
        for parameter in parameters:
            parameter.requires_grad_(False)
        return forward

    def result():
        out = forward()
        return out[0] if isinstance(out, tuple) else out

    if case.endswith("numpy()") or not getattr(out := result(), "requires_grad", False) or "floor_divide" in case:
        return None
    used = [names[name] for name in forward.__code__.co_names if getattr(names.get(name), "requires_grad", False)]
    seed = torch.ones_like(out)

    def both_passes():
        for leaf in used + parameters:
            leaf.grad = None
        result().backward(seed)

    return both_passes


def microseconds(function, duration=0.008):
    function()
    times, end = [], time.perf_counter() + duration
    while (start := time.perf_counter()) < end or len(times) < 3:
        function()
        times.append(time.perf_counter() - start)
    return median(times) * 1e6


def take_turn(library, jobs):
    return [(function := built(library, *job)) and microseconds(function) for job in jobs]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--over", type=float, default=0, help="show only the ratios above this")
    args = parser.parse_args()
    cases = [case for case in CASES if any(re.search(pattern, case) for pattern in args.patterns)]
    if not cases:
        parser.error(f"no case matches {args.patterns}")
    jobs = [(case, size, backward) for size in args.sizes for case in cases for backward in (False, True)]

    os.environ["TINYGRAD_NP_JIT"] = "0"
    workers = {library: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for library in LIBRARIES}
    times = {library: [] for library in LIBRARIES}
    for start in range(0, len(jobs), 2 * TURN):
        for library, worker in workers.items():
            time.sleep(COOL_DOWN)
            times[library] += worker.submit(take_turn, library, jobs[start : start + 2 * TURN]).result()
    rows = [(ours / theirs, *job, ours, theirs) for job, ours, theirs in zip(jobs, *times.values()) if ours and theirs]

    print("| case | size | pass | ours, µs | PyTorch, µs | ratio |\n|---|---|---|---|---|---|")
    for ratio, case, size, backward, ours, theirs in sorted(rows, reverse=True):
        if ratio > args.over:
            label, passes = case.partition(") |")[0] + ")" * (") |" in case), "both" if backward else "forward"
            print(f"| `{label}` | {size} | {passes} | {ours:,.1f} | {theirs:,.1f} | {ratio:.1f} |")
    ratios = [row[0] for row in rows]
    print(f"\n{len(rows)} timings, geometric mean {geometric_mean(ratios):.2f}, {sum(r > 3 for r in ratios)} over 3")


if __name__ == "__main__":
    main()
