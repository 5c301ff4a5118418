"""What the transforms do, with nothing random. An image is Pillow's, or a tensor of (..., channels, height, width)."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...compat.extras import require
from ...core import is_tensor, wrap
from ...core.dtypes import float32, uint8
from ...nn import functional as nn_functional
from ...ops.creation import as_tensor, from_numpy
from ...ops.movement.shape import cat

__all__ = [
    "InterpolationMode", "center_crop", "crop", "get_dimensions", "hflip", "normalize", "pad", "pil_to_tensor",
    "resize", "resized_crop", "rgb_to_grayscale", "rotate", "to_pil_image", "to_tensor", "vflip",
]  # fmt: skip


class InterpolationMode(enum.Enum):
    """How to fill in between pixels. The first six are in the order of Pillow's codes."""

    NEAREST = "nearest"
    LANCZOS = "lanczos"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    NEAREST_EXACT = "nearest-exact"


_PILLOW_CODES = {mode: code % 6 for code, mode in enumerate(InterpolationMode)}
_BYTE_MODES = {1: ["L"], 2: ["LA"], 3: ["RGB", "YCbCr", "HSV"], 4: ["RGBA", "CMYK", "RGBX"]}
_WIDE_MODES = {"int16": ["I;16"], "int32": ["I"], "float32": ["F"]}


def _mode(interpolation: Any) -> InterpolationMode:
    return (
        list(InterpolationMode)[interpolation] if isinstance(interpolation, int) else InterpolationMode(interpolation)
    )


def _is_pil(img: Any) -> bool:
    return not is_tensor(img) and isinstance(img, require("PIL.Image").Image)


def _numbers(value: Any, name: str, *lengths: int) -> list[Any]:
    """A number, or a sequence of one of `lengths`, repeated up to the last of them."""
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if len(values) not in lengths:
        raise ValueError(f"{name} must be a number, or a sequence with a length in {sorted(set(lengths))}, got {value}")
    return values * (lengths[-1] // len(values))


def _color(img: Any, fill: Any) -> Any:
    """`fill` as Pillow wants it for this image."""
    values = [x if img.mode == "F" else int(x) for x in _numbers(fill or 0, "fill", 1, len(img.getbands()))]
    return tuple(values) if len(values) > 1 else values[0]


def get_dimensions(img: Any) -> list[int]:
    """[channels, height, width]."""
    if _is_pil(img):
        return [len(img.getbands()), img.height, img.width]
    if not is_tensor(img) or img.ndim < 2:
        raise TypeError(f"expected a PIL image or a tensor of 2 or more dims, got {type(img)}")
    return [1, *img.shape][-3:]


def _channels_first(pixels: Any) -> Tensor:
    return from_numpy(np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1)))


def _unit_range(img: Tensor) -> Tensor:
    return img / 255 if img.dtype is uint8 else img


def pil_to_tensor(pic: Any) -> Tensor:
    """A PIL image as a tensor of (C, H, W), with its values as they are."""
    if not _is_pil(pic):
        raise TypeError(f"pic should be PIL Image. Got {type(pic)}")
    return _channels_first(np.array(pic))


def to_tensor(pic: Any) -> Tensor:
    """A PIL image, or an array of (H, W, C), as a tensor of (C, H, W). Bytes become floats in [0, 1]."""
    if _is_pil(pic):
        pic = np.array(pic.convert("L") if pic.mode == "1" else pic, np.int16 if pic.mode == "I;16" else None)
    if not isinstance(pic, np.ndarray):
        raise TypeError(f"pic should be PIL Image or ndarray. Got {type(pic)}")
    if pic.ndim not in (2, 3):
        raise ValueError(f"pic should be 2 or 3 dimensional. Got shape {pic.shape}")
    return _unit_range(_channels_first(pic))


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """A tensor of (C, H, W), or an array of (H, W, C), as a PIL image. Floats in [0, 1] become bytes."""
    if is_tensor(pic):
        pic = (pic.permute(1, 2, 0) if pic.ndim == 3 else pic).detach().numpy()
    if not isinstance(pic, np.ndarray):
        raise TypeError(f"pic should be Tensor or ndarray. Got {type(pic)}")
    if pic.ndim not in (2, 3) or np.atleast_3d(pic).shape[2] not in _BYTE_MODES:
        raise ValueError(f"pic should be one image of 1 to 4 channels. Got shape {pic.shape}")
    if pic.dtype.kind == "f" and mode != "F":
        pic = (pic * 255).astype(np.uint8)
    height, width, channels = np.atleast_3d(pic).shape
    modes = _BYTE_MODES[channels] if pic.dtype == np.uint8 else _WIDE_MODES.get(pic.dtype.name, []) * (channels == 1)
    if not modes or mode not in (None, *modes):
        raise (ValueError if mode else TypeError)(f"{channels} channels of {pic.dtype} allow only the modes {modes}")
    return require("PIL.Image").frombytes(mode or modes[0], (width, height), pic.tobytes())


