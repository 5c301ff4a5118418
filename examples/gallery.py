"""Draws the pictures of docs/graphs.md: python examples/gallery.py [FOLDER] [--format svg]."""

import argparse
from pathlib import Path

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn, viz


def scalar(path):
    """One neuron, with every value and gradient."""
    x = viz.named(tg.tensor(2.0, requires_grad=True), "x")
    w, b = tg.tensor(-0.5, requires_grad=True), tg.tensor(1.8, requires_grad=True)
    with viz.watch():
        y = viz.named((w * x + b).tanh(), "y")
        loss = (y - 1) ** 2
    loss.backward()
    viz.draw({"loss": loss}, path, params={"w": w, "b": b}, show_values=True, show_grads=True, rankdir="LR")


def mlp(path):
    """A two-layer MLP with its loss, from the tensor alone."""
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    images, labels = tg.randn(16, 64), tg.randint(10, (16,))
    loss = F.cross_entropy(model(images), labels)
    viz.draw({"loss": loss}, path, params={**dict(model.named_parameters()), "images": images, "labels": labels})


def batch_norm(path):
    """A BatchNorm and Dropout net in boxes by module, with the statistics of one training step."""
    model = nn.Sequential(
        nn.Linear(64, 32, bias=False), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 10)
    )
    labels = viz.named(tg.randint(10, (16,)), "labels")
    viz.draw_model(
        model, tg.randn(16, 64), path, loss=lambda out: F.cross_entropy(out, labels), show_values=True, show_grads=True
    )


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


class ResNet(nn.Module):
    def __init__(self, blocks):
        super().__init__()
        self.stem = nn.Linear(64, 32)
        self.blocks = nn.Sequential(*(Block(32) for _ in range(blocks)))
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)))


def residual(path):
    """Fifty blocks fold into one."""
    viz.draw_model(ResNet(50), tg.randn(16, 64), path)


def transformer(path):
    """Six encoder layers, as they were written."""
    layer = nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
    viz.draw_model(nn.TransformerEncoder(layer, 6), tg.randn(8, 20, 64), path)


class SigmoidLayer(nn.Linear):
    def forward(self, x):
        return super().forward(x).sigmoid()


def vanishing(path):
    """Twenty sigmoid layers: the gradient shrinks about sevenfold in each."""
    model = nn.Sequential(*(SigmoidLayer(32, 32) for _ in range(20)))
    with viz.watch(model):
        loss = F.mse_loss(model(tg.randn(16, 32)), viz.named(tg.rand(16, 32), "target"))
    loss.backward()
    viz.draw({"loss": loss}, path, params=model, show_grads=True, depth=1)
    viz.plot_gradient_flow(model, path.with_stem("gradient_flow"))


def stepping(path):
    """One backward step of a neuron with weight decay: the two paths to w meet."""
    w, b = tg.tensor(-0.5, requires_grad=True), tg.tensor(1.8, requires_grad=True)
    x = viz.named(tg.tensor(2.0), "x")
    with viz.watch():
        loss = viz.named((w * x + b).tanh(), "y") + viz.named(w**2, "decay")
    (written,) = viz.explore({"loss": loss}, {"w": w, "b": b}).write_steps(path, steps=[-2])
    written.replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("gallery"))
    parser.add_argument("--format", choices=["svg", "png", "pdf"], default="svg")
    options = parser.parse_args()
    for picture in scalar, mlp, batch_norm, residual, transformer, vanishing, stepping:
        tg.manual_seed(0)
        picture(path := options.folder / f"{picture.__name__}.{options.format}")
        print(path)
