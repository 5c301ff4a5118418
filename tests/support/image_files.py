"""Small datasets in torchvision's layout, and pipelines to run on them."""

import pickle
import struct

import numpy as np


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def write_mnist(root, name="MNIST"):
    (folder := root / name / "raw").mkdir(parents=True)
    for split, count in (("train", 20), ("t10k", 6)):
        for kind, array in (("images", noise(count, 28, 28)), ("labels", noise(count) % 10)):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (folder / f"{split}-{kind}-idx{array.ndim}-ubyte").write_bytes(header + array.tobytes())
    return folder


def write_cifar(root, protocol=2):
    (folder := root / "cifar-10-batches-py").mkdir(parents=True)
    for index, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        batch = {"data": noise(6, 4, 3072)[index], "labels": [index, 7, 8, 9]}
        (folder / name).write_bytes(pickle.dumps(batch, protocol))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": list("abcdefghij")}, protocol))
    return folder


PIPELINES = [
    "T.ToTensor()",
    "T.ToTensor(), T.Normalize((0.13,), (0.3,))",
    "T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize([0.5], [0.2], inplace=True)",
    "T.Pad(4, 9), T.RandomHorizontalFlip(0.3), T.RandomCrop((20, 36)), T.CenterCrop(25), T.PILToTensor()",
    "T.ToTensor(), T.RandomCrop(35, (1, 2), True, padding_mode='reflect'), T.RandomHorizontalFlip(), T.Grayscale()",
    "T.Resize(40), T.RandomRotation(20), T.RandomResizedCrop(16), T.Grayscale(3), T.ToTensor(), T.Normalize([0], [2])",
    "T.Compose([T.ToTensor(), T.Resize(12)]), T.Pad(2, padding_mode='edge')",
]
