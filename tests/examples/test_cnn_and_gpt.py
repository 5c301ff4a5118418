"""The convolutional and the GPT example, on small settings."""

import re
import runpy
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_cnn_learns_where_a_stripe_is(run, tmp_path):
    rng = np.random.default_rng(0)
    for split, count in ("train", 256), ("t10k", 20):
        labels, images = rng.integers(2, size=count, dtype="u1"), rng.integers(50, size=(count, 28, 28), dtype="u1")
        images[np.arange(count), 5 + 15 * labels] = 255
        for name, array in ("images", images), ("labels", labels):
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            (tmp_path / f"{split}-{name}-idx{array.ndim}-ubyte").write_bytes(header + array.tobytes())
    assert run("cnn.py", tmp_path, "--epochs", 6).endswith("epoch 6: test accuracy 100.00%\n")


def test_char_gpt_learns_a_repeating_text(run, tmp_path):
    (path := tmp_path / "text.txt").write_text("über-" * 100, "utf-8-sig")
    printed = run("char_gpt.py", path, *"--steps 150 --context 8 --width 32 --layers 1 --write 40".split())
    assert float(re.findall(r"held out (\S+)", printed)[-1]) < 0.1
    assert "über-über-" in printed


@pytest.mark.parametrize(("content", "message"), [(b"short", "has 5 characters"), (b"\xff\xfe", "can't read")])
def test_char_gpt_says_why_it_cannot_use_a_file(run, tmp_path, capsys, content, message):
    (path := tmp_path / "text.txt").write_bytes(content)
    with pytest.raises(SystemExit):
        run("char_gpt.py", path)
    assert message in capsys.readouterr().err
