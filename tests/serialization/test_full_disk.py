"""A save that runs out of space says so, and leaves the file from before it whole and nothing else."""

import errno
import io
import os
from pathlib import Path

import pytest

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.mlp import Dense, Input, MultilayerPerceptron
from tinygrad_np.train import ModelCheckpoint, fit


def save_tensor(path):
    tg.save(tg.randn(1000), path)


def save_mlp(path):
    MultilayerPerceptron([Input(100), Dense(10)]).save(path)


def save_checkpoint(path):
    fit(nn.Linear(100, 10), (tg.randn(4, 100), tg.arange(4)), "CrossEntropy", callbacks=ModelCheckpoint(path))


def no_space(*args):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class FailsToWrite(io.FileIO):
    """It has room for the start of each of these files."""

    def write(self, data):
        return super().write(data) if self.tell() + len(data) < 2000 else no_space()


class FailsToFlush(io.FileIO):
    flush = no_space


@pytest.mark.parametrize("stage", ["write", "flush", "fsync"])
@pytest.mark.parametrize("save", [save_tensor, save_mlp, save_checkpoint])
def test_no_space_left(save, stage, tmp_path, monkeypatch):
    save(path := tmp_path / "last.pt")
    before = path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError) as caught:
        if stage == "fsync":
            patch.setattr(os, "fsync", no_space)
        else:
            file_type = FailsToWrite if stage == "write" else FailsToFlush
            patch.setattr(Path, "open", lambda self, mode: file_type(self, mode))
        save(path)
    assert caught.value.errno == errno.ENOSPC
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
