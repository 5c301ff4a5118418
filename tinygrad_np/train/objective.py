"""What a model's outputs mean: their loss, the predictions they stand for, and the metrics that have names."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from .. import nn
from .._tensor import Tensor
from ..core import run, state
from ..core.dtypes import Values
from ..core.overrides import is_ours
from ..nn import functional as F
from .arguments import resolve
from .arrays import is_wide

# Each name, with the method of Objective that computes it, which is also its key in the history.
LOSSES = {
    "CrossEntropy": "cross_entropy",
    "BinaryCrossEntropy": "binary_cross_entropy",
    "MeanSquareError": "mean_square_error",
    "MeanAbsoluteError": "mean_absolute_error",
}
METRICS = LOSSES | {"Accuracy": "accuracy"}
Loss = Callable[[Any, Tensor], Tensor]
Kind = Literal["probability", "margin", "rank"]  # the scores that a metric of scikit-learn's may take

_THRESHOLDS: dict[Any, float] = {F.binary_cross_entropy_with_logits: 0, F.binary_cross_entropy: 0.5}
_ELEMENTWISE = F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.huber_loss, *_THRESHOLDS
_CLASSWISE = F.cross_entropy, F.nll_loss
FUNCTIONS: dict[type, Any] = {
    nn.MSELoss: F.mse_loss, nn.L1Loss: F.l1_loss, nn.SmoothL1Loss: F.smooth_l1_loss, nn.HuberLoss: F.huber_loss,
    nn.BCELoss: F.binary_cross_entropy, nn.BCEWithLogitsLoss: F.binary_cross_entropy_with_logits,
    nn.CrossEntropyLoss: F.cross_entropy, nn.NLLLoss: F.nll_loss,
}  # fmt: skip


def matched(output: Tensor, target: Tensor) -> Tensor:
    """`target` in the shape and dtype of `output`. A flat one would broadcast against a column."""
    if target._array.shape != output._array.shape:
        if target.shape != (*output.shape, 1) and (*target.shape, 1) != output.shape:
            raise ValueError(f"the model gives {list(output.shape)}, but the targets are {list(target.shape)}")
        target = target.reshape(output.shape)
    return target if target._array.dtype == output._array.dtype else target.type_as(output)


def leading(weights: Values, ndim: int) -> Values:
    """`weights` with dims added at the end, to broadcast over the rest of each row."""
    return weights.reshape(weights.shape + (1,) * (ndim - weights.ndim))


def for_metric(rows: Values, are_logits: bool, kind: Kind) -> Values:
    """From a column of logits or probabilities for each class. With two classes, only the second one's score."""
    is_binary = rows.shape[1] == 2
    if kind == "margin" or (kind == "rank" and is_binary):
        return np.diff(rows)[:, 0] if is_binary else rows
    weights = np.exp(rows - rows.max(1, keepdims=True)) if are_logits else rows
    shares: Values = weights / weights.sum(1, keepdims=True)
    return shares[:, 1] if is_binary else shares


def _check_binary(labels: Any) -> None:
    if ((labels < 0) | (labels > 1)).any():
        raise ValueError(
            f"a unit that tells two classes apart needs labels from 0 to 1, but y has {labels.min()} to {labels.max()}"
            "; number the classes 0 and 1, or give each class a unit"
        )


def _refuse_pairing(applied: list[Any], target: Tensor) -> None:
    """A column against flat targets, or the reverse, broadcasts to a square, and the model learns only the mean."""
    rows, forms = len(target), {target}
    for _, args, result in applied:
        tensors = [each for each in args if isinstance(each, Tensor)]
        if forms.isdisjoint(tensors) or not isinstance(result, Tensor):
            continue
        if forms.issuperset(tensors):  # such as `target.float()`
            forms.add(result)
        elif (
            result.requires_grad and result.numel() > rows and {each.shape for each in tensors} == {(rows,), (rows, 1)}
        ):
            raise ValueError(
                f"the loss pairs each output with every target, since one has the shape [{rows}] and the other "
                f"[{rows}, 1]; write target.reshape(output.shape), or target.reshape(1, -1) if that is meant"
            )


