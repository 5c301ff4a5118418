"""Holds rows out for validation."""

from __future__ import annotations

import numbers

import numpy as np

from ..core.dtypes import Values
from .arrays import is_wide
from .objective import Objective


def strata(y: Values, objective: Objective, classifies: bool) -> Values:
    """A number for each row, which rows of one class share. `classifies` if more than the loss says that y has any."""
    none = np.zeros(len(y), int)
    if objective.is_binary and is_wide(y):  # each row goes with the rarest label that it has
        marked = y.reshape(len(y), -1) > 0.5
        return np.where(marked.any(1), np.where(marked, marked.sum(0), len(y) + 1).argmin(1), -1)
    is_sure = classifies or objective.is_classwise or objective.is_binary or bool(objective.class_names)
    if is_wide(y):
        if not is_sure or y.ndim > 2 or y.dtype.kind != "f":
            return none
        labels = y.argmax(1)
    elif is_sure or (objective.is_opaque and y.dtype.kind != "f"):
        labels = y.reshape(-1).astype(float).round().astype(int)
    else:
        return none
    classes, counts = np.unique(labels, return_counts=True)
    lone = [each for each in classes[counts == 1].tolist() if each != objective.ignored]
    if lone and is_sure:
        name = objective.class_names[lone[0]] if objective.class_names else lone[0]
        raise ValueError(
            f"validation_split keeps each class on both sides, but the class {name!r} has only one row; "
            "drop or merge that class, or pass validation_data"
        )
    return none if lone else labels


def split_rows(groups: Values, share: float, seed: int) -> tuple[Values, Values]:
    """The rows to train on and those to hold out. A group of two rows or more is on both sides."""
    if not (isinstance(share, numbers.Real) and 0 < share < 1):
        raise ValueError(f"validation_split must be a share between 0 and 1, got {share!r}")
    shuffled = np.random.default_rng(seed).permutation(len(groups))
    counts = np.unique(groups, return_counts=True)[1]
    quotas = np.diff(np.round(counts.cumsum() * float(share)), prepend=0)  # so that rounding doesn't add up
    quotas = np.minimum(np.maximum(quotas, 1), counts - 1)
    places = np.arange(len(groups)) - np.repeat(counts.cumsum() - counts, counts)
    is_held = np.zeros(len(groups), bool)
    is_held[shuffled[groups[shuffled].argsort(kind="stable")]] = places < np.repeat(quotas, counts)
    if not is_held.any():
        raise ValueError(f"validation_split finds no row to hold out among {len(groups)}")
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)
