"""The convolutional, attention and recurrent benchmark models. `lib` is `torch` or `tinygrad_np`."""

from dataclasses import dataclass, replace

import numpy as np


class Classifier:
    def loss(self, lib):
        return lib.nn.CrossEntropyLoss()

    def without_dropout(self):
        return self


def labelled_noise(*shape):
    rng = np.random.default_rng(0)
    return rng.standard_normal(shape, np.float32), rng.integers(10, size=shape[0])


@dataclass(frozen=True)
class Cnn(Classifier):
    channels: tuple = (1, 32, 64)
    kernel: int = 3
    size: int = 28
    batch: int = 64
    dropout: tuple = (0.25, 0.5)
    stride: int = 1
    padding: int = 0

    def sides(self):
        """The size of the images after each convolution."""
        first = (self.size + 2 * self.padding - self.kernel) // self.stride + 1
        return first, (first + 2 * self.padding - self.kernel) // self.stride + 1

    def data(self):
        return labelled_noise(self.batch, self.channels[0], self.size, self.size)

    def without_dropout(self):
        return replace(self, dropout=(0, 0))

    def model(self, lib):
        nn, (first, second, third) = lib.nn, self.channels
        pooled, windows = self.sides()[1] // 2, (self.kernel, self.stride, self.padding)
        return nn.Sequential(
            *(nn.Conv2d(first, second, *windows), nn.ReLU(), nn.Conv2d(second, third, *windows), nn.ReLU()),
            *(nn.MaxPool2d(2), nn.Dropout(self.dropout[0]), nn.Flatten()),
            *(nn.Linear(third * pooled**2, 128), nn.ReLU(), nn.Dropout(self.dropout[1]), nn.Linear(128, 10)),
        )


@dataclass(frozen=True)
class Gpt(Classifier):
    vocabulary: int = 65
    width: int = 128
    blocks: int = 4
    heads: int = 4
    length: int = 64
    batch: int = 12

    def data(self):
        tokens = np.random.default_rng(0).integers(self.vocabulary, size=(self.batch, self.length + 1))
        return tokens[:, :-1].copy(), tokens[:, 1:].flatten()

    def model(self, lib):
        nn, width, heads = lib.nn, self.width, self.heads

        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
                self.out = nn.Linear(width, width)
                self.mlp = nn.Sequential(
                    nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
                )

            def forward(self, x):
                q, k, v = (part.view(*x.shape[:2], heads, -1).transpose(1, 2) for part in self.qkv(x).split(width, 2))
                mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
                x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
                return x + self.mlp(x)

        class Embed(nn.Module):
            def __init__(self, vocabulary, length):
                super().__init__()
                self.token, self.position = nn.Embedding(vocabulary, width), nn.Embedding(length, width)

            def forward(self, tokens):
                return self.token(tokens) + self.position(lib.arange(tokens.shape[1]))

        return nn.Sequential(
            Embed(self.vocabulary, self.length),
            *(Block() for _ in range(self.blocks)),
            *(nn.LayerNorm(width), nn.Linear(width, self.vocabulary), nn.Flatten(0, 1)),
        )


@dataclass(frozen=True)
class Recurrent(Classifier):
    layer: str = "LSTM"
    features: int = 28
    hidden: int = 128
    length: int = 28
    batch: int = 64

    def data(self):
        return labelled_noise(self.batch, self.length, self.features)

    def model(self, lib):
        recurrent = getattr(lib.nn, self.layer)(self.features, self.hidden, batch_first=True)
        return lib.nn.Sequential(recurrent, last_step(lib), lib.nn.Linear(self.hidden, 10))


def last_step(lib):
    class LastStep(lib.nn.Module):
        def forward(self, outputs_and_state):
            return outputs_and_state[0][:, -1]

    return LastStep()


@dataclass(frozen=True)
class Layers(Classifier):
    """Any layers, written as for `nn.Sequential`, and then a linear one to ten classes."""

    shape: tuple
    text: str

    def data(self):
        return labelled_noise(*self.shape)

    def model(self, lib):
        body = lib.nn.Sequential(*eval(self.text, {**vars(lib.nn), "last": last_step(lib)}), lib.nn.Flatten())
        return body.append(lib.nn.Linear(body(lib.zeros(self.shape)).shape[1], 10))


LARGE_WORKLOADS = {"cnn": Cnn(), "gpt": Gpt(), "lstm": Recurrent()}
OTHER_LARGE_WORKLOADS = {
    "cnn 5x5": Cnn(channels=(3, 6, 16), kernel=5, size=32),
    "cnn padded": Cnn(channels=(3, 48, 48), size=32, batch=32, padding=1),
    "cnn strided": Cnn(channels=(3, 40, 96), size=64, batch=32, stride=2, padding=1),
    "gpt long": Gpt(width=96, blocks=2, heads=3, length=256, batch=4),
    "gru": Recurrent("GRU"),
    "lstm long": Recurrent(features=40, hidden=200, length=80, batch=32),
}
OTHER_LAYERS = {
    "conv 16-32": Layers(
        (64, 1, 28, 28), "Conv2d(1, 16, 3, 1, 1), ReLU(), MaxPool2d(2), Conv2d(16, 32, 3, 1, 1), ReLU(), MaxPool2d(2)"
    ),
    "conv 5x5, 32-64": Layers(
        (64, 1, 28, 28), "Conv2d(1, 32, 5), ReLU(), MaxPool2d(2), Conv2d(32, 64, 5), ReLU(), MaxPool2d(2)"
    ),
    "conv with batch norm": Layers(
        (64, 3, 32, 32),
        "[each for a, b in [(3, 32), (32, 64), (64, 128)]"
        " for each in (Conv2d(a, b, 3, 1, 1), BatchNorm2d(b), ReLU(), MaxPool2d(2))]",
    ),
    "conv on 4x4, 256 wide": Layers((32, 128, 4, 4), "Conv2d(128, 256, 3, 1, 1), ReLU(), Conv2d(256, 256, 3, 1, 1)"),
    "conv depthwise": Layers((32, 32, 16, 16), "Conv2d(32, 64, 1), ReLU(), Conv2d(64, 64, 3, 1, 1, groups=64)"),
    "conv 1-D": Layers((32, 8, 512), "Conv1d(8, 32, 7), ReLU(), MaxPool1d(2), Conv1d(32, 64, 5), ReLU()"),
    "lstm 32": Layers((16, 50, 8), "LSTM(8, 32, batch_first=True), last"),
    "lstm of 400 steps": Layers((32, 400, 16), "LSTM(16, 64, batch_first=True), last"),
    "gru 256": Layers((32, 40, 128), "GRU(128, 256, batch_first=True), last"),
    "encoder": Layers((16, 32, 64), "[TransformerEncoderLayer(64, 4, 256, 0.0, batch_first=True) for _ in range(2)]"),
}
