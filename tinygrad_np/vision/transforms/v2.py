"""torchvision's newer transforms. They also take a whole sample, such as `(image, label)`, and change its image."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...core import is_tensor
from ...core.dtypes import dtype as Dtype
from ...core.dtypes import iinfo, uint8
from ...nn import Module
from . import functional
from . import transforms as v1
from .functional import InterpolationMode

__all__ = [
    "CenterCrop", "Compose", "Grayscale", "InterpolationMode", "Lambda", "Normalize", "PILToTensor", "Pad",
    "RandomCrop", "RandomHorizontalFlip", "RandomResizedCrop", "RandomRotation", "Resize", "ToDtype", "ToImage",
    "ToPILImage", "ToTensor",
]  # fmt: skip


def _leaves(sample: Any) -> Iterator[Any]:
    if isinstance(sample, dict | list | tuple):
        for each in sample.values() if isinstance(sample, dict) else sample:
            yield from _leaves(each)
    else:
        yield sample


def _mapped(function: Callable[[Any], Any], sample: Any) -> Any:
    if isinstance(sample, dict):
        return {key: _mapped(function, each) for key, each in sample.items()}
    if isinstance(sample, list | tuple):
        return getattr(sample, "_make", type(sample))([_mapped(function, each) for each in sample])
    return function(sample)


def _resize(
    img: Any, size: Any, interpolation: Any = "bilinear", max_size: int | None = None, antialias: bool | None = True
) -> Any:
    """Bytes stay bytes between the two passes of the filter, as in a PIL image."""
    mode = functional._mode(interpolation)
    if is_tensor(img) and img.dtype is uint8 and antialias and not mode.value.startswith("nearest"):
        height, width = img.shape[-2:]
        return functional._resize_planes(img, *functional._resized_size(height, width, size, max_size), mode)
    return functional.resize(img, size, mode, max_size, antialias)


class _OnSamples(Module):
    """Applies the next base class to a sample's PIL image, or else to its first tensor."""

    _tg_takes: tuple[str, ...] = ("PIL", "tensor")

    def forward(self, *inputs: Any) -> Any:
        sample = inputs if len(inputs) > 1 else inputs[0]
        leaves, takes = list(_leaves(sample)), self._tg_takes
        pictures = list(filter(functional._is_pil, leaves))
        images = pictures * ("PIL" in takes) + [x for x in leaves if isinstance(x, np.ndarray) and "array" in takes]
        if "tensor" in takes and not pictures:
            images += list(filter(is_tensor, leaves))[:1]
        if len(images) > 1:
            raise NotImplementedError(f"{type(self).__name__} takes one image in a sample, got {len(images)}")
        return _mapped(lambda leaf: self._tg_apply(images.pop()) if images and leaf is images[0] else leaf, sample)

    def _tg_apply(self, img: Any) -> Any:
        return super().forward(img)


class Compose(v1.Compose, Module):
    """Several transforms, one after the other."""

    def __init__(self, transforms: Any) -> None:
        Module.__init__(self)
        self.transforms = transforms

    __call__ = Module.__call__

    def forward(self, *inputs: Any) -> Any:
        for transform in self.transforms:
            outputs = transform(*inputs)
            inputs = outputs if len(inputs) > 1 else (outputs,)
        return inputs if len(inputs) > 1 else inputs[0]


class Lambda(v1._Transform):
    """Your own function, on each part of a sample, or on those of the given `types`."""

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        super().__init__()
        self.lambd, self.types = lambd, types or (object,)

    def forward(self, *inputs: Any) -> Any:
        sample = inputs if len(inputs) > 1 else inputs[0]
        return _mapped(lambda leaf: self.lambd(leaf) if isinstance(leaf, self.types) else leaf, sample)


class ToImage(_OnSamples, v1._Transform):
    """A PIL image, or an array of (H, W, C), as a tensor of (C, H, W), with its values as they are."""

    _tg_takes = ("PIL", "array", "tensor")

    def _tg_apply(self, img: Any) -> Any:
        if is_tensor(img):
            return img[None] if img.ndim == 2 else img
        return functional._channels_first(img if isinstance(img, np.ndarray) else np.array(img))


class ToDtype(_OnSamples, v1._Transform):
    """Casts a tensor. `scale` maps the range of one dtype to that of the other, which is [0, 1] for floats."""

    _tg_takes = ("tensor",)

    def __init__(self, dtype: Dtype, scale: bool = False) -> None:
        super().__init__()
        if not isinstance(dtype, Dtype):
            raise (NotImplementedError if isinstance(dtype, dict) else ValueError)(f"expected one dtype, got {dtype}")
        self.dtype, self.scale = dtype, scale

    def _tg_apply(self, img: Any) -> Any:
        old, new = (
            1 if each.is_floating_point or not self.scale else iinfo(each).max for each in (img.dtype, self.dtype)
        )
        if old == new:
            return img.to(self.dtype)
        if new == 1:
            return img.to(self.dtype).mul_(1 / old)
        if old == 1:
            if self.dtype.itemsize >= img.element_size():
                raise RuntimeError(f"The conversion from {img.dtype} to {self.dtype} cannot be performed safely")
            return (img * (new + 0.999)).to(self.dtype)
        if old > new:
            return (img // ((old + 1) // (new + 1))).to(self.dtype)
        return img.to(self.dtype) * ((new + 1) // (old + 1))


class RandomCrop(_OnSamples, v1.RandomCrop):
    """A window at a random place, after any padding."""

    @staticmethod
    def _tg_draws(room: list[int]) -> list[bool]:
        return list(map(bool, room))

    def _tg_padded(self, img: Any) -> Any:
        padding = np.array(functional._numbers(self.padding or 0, "padding", 1, 2, 4)).reshape(2, 2)
        if self.pad_if_needed:  # both paddings in one, which matters to a reflection
            padding += np.maximum(np.subtract(self.size, functional.get_dimensions(img)[1:])[::-1] - padding.sum(0), 0)
        return functional.pad(img, padding.ravel().tolist(), self.fill, self.padding_mode) if padding.any() else img

    def _tg_apply(self, img: Any) -> Any:
        img = self._tg_padded(img)
        top, left = next(self._tg_corners(img, self.size, 1, None))
        return functional.crop(img, top, left, *self.size)


class ToTensor(_OnSamples):
    _tg_takes = ("PIL", "array")

    def _tg_apply(self, img: Any) -> Any:
        return functional.to_tensor(img)


class PILToTensor(_OnSamples):
    _tg_takes = ("PIL",)

    def _tg_apply(self, img: Any) -> Any:
        return functional.pil_to_tensor(img)


class ToPILImage(_OnSamples, v1._Transform):
    _tg_takes = ("array", "tensor")

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        self.mode = mode

    def _tg_apply(self, img: Any) -> Any:
        return functional.to_pil_image(img, self.mode)


class CenterCrop(_OnSamples, v1.CenterCrop): ...


class Grayscale(_OnSamples, v1.Grayscale): ...


class Normalize(_OnSamples, v1.Normalize): ...


class Pad(_OnSamples, v1.Pad): ...


class RandomHorizontalFlip(_OnSamples, v1.RandomHorizontalFlip): ...


class RandomResizedCrop(_OnSamples, v1.RandomResizedCrop):
    _tg_resize = staticmethod(_resize)


class RandomRotation(_OnSamples, v1.RandomRotation): ...


class Resize(_OnSamples, v1.Resize):
    _tg_resize = staticmethod(_resize)
