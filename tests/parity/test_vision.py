"""Compares with torchvision 0.29, which needs an environment of its own with the PyTorch that it was built for."""

import numpy as np
import pytest
from image_files import PIPELINES, noise, write_cifar, write_mnist

import tinygrad_np as tg
from tinygrad_np import vision

torchvision, torch = pytest.importorskip("torchvision"), pytest.importorskip("torch")
Image = pytest.importorskip("PIL.Image")
pytest.importorskip("torchvision.transforms.v2")
pytestmark = pytest.mark.filterwarnings("ignore")

TRANSFORMS = """Resize(17); Resize((50, 60)); Resize(20, max_size=22); Resize(19, 3); Resize(40, 0)
Resize(9, antialias=False)
CenterCrop(20)
CenterCrop((35, 12)); CenterCrop(44); Pad((3, -1)); Pad((1, 2), 1); Pad((1, 2, 3, 4), padding_mode='edge')
Pad(5, padding_mode='reflect'); Pad([2, 4], padding_mode='symmetric'); Grayscale(); Grayscale(3)
RandomHorizontalFlip()
RandomCrop(16); RandomCrop((30, 20)); RandomCrop((30, 41)); RandomCrop(50, 2, True); RandomResizedCrop(16)
RandomResizedCrop(16, (2, 3), (0.5, 0.8)); RandomRotation(40); RandomRotation((10, 80), 2, fill=1)
RandomRotation(90, expand=True); RandomRotation(30, center=(4, 9))""".replace("\n", "; ").split("; ")


def on_both(program):
    """What `program` gives on each library, as arrays. They must leave the random stream at the same place."""
    results, after = [], []
    for library, images in ((tg, vision), (torch, torchvision)):
        library.manual_seed(3)
        results.append([np.asarray(each) for each in program(library, images)])
        after.append(library.rand(1).item())
    assert after[0] == after[1]
    return list(zip(*results, strict=True))


def agree(program, atol=0):
    for ours, theirs in on_both(program):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol, strict=True)


def transforms(images, version):
    return images.transforms.v2 if version == 2 else images.transforms


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", ["RGB", "L", "float", "bytes"])
@pytest.mark.parametrize("call", TRANSFORMS)
def test_transform(call, kind, version):
    def program(library, images):
        image = Image.fromarray(noise(30, 41, 3)).convert("L" if kind == "L" else "RGB")
        convert = {"float": images.transforms.ToTensor(), "bytes": images.transforms.PILToTensor()}.get(kind)
        transform = eval(call, dict(vars(transforms(images, version))))
        return [transform(convert(image) if convert else image) for _ in range(4)]

    rounds = "Resize" in call or "Rotation" in call or "Gray" in call
    agree(program, {"float": 2e-5, "bytes": 1}.get(kind, 0) * rounds)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["MNIST", "CIFAR10"])
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_loader(tmp_path, monkeypatch, pipeline, name, version):
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *_: True)
    write_mnist(tmp_path), write_cifar(tmp_path)

    def program(library, images):
        T = transforms(images, version)
        dataset = getattr(images.datasets, name)(tmp_path, transform=T.Compose(eval(f"[{pipeline}]", {"T": T})))
        part, _ = library.utils.data.random_split(dataset, [15, 5])
        batches = library.utils.data.DataLoader(part, 4, shuffle=True)
        return [dataset.data, dataset.targets, *(each for batch in batches for each in batch)]

    agree(program, 1e-6)


@pytest.mark.parametrize("options", [{}, {"persistent_workers": True}, {"worker_init_fn": np.random.seed}])
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("by_image", [False, True])
def test_workers_draw_the_same(tmp_path, by_image, version, options):
    write_mnist(tmp_path)

    def program(library, images):
        T = transforms(images, version)
        steps = [T.RandomCrop(20, 2), T.RandomHorizontalFlip(), T.ToTensor(), *[T.RandomRotation(30)] * by_image]
        dataset = images.datasets.MNIST(tmp_path, transform=T.Compose(steps))
        batches = library.utils.data.DataLoader(dataset, 3, shuffle=True, num_workers=2, **options)
        return [each for _ in range(2) for batch in batches for each in batch]

    agree(program, 1e-6)


@pytest.mark.parametrize("version", [1, 2])
def test_the_same_transforms_are_modules(version):
    for name in vision.transforms.transforms.__all__:
        ours, theirs = (getattr(transforms(images, version), name) for images in (vision, torchvision))
        assert issubclass(ours, tg.nn.Module) == issubclass(theirs, torch.nn.Module), name


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("chain", ["float32 uint8", "int16 uint8", "float64 int32 float32"])
def test_to_dtype(chain, scale):
    def program(library, images):
        T = images.transforms.v2
        steps = [T.ToDtype(getattr(library, name), scale) for name in chain.split()]
        return T.Compose([T.ToImage(), *steps])(Image.fromarray(noise(9, 8, 3)), library.tensor(4))

    agree(program)


@pytest.mark.parametrize("shape", [(5, 6), (1, 5, 6), (7, 1, 5, 6), (11, 3, 5, 6)])
@pytest.mark.parametrize(
    "options",
    [{}, {"nrow": 3, "padding": 1, "pad_value": 0.5}, {"normalize": True}, {"normalize": True, "scale_each": True},
     {"normalize": True, "value_range": (0.2, 0.7)}],
)  # fmt: skip
def test_grid(tmp_path, shape, options):
    def program(library, images):
        batch = library.rand(shape) * 2 - 0.5
        images.utils.save_image(batch, tmp_path / "grid.png", **options)
        return images.utils.make_grid(batch, **options), images.io.read_image(tmp_path / "grid.png")

    agree(program)


@pytest.mark.parametrize("mode", ["UNCHANGED", "RGB", "GRAY"])
@pytest.mark.parametrize("file", ["RGB.png", "RGBA.png", "L.png", "P.png", "1.png", "RGB.jpg", "L.jpg"])
def test_read_image(tmp_path, file, mode):
    Image.fromarray(noise(16, 24, 3)).convert(file[:-4]).save(tmp_path / file)
    agree(lambda _, images: [images.io.read_image(tmp_path / file, mode)], atol=mode == "GRAY")


@pytest.mark.parametrize("mode", ["1", "L", "P", "I", "F", "I;16", "LA", "RGBA", "CMYK"])
def test_conversions(mode):
    def program(_, images):
        F, image = images.transforms.functional, Image.fromarray(noise(5, 7)).convert(mode)
        return F.to_tensor(image), F.pil_to_tensor(image), F.to_pil_image(F.to_tensor(image))

    agree(program)


def test_fake_data():
    agree(lambda _, images: [x for pair in images.datasets.FakeData(3, (3, 8, 9), random_offset=2) for x in pair])
