"""Laying images out in a grid, and saving it."""

from __future__ import annotations

from typing import Any

from .._tensor import Tensor
from ..core import is_tensor
from ..core.dtypes import uint8
from ..core.modes import no_grad
from ..ops.movement.shape import stack
from .transforms.functional import to_pil_image

__all__ = ["make_grid", "save_image"]


def make_grid(
    tensor: Tensor | list[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One image of a batch, `nrow` to a row. `normalize` maps `value_range`, or the batch's own range, to [0, 1]."""
    if not (is_tensor(tensor) or isinstance(tensor, list) and all(map(is_tensor, tensor))):
        raise TypeError(f"make_grid() takes a tensor or a list of tensors, got {type(tensor)}")
    with no_grad():
        images: Any = stack(tensor) if isinstance(tensor, list) else tensor
        if not 2 <= images.ndim <= 4 or not images.numel():
            raise ValueError(f"make_grid() takes images of (N, C, H, W), (C, H, W) or (H, W), got {list(images.shape)}")
        images = images[(None,) * (4 - images.ndim)]
        if images.shape[1] == 1:
            images = images.repeat(1, 3, 1, 1)
        if normalize:
            images = (
                stack([_rescaled(x, value_range) for x in images]) if scale_each else _rescaled(images, value_range)
            )
        count, channels, height, width = images.shape
        if count == 1:
            only: Tensor = images[0]
            return only
        columns, down, across = min(nrow, count), height + padding, width + padding
        size = channels, -(-count // columns) * down + padding, columns * across + padding
        grid: Tensor = images.new_full(size, pad_value)
        for index, image in enumerate(images):
            top, left = index // columns * down + padding, index % columns * across + padding
            grid[:, top : top + height, left : left + width] = image
        return grid


def _rescaled(images: Any, value_range: tuple[float, float] | None) -> Any:
    low, high = value_range or (float(images.min()), float(images.max()))
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


def save_image(tensor: Tensor | list[Tensor], fp: Any, format: str | None = None, **kwargs: Any) -> None:
    """Saves values in [0, 1] to a path or an open file. A batch goes through `make_grid`, with `kwargs`."""
    pixels = (make_grid(tensor, **kwargs).detach() * 255 + 0.5).clamp(0, 255).to(uint8)
    to_pil_image(pixels).save(fp, format=format)
