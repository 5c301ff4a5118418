"""Datasets of labelled images, in the folders where torchvision keeps them."""

from __future__ import annotations

import os
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .. import datasets as idx
from .._tensor import Tensor
from ..compat.extras import require
from ..core import is_tensor, wrap
from ..ops.random import randint, randn
from ..random import Generator
from ..serialization.atomic import replacing
from ..utils.data import Dataset, default_collate
from . import cifar_file
from .transforms.batches import transform_batch
from .transforms.functional import to_pil_image

__all__ = ["CIFAR10", "MNIST", "DatasetFolder", "FakeData", "FashionMNIST", "ImageFolder", "VisionDataset"]

Root = str | os.PathLike[str]
Function = Callable[[Any], Any]
IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


class VisionDataset(Dataset[tuple[Any, Any]]):
    """Pairs of an image and a target, each passed through its transform."""

    def __init__(
        self,
        root: Root | None = None,
        transforms: Callable[[Any, Any], Any] | None = None,
        transform: Function | None = None,
        target_transform: Function | None = None,
    ) -> None:
        if transforms is not None and (transform is not None or target_transform is not None):
            raise ValueError("pass either transforms, or transform and target_transform")
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        self.transforms = transforms or self._tg_sample

    def _tg_sample(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must implement __len__")

    def __repr__(self) -> str:
        lines = [f"Dataset {type(self).__name__}", f"Number of datapoints: {len(self)}"]
        lines += [f"Root location: {self.root}"] * (self.root is not None)
        lines += f"Transform: {self.transform}".splitlines() * (self.transform is not None)
        return "\n    ".join(lines)


class _ArrayDataset(VisionDataset):
    """Images that all lie in one array of bytes, `data`."""

    data: Any
    targets: Any
    classes: list[str]

    def __init__(
        self,
        root: Root,
        train: bool = True,
        transform: Function | None = None,
        target_transform: Function | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        try:
            self._tg_read()
        except FileNotFoundError as error:
            raise RuntimeError(f"Dataset not found ({error}). You can use download=True to download it") from None

    def download(self) -> None:
        raise NotImplementedError

    def _tg_read(self) -> None:
        raise NotImplementedError

    def _tg_targets(self, rows: Any) -> Any:
        return [self.targets[row] for row in rows]

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        image = require("PIL.Image").fromarray(np.asarray(self.data[index]))
        return self._tg_sample(image, self._tg_targets([index])[0])

    def __len__(self) -> int:
        return len(self.data)

    def _tg_gather(self, rows: Any) -> list[Tensor] | None:
        data = self.data.detach().numpy() if is_tensor(self.data) else self.data
        is_plain = isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.ndim > 2
        if not is_plain or data.shape[3:] not in ((), (3,)) or self.target_transform is not None:
            return None
        images = transform_batch(self.transform, data[rows])
        return None if images is None else [images, default_collate(self._tg_targets(rows))]


def _mnist_source(name: str) -> tuple[list[str], list[tuple[str, str]]]:
    url, sums = idx.SOURCES[name]
    return [url], [(f"{file}-ubyte.gz", md5) for file, md5 in zip(idx.FILES, sums.split())]


class MNIST(_ArrayDataset):
    """Handwritten digits, from `root/MNIST/raw`. `data` is a tensor of (N, 28, 28) bytes."""

    mirrors, resources = _mnist_source("mnist")
    classes = [f"{i} - {name}" for i, name in enumerate("zero one two three four five six seven eight nine".split())]
    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, type(self).__name__, "raw")

    def download(self) -> None:
        """Fetches and unpacks the files that are missing, from the first mirror that answers."""
        for name, md5 in self.resources:
            if idx.idx_files(Path(self.raw_folder), name.partition("-idx")[0]):
                continue
            unpack = require("pooch").Decompress(name=name.removesuffix(".gz"))
            _fetch([mirror + name for mirror in self.mirrors], md5, self.raw_folder, name, unpack)

    def _tg_read(self) -> None:
        images, labels = idx.read_split(Path(self.raw_folder), "train" if self.train else "t10k")
        self.data, self.targets = wrap(images), wrap(labels.astype(np.int64))

    def _tg_targets(self, rows: Any) -> Any:
        if is_tensor(self.targets) and isinstance(rows, np.ndarray):
            return self.targets.numpy()[rows].astype(np.int64).tolist()
        return list(map(int, super()._tg_targets(rows)))


class FashionMNIST(MNIST):
    """Pictures of clothes, in MNIST's format, from `root/FashionMNIST/raw`."""

    mirrors, resources = _mnist_source("fashion-mnist")
    classes = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]


