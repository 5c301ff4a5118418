"""Wrappers that spread a model's work."""

from ..modules.container import DataParallel
from .distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]