class Objective:
    """A loss, by name or as a function of (output, target). A subclass can read the outputs in its own way."""

    is_opaque = False  # the user's own code, whose settings can't be read
    is_sum, _ignored = False, -100  # as of the latest `count` or `measure`
    class_names: list[Any] | None = None  # what users call the classes 0, 1, ...

    def __init__(self, loss: str | Loss) -> None:
        if isinstance(loss, type):
            raise TypeError(f"loss must be an instance, such as {loss.__name__}(), not the class")
        self.given = loss if callable(loss) else resolve("loss", loss, LOSSES)
        called = loss.func if isinstance(loss, functools.partial) and not loss.args else loss
        self.function: Any = next((each for kind, each in FUNCTIONS.items() if isinstance(called, kind)), called)
        if self.given == "BinaryCrossEntropy":
            self.function = F.binary_cross_entropy_with_logits
        self.is_opaque = callable(loss) and type(loss) not in FUNCTIONS and called not in FUNCTIONS.values()
        if not self.is_opaque and self._setting("reduction") == "none":
            raise ValueError('fit weighs and averages the losses of the rows itself, so leave reduction at "mean"')
        self.loss: Loss
        if isinstance(self.given, str):
            self.loss = getattr(self, LOSSES[self.given])
        else:
            self.loss = self._elementwise if self.function in _ELEMENTWISE else self.given

    @property
    def is_classwise(self) -> bool:
        return self.given == "CrossEntropy" or self.function in _CLASSWISE

    @property
    def is_binary(self) -> bool:
        """Whether each unit has a label of its own, 0 or 1."""
        return any(self.function is each for each in _THRESHOLDS)

    @property
    def ignored(self) -> int:
        return int(self._setting("ignore_index", self._ignored))

    @property
    def has_unreduced(self) -> bool:
        hooks = getattr(self.given, "_forward_hooks", None) or getattr(self.given, "_forward_pre_hooks", None)
        return is_ours(type(self)) and not self.is_opaque and not hooks

    def unreduced(self, output: Tensor, target: Tensor) -> Any:
        """The loss of each element or label."""
        given = self.given
        if isinstance(given, str):
            return getattr(self, LOSSES[given])(output, target, "none")
        if self.function in _ELEMENTWISE:
            self.check_labels(output, target._array)
            target = matched(output, target)
        if not isinstance(given, nn.Module):
            return given(output, target, reduction="none")  # type: ignore[call-arg]
        settings = {name: getattr(given, name) for name in given._tg_settings}
        return self.function(output, target, **settings | {"reduction": "none"})

    def _elementwise(self, output: Tensor, target: Tensor) -> Tensor:
        self.check_labels(output, target._array)
        return self.given(output, matched(output, target))  # type: ignore[operator]

    def _threshold(self, output: Tensor) -> float | None:
        """Where each unit passes from class 0 to class 1, if the units stand alone."""
        if self.given == "CrossEntropy":
            return None if is_wide(output._array) else 0
        return next((value for function, value in _THRESHOLDS.items() if function is self.function), None)

    def check_labels(self, output: Tensor, labels: Values) -> None:
        if self._threshold(output) is not None and not self.is_opaque:
            run(_check_binary, labels)
        is_one_hot = self.given == "CrossEntropy" and labels.ndim == 2 and labels.shape[1:] == output._array.shape[1:]
        if is_one_hot and self.is_classwise and (wrong := np.count_nonzero(labels == 1, 1) > 1).any():
            raise ValueError(f'row {wrong.argmax()} of y has several labels; for those, use "BinaryCrossEntropy"')

    # How much each batch counts

    def _setting(self, name: str, default: Any = None) -> Any:
        given = self.given
        return given.keywords.get(name, default) if type(given) is functools.partial else getattr(given, name, default)

    def counts_labels(self, target: Tensor) -> bool:
        is_indexed = target._array.dtype.kind != "f"
        return is_indexed and self.is_classwise and not (self.is_sum or self.is_opaque)

    def count(self, target: Tensor, weights: Values | None = None) -> float:
        """What the loss of a batch is a mean over: its rows, or the weight of those labels that aren't ignored."""
        labels = target._array
        self.is_sum, self._ignored = self._setting("reduction") == "sum", self._setting("ignore_index", self._ignored)
        if not self.counts_labels(target):
            if weights is None:
                return len(labels)
            return float(weights.mean() * len(labels) if self.is_sum else weights.sum())
        counted, by_class = labels != self._ignored, self._setting("weight")
        if by_class is None and weights is None:
            return int(np.count_nonzero(counted))
        each = counted if by_class is None else counted * by_class._array.take(labels, mode="clip")
        return float((each if weights is None else each * leading(weights, labels.ndim)).sum(dtype=float))

    def measure(self, output: Any, target: Tensor, count: float) -> tuple[Tensor, float]:
        """The loss, and `count` corrected by the weights and the reduction of any op that a user's function applies."""
        if not self.is_opaque:
            return self.loss(output, target), count
        applied: list[Any] = []
        outer = state.listeners
        state.listeners = *outer, lambda *call: applied.append(call)
        try:
            loss = self.loss(output, target)
        finally:
            state.listeners = outer
        if isinstance(output, Tensor) and output.numel() == len(target) > 1:
            _refuse_pairing(applied, target)
        for op, args, result in applied:
            reduction = args[-1] if args and type(args[-1]) is str else None
            self.is_sum |= reduction == "sum" and result is loss
            if op.name == "nll_loss":
                _, labels, weights, _ = args  # an ignored label has become -1
                if (ignored := labels._array < 0).any() and ignored.size == target._array.size:
                    self._ignored = target._array.flat[ignored.argmax()].item()
                if reduction == "mean" and count:
                    count = len(labels) if weights is None else float(weights._array.sum(dtype=float))
        return loss.mean() if loss._array.ndim else loss, count

    def uncounted(self, output: Any, target: Tensor) -> float:
        """The summed loss of a batch that counts for nothing. Label smoothing gives one even to labels of weight 0."""
        if self.is_opaque or not (smoothing := self._setting("label_smoothing")):
            return 0.0
        settings = {"weight": self._setting("weight"), "ignore_index": self._ignored, "label_smoothing": smoothing}
        return float(F.cross_entropy(output.detach(), target, reduction="sum", **settings))

    def metric(self, key: str, output: Tensor, target: Tensor, weights: Values | None = None) -> tuple[float, float]:
        """A metric that has a name, and the number, or the weight, of the labels or rows that it is a mean over."""
        classes = self.classes(output, target)
        if weights is None:
            count: float = len(target) if classes is None else classes[0].size
            return float(getattr(self, key)(output, target)) if count else 0.0, count
        spread = self.spread(weights, output, target)
        if not (count := float(spread.sum())):
            return 0.0, 0.0
        if key == "accuracy":
            self.accuracy(output, target)  # refuses a regression
            assert classes
            return float(spread @ (classes[0] == classes[1]).reshape(len(spread), -1).mean(1)) / count, count
        losses = getattr(self, key)(output, target, "none").numpy(force=True).reshape(len(weights), -1)
        is_by_label = key == "cross_entropy" and not self.is_binary  # an ignored label has a loss of 0
        return float(weights @ (losses.sum(1) if is_by_label else losses.mean(1))) / count, count

    def spread(self, weights: Values, output: Tensor, target: Tensor) -> Values:
        """From a weight for each row to one for each entry of `predictions`, which leaves out ignored labels."""
        scores = np.broadcast_to(leading(weights, output.ndim), output._array.shape)
        labelled = None if self.is_binary else self._labelled(scores, target._array)
        return weights if labelled is None else labelled[1][:, 0]

    # The losses and metrics that have names

    def cross_entropy(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        if self.is_binary or not is_wide(output._array):
            return self.binary_cross_entropy(output, target, reduction)
        if target._array.shape == output._array.shape and target._array.dtype.kind != "f":
            raise RuntimeError('y has a column for each unit: make one-hot rows floats, or use "BinaryCrossEntropy"')
        return F.cross_entropy(output, target, ignore_index=self._ignored, reduction=reduction)

    def binary_cross_entropy(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        if self.is_binary and self._threshold(output):  # the outputs are probabilities
            return F.binary_cross_entropy(output, matched(output, target), reduction=reduction)
        run(_check_binary, target._array)
        return F.binary_cross_entropy_with_logits(output, matched(output, target), reduction=reduction)

    def mean_square_error(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        return F.mse_loss(output, matched(output, target), reduction=reduction)

    def mean_absolute_error(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        return F.l1_loss(output, matched(output, target), reduction=reduction)

    def accuracy(self, output: Tensor, target: Tensor) -> Any:
        classes = self.classes(output, target)
        if classes is None:
            raise ValueError(
                f"Accuracy needs a score for each class, or a cross-entropy loss, but the model gives "
                f"{list(output.shape)} for {target.dtype} targets of {list(target.shape)}"
            )
        return np.count_nonzero(classes[0] == classes[1]) / max(classes[0].size, 1)

    # What metric functions get

    def classes(self, output: Tensor, target: Tensor) -> tuple[Values, Values] | None:
        """The true and the predicted classes, or None in a regression."""
        scores, truth = output.numpy(force=True), target.numpy(force=True)
        if (threshold := self._threshold(output)) is not None:
            _check_binary(truth)
            shape = scores.shape if is_wide(scores) else (-1,)
            return (truth > 0.5).reshape(shape).astype(int), (scores > threshold).reshape(shape).astype(int)
        labelled = self._labelled(scores, truth)
        return labelled and (labelled[0], labelled[1].argmax(1))

    def _labelled(self, scores: Values, truth: Values) -> tuple[Values, Values] | None:
        """The labels that count, each with its row of scores; None unless there is a score for each class."""
        if not is_wide(scores):
            return None
        if truth.shape == scores.shape and self.is_classwise:
            truth = truth.argmax(1)
        if truth.dtype.kind == "f" or truth.shape != (len(scores), *scores.shape[2:]):
            return None
        counted = (truth != self._ignored) & (truth >= 0)
        if (last := truth.max(initial=0, where=counted)) >= scores.shape[1]:
            raise ValueError(f"y has the label {last}, but the model scores the classes 0 to {scores.shape[1] - 1}")
        if truth.ndim == 1 and counted.all():  # nothing to leave out, so nothing to copy
            return truth, scores
        return truth[counted], np.moveaxis(scores, 1, -1)[counted]

    def predictions(self, output: Tensor, target: Tensor) -> tuple[Values, Values]:
        """The `y_true` and `y_pred` that a metric function gets."""
        truth, values = self.classes(output, target) or (target.numpy(force=True), output.numpy(force=True))
        return truth, values.reshape(truth.shape) if values.size == truth.size else values

    def scores(self, output: Tensor, target: Tensor, kind: Kind) -> tuple[Values, Values]:
        """What a metric function gets in place of `predictions`, if it asks for scores."""
        values = output.numpy(force=True).astype(float)
        if (threshold := self._threshold(output)) is not None:
            truth = self.predictions(output, target)[0]
            are_logits = not threshold
            both = np.stack([np.zeros(values.size) if are_logits else 1 - values.ravel(), values.ravel()], 1)
            return truth, for_metric(both, are_logits, kind).reshape(truth.shape)
        if (labelled := self._labelled(values, target.numpy(force=True))) is None:
            return self.predictions(output, target)
        truth, rows = labelled
        are_shares = not self.is_classwise and (rows >= 0).all() and np.allclose(rows.sum(1), 1, atol=1e-3)
        return truth, for_metric(rows, not are_shares, kind)
