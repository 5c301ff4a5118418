"""The transforms. The random ones draw the numbers that torchvision's draw, in the same order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core import wrap
from ...nn import Module
from ...ops.creation import empty, tensor
from ...ops.random import rand, randint
from ...random import Generator
from . import functional as F
from .functional import InterpolationMode

__all__ = [
    "CenterCrop", "Compose", "Grayscale", "Lambda", "Normalize", "PILToTensor", "Pad", "RandomCrop",
    "RandomHorizontalFlip", "RandomResizedCrop", "RandomRotation", "Resize", "ToPILImage", "ToTensor",
]  # fmt: skip


class _Transform(Module):
    _tg_resize = staticmethod(F.resize)

    def extra_repr(self) -> str:
        shown = {name: value for name, value in vars(self).items() if name[0] != "_" and name != "training"}
        return ", ".join(f"{name}={getattr(value, 'value', value)}" for name, value in shown.items())


def _uniform(low: float, high: float) -> Any:
    return empty(1).uniform_(float(low), float(high))


def _below(span: int, count: int = 1, generator: Generator | None = None) -> Any:
    return randint(span, (count,), generator=generator).tolist()


class Compose:
    """Several transforms, one after the other."""

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img

    def __repr__(self) -> str:
        return "".join([f"{type(self).__name__}(", *(f"\n    {each}" for each in self.transforms), "\n)"])


class _Plain:
    """A transform that is no Module in torchvision, so that its subclasses needn't call `super().__init__()`."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Lambda(_Plain):
    """Your own function."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        if not callable(lambd):
            raise TypeError(f"Argument lambd should be callable, got {type(lambd).__name__!r}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)


class ToTensor(_Plain):
    """A PIL image, or an array of (H, W, C), as a tensor of (C, H, W). Bytes become floats in [0, 1]."""

    def __call__(self, pic: Any) -> Any:
        return F.to_tensor(pic)


class PILToTensor(_Plain):
    """A PIL image as a tensor of (C, H, W), with its values as they are."""

    def __call__(self, pic: Any) -> Any:
        return F.pil_to_tensor(pic)


class ToPILImage(_Plain):
    """A tensor of (C, H, W), or an array of (H, W, C), as a PIL image."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Any:
        return F.to_pil_image(pic, self.mode)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({f'mode={self.mode}' if self.mode else ''})"


class Normalize(_Transform):
    """`(tensor - mean) / std`, channel by channel."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Any) -> Any:
        return F.normalize(tensor, self.mean, self.std, self.inplace)


class Resize(_Transform):
    """Resizes to (height, width), or so that the smaller edge has the length `size`."""

    def __init__(
        self,
        size: Any,
        interpolation: Any = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        if not isinstance(size, int | Sequence):
            raise TypeError(f"Size should be int or sequence. Got {type(size)}")
        self.size, self.interpolation, self.max_size, self.antialias = size, F._mode(interpolation), max_size, antialias

    def forward(self, img: Any) -> Any:
        return self._tg_resize(img, self.size, self.interpolation, self.max_size, self.antialias)


def _size(size: Any) -> tuple[int, ...]:
    return tuple(map(int, F._numbers(size, "size", 1, 2)))


class CenterCrop(_Transform):
    """The middle of the image."""

    def __init__(self, size: Any) -> None:
        super().__init__()
        self.size = _size(size)

    def forward(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


class Pad(_Transform):
    """Adds a border: of `fill`, or by the mode "edge", "reflect" or "symmetric"."""

    def __init__(self, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(_Transform):
    """The brightness, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Any) -> Any:
        return F.rgb_to_grayscale(img, self.num_output_channels)


