"""Times an epoch of `fit` beside a bare loop and scikit-learn, and predict, save and load beside PyTorch."""

import argparse
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import tinygrad_np as tg
from tinygrad_np.mlp import Dense, Input, MultilayerPerceptron

NETS = {  # widths, batch size, rows
    "toy": ((2, 4, 3, 2), 8, 8000),
    "deep": ((128, 120, 112, 96, 64, 48, 32, 24, 16, 10), 128, 25600),
    "mnist": ((784, 256, 128, 10), 128, 12800),
}
CHECKPOINTS = {"4 x 100": (4, 100), "1000 x 1000": (1000, 1000), "25 x 1M": (25, 10**6)}  # tensors, values in each


def medians(jobs, turns):
    """Each job's time in milliseconds. They take turns, after one to warm up."""
    times = [[] for _ in jobs]
    for _ in range(turns + 1):
        for job, own in zip(jobs, times):
            start = time.perf_counter()
            job()
            own.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(own[1:]) for own in times]


def problem(widths, rows):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((rows, widths[0]), np.float32), rng.integers(widths[-1], size=rows)
    hidden = [Dense(units, "relu") for units in widths[1:-1]]
    mlp = MultilayerPerceptron([Input(widths[0]), *hidden, Dense(widths[-1], "softmax")], seed=0)
    mlp.compile("Adam", ["CrossEntropy", "Accuracy"])
    return mlp, X, y


def time_epoch(widths, batch, rows):
    from sklearn.neural_network import MLPClassifier

    (mlp, X, y), model = problem(widths, rows), problem(widths, rows)[0].network[:-1].train()
    optimizer, inputs, labels = tg.optim.Adam(model.parameters()), tg.from_numpy(X), tg.from_numpy(y)
    peer = MLPClassifier(widths[1:-1], batch_size=batch, alpha=0, max_iter=1, warm_start=True, random_state=0)

    def bare_loop():
        total = 0
        for chosen in tg.randperm(rows).split(batch):
            optimizer.zero_grad()
            loss = tg.nn.functional.cross_entropy(model(inputs[chosen]), labels[chosen])
            loss.backward()
            optimizer.step()
            total += loss.item()

    return medians([lambda: mlp.fit(X, y, batch_size=batch), bare_loop, lambda: peer.fit(X, y)], turns=9)


def time_predict(rows):
    import torch

    widths = NETS["mnist"][0]
    mlp, X, y = problem(widths, max(rows, 100))
    mlp.fit(X[:100], y[:100])
    layers = [each for pair in zip(widths, widths[1:]) for each in (torch.nn.Linear(*pair), torch.nn.ReLU())]
    model = torch.no_grad()(torch.nn.Sequential(*layers[:-1]).eval())
    jobs = lambda: mlp.predict(X[:rows]), lambda: model(torch.from_numpy(X[:rows])).argmax(1).numpy()
    times = []
    for job in jobs:
        time.sleep(0.5)  # idle threads spin for a while, and slow the other library's
        times += medians([job], turns=max(5, 30000 // (rows + 100)))
    return times


def time_files(count, size, folder):
    import torch

    arrays = {f"w{at}": np.random.default_rng(at).random(size, np.float32) for at in range(count)}
    saves, loads = [], []
    for lib in tg, torch:
        state, path = {name: lib.from_numpy(each) for name, each in arrays.items()}, Path(folder, lib.__name__)
        saves.append(lambda lib=lib, state=state, path=path: lib.save(state, path))
        loads.append(lambda lib=lib, path=path: lib.load(path))
    return medians(saves, turns=7), medians(loads, turns=7)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["fit", "predict", "files"])
    part = parser.parse_args().part
    warnings.filterwarnings("ignore", "Stochastic Optimizer")  # one epoch doesn't converge
    if part in (None, "fit"):
        print("an epoch, ms        fit  bare loop  scikit-learn  fit / bare  scikit-learn / fit")
        for name, net in NETS.items():
            ours, bare, peer = time_epoch(*net)
            print(f"{name:14}{ours:9.1f}{bare:11.1f}{peer:14.1f}{ours / bare:12.2f}{peer / ours:20.2f}")
    rows = {}
    if part in (None, "predict"):
        rows |= {f"predict {count} rows": time_predict(count) for count in (1, 100, 50000)}
    if part in (None, "files"):
        with tempfile.TemporaryDirectory() as folder:
            for name, shape in CHECKPOINTS.items():
                rows[f"save {name}"], rows[f"load {name}"] = time_files(*shape, folder)
    for name, (ours, peer) in rows.items():
        print(f"{name:20}{ours:9.3f} ms, PyTorch {peer:9.3f} ms, ratio {ours / peer:.2f}")


if __name__ == "__main__":
    main()
