"""Reading an image file into a tensor."""

from __future__ import annotations

import enum
import os

from .._tensor import Tensor
from ..compat.extras import require
from .transforms.functional import pil_to_tensor

__all__ = ["ImageReadMode", "read_image"]


class ImageReadMode(enum.Enum):
    """The channels that `read_image` gives."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = RGBA = 4


def read_image(
    path: str | os.PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The image as (channels, height, width): uint8, or uint16 for a gray image of 16 bits."""
    mode = ImageReadMode[mode.upper()] if isinstance(mode, str) else mode
    wanted = (None, "L", "LA", "RGB", "RGBA")[mode.value]
    try:
        with require("PIL.Image").open(path) as image:
            if image.mode == "I;16":  # Pillow's conversions would clip it to 255
                if wanted not in (None, "L"):
                    raise NotImplementedError(f"read_image() reads a 16-bit image such as {path} only as GRAY")
                wanted = None
            elif image.format == "GIF" or image.mode == "1":
                wanted = wanted or ("RGB" if image.format == "GIF" else "L")
            if wanted == "L":
                image.draft("L", None)  # a JPEG holds its own gray channel
            if apply_exif_orientation:
                image = require("PIL.ImageOps").exif_transpose(image)
            return pil_to_tensor(image.convert(wanted) if wanted else image)
    except OSError as error:
        raise RuntimeError(f"can't read the image {path}: {error}") from error
