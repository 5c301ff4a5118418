import gzip
import hashlib
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from image_files import PIPELINES, noise, write_cifar, write_mnist

import tinygrad_np as tg
from tinygrad_np.utils.data import DataLoader, Subset, random_split
from tinygrad_np.vision import datasets, io, transforms, utils
from tinygrad_np.vision.transforms import v2

pytestmark = pytest.mark.extras


@pytest.mark.parametrize("T", [transforms, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.CIFAR10])
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_whole_batches_equal_rows(tmp_path, monkeypatch, pipeline, kind, T):
    write_mnist(tmp_path), write_cifar(tmp_path)
    dataset = kind(tmp_path, transform=T.Compose(eval(f"[{pipeline}]")))
    part = Subset(random_split(dataset, [15, 5])[0], range(13))

    def epoch(**options):
        tg.manual_seed(1)
        return [*(x for batch in DataLoader(part, 4, shuffle=True, **options) for x in batch), tg.rand(1)]

    rows = epoch(collate_fn=lambda samples: tg.utils.data.default_collate(samples))
    monkeypatch.setattr(kind, "_tg_sample", None)  # fetching a row now fails
    for whole, expected in zip(epoch(), rows, strict=True):
        np.testing.assert_array_equal(whole.numpy(), expected.numpy(), strict=True)


def test_users_code_sees_single_images(tmp_path):
    write_mnist(tmp_path, "Digits")
    seen = []

    class Digits(datasets.MNIST):
        def __getitem__(self, index):
            return super().__getitem__(index)[0], -1

    class Watch(transforms.Normalize):
        def forward(self, x):
            return seen.append(x.shape) or x

    assert next(iter(DataLoader(Digits(tmp_path, transform=transforms.ToTensor()), 2)))[1].tolist() == [-1, -1]
    write_mnist(tmp_path)
    hooked = transforms.Normalize(0, 1)
    hooked.register_forward_hook(lambda _, args, out: seen.append(out.shape))
    for step in (Watch(0, 1), transforms.Lambda(Watch(0, 1)), hooked):
        dataset = datasets.MNIST(tmp_path, transform=transforms.Compose([transforms.ToTensor(), step]))
        next(iter(DataLoader(dataset, 2)))
    assert seen == [(1, 28, 28)] * 6


def test_mnist_follows_its_attributes(tmp_path):
    write_mnist(tmp_path, "FashionMNIST")
    dataset = datasets.FashionMNIST(tmp_path, False, transforms.PILToTensor())
    assert dataset.test_data.tolist() == noise(6, 28, 28).tolist() and dataset.class_to_idx["Bag"] == 8
    dataset.data, dataset.targets = dataset.data[4:], [5, 6]
    ((images, labels),) = DataLoader(pickle.loads(pickle.dumps(dataset)), 8)
    assert images[:, 0].tolist() == noise(6, 28, 28)[4:].tolist() and labels.tolist() == [5, 6]
    dataset.target_transform = lambda label: label + 1
    assert next(iter(DataLoader(dataset, 8)))[1].tolist() == [6, 7]
    with pytest.raises(RuntimeError, match="not found.*MNIST.raw.*download=True"):
        datasets.MNIST(tmp_path)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar(tmp_path, protocol):
    write_cifar(tmp_path, protocol)
    dataset = datasets.CIFAR10(tmp_path, train=False)
    np.testing.assert_array_equal(dataset.data, noise(6, 4, 3, 32, 32)[5].transpose(0, 2, 3, 1), strict=True)
    assert (dataset.targets, dataset.classes[1], dataset[0][0].mode) == ([5, 7, 8, 9], "b", "RGB")


def test_cifar_as_python_2_wrote_it(tmp_path):
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00\x0c\x86"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T\x00\x0c\x00\x00" + noise(3072).tobytes() + b"tb"
    )
    (write_cifar(tmp_path) / "test_batch").write_bytes(b"\x80\x02}(U\x04data" + array + b"U\x06labels]K\x03au.")
    dataset = datasets.CIFAR10(tmp_path, train=False)
    assert dataset.data.transpose(0, 3, 1, 2).tobytes() == noise(3072).tobytes() and dataset.targets == [3]


def test_cifar_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (write_cifar(tmp_path) / "test_batch").write_bytes(pickle.dumps({"data": MakesFolder()}))
    with pytest.raises(RuntimeError, match="test_batch is corrupted.*mkdir"):
        datasets.CIFAR10(tmp_path, train=False)
    assert not (tmp_path / "ran").exists()


