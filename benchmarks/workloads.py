"""The MLP benchmarks, written once against PyTorch's interface. `lib` is `torch` or `tinygrad_np`."""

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
    dtype: str = "float32"
    optimizer: str = "Adam"

    def data(self):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.batch, self.widths[0]), self.dtype)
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
        return nn.Sequential(*layers, nn.Linear(*self.widths[-2:])).to(getattr(lib, self.dtype))

    def loss(self, lib):
        return lib.nn.CrossEntropyLoss() if self.widths[-1] > 1 else lib.nn.MSELoss()


DEEP32 = Mlp((128, 120, 112, 96, 64, 48, 32, 24, 16, 10), 32, "ELU", dropout=(0.25, 0.2, 0.15, 0.1, 0.05))
WORKLOADS = {
    "toy": Mlp((2, 4, 3, 2, 1), batch=8),
    "deep32": DEEP32,
    "deep128": replace(DEEP32, batch=128),
    "mnist": Mlp((784, 256, 128, 10), batch=128, dropout=(0.2, 0.2), batch_norm=True),
    "wide": Mlp((1024, 1024, 1024, 10), batch=512),
}
OTHER_WORKLOADS = {
    "odd-tanh": Mlp((13, 37, 21, 1), batch=19, activation="Tanh"),
    "odd-gelu": Mlp((101, 203, 77, 7), batch=50, activation="GELU", dropout=(0.1,)),
    "odd-silu-bn": Mlp((300, 150, 75, 33, 5), batch=200, activation="SiLU", batch_norm=True),
    "deep32-float64": replace(DEEP32, dtype="float64"),
    "gelu-float64": Mlp((64, 96, 96, 1), batch=64, activation="GELU", dtype="float64"),
} | {
    f"deep32-{name}": replace(DEEP32, optimizer=name)
    for name in ("SGD", "Adagrad", "Adadelta", "RMSprop", "AdamW", "Adamax", "NAdam", "RAdam")
}
