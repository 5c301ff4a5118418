"""Classification and regression: from the user's y to targets, and from outputs to predictions."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from .. import nn
from .._tensor import Tensor
from ..autograd.models import float_dtype
from ..core.dtypes import Values
from ..nn import functional as F
from ..ops.creation import eye
from ..ops.movement.shape import cat
from ..train.arrays import as_array, read_table
from ..train.objective import Kind, Loss, Objective, for_metric, matched
from ..train.tables import column_names, headers


def holds_probabilities(y: Values) -> bool:
    return y.shape[1:] not in ((), (1,))


def distinct_labels(y: Values, name: str) -> Values:
    """The labels in `y`, sorted if they can be."""
    flat = y.reshape(-1)
    if y.dtype != object:
        labels, missing = np.unique(flat), np.flatnonzero(flat != flat).tolist()
    else:
        found = list(dict.fromkeys(flat))
        absent = {id(each) for each in found if each is None or str(each == each) != "True"}  # pandas' NA is no bool
        missing = [row for row, each in enumerate(flat) if id(each) in absent] if absent else []
        with contextlib.suppress(TypeError):
            found = sorted(found)
        labels = np.fromiter(found, object, len(found))
        if len(kinds := set(map(type, found))) == 1 and kinds <= {int, float, bool}:  # scikit-learn refuses objects
            labels = np.array(found)
    if missing:
        raise ValueError(f"{name} has no label in row {missing[0]}: it is {flat[missing[0]]}")
    return labels


def positions(y: Values, name: str, labels: Values) -> Values:
    """Where each row's label stands in `labels`."""
    distinct_labels(y, name)  # refuses a missing label, with a better message than the one below
    if y.dtype.kind == labels.dtype.kind and y.dtype.kind in "mM":  # one unit for both
        y, labels = (each.astype(np.result_type(y, labels)) for each in (y, labels))
    position = {label: at for at, label in enumerate(labels.tolist())}
    rows = y.reshape(-1).tolist()
    try:
        return np.fromiter(map(position.__getitem__, rows), np.int64, len(rows))
    except KeyError as error:
        label = error.args[0]
        raise ValueError(
            f"{name} has the label {label!r} in row {rows.index(label)}, which training has not seen: "
            f"the labels are {first_few(labels)}"
        ) from None


def first_few(labels: Values) -> str:
    return ", ".join(map(repr, labels[:10].tolist())) + ", ..." * (len(labels) > 10)


class Regression(Objective):
    """`is_flat` says that y was no table, and then the predictions aren't either."""

    def __init__(self, loss: str | Loss, network: nn.Sequential, is_flat: bool, columns: list[str] | None) -> None:
        super().__init__(loss)
        self.body, self.units = network, output_units(network)
        self.settings: dict[str, Any] = {"is_flat": is_flat, "columns": columns}

    def encode(self, y: Any, name: str) -> Values:
        columns = self.settings["columns"] if self.units > 1 else None
        return as_array(read_table(y, name, self.units, columns, float_dtype(self.body)), name)

    def decode(self, output: Tensor) -> Values:
        return output.numpy().reshape(-1) if self.settings["is_flat"] else output.numpy()

    def predictions(self, output: Tensor, target: Tensor) -> tuple[Values, Values]:
        return self.decode(target), self.decode(output)


