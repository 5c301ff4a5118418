"""Times data-parallel steps on one and on two one-core ranks, and models more hosts from those times."""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import tinygrad_np as tg
from tinygrad_np import distributed as dist
from tinygrad_np import nn


def mlp():
    return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))


def cnn():
    first, second = ([nn.Conv2d(a, b, 3), nn.ReLU(), nn.MaxPool2d(2)] for a, b in ((1, 16), (16, 32)))
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(800, 10))


CASES = {  # the model, one sample's shape, the global batch
    "MLP, batch 128": (mlp, (784,), 128),
    "MLP, batch 2048": (mlp, (784,), 2048),
    "CNN, batch 256": (cnn, (1, 28, 28), 256),
}
NETWORKS = {"1 Gbit/s": (125e6, 50e-6), "25 Gbit/s": (3.125e9, 10e-6)}  # assumed: bytes a second, and latency
HOSTS = 4, 8, 16, 32, 64


def step_seconds(model, shape, rows, seconds):
    """The median over the second half of the run, by when the loop has turned native."""
    optimizer, x, y = tg.optim.SGD(model.parameters(), 0.01), tg.randn(rows, *shape), tg.randint(10, (rows,))
    times, spent = [], tg.zeros(())
    while spent < seconds:
        start = time.perf_counter()
        for _ in range(5):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        times.append((time.perf_counter() - start) / 5)
        dist.broadcast(spent.fill_(5 * sum(times)), 0)
    return statistics.median(times[len(times) // 2 :])


def as_rank(seconds):
    dist.init_process_group()
    ranks, times = dist.get_world_size(), {}
    for name, (make, shape, rows) in CASES.items():
        model = nn.parallel.DistributedDataParallel(make()) if ranks > 1 else make()
        times[name] = step_seconds(model, shape, rows // ranks, seconds)
    if dist.get_rank() == 0:
        print(json.dumps(times))


def launch(ranks, seconds):
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, "--rank", "--seconds", str(seconds)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}))


def modelled_gain(compute, size, hosts, bandwidth, latency):
    """Each host keeps the whole batch. The meeting, reduce-scatter and all-gather take log2(hosts) rounds each."""
    exchange = 3 * math.log2(hosts) * latency + 2 * (hosts - 1) / hosts * size / bandwidth
    return hosts * compute / (compute + exchange)


def main(seconds):
    one, two = launch(1, seconds), launch(2, seconds)
    sizes = {name: sum(4 * (each.numel() + 1) for each in make().parameters()) for name, (make, *_) in CASES.items()}
    print("Measured: one core for each rank, and the same global batch\n")
    print("| Step | Message | One process | Two ranks | Speed-up |\n|---|---|---|---|---|")
    for name in CASES:
        times = f"{1e3 * one[name]:.2f} ms | {1e3 * two[name]:.2f} ms | {one[name] / two[name]:.2f}x"
        print(f"| {name} | {sizes[name] / 1e3:.0f} kB | {times} |")
    print("\nA MODEL, not a measurement: samples a second relative to one host, with that batch on each host\n")
    print("| Step | Network | " + " | ".join(f"{each} hosts" for each in HOSTS) + " |\n|---|---|" + "---|" * len(HOSTS))
    for name in CASES:
        for network, figures in NETWORKS.items():
            gains = (f"{modelled_gain(one[name], sizes[name], hosts, *figures):.1f}x" for hosts in HOSTS)
            print(f"| {name} | {network} | {' | '.join(gains)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.5, help="for each case")
    parser.add_argument("--rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    (as_rank if arguments.rank else main)(arguments.seconds)
