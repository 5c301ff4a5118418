"""Feeds damaged files to the readers. `python fuzzing.py READER COUNT FOLDER` runs under caps on memory and time."""

import gzip
import io
import os
import pickle
import random
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

from checkpoints import everything, records, zipped

import tinygrad_np as tg
from tinygrad_np.datasets import load_mnist

SPLICES = [
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    bytes(4),
    b"J\xff\xff\xff\x7f",
    b"r\xff\xff\xff\x7f",
    b"\x8e" + b"\x7f" * 8,
]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, source = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        piece = rng.choice([rng.randbytes(1), rng.randbytes(1), b"", rng.choice(SPLICES), content[source : source + 9]])
        content[at : at + rng.choice([len(piece)] * 6 + [0, 1, 2, len(content)])] = piece
    return bytes(content)


def checkpoint_cases(rng, folder):
    wholes = []
    for protocol in 2, 4:
        tg.save(everything(tg), file := io.BytesIO(), pickle_protocol=protocol)
        wholes.append(file.getvalue())
    while True:
        parts = records(whole := rng.choice(wholes))
        name = rng.choice(["archive/data.pkl"] * 30 + [*parts])  # zipped anew, so that the checksums let it through
        content = damaged(whole, rng) if rng.random() < 0.3 else zipped(parts | {name: damaged(parts[name], rng)})
        (folder / "fuzzed").write_bytes(content)
        yield lambda: tg.load(folder / "fuzzed")


def fixture_cases(name):
    def cases(rng, folder):
        whole = (Path(__file__).parents[1] / "fixtures" / name).read_bytes()
        while True:
            (folder / "fuzzed").write_bytes(damaged(whole, rng))
            yield lambda: tg.load(folder / "fuzzed")

    return cases


def idx_cases(rng, folder):
    files = {}
    for split in "train", "t10k":
        files[f"{split}-images-idx3-ubyte"] = struct.pack(">4I", 0x803, 2, 2, 3) + bytes(range(12))
        files[f"{split}-labels-idx1-ubyte"] = struct.pack(">2I", 0x801, 2) + bytes(2)
    while True:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        name = rng.choice([*files])
        bad, packed = damaged(files[name], rng), gzip.compress(files[name], mtime=0)
        (folder / name).write_bytes(rng.choice([bad, gzip.compress(bad), damaged(packed, rng)]))
        yield lambda: load_mnist(folder, one_hot_label=True)


READERS = {
    "checkpoint": (checkpoint_cases, (RuntimeError, pickle.UnpicklingError)),
    "before_1_6": (fixture_cases("before_1_6.pt"), (RuntimeError, pickle.UnpicklingError)),
    "safetensors": (fixture_cases("flat.safetensors"), RuntimeError),
    "idx": (idx_cases, ValueError),
}


def fuzz(reader, count, folder):
    """Each file loads, or is refused by name, within 2 MB."""
    cases, errors = READERS[reader]
    refused = 0
    for number, read in zip(range(count), cases(random.Random(0), folder)):
        tracemalloc.start()
        try:
            read()
        except errors as error:
            assert str(folder) in str(error), (number, error)
            refused += 1
        assert tracemalloc.get_traced_memory()[1] < 2e6, number
        tracemalloc.stop()
    assert refused > count / 2


def run_capped(reader, count, folder, seconds):
    command = [sys.executable, __file__, reader, str(count), str(folder)]
    done = subprocess.run(command, capture_output=True, timeout=seconds, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr.decode(errors="replace")


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    fuzz(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