class Classification(Objective):
    """Targets are positions in `labels`, or rows of probabilities. One output unit can tell two classes apart."""

    def __init__(self, loss: str | Loss, network: nn.Sequential, labels: list[Any], dtype: str) -> None:
        super().__init__(loss)
        self.settings: dict[str, Any] = {"labels": labels, "dtype": dtype}
        self.labels, self.units = np.fromiter(labels, dtype, len(labels)), output_units(network)
        self.class_names, last = list(self.labels) if self.labels.dtype.kind in "mM" else labels, network[-1]
        if isinstance(last, nn.Softmax) and self.units == 1:
            raise ValueError('a softmax of one unit is always 1: use "sigmoid", or a unit for each class')
        # Cross-entropy is exact on logits, where probabilities would round to 0 and 1, so that last step is kept apart.
        self.head = last if isinstance(last, nn.Sigmoid if self.units == 1 else nn.Softmax) else None
        self.body = network[:-1].train(network.training) if self.head else network
        self.gives_logits = self.head is not None or self.given == "CrossEntropy" or callable(self.given)
        is_signed = isinstance(last, nn.Tanh | nn.Hardtanh | nn.Softsign) or labels == [-1, 1]
        self.low = -1 if self.units == 1 and is_signed and not self.gives_logits else 0  # the target of the first class

    def encode(self, y: Any, name: str) -> Values:
        array = as_array(y, name)
        if holds_probabilities(array):
            rows = read_table(y, name, len(self.labels), list(map(str, self.labels)), float_dtype(self.body))
            rows = as_array(rows, name)
            if (wrong := (abs(rows.sum(1) - 1) > 1e-2) | (rows < 0).any(1)).any():
                raise ValueError(f"row {wrong.argmax()} of {name} is neither one-hot nor probabilities that sum to 1")
            return rows[:, 1] if self.units == 1 else rows
        return positions(array, name, self.labels)

    def _chosen(self, output: Tensor) -> Any:
        if self.units > 1:
            return output.numpy().argmax(1)
        return (output.numpy()[:, 0] > (0 if self.gives_logits or self.low else 0.5)).astype(int)

    def decode(self, output: Tensor) -> Values:
        return self.labels.take(self._chosen(output))  # type: ignore[no-any-return]

    def probabilities(self, output: Tensor) -> Tensor:
        if self.units == 1:
            if self.gives_logits:
                return cat([-output, output], 1).sigmoid()
            second = ((output - self.low) / (1 - self.low)).clamp(0, 1)
            return cat([1 - second, second], 1)
        if self.gives_logits:
            return output.softmax(1)
        shares = output.clamp(min=1e-7)  # fitted to one-hot rows, they estimate the probabilities themselves
        return shares / shares.sum(1, keepdim=True)

    def classes(self, output: Tensor, target: Tensor) -> tuple[Values, Values]:
        truth = target.numpy()
        return truth.argmax(1) if truth.ndim > 1 else truth.round().astype(int), self._chosen(output)

    def predictions(self, output: Tensor, target: Tensor) -> tuple[Values, Values]:
        truth, chosen = self.classes(output, target)
        return self.labels[truth], self.labels[chosen]

    def scores(self, output: Tensor, target: Tensor, kind: Kind) -> tuple[Values, Values]:
        output = output.double()
        values = output.numpy() if self.gives_logits else self.probabilities(output).numpy()
        if values.shape[1] == 1:
            values = np.hstack([np.zeros_like(values), values])
        with contextlib.suppress(TypeError):  # scikit-learn expects the columns in the order of the sorted labels
            values = values[:, self.labels.argsort()]
        return self.labels[self.classes(output, target)[0]], for_metric(values, self.gives_logits, kind)

    def cross_entropy(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        if self.gives_logits:
            return super().cross_entropy(output, target, reduction)
        shares = self.probabilities(output)
        if self.units == 1:
            return F.binary_cross_entropy(shares[:, 1], target.type_as(output), reduction=reduction)
        return F.cross_entropy(shares.log(), target, reduction=reduction)

    def _as_regression(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        if self.units == 1:
            target = matched(output, target) * (1 - self.low) + self.low
        elif target.ndim == 1:
            target = eye(self.units, dtype=output.dtype)[target]
        if self.gives_logits:
            output = output.sigmoid() if self.units == 1 else output.softmax(1)
        return output, target

    def mean_square_error(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        return super().mean_square_error(*self._as_regression(output, target), reduction)

    def mean_absolute_error(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        return super().mean_absolute_error(*self._as_regression(output, target), reduction)


Task = Classification | Regression


def output_units(network: nn.Sequential) -> int:
    return next(each.out_features for each in reversed(list(network)) if isinstance(each, nn.Linear))


def classifies(loss: str | Loss, metrics: list[Any]) -> bool:
    return any(each in ("CrossEntropy", "Accuracy") for each in (loss, *metrics))


def task_for(loss: str | Loss, metrics: list[Any], network: nn.Sequential, y: Any) -> Task:
    """Classification if the loss, a metric or a final softmax says so, and otherwise regression."""
    array, units = as_array(y, "y"), output_units(network)
    has_softmax = isinstance(network[-1], nn.Softmax) and not holds_probabilities(array)
    if not (has_softmax or classifies(loss, metrics)):
        return Regression(loss, network, array.ndim == 1, column_names(y))
    capacity = max(units, 2)
    if holds_probabilities(array):
        labels = np.array(headers(y) or list(range(capacity)))  # pandas' dummies are named by their class
    else:
        labels = distinct_labels(array, "y")
    if len(labels) < capacity and labels.dtype.kind in "iuf" and set(labels.tolist()) <= set(range(capacity)):
        labels = np.arange(capacity, dtype=labels.dtype)  # they number the units, and some don't occur
    if len(labels) != capacity:
        raise ValueError(
            f"y has {len(labels)} classes ({first_few(labels)}), but the last Dense layer has {units} units"
        )
    values = labels.astype(np.int64) if labels.dtype.kind in "mM" else labels
    return Classification(loss, network, values.tolist(), labels.dtype.str)
