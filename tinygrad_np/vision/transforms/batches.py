"""Transforming a whole batch at once, with the values and the random draws of one image after the other."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...compat.extras import require
from ...core import wrap
from ...core.dtypes import Values, float32, get_default_dtype
from ...random import Generator, default_generator
from . import functional as F
from . import transforms as v1
from . import v2


def _classes(names: str) -> set[type]:
    return {getattr(module, name) for module in (v1, v2) for name in names.split() if hasattr(module, name)}


_CONVERSIONS = _classes("ToTensor PILToTensor ToImage")
_MOVES = _classes("CenterCrop Pad RandomCrop RandomHorizontalFlip")  # these treat PIL images and bytes alike
_ON_PICTURES = _MOVES | _classes("Grayscale Resize RandomResizedCrop RandomRotation")
_ON_TENSORS = _MOVES | _classes("Grayscale Resize Normalize ToDtype")


class _Columns(Generator):
    """Deals out words that were drawn a row for each image: each request gets the next column."""

    def __init__(self, table: Values | None = None) -> None:
        self.table, self.used = table, 0

    def words(self, count: int, bits: int = 32) -> Values:
        self.used += 1
        return np.zeros(count, np.uint32) if self.table is None else self.table[:, self.used - 1]


def _steps(transform: Any) -> list[Any]:
    if type(transform) in (v1.Compose, v2.Compose) and not _is_customized(transform):
        return [step for each in transform.transforms for step in _steps(each)]
    return [transform]


def _is_customized(step: Any) -> bool:
    own = vars(step)
    return any(own.get(name) for name in ("forward", "get_params", "_forward_hooks", "_forward_pre_hooks"))


def _is_random(step: Any) -> bool:
    return hasattr(step, "_tg_each")


def transform_batch(transform: Any, pixels: Values) -> Tensor | None:
    """Bytes of (N, H, W) or (N, H, W, 3), transformed as PIL images. None, with nothing drawn, if it can't be done."""
    steps = _steps(transform)
    kinds = list(map(type, steps))
    at = next((index for index, kind in enumerate(kinds) if kind in _CONVERSIONS), None)
    if at is None or not (_ON_PICTURES.issuperset(kinds[:at]) and _ON_TENSORS.issuperset(kinds[at + 1 :])):
        return None
    if any(map(_is_customized, steps)) or get_default_dtype() is not float32:
        return None
    if not _MOVES.issuperset(kinds[:at]):  # only Pillow gives Pillow's values
        if any(map(_is_random, steps[at:])):
            return None
        head, from_array = v1.Compose(steps[:at]), require("PIL.Image").fromarray
        pixels, steps = np.stack([np.asarray(head(from_array(each))) for each in pixels]), steps[at:]
    images = wrap(np.ascontiguousarray(pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)))
    columns = _Columns()
    if any(map(_is_random, steps)):
        _run(steps, images[:1].clone(), columns)  # a rehearsal, which counts the draws of one image
        columns = _Columns(default_generator.words(len(pixels) * columns.used).reshape(len(pixels), columns.used))
    return _run(steps, images, columns).contiguous()


def _run(steps: list[Any], images: Tensor, generator: Generator) -> Tensor:
    for step in steps:
        if isinstance(step, v1.ToTensor | v2.ToTensor):
            images = F._unit_range(images)
        elif type(step) not in _CONVERSIONS:
            images = step._tg_each(images, generator) if _is_random(step) else step(images)
    return images