def test_downloads_are_checked_and_made_once(tmp_path, monkeypatch):
    served, root, fetched = write_mnist(tmp_path), tmp_path / "data", []
    for file in list(served.iterdir()):
        file.with_suffix(".gz").write_bytes(gzip.compress(file.read_bytes()))
    shutil.make_archive(served / "cifar-10-python", "gztar", tmp_path, write_cifar(tmp_path).name)

    def copy(url, target, _):
        fetched.append(shutil.copy(served / url.rpartition("/")[2], target))

    monkeypatch.setattr("pooch.core.choose_downloader", lambda *_, **__: copy)
    with pytest.raises(RuntimeError, match="MD5.*does not match"):
        datasets.MNIST(root, download=True)
    sums = {file.name: hashlib.md5(file.read_bytes()).hexdigest() for file in served.glob("*.gz")}
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", sums.pop("cifar-10-python.tar.gz"))
    monkeypatch.setattr(datasets.MNIST, "resources", list(sums.items()))
    for kind in [datasets.MNIST, datasets.CIFAR10] * 2:
        assert len(kind(root, download=True)) == 20
    assert len(fetched) == 1 + 4 + 1 and (root / "MNIST/raw/t10k-labels-idx1-ubyte").exists()


def test_image_folder(tmp_path):
    for name in ("dog/b.PNG", "dog/a/z.png", "cat/1.bmp"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        utils.save_image(tg.full((4, 5), 0.2), tmp_path / name)
    (tmp_path / "cat/notes.txt").write_text("no image")
    dataset = datasets.ImageFolder(tmp_path, transforms.PILToTensor())
    assert [os.path.basename(path) for path, _ in dataset.imgs] == ["1.bmp", "b.PNG", "z.png"]
    assert (dataset.classes, dataset.targets) == (["cat", "dog"], [0, 1, 1])
    assert dataset[1][0].tolist() == io.read_image(tmp_path / "dog/b.PNG").tolist() == [[[51] * 5] * 4] * 3
    with pytest.raises(RuntimeError, match="notes.txt"):
        io.read_image(tmp_path / "cat/notes.txt")
    (tmp_path / "eel").mkdir()
    with pytest.raises(FileNotFoundError, match="class eel"):
        datasets.ImageFolder(tmp_path)


def test_values():
    F, x = transforms.functional, tg.tensor([[[1.0, 2], [3, 4]]])
    assert F.rotate(x, 90).tolist() == [[[2, 4], [1, 3]]]
    assert F.resize(x, 1).item() == 2.5
    assert F.pad(x, (1, 0), padding_mode="edge").tolist() == [[[1, 1, 2, 2], [3, 3, 4, 4]]]
    assert F.center_crop(x, (2, 3)).tolist() == [[[1, 2, 0], [3, 4, 0]]]
    assert F.normalize(x, [1], [2]).tolist() == [[[0, 0.5], [1, 1.5]]]
    with pytest.raises(RuntimeError, match="each channel"):
        F.normalize(x, [0.5] * 3, [0.5] * 3)
    assert F.to_tensor(np.asarray(F.to_pil_image(x / 4)))[0, 1, 1] == 1  # a read-only array
    assert utils.make_grid([x, x + 4], padding=0)[2].tolist() == [[1, 2, 5, 6], [3, 4, 7, 8]]


def test_v2_changes_the_image_of_a_sample():
    picture = transforms.ToPILImage()(noise(4, 5, 3))
    pipeline = v2.Compose([v2.ToImage(), v2.ToDtype(tg.float32, scale=True), v2.CenterCrop(2)])
    image, target = pipeline(picture, {"label": tg.tensor(3)})
    assert (image.shape, image.dtype, target["label"].dtype) == ((3, 2, 2), tg.float32, tg.int64)
    with pytest.raises(NotImplementedError, match="one image"):
        pipeline(picture, picture)


def test_under_the_runner(tmp_path):
    (tmp_path / "script.py").write_text(
        "import torchvision.transforms.functional, torchvision.models as models\n"
        "from torchvision.models.resnet import Bottleneck\n"
        "from torchvision.transforms.v2 import ToImage\n"
        "print(ToImage()(torchvision.datasets.FakeData(1, (3, 4, 5))[0][0]).shape)\n"
        "models.resnet18(pretrained=True)\n"
    )
    command = [sys.executable, "-m", "tinygrad_np", "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "[3, 4, 5]" in done.stdout and "no model zoo, so there is no models.resnet18" in done.stderr


def test_subclasses_of_the_plain_transforms_need_no_super_init():
    def subclass(base, **attributes):
        return type("Mine", (base,), {"__init__": lambda self: vars(self).update(attributes)})()

    plain = transforms
    steps = [subclass(plain.ToTensor), subclass(plain.Lambda, lambd=lambda x: 1 - x)]
    steps += [subclass(plain.ToPILImage, mode="L"), subclass(plain.PILToTensor)]
    pipeline = plain.Compose(steps)
    assert pipeline(np.array([[0, 255]], np.uint8)).tolist() == [[[255, 0]]]
    assert "Mine(mode=L)" in repr(pipeline)
