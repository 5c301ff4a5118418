"""Times the usual MNIST tutorials beside PyTorch and torchvision: the same script, from start to exit.

The images are synthetic, in MNIST's format and at its size. Each run has a new process, and the median counts.
"""

import argparse
import math
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

MODELS = {
    "MLP": "nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)",
    "CNN": "nn.Conv2d(1, 10, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(10, 20, 5), nn.MaxPool2d(2), nn.ReLU(), "
    "nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), nn.Linear(50, 10)",
}
SCRIPT = """
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

torch.manual_seed(0)
transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))])
train = DataLoader(datasets.MNIST(".", train=True, transform=transform), batch_size=64, shuffle=True)
test = DataLoader(datasets.MNIST(".", train=False, transform=transform), batch_size=1000)
model, criterion = nn.Sequential({layers}), nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
for epoch in range({epochs}):
    for images, labels in train:
        optimizer.zero_grad()
        criterion(model(images), labels).backward()
        optimizer.step()
    with torch.no_grad():
        correct = sum((model(images).argmax(1) == labels).sum().item() for images, labels in test)
print(correct / len(test.dataset))
"""


def write_digits(folder):
    """Each class is a blocky pattern under noise, and a tenth of the labels are random."""
    rng = np.random.default_rng(0)
    patterns = np.kron(rng.integers(0, 2, (10, 7, 7)), np.full((4, 4), 100)).astype(np.uint8)
    folder.mkdir(parents=True)
    for split, count in (("train", 60_000), ("t10k", 10_000)):
        labels = rng.integers(0, 10, count, np.uint8)
        images = patterns[labels] + rng.integers(0, 156, (count, 28, 28), np.uint8)
        rng.shuffle(labels[::10])
        for kind, array in (("images", images), ("labels", labels)):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (folder / f"{split}-{kind}-idx{array.ndim}-ubyte").write_bytes(header + array.tobytes())


def run(command, folder):
    """The seconds, and the accuracy."""
    start = time.perf_counter()
    accuracy = subprocess.check_output([*command, "script.py"], cwd=folder)
    return time.perf_counter() - start, float(accuracy)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the Python of an environment that has torchvision")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    commands = [Path(args.python).absolute()], [sys.executable, "-m", "tinygrad_np"]
    print("| seconds | PyTorch | tinygrad_np | speed-up |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        write_digits(Path(folder, "MNIST", "raw"))
        for name in args.models:
            Path(folder, "script.py").write_text(SCRIPT.format(layers=MODELS[name], epochs=args.epochs))
            rounds = [[run(command, folder) for command in commands] for _ in range(args.rounds)]
            assert math.isclose(*(accuracy for _, accuracy in rounds[0]), abs_tol=0.01), (name, rounds[0])
            theirs, ours = (median(seconds for seconds, _ in runs) for runs in zip(*rounds))
            print(f"| {name} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
