"""Transforms of Pillow's images and of tensors."""

from . import functional, v2
from .functional import InterpolationMode as InterpolationMode
from .transforms import *
