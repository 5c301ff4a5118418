import functools
import gzip
import hashlib
import http.server
import struct
import threading
import tracemalloc

import numpy as np
import pytest

from tinygrad_np import datasets
from tinygrad_np.datasets import load_mnist

IMAGES, LABELS = np.arange(232, 256, dtype=np.uint8).reshape(4, 2, 3), np.array([3, 0, 9, 1], np.uint8)


def idx(array, shape=None):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *shape or array.shape) + array.tobytes()


def write(folder, name="{}-{}-idx{}-ubyte", pack=bytes):
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", 4), ("t10k", 2)):
        for kind, array in (("images", IMAGES), ("labels", LABELS)):
            (folder / name.format(split, kind, array.ndim)).write_bytes(pack(idx(array[:rows])))


@pytest.mark.parametrize("below", ["", "raw", "MNIST/raw"])
@pytest.mark.parametrize("name", ["{}-{}-idx{}-ubyte", "{}-{}-idx{}-ubyte.gz", "{}-{}.idx{}-ubyte"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_layouts(tmp_path, below, name, pack):
    write(tmp_path / below, name, pack)
    (x_train, y_train), (x_test, y_test) = load_mnist(str(tmp_path))
    np.testing.assert_array_equal(x_train, IMAGES.reshape(4, 6).astype(np.float32) / 255, strict=True)
    np.testing.assert_array_equal(y_train, LABELS.astype(np.int64), strict=True)
    assert x_test.shape == (2, 6) and y_test.tolist() == [3, 0]


def test_options(tmp_path):
    write(tmp_path)
    (images, _), (_, one_hot) = load_mnist(tmp_path, normalize=False, flatten=False, one_hot_label=True)
    np.testing.assert_array_equal(images, IMAGES[:, None], strict=True)
    np.testing.assert_array_equal(one_hot, np.eye(10, dtype=np.float32)[[3, 0]], strict=True)
    assert images.flags.writeable


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "header"),
        (b"<!DOCTYPE html><html>Not found</html>", "DOCTYPE"),
        (idx(LABELS), "3-D"),
        (idx(IMAGES)[:-1], "cut off"),
        (idx(IMAGES) + b"\0", "holds more"),
        (idx(IMAGES[:3]), "3 images"),
        (idx(IMAGES[:0], (0, 2**31, 2**31)), "empty shape"),
        pytest.param(gzip.compress(idx(IMAGES, (10**5, 28, 28)) + bytes(3 * 10**7)), "cut off", id="bomb"),
        (idx(IMAGES, (10**6, 28, 28)), "cut off"),
        (gzip.compress(idx(IMAGES, (2**32 - 1,) * 3), mtime=0), "cut off"),
        (gzip.compress(idx(IMAGES), mtime=0)[:-12], "ended"),
        (gzip.compress(idx(IMAGES), mtime=0)[:-8] + bytes(8), "CRC"),
        (gzip.compress(b"", mtime=0)[:10] + b"\xff" * 20, "decompress"),
    ],
)
def test_a_bad_file_is_named_and_costs_little_memory(tmp_path, content, cause):
    write(tmp_path)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"train-images-idx3-ubyte.*{cause}"):
            load_mnist(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_missing_and_ambiguous_folders(tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte.*nowhere"):
        load_mnist(tmp_path / "nowhere")
    write(tmp_path / "MNIST/raw")
    write(tmp_path / "FashionMNIST/raw")
    with pytest.raises(ValueError, match="several datasets.*FashionMNIST"):
        load_mnist(tmp_path)


@pytest.mark.extras
@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_download_is_checked_and_cached(tmp_path, monkeypatch, capsys, name):
    write(served := tmp_path / "served", "{}-{}-idx{}-ubyte.gz", gzip.compress)
    monkeypatch.setattr("pooch.os_cache", lambda project: tmp_path / project)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            mirror = f"http://127.0.0.1:{server.server_port}"
            with pytest.raises(ValueError, match="MD5 hash of downloaded file.*does not match"):
                load_mnist(name=name, mirror=mirror)
            assert not any((tmp_path / "tinygrad_np" / name).iterdir())
            sums = [hashlib.md5((served / f"{file}-ubyte.gz").read_bytes()).hexdigest() for file in datasets.FILES]
            monkeypatch.setitem(datasets.SOURCES, name, (mirror, " ".join(sums)))
            for _ in range(2):
                assert load_mnist(name=name)[0][1].tolist() == LABELS.tolist()
        finally:
            server.shutdown()
    assert capsys.readouterr().err.count('"GET ') == 1 + 4
