"""What is kept of a value or a gradient: a few numbers, and whether it looks healthy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core import Array, is_tensor, run

TINY = 6  # up to this many elements are shown one by one
VANISHING, EXPLODING = 1e-6, 1e3  # limits on a gradient's largest element
COLOURS = {"NaN": "#d7191c", "exploding": "#d95f02", "dead": "#4d4d4d", "vanishing": "#7b4fb5"}  # the worst first


class Statistics(NamedTuple):
    size: int
    mean: float
    std: float
    norm: float
    peak: float  # the largest magnitude, or NaN if any element is
    elements: Any  # a copy of a tiny array, and otherwise None

    @property
    def fault(self) -> str | None:
        """For a gradient: one of the keys of COLOURS, or None if it is healthy."""
        if math.isnan(self.peak):
            return "NaN"
        if self.peak > EXPLODING:
            return "exploding"
        if self.size and self.peak < VANISHING:
            return "vanishing" if self.peak else "dead"
        return None


def _measure(array: Any) -> Statistics:
    elements = np.array(array) if np.size(array) <= TINY else None
    flat = np.array(array, np.float64).ravel()
    peak = float(abs(flat).max(initial=0))
    scale = peak if 0 < peak < math.inf else 1  # so that squares neither overflow nor vanish
    flat /= scale
    mean = float(flat.sum()) / max(flat.size, 1)
    norm, std = math.sqrt(flat @ flat), float(np.linalg.norm(flat - mean)) / math.sqrt(max(flat.size, 1))
    return Statistics(flat.size, mean * scale, std * scale, norm * scale, peak, elements)


def measure(value: Array) -> Statistics:
    statistics: Statistics = run(_measure, value._array if is_tensor(value) else value)
    return statistics


def pooled(parts: Sequence[Statistics]) -> Statistics:
    """The statistics of several tensors laid end to end."""
    size = sum(part.size for part in parts)
    mean = sum(part.mean * part.size for part in parts) / max(size, 1)
    std = math.hypot(*(math.hypot(part.std, part.mean - mean) * math.sqrt(part.size / max(size, 1)) for part in parts))
    peak = float(np.max([part.peak for part in parts]))
    return Statistics(size, mean, std, math.hypot(*(part.norm for part in parts)), peak, None)