class RandomHorizontalFlip(_Transform):
    """Mirrors the image, with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def forward(self, img: Any) -> Any:
        return F.hflip(img) if rand(1) < self.p else img

    def _tg_each(self, images: Any, generator: Generator) -> Any:
        chosen = rand(len(images), 1, 1, 1, generator=generator) < self.p
        return F.hflip(images).where(chosen, images)


class RandomCrop(_Transform):
    """A window at a random place, after any padding."""

    def __init__(
        self, size: Any, padding: Any = None, pad_if_needed: bool = False, fill: Any = 0, padding_mode: str = "constant"
    ) -> None:
        super().__init__()
        self.size, self.padding, self.pad_if_needed = _size(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @staticmethod
    def _tg_draws(room: list[int]) -> list[bool]:
        """Whether the top and the left are drawn, given the pixels to spare."""
        return [any(room)] * 2

    @classmethod
    def _tg_corners(cls, img: Any, size: Sequence[int], count: int, generator: Generator | None) -> Any:
        held = F.get_dimensions(img)[1:]
        room = [n - wanted for n, wanted in zip(held, size)]
        if min(room) < 0:
            raise ValueError(f"Required crop size {tuple(size)} is larger than input image size {tuple(held)}")
        draws = zip(room, cls._tg_draws(room))
        return zip(*(_below(n + 1, count, generator) if is_drawn else [0] * count for n, is_drawn in draws))

    @staticmethod
    def get_params(img: Any, output_size: Sequence[int]) -> tuple[int, ...]:
        """A random (top, left, height, width)."""
        return (*next(RandomCrop._tg_corners(img, output_size, 1, None)), *output_size)

    def _tg_padded(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        lacking = [max(wanted - n, 0) for n, wanted in zip(F.get_dimensions(img)[1:], self.size)]
        return F.pad(img, lacking[::-1], self.fill, self.padding_mode) if self.pad_if_needed and any(lacking) else img

    def forward(self, img: Any) -> Any:
        img = self._tg_padded(img)
        return F.crop(img, *self.get_params(img, self.size))

    def _tg_each(self, images: Any, generator: Generator) -> Any:
        images = self._tg_padded(images)
        tops, lefts = zip(*self._tg_corners(images, self.size, len(images), generator))
        windows = np.lib.stride_tricks.sliding_window_view(images.numpy(), self.size, (-2, -1))
        return wrap(windows[np.arange(len(images)), :, tops, lefts])


class RandomResizedCrop(_Transform):
    """A window with a random share `scale` of the area and a random aspect `ratio`, resized to `size`."""

    def __init__(
        self,
        size: Any,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Any = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.size, self.scale, self.ratio = _size(size), scale, ratio
        self.interpolation, self.antialias = F._mode(interpolation), antialias

    @staticmethod
    def get_params(img: Any, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, int, int, int]:
        """A random (top, left, height, width). After ten windows that don't fit, the middle one."""
        _, rows, columns = F.get_dimensions(img)
        log_ratio = tensor(ratio).log().tolist()
        for _ in range(10):
            area, aspect = rows * columns * _uniform(*scale).item(), _uniform(*log_ratio).exp().item()
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= rows and 0 < width <= columns:
                return _below(rows - height + 1)[0], _below(columns - width + 1)[0], height, width
        height, width = min(rows, round(columns / min(ratio))), min(columns, round(rows * max(ratio)))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def forward(self, img: Any) -> Any:
        window = self.get_params(img, self.scale, self.ratio)
        return self._tg_resize(F.crop(img, *window), self.size, self.interpolation, None, self.antialias)


class RandomRotation(_Transform):
    """Turns the image by a random angle within (min, max), or within `degrees` either way."""

    def __init__(
        self,
        degrees: Any,
        interpolation: Any = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Any = None,
        fill: Any = 0,
    ) -> None:
        super().__init__()
        if np.ndim(degrees) == 0 and degrees < 0:
            raise ValueError(f"If degrees is a single number, it must be positive, got {degrees}")
        self.degrees = list(map(float, F._numbers(degrees if np.ndim(degrees) else (-degrees, degrees), "degrees", 2)))
        self.interpolation, self.expand, self.center, self.fill = F._mode(interpolation), expand, center, fill or 0

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """A random angle."""
        return float(_uniform(*degrees))

    def forward(self, img: Any) -> Any:
        return F.rotate(img, self.get_params(self.degrees), self.interpolation, self.expand, self.center, self.fill)
