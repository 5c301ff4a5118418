"""Reading MNIST, and the datasets that share its files' names and format, such as Fashion-MNIST."""

from __future__ import annotations

import gzip
import math
import os
import re
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from .compat.extras import require
from .core.dtypes import Values
from .ops.arguments import one_of

__all__ = ["load_mnist"]

_FILE_NAME = re.compile(r"(train|t10k)-(images|labels)[-.]idx[13][-.]ubyte(\.gz)?")
FILES = "train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"
SOURCES = {  # where each dataset is, and the MD5 sums that are published for its files
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873 d53e105ee54ea40749a09fcbcd1e9432 "
        "9fb629c4189551a2d022fa330f9573f3 ec29112dd5afa0611ce80d1b7f02629c",
    ),
    "fashion-mnist": (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d 25c81989df183df01b3e8a0aad5dffbe "
        "bef4ecab320f06d8554ea6380940ec79 bb300cfdad3c16e7a12a480ee83cd310",
    ),
}


def load_mnist(
    root: str | os.PathLike[str] | None = None,
    normalize: bool = True,
    flatten: bool = True,
    one_hot_label: bool = False,
    *,
    name: str = "mnist",
    mirror: str | None = None,
) -> tuple[tuple[Values, Values], tuple[Values, Values]]:
    """`(x_train, y_train), (x_test, y_test)` as NumPy arrays, from the four IDX files in `root`, gzipped or not.

    Pixels are float32 in [0, 1], or uint8 without `normalize`. An image is a row of 784, or 1 x 28 x 28 without
    `flatten`. Labels are int64, or float32 rows with `one_hot_label`. `root` may also be torchvision's folder.
    With no `root`, the dataset `name` is downloaded once into the user's cache, from its usual place or from `mirror`.
    """
    folder = _download(name, mirror) if root is None else _data_folder(Path(root).expanduser())
    train, test = read_split(folder, "train"), read_split(folder, "t10k")
    if train[0].shape[1:] != test[0].shape[1:]:
        raise ValueError(
            f"{folder} has training images of {train[0].shape[1:]}, but test images of {test[0].shape[1:]}"
        )
    classes = 1 + max(int(labels.max(initial=9)) for _, labels in (train, test))

    def prepared(images: Values, labels: Values) -> tuple[Values, Values]:
        count, height, width = images.shape
        images = images.reshape((count, height * width) if flatten else (count, 1, height, width))
        return (
            np.divide(images, 255, dtype=np.float32) if normalize else images,
            np.eye(classes, dtype=np.float32)[labels] if one_hot_label else labels.astype(np.int64),
        )

    return prepared(*train), prepared(*test)


def _download(name: str, mirror: str | None) -> Path:
    url, sums = SOURCES[one_of("name", name, SOURCES)]
    pooch = require("pooch")
    registry = {f"{file}-ubyte.gz": f"md5:{digest}" for file, digest in zip(FILES, sums.split())}
    cache = pooch.create(pooch.os_cache("tinygrad_np") / name, mirror or url, registry=registry)
    for file in registry:
        cache.fetch(file)
    return Path(cache.abspath)


def idx_files(folder: Path, prefix: str = "") -> list[Path]:
    return sorted(path for path in folder.glob(f"{prefix}*") if _FILE_NAME.fullmatch(path.name) and path.is_file())


def _data_folder(root: Path) -> Path:
    """`root` itself, unless the files are in a `raw` folder below it."""
    if idx_files(root):
        return root
    below = [folder for folder in (root / "raw", *sorted(root.glob("*/raw"))) if idx_files(folder)]
    if len(below) > 1:
        raise ValueError(f"{root} holds several datasets; pass one of {', '.join(map(str, below))}")
    return below[0] if below else root


def read_split(folder: Path, split: str) -> tuple[Values, Values]:
    images_file, labels_file = _find(folder, f"{split}-images", 3), _find(folder, f"{split}-labels", 1)
    images, labels = _read_idx(images_file, 3), _read_idx(labels_file, 1)
    if len(images) != len(labels):
        raise ValueError(f"{images_file} has {len(images)} images, but {labels_file} has {len(labels)} labels")
    return images, labels


def _find(folder: Path, prefix: str, ndim: int) -> Path:
    if found := idx_files(folder, prefix):
        return found[0]
    raise FileNotFoundError(f"found no {prefix}-idx{ndim}-ubyte, with or without .gz, in {folder}")


def _read_idx(path: Path, ndim: int) -> Values:
    with path.open("rb") as file:
        gzipped = file.peek(2).startswith(b"\x1f\x8b")  # browsers unpack a download and keep its name
        try:
            return _parse_idx(gzip.GzipFile(fileobj=file) if gzipped else file, ndim)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"can't read {path}: {error}") from None


def _parse_idx(stream: BufferedIOBase, ndim: int) -> Values:
    """IDX is two zeros, a type code (8 for bytes), the number of dims, each dim's size, and then the data."""
    header = stream.read(4 + 4 * ndim)
    if len(header) < 4 + 4 * ndim or header[:4] != bytes([0, 0, 8, ndim]):
        raise ValueError(f"it starts with {header!r}, not with the header of a {ndim}-D IDX file of bytes")
    shape = struct.unpack(f">{ndim}I", header[4:])
    if 0 in shape:
        raise ValueError(f"its header gives the empty shape {shape}")
    size, held = math.prod(shape), stream.seek(0, os.SEEK_END) - len(header)  # gzip counts its bytes and keeps none
    if held != size:
        found = f"is cut off after {held}" if held < size else "holds more"
        raise ValueError(f"its header promises {size} bytes for shape {shape}, but it {found}")
    stream.seek(len(header))
    data = np.empty(shape, np.uint8)
    stream.readinto(data.data.cast("B"))
    return data
