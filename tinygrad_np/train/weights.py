"""Sample and class weights, and the weighted loss of a batch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core import wrap
from ..core.dtypes import Values
from .arrays import as_numbers, is_wide
from .inputs import each_input
from .objective import Objective, leading


def as_weights(given: Any, name: str, count: int, unit: str = "rows") -> Values:
    weights: Values = as_numbers(given, name, np.dtype(float))
    if weights.shape not in ((count,), (count, 1)):
        raise ValueError(f"{name} has shape {weights.shape}, but there are {count} {unit}, and each needs one weight")
    weights = weights.reshape(-1)
    if (weights < 0).any():
        raise ValueError(f"{name} has {weights.min()} in row {weights.argmin()}, but a weight can't be negative")
    if not weights.any():
        raise ValueError(f"{name} is zero for all {unit}")
    return weights


class ClassWeights:
    """The weight of each target, for `class_weight` and the training labels `y`. The model has `units` outputs."""

    def __init__(self, given: Any, objective: Objective, y: Values, sample_weight: Values | None, units: int) -> None:
        self.is_multilabel = objective.is_binary and is_wide(y)
        self.is_one_hot = is_wide(y) and y.dtype.kind == "f" and not self.is_multilabel
        rows = np.ones(len(y)) if sample_weight is None else sample_weight
        if self.is_multilabel or self.is_one_hot:
            if y.ndim > 2 or y.min() < 0 or y.max() > 1 or (self.is_one_hot and abs(y.sum(1) - 1).max() > 1e-2):
                raise ValueError("class_weight needs labels, one-hot rows or rows of 0 and 1; use sample_weight")
            self.classes, counts = np.arange(y.shape[1]), rows @ y
        else:
            counted = y != objective.ignored
            if (y % 1 if y.dtype.kind == "f" else np.zeros(0)).any():
                raise ValueError("class_weight needs classes, but y has fractions; use sample_weight")
            labels = y[counted].astype(int)
            numbered = labels.min(initial=0) >= 0  # then the model's units are classes too, even if y lacks one
            self.classes = np.union1d(labels, np.arange(max(units, 2) if numbered else 0))
            each = np.broadcast_to(leading(rows, y.ndim), y.shape)[counted]
            counts = np.bincount(self.classes.searchsorted(labels), each, len(self.classes))
        self.absent = np.ones(len(counts))  # in multilabel targets, the weight of each label's zeros
        if not isinstance(given, str):
            self.weights = _listed(given, objective.class_names or self.classes.tolist())
        elif given != "balanced":
            raise ValueError(f'class_weight must be "balanced", a mapping or a sequence, got {given!r}')
        elif self.is_multilabel:
            self.absent, self.weights = np.transpose([_balanced(np.array([rows.sum() - n, n])) for n in counts])
        else:
            self.weights = _balanced(counts)

    def __call__(self, y: Values) -> Any:
        if self.is_multilabel:
            return y * self.weights + (1 - y.astype(float)) * self.absent
        if y.dtype.kind == "f" and is_wide(y):
            return y @ self.weights
        labels = y if is_wide(y) else y.reshape(-1)
        return self.weights.take(self.classes.searchsorted(labels), mode="clip")


def _balanced(counts: Values) -> Any:
    """Weights with which each class that occurs counts the same."""
    occurs = counts > 1e-12 * counts.sum()
    return np.divide(counts.sum() / max(occurs.sum(), 1), counts, out=np.ones(len(counts)), where=occurs)


def _listed(given: Any, classes: list[Any]) -> Values:
    if isinstance(given, Mapping) or hasattr(given, "iloc"):  # a pandas Series goes by its index
        given = dict(given.items())
        for label, weight in given.items():
            if label not in classes:
                raise ValueError(f"class_weight has the unknown class {label!r}; the classes are {classes[:20]}")
            if not (isinstance(weight, int | float | np.number) and 0 <= weight < np.inf):
                raise ValueError(f"class_weight gives {label!r} the weight {weight!r}; it must be a number from 0 up")
        given = [given.get(label, 1) for label in classes]
    return as_weights(given, "class_weight", len(classes), "classes")


class Weighting:
    """Gives each batch its weights, scaled to a mean of 1 over the training data `y`."""

    def __init__(self, by_class: ClassWeights | None, y: Values, sample_weight: Values | None) -> None:
        self.by_class, self.mean = by_class, 1.0
        self.mean = float(self._weights(y, sample_weight).mean())
        if not self.mean:
            raise ValueError("every training row has a weight of zero")

    def _weights(self, y: Values, sample_weight: Values | None) -> Any:
        if self.by_class is None:
            return (np.ones(len(y)) if sample_weight is None else sample_weight) / self.mean
        weights = self.by_class(y)
        return (weights if sample_weight is None else weights * leading(sample_weight, weights.ndim)) / self.mean

    def __call__(self, objective: Objective, y: Tensor, sample_weight: Tensor | None = None) -> Weighted:
        return Weighted(objective, self._weights(y._array, None if sample_weight is None else sample_weight._array))


SAMPLES_ONLY = Weighting(None, np.zeros(1), None)  # for weighted validation of a run that has no weights


@dataclass
class Weighted:
    """The loss of one batch as a weighted mean. It has the `count` and `measure` of an Objective."""

    objective: Objective
    weights: Values  # for each row, or for each label in a row

    def count(self, target: Tensor) -> float:
        return self.objective.count(target, self.weights)

    def shares(self, target: Tensor, count: float, dtype: np.dtype[Any]) -> Tensor:
        """What each loss is multiplied by."""
        weights = self.weights
        if weights.ndim < target._array.ndim and self.objective.counts_labels(target):
            weights = np.broadcast_to(leading(weights, target.ndim), target._array.shape)
        return wrap((weights if self.objective.is_sum or not count else weights / count).astype(dtype))

    @property
    def gain(self) -> float:
        """How much more than an average batch this one counts. Without it, a batch of one row would have no weight."""
        return 1.0 if self.objective.is_sum else float(self.weights.sum()) / self.weights.size

    def measure(self, output: Any, target: Tensor, count: float) -> tuple[Tensor, float]:
        objective = self.objective
        if objective.has_unreduced:
            return weighted_loss(objective, output, target, self.shares(target, count, output._array.dtype)), count
        if self.weights.ndim > 1:
            raise NotImplementedError("class_weight on rows of several labels needs one of this library's losses")
        # A user's function gives only a mean, so it is called once for the rows of each weight.
        parts = []
        for weight in np.unique(self.weights[self.weights > 0]).tolist():
            rows = wrap(np.flatnonzero(self.weights == weight))
            outputs, targets = each_input(lambda each, rows=rows: each[rows], (output, target))
            loss, counted = objective.measure(outputs, targets, objective.count(targets))
            if counted:
                parts.append((loss.mean() * (weight if objective.is_sum else weight * counted), weight * counted))
        if not parts:
            return wrap(np.zeros(())), 0.0
        total, count = map(sum, zip(*parts))
        return total if objective.is_sum else total / count, count  # type: ignore[return-value]


def weighted_loss(objective: Objective, output: Tensor, target: Tensor, shares: Tensor) -> Tensor:
    losses: Tensor = objective.unreduced(output, target)
    if losses.ndim > shares.ndim:
        losses = losses.flatten(shares.ndim)
        losses = losses.sum(-1) if objective.is_sum else losses.mean(-1)
    return (losses * shares).sum()
