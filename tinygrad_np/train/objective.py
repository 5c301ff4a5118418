"""What a model's outputs mean: their loss, the predictions they stand for, and the metrics that have names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..dtypes import Values
from ..nn import functional as F
from .arguments import resolve

# Each name, with the method of Objective that computes it, which is also its key in the history.
LOSSES = {
    "CrossEntropy": "cross_entropy",
    "MeanSquareError": "mean_square_error",
    "MeanAbsoluteError": "mean_absolute_error",
}
METRICS = LOSSES | {"Accuracy": "accuracy"}
Loss = Callable[[Any, Tensor], Tensor]

_THRESHOLDS: dict[Any, float] = {F.binary_cross_entropy_with_logits: 0, F.binary_cross_entropy: 0.5}
_ELEMENTWISE = F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.huber_loss, *_THRESHOLDS


def matched(output: Tensor, target: Tensor) -> Tensor:
    """`target` in the shape and dtype of `output`. A flat one would broadcast against a column."""
    if target._array.shape != output._array.shape:
        if target.shape != (*output.shape, 1) and (*target.shape, 1) != output.shape:
            raise ValueError(f"the model gives {list(output.shape)}, but the targets are {list(target.shape)}")
        target = target.reshape(output.shape)
    return target if target._array.dtype == output._array.dtype else target.type_as(output)


class Objective:
    """A loss, by name or as a function of (output, target). A subclass can read the outputs in its own way."""

    def __init__(self, loss: str | Loss) -> None:
        if isinstance(loss, type):
            raise TypeError(f"loss must be an instance, such as {loss.__name__}(), not the class")
        self.given = loss if callable(loss) else resolve("loss", loss, LOSSES)
        self.function = getattr(loss, "_function", loss)  # of a loss module
        self.is_sum = getattr(loss, "reduction", None) == "sum"
        self.loss: Loss
        if isinstance(self.given, str):
            self.loss = getattr(self, LOSSES[self.given])
        else:
            self.loss = self._elementwise if self.function in _ELEMENTWISE else self.given

    def _elementwise(self, output: Tensor, target: Tensor) -> Tensor:
        return self.given(output, matched(output, target))  # type: ignore[operator]

    def cross_entropy(self, output: Tensor, target: Tensor) -> Tensor:
        if output.ndim == 1 or output._array.shape[1] == 1:
            return F.binary_cross_entropy_with_logits(output, matched(output, target))
        return F.cross_entropy(output, target)

    def mean_square_error(self, output: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(output, matched(output, target))

    def mean_absolute_error(self, output: Tensor, target: Tensor) -> Tensor:
        return F.l1_loss(output, matched(output, target))

    def accuracy(self, output: Tensor, target: Tensor) -> Any:
        classes = self.classes(output, target)
        if classes is None:
            raise ValueError(
                f"Accuracy needs a score for each class, or a cross-entropy loss, but the model gives "
                f"{list(output.shape)} for {target.dtype} targets of {list(target.shape)}"
            )
        return np.count_nonzero(classes[0] == classes[1]) / max(classes[0].size, 1)

    def classes(self, output: Tensor, target: Tensor) -> tuple[Values, Values] | None:
        """The true and the predicted classes, or None in a regression."""
        scores, truth = output.numpy(force=True), target.numpy(force=True)
        is_named, is_single = self.given == "CrossEntropy", scores.shape[1:] in ((), (1,))
        threshold = 0 if is_named and is_single else _THRESHOLDS.get(self.function)
        if threshold is not None:
            shape = (-1,) if is_single else scores.shape
            return (truth > 0.5).reshape(shape).astype(int), (scores > threshold).reshape(shape).astype(int)
        if truth.shape == scores.shape and (is_named or self.function is F.cross_entropy):
            truth = truth.argmax(1)
        if is_single or truth.dtype.kind == "f" or truth.shape != (len(scores), *scores.shape[2:]):
            return None
        counted = truth != getattr(self.given, "ignore_index", -100)
        return truth[counted], scores.argmax(1)[counted]

    def predictions(self, output: Tensor, target: Tensor) -> tuple[Values, Values]:
        """The `y_true` and `y_pred` that a metric function gets."""
        truth, values = self.classes(output, target) or (target.numpy(force=True), output.numpy(force=True))
        return truth, values.reshape(truth.shape) if values.size == truth.size else values
