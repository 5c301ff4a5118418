"""The MLP examples, on small settings."""

import re
import runpy
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.extras


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example in a folder with noisy 12 x 12 images, whose bright row is their class."""
    monkeypatch.chdir(tmp_path)
    for split, count in ("train", 3000), ("t10k", 100):
        labels = (np.arange(count) % 10).astype(np.uint8)
        images = np.random.default_rng(count).integers(0, 60, (count, 12, 12), np.uint8)
        images[np.arange(count), labels] = 255
        Path(f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, *images.shape) + images.tobytes())
        Path(f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + labels.tobytes())

    def figures(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *args])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))
        found = re.findall(r"(accuracy|difference|R2) ([-+.e\d]+)", capsys.readouterr().out)
        return {what: float(value) for what, value in found}

    return figures


def test_demo(run):
    assert run("demo.py")["accuracy"] >= 97
    assert all(Path(f"out/{name}.png").read_bytes().startswith(b"\x89PNG") for name in ("loss", "graph"))


def test_plain_loop(run):
    assert run("fashion_mnist.py", ".", "--epochs", "2")["accuracy"] > 90


def test_blobs(run):
    assert run("blobs.py", "--epochs", "5")["accuracy"] > 90
    assert Path("out/blobs_loss.png").exists() and Path("out/blobs_boundary.png").exists()


def test_two_layer_net(run):
    figures = run("two_layer_net.py", ".", "--epochs", "5")
    assert figures["difference"] < 1e-8 and figures["accuracy"] > 90


def test_deep_mlp(run):
    assert run("deep_mlp.py", ".", "--epochs", "6")["accuracy"] > 90


def test_regression(run):
    assert run("regression.py", "--epochs", "60")["R2"] > 0.2