def normalize(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """`(tensor - mean) / std`, channel by channel."""
    if not is_tensor(tensor) or not tensor.is_floating_point():
        raise TypeError(f"normalize() takes a float tensor, as ToTensor gives. Got {getattr(tensor, 'dtype', tensor)}")
    if tensor.ndim < 3:
        raise ValueError(f"Expected tensor to be a tensor image of size (..., C, H, W). Got {list(tensor.shape)}")
    mean, std = (_per_channel(each, tensor) for each in (mean, std))
    if not std._array.all():
        raise ValueError(f"std evaluated to zero in {tensor.dtype}, leading to division by zero")
    result = tensor.sub_(mean).div_(std) if inplace else (tensor - mean) / std
    if result._array.shape != tensor._array.shape:
        raise RuntimeError(f"mean and std need a value for each channel, and don't fit the shape {list(tensor.shape)}")
    return result


def _per_channel(values: Any, img: Tensor) -> Any:
    values = values.to(img.dtype) if is_tensor(values) else np.array(values, img._array.dtype)
    values = values.reshape(-1, 1, 1) if values.ndim == 1 else values
    return values if is_tensor(values) else wrap(values)


def hflip(img: Any) -> Any:
    """Left for right."""
    return img.transpose(require("PIL.Image").FLIP_LEFT_RIGHT) if _is_pil(img) else img.flip(-1)


def vflip(img: Any) -> Any:
    """Upside down."""
    return img.transpose(require("PIL.Image").FLIP_TOP_BOTTOM) if _is_pil(img) else img.flip(-2)


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """`padding` is one amount, (left and right, top and bottom), or (left, top, right, bottom)."""
    channels, height, width = get_dimensions(img)
    left, top, right, bottom = _numbers(padding, "padding", 1, 2, 4)
    if padding_mode == "constant":
        if _is_pil(img):
            return require("PIL.ImageOps").expand(img, (left, top, right, bottom), _color(img, fill))
        fills = _numbers(fill or 0, "fill", 1, channels)
        if len(set(fills)) == 1:
            return nn_functional.pad(img, (left, right, top, bottom), value=fills[0])
        return cat([pad(plane, padding, value) for plane, value in zip(img.split(1, -3), fills)], -3)
    if padding_mode not in ("edge", "reflect", "symmetric"):
        raise ValueError(f"padding_mode should be constant, edge, reflect or symmetric, got {padding_mode!r}")
    mode: Any = padding_mode
    rows, columns = (
        np.pad(np.arange(max(-before, 0), n + min(after, 0)), (max(before, 0), max(after, 0)), mode)
        for before, n, after in ((top, height, bottom), (left, width, right))
    )
    if is_tensor(img):
        return img.index_select(-2, wrap(rows)).index_select(-1, wrap(columns))
    padded = require("PIL.Image").fromarray(np.asarray(img)[rows][:, columns])
    if img.mode == "P":
        padded.putpalette(img.getpalette())
    return padded


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A window of the image. What lies outside the image is zero."""
    _, rows, columns = get_dimensions(img)
    if _is_pil(img):
        return img.crop((left, top, left + width, top + height))
    outside = [max(each, 0) for each in (-left, -top, left + width - columns, top + height - rows)]
    top, left = max(top, 0), max(left, 0)
    return (pad(img, outside) if any(outside) else img)[..., top : top + height, left : left + width]


def center_crop(img: Any, output_size: Any) -> Any:
    """The middle of the image, which is padded with zeros if it is too small."""
    size = list(map(int, _numbers(output_size, "size", 1, 2)))
    top, left = (round((n - m) / 2) if n >= m else -((m - n) // 2) for n, m in zip(get_dimensions(img)[1:], size))
    return crop(img, top, left, *size)


def _resized_size(height: int, width: int, size: Any, max_size: int | None) -> tuple[int, int]:
    if np.size(size) != 1:
        if max_size is not None:
            raise ValueError("max_size can only be given with the size of the smaller edge")
        height, width = _numbers(size, "size", 1, 2)
        return height, width
    short = _numbers(size, "size", 1)[0]
    long = int(short * max(height, width) / min(height, width))
    if max_size is not None and max_size <= short:
        raise ValueError(f"max_size = {max_size} must be strictly greater than the size of the smaller edge, {short}")
    if max_size is not None and long > max_size:
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def _resize_planes(img: Tensor, height: int, width: int, mode: InterpolationMode) -> Tensor:
    """PyTorch's antialiasing is Pillow's filter, so Pillow resizes each channel."""
    planes = img.numpy().reshape(-1, *img.shape[-2:])
    out = np.empty((len(planes), height, width), planes.dtype)
    for index, plane in enumerate(planes):
        out[index] = require("PIL.Image").fromarray(plane).resize((width, height), _PILLOW_CODES[mode])
    return wrap(out.reshape(*img.shape[:-2], height, width))


def _in_dtype_of(img: Any, values: Any) -> Any:
    if not img.is_floating_point():
        values = (values.clamp(0, 255) if img.dtype is uint8 else values).round()
    return values.to(img.dtype)


def resize(
    img: Any,
    size: Any,
    interpolation: Any = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """`size` is (height, width), or the length of the smaller edge. PIL images are always antialiased."""
    mode, (_, rows, columns) = _mode(interpolation), get_dimensions(img)
    height, width = _resized_size(rows, columns, size, max_size)
    if (height, width) == (rows, columns):
        return img
    if _is_pil(img):
        return img.resize((width, height), _PILLOW_CODES[mode])
    values = img if img.is_floating_point() and img.element_size() >= 4 else img.float()
    smooths = bool(antialias) and _PILLOW_CODES[mode] != 0
    if mode is InterpolationMode.BILINEAR and height >= rows and width >= columns:
        smooths = False  # it changes nothing here
    if smooths and not img.requires_grad:
        return _in_dtype_of(img, _resize_planes(values.float(), height, width, mode))
    planes = values.reshape(1, -1, rows, columns)
    planes = nn_functional.interpolate(planes, (height, width), mode=mode.value, antialias=smooths)
    return _in_dtype_of(img, planes.reshape(*img.shape[:-2], height, width))


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, and then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def rotate(
    img: Any,
    angle: float,
    interpolation: Any = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
) -> Any:
    """Turns the image counter-clockwise by `angle` degrees. `expand` makes room for its corners."""
    mode, (channels, height, width) = _mode(interpolation), get_dimensions(img)
    if _is_pil(img):
        return img.rotate(angle, _PILLOW_CODES[mode], expand, center, fillcolor=_color(img, fill))
    if mode.value not in ("nearest", "bilinear"):
        raise ValueError(f"a tensor is rotated with nearest or bilinear interpolation, not {mode.value}")
    # A point is x + iy, measured from the middle of the image.
    turn, middle = np.exp(1j * math.radians(angle)), complex(width, height) / 2
    pivot = 0 if center is None else complex(*center) - middle
    rows, columns = height, width
    if expand:
        corners = (np.array([0, width, height * 1j, 2 * middle]) - middle - pivot) * turn + pivot + middle
        columns, rows = (math.ceil(x.max()) - math.floor(x.min()) for x in np.round([corners.real, corners.imag], 4))
    points = np.arange(columns) + 1j * np.arange(rows)[:, None] - complex(columns - 1, rows - 1) / 2
    sources = (points - pivot) * turn + pivot + middle - (0.5 + 0.5j)
    values, cover = _sample(img if img.is_floating_point() else img.float(), sources.real, sources.imag, mode)
    if fill is not None:
        color = as_tensor(_numbers(fill, "fill", 1, channels), dtype=float32).reshape(-1, *[1] * min(img.ndim - 1, 2))
        values = values * cover + (1 - cover) * color
    return _in_dtype_of(img, values)


def _sample(img: Any, x: Any, y: Any, mode: InterpolationMode) -> tuple[Any, Any]:
    """The image at the points (x, y), with zeros around it, and how much of each point it covers."""
    height, width = img.shape[-2:]
    is_nearest = mode is InterpolationMode.NEAREST
    if is_nearest:
        x, y = np.rint(x), np.rint(y)
    values = cover = 0
    for down, across in [(0, 0)] if is_nearest else [(0, 0), (0, 1), (1, 0), (1, 1)]:
        row, column = np.floor(y).astype(np.int64) + down, np.floor(x).astype(np.int64) + across
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        weight: Any = as_tensor(inside * (1 - abs(y - row)) * (1 - abs(x - column)), dtype=img.dtype)
        values, cover = values + img[..., wrap(row * inside), wrap(column * inside)] * weight, cover + weight
    return values, cover


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The brightness, in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels should be either 1 or 3, got {num_output_channels}")
    if _is_pil(img):
        return img.convert("L") if num_output_channels == 1 else img.convert("L").convert("RGB")
    if get_dimensions(img)[0] not in (1, 3) or img.ndim < 3:
        raise TypeError(f"expected an image of (..., 1 or 3, H, W), got {list(img.shape)}")
    if img.shape[-3] == 3:
        red, green, blue = img.split(1, -3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return cat([img] * num_output_channels, -3)