class CIFAR10(_ArrayDataset):
    """Small photographs, from `root/cifar-10-batches-py`. `data` is a NumPy array of (N, 32, 32, 3) bytes."""

    base_folder, filename = "cifar-10-batches-py", "cifar-10-python.tar.gz"
    url, tgz_md5 = f"https://www.cs.toronto.edu/~kriz/{filename}", "c58f30108f718f92721af3b95e74349a"
    _tg_files = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch", "batches.meta")

    def download(self) -> None:
        """Fetches the archive, and unpacks the files that are missing."""
        names = [f"{self.base_folder}/{name}" for name in self._tg_files]
        if not (missing := {name for name in names if not Path(self.root, name).exists()}):
            return
        with tarfile.open(_fetch([self.url], self.tgz_md5, self.root, self.filename)) as archive:
            Path(self.root, self.base_folder).mkdir(exist_ok=True)
            for member in archive:
                if member.name in missing and (file := archive.extractfile(member)):
                    with replacing(Path(self.root, member.name)) as draft:  # so that no file is left cut off
                        draft.write_bytes(file.read())

    def _tg_read(self) -> None:
        *training, test, meta = (Path(self.root, self.base_folder, name) for name in self._tg_files)
        batches = {path: cifar_file.read(path, "data", "labels") for path in (training if self.train else [test])}
        for path, (images, labels) in batches.items():
            if len(images) != len(labels):
                raise RuntimeError(f"{path} has {len(images)} images, but {len(labels)} labels")
        self.data = np.concatenate([images for images, _ in batches.values()]).transpose(0, 2, 3, 1)
        self.targets = [label for _, labels in batches.values() for label in labels]
        (self.classes,) = cifar_file.read(meta, "label_names")


def _fetch(urls: list[str], md5: str | None, folder: Root, name: str, processor: Any = None) -> str:
    failures = []
    for url in urls:
        try:
            return str(require("pooch").retrieve(url, md5 and f"md5:{md5}", name, folder, processor))
        except (OSError, ValueError) as error:
            failures.append(f"{url}: {error}")
    raise RuntimeError("\n".join([f"Error downloading {name} to {folder}:", *failures]))


def default_loader(path: Root) -> Any:
    """The file as an RGB image of Pillow's."""
    with require("PIL.Image").open(path) as image:
        try:
            return image.convert("RGB")
        except OSError as error:
            raise OSError(f"can't read the image {path}: {error}") from None


class DatasetFolder(VisionDataset):
    """The files below `root/<class>/`, sorted by name, each read by `loader`."""

    def __init__(
        self,
        root: Root,
        loader: Function,
        extensions: tuple[str, ...] | None = None,
        transform: Function | None = None,
        target_transform: Function | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root, self.class_to_idx, extensions=extensions, is_valid_file=is_valid_file, allow_empty=allow_empty
        )
        self.targets = [target for _, target in self.samples]

    def find_classes(self, directory: Root) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and the index of each."""
        classes = sorted(path.name for path in Path(directory).iterdir() if path.is_dir())
        if not classes:
            raise FileNotFoundError(f"Couldn't find any class folder in {directory}")
        return classes, {name: index for index, name in enumerate(classes)}

    @staticmethod
    def make_dataset(
        directory: Root,
        class_to_idx: dict[str, int],
        extensions: tuple[str, ...] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """Each file's path, with the index of its class."""
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("pass exactly one of extensions and is_valid_file")
        endings = (extensions,) if isinstance(extensions, str) else tuple(extensions or ())
        accepts = is_valid_file or (lambda path: path.lower().endswith(endings))
        samples = []
        for name, index in sorted(class_to_idx.items()):
            top = os.path.join(directory, name)
            folders = sorted(os.walk(top, followlinks=True))
            paths = (os.path.join(folder, file) for folder, _, files in folders for file in sorted(files))
            found = [(path, index) for path in paths if accepts(path)]
            if not found and not allow_empty:
                raise FileNotFoundError(f"Found no valid file for the class {name} in {top} (extensions: {extensions})")
            samples += found
        return samples

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._tg_sample(self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(DatasetFolder):
    """The images below `root/<class>/`, as RGB."""

    def __init__(
        self,
        root: Root,
        transform: Function | None = None,
        target_transform: Function | None = None,
        loader: Function = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples


class FakeData(VisionDataset):
    """Images of noise with random classes. Each depends on its index alone."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Function | None = None,
        target_transform: Function | None = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        if index >= len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} samples")
        generator = Generator().manual_seed(index + self.random_offset)
        noise = randn(*self.image_size, generator=generator)
        image, target = self._tg_sample(to_pil_image(noise), randint(self.num_classes, (), generator=generator))
        return image, target.item()

    def __len__(self) -> int:
        return self.size
