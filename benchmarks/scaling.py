"""How much longer ten times the rows, steps, depth or parameters take. About 10 is right."""

import time

import tinygrad_np as tg
from tinygrad_np import nn


def training(rows=256, steps=20, depth=2, width=64, inputs=64):
    model = nn.Sequential(nn.Linear(inputs, width), *(nn.Linear(width, width) for _ in range(depth)))
    optimizer, x = tg.optim.Adam(model.parameters()), tg.randn(rows, inputs)

    def step():
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    return lambda wrap=lambda step: step: [each() for each in [wrap(step)] * steps]


def chain(length):
    def run():
        y = x = tg.ones(4, requires_grad=True)
        for _ in range(length):
            y = y + x
        y.sum().backward()

    return run


def slices(rows):
    x = tg.ones(rows, 100, requires_grad=True)
    return lambda: tg.stack([row.sum() for row in x]).sum().backward()


def epoch(rows):
    loader = tg.utils.data.DataLoader(tg.utils.data.TensorDataset(tg.ones(rows, 20)), 32, shuffle=True)
    return lambda: sum(1 for _ in loader)


CASES = {
    "rows in a batch": (4_000, lambda n: training(rows=n)),
    "steps": (200, lambda n: training(steps=n)),
    "layers": (30, lambda n: training(depth=n)),
    "parameters, in one layer": (4_000, lambda n: training(inputs=n)),
    "ops in a chain": (30_000, chain),
    "slices taken in a loop": (3_000, slices),
    "rows in an epoch": (50_000, epoch),
    "layers to compile": (15, lambda n: lambda: training(steps=4, depth=n)(tg.compile)),
}


def seconds(job):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    print("| ten times the | from | costs |\n|---|--:|--:|")
    for name, (size, make) in CASES.items():
        print(f"| {name} | {size:,} | {seconds(make(10 * size)) / seconds(make(size)):.1f}x |")
