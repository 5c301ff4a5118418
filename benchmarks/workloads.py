"""The benchmark models, written once against PyTorch's interface. `lib` is `torch` or `tinygrad_np`."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Mlp:
    widths: tuple
    batch: int
    activation: str = "ReLU"
    dropout: tuple = ()
    batch_norm: bool = False

    def data(self):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.batch, self.widths[0]), np.float32)
        classes = self.widths[-1]
        return x, rng.integers(classes, size=self.batch) if classes > 1 else x[:, :1] * x[:, -1:]

    def without_dropout(self):
        return replace(self, dropout=())

    def model(self, lib):
        nn, layers = lib.nn, []
        for depth, (inputs, outputs) in enumerate(pairwise(self.widths[:-1])):
            layers.append(nn.Linear(inputs, outputs))
            layers += [nn.BatchNorm1d(outputs)] * self.batch_norm
            layers.append(getattr(nn, self.activation)())
            layers += [nn.Dropout(p) for p in self.dropout[depth : depth + 1]]
        return nn.Sequential(*layers, nn.Linear(*self.widths[-2:]))

    def loss(self, lib):
        return lib.nn.CrossEntropyLoss() if self.widths[-1] > 1 else lib.nn.MSELoss()


DEEP = {
    "widths": (128, 120, 112, 96, 64, 48, 32, 24, 16, 10),
    "activation": "ELU",
    "dropout": (0.25, 0.2, 0.15, 0.1, 0.05),
}
WORKLOADS = {
    "toy": Mlp((2, 4, 3, 2, 1), batch=8),
    "deep32": Mlp(**DEEP, batch=32),
    "deep128": Mlp(**DEEP, batch=128),
    "mnist": Mlp((784, 256, 128, 10), batch=128, dropout=(0.2, 0.2), batch_norm=True),
    "wide": Mlp((1024, 1024, 1024, 10), batch=512),
}
