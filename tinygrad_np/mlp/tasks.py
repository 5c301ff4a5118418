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
from ..train.arrays import as_array, is_wide, read_table
from ..train.objective import Kind, Loss, Objective, for_metric, matched
from ..train.tables import column_names, headers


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


def _is_divergence(objective: Objective) -> bool:
    return objective.function is F.kl_div or isinstance(objective.function, nn.KLDivLoss)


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
        if self.is_binary and self.units > 1:
            raise ValueError(f"a binary cross-entropy needs one unit, or a column of y for each of the {self.units}")
        if callable(loss) and (self.is_classwise or _is_divergence(self)) and self.units == 1:
            raise ValueError(f'{loss} needs a unit for each class; with one, use "CrossEntropy" or BCEWithLogitsLoss')
        takes_shares = self.function is F.binary_cross_entropy
        # Cross-entropy is exact on logits, where probabilities would round to 0 and 1, so that last step is kept apart.
        self.head = (
            last if isinstance(last, nn.Sigmoid if self.units == 1 else nn.Softmax) and not takes_shares else None
        )
        self.body = network[:-1].train(network.training) if self.head else network
        self.gives_logits = not takes_shares and bool(
            self.head or self.is_classwise or self.is_binary or self.is_opaque
        )
        is_signed = not takes_shares and (isinstance(last, nn.Tanh | nn.Hardtanh | nn.Softsign) or labels == [-1, 1])
        self.low = -1 if self.units == 1 and is_signed and not self.gives_logits else 0  # the target of the first class
        if callable(loss):
            self._given_loss, self.loss = self.loss, self._loss

    def _arguments(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """What a loss module or function gets. One that we don't know gets the output of the whole network."""
        if self.is_classwise or self.is_binary:
            return output.log_softmax(1) if self.function is F.nll_loss else output, target
        if _is_divergence(self):
            rows = self._as_regression(output, target)[1]
            return output.log_softmax(1), rows.clamp(min=1e-30).log() if self._setting("log_target") else rows
        if not self.is_opaque:
            return self._as_regression(output, target)
        return self.head(output) if self.head else output, matched(output, target) if self.units == 1 else target

    def _loss(self, output: Tensor, target: Tensor) -> Tensor:
        return self._given_loss(*self._arguments(output, target))

    def unreduced(self, output: Tensor, target: Tensor) -> Any:
        return super().unreduced(*self._arguments(output, target) if callable(self.given) else (output, target))

    def encode(self, y: Any, name: str) -> Values:
        array = as_array(y, name)
        if is_wide(array):
            rows = read_table(y, name, len(self.labels), list(map(str, self.labels)), float_dtype(self.body))
            rows = as_array(rows, name)
            if (wrong := (abs(rows.sum(1) - 1) > 1e-2) | (rows < 0).any(1)).any():
                raise ValueError(
                    f"row {wrong.argmax()} of {name} is neither one-hot nor probabilities that sum to 1; "
                    'for several labels in a row, use loss="BinaryCrossEntropy"'
                )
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

    def binary_cross_entropy(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        return (super().binary_cross_entropy if self.gives_logits else self.cross_entropy)(output, target, reduction)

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


class Multilabel(Objective):
    """Each unit says whether a row has one of `labels`. Targets and predictions are rows of 0 and 1."""

    is_binary, is_classwise = True, False

    def __init__(self, loss: str | Loss, network: nn.Sequential, labels: list[Any]) -> None:
        super().__init__(loss)
        if isinstance(network[-1], nn.Softmax) or self.function in (F.cross_entropy, F.nll_loss):
            raise ValueError('a softmax picks one class: for several labels, use "sigmoid" and a binary cross-entropy')
        self.settings: dict[str, Any] = {"labels": labels}
        self.class_names, self.labels, self.units = labels, np.array(labels), output_units(network)
        takes_logits = self.given == "CrossEntropy" or self.function is F.binary_cross_entropy_with_logits
        has_sigmoid = isinstance(network[-1], nn.Sigmoid)
        self.body = network[:-1].train(network.training) if takes_logits and has_sigmoid else network
        self.gives_logits = takes_logits or (self.is_opaque and not has_sigmoid)

    def _threshold(self, output: Tensor) -> float:
        return 0 if self.gives_logits else 0.5

    def encode(self, y: Any, name: str) -> Values:
        rows = as_array(read_table(y, name, self.units, list(map(str, self.labels)), float_dtype(self.body)), name)
        if (wrong := ((rows < 0) | (rows > 1)).any(1)).any():
            raise ValueError(f"row {wrong.argmax()} of {name} is {rows[wrong.argmax()]}, but each label must be 0 or 1")
        return rows

    def decode(self, output: Tensor) -> Values:
        return (output.numpy() > self._threshold(output)).astype(int)

    def probabilities(self, output: Tensor) -> Tensor:
        return output.sigmoid() if self.gives_logits else output.clamp(0, 1)

    def binary_cross_entropy(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        if self.gives_logits:
            return F.binary_cross_entropy_with_logits(output, target, reduction=reduction)
        return F.binary_cross_entropy(self.probabilities(output), target, reduction=reduction)

    def mean_square_error(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        return super().mean_square_error(output.sigmoid() if self.gives_logits else output, target, reduction)

    def mean_absolute_error(self, output: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        return super().mean_absolute_error(output.sigmoid() if self.gives_logits else output, target, reduction)


Task = Classification | Multilabel | Regression


def output_units(network: nn.Sequential) -> int:
    return next(each.out_features for each in reversed(list(network)) if isinstance(each, nn.Linear))


def classifies(loss: str | Loss, metrics: list[Any]) -> bool:
    objective = Objective(loss)
    named = any(each in ("CrossEntropy", "BinaryCrossEntropy", "Accuracy") for each in metrics)
    return named or objective.is_classwise or objective.is_binary or _is_divergence(objective)


def task_for(loss: str | Loss, metrics: list[Any], network: nn.Sequential, y: Any) -> Task:
    """Classification if the loss, a metric or a final softmax says so, and otherwise regression."""
    array, units = as_array(y, "y"), output_units(network)
    objective, last = Objective(loss), network[-1]
    has_labels = objective.is_opaque and array.dtype.kind != "f" and (units > 1 or array.dtype.kind in "OSU")
    if not (classifies(loss, metrics) or ((has_labels or isinstance(last, nn.Softmax)) and not is_wide(array))):
        return Regression(loss, network, array.ndim == 1, column_names(y))
    may_be_binary = isinstance(last, nn.Sigmoid) or (objective.is_opaque and not isinstance(last, nn.Softmax))
    if is_wide(array) and units > 1 and (objective.is_binary or may_be_binary) and not _is_divergence(objective):
        rows = as_array(read_table(y, "y", units, None, float_dtype(network)), "y")
        if objective.is_binary or abs(rows.sum(1) - 1).max() > 1e-2:
            return Multilabel(loss, network, headers(y) or list(range(units)))
    capacity = max(units, 2)
    # pandas' dummies are named by their class
    labels = np.array(headers(y) or list(range(capacity))) if is_wide(array) else distinct_labels(array, "y")
    if len(labels) < capacity and labels.dtype.kind in "iuf" and set(labels.tolist()) <= set(range(capacity)):
        labels = np.arange(capacity, dtype=labels.dtype)  # they number the units, and some don't occur
    if len(labels) != capacity:
        raise ValueError(
            f"y has {len(labels)} classes ({first_few(labels)}), but the last Dense layer has {units} units"
        )
    values = labels.astype(np.int64) if labels.dtype.kind in "mM" else labels
    return Classification(loss, network, values.tolist(), labels.dtype.str)
