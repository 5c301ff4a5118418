"""Image datasets, transforms and files, as in torchvision, on Pillow."""

from . import datasets, io, models, transforms, utils

__all__ = ["datasets", "io", "models", "transforms", "utils"]
__version__ = "0.29.1+tinygrad.np"  # the torchvision that we follow
