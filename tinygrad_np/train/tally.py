"""Adds up the loss and the metrics over an epoch."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..compiler.hot import unsampled
from ..core import wrap
from ..core.dtypes import Values
from .arguments import resolve
from .objective import METRICS, Kind, Objective

Metric = str | Callable[[Any, Any], Any]
Metrics = dict[str, Metric]  # by their keys in the history
_MAX_PENDING = 2**15  # output values that wait to be scored
_BY_PARAMETER: dict[str, Kind] = {
    "y_score": "probability", "y_proba": "probability", "y_prob": "probability", "probas_pred": "probability",
    "pred_decision": "margin",
}  # fmt: skip
_BY_NAME: dict[str, Kind] = {
    "log_loss": "probability", "d2_log_loss_score": "probability",  # older releases call their argument `y_pred`
    "roc_auc_score": "rank", "average_precision_score": "rank",  # probabilities that round to 1 would tie
}  # fmt: skip


def wanted_by(metric: Callable[..., Any]) -> Kind | None:
    """The scores that `metric` takes, by the name of its second parameter; None if it takes predictions."""
    function = metric.func if isinstance(metric, functools.partial) else metric
    name = getattr(function, "__name__", "")
    if name in _BY_NAME and function.__module__.startswith("sklearn."):
        return _BY_NAME[name]
    try:
        names = list(inspect.signature(metric).parameters)
    except ValueError:  # a built-in function may have no signature
        return None
    return _BY_PARAMETER.get(names[1]) if len(names) > 1 else None


def _takes_weights(metric: Callable[..., Any]) -> bool:
    try:
        return "sample_weight" in inspect.signature(metric).parameters
    except ValueError:
        return False


def listed(metrics: Metric | Iterable[Metric] | None) -> list[Metric]:
    given = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics or ()
    return [each if callable(each) else resolve("metric", each, METRICS) for each in given]


def add_metric(metrics: Metrics, metric: Metric) -> str:
    """Adds `metric`, unless it is there, and returns its key."""
    key = METRICS[metric] if isinstance(metric, str) else getattr(metric, "__name__", "metric").strip("<>")
    reserved = ("loss", "lr", *METRICS.values()) if callable(metric) else ()
    while key in reserved or metrics.get(key, metric) != metric:
        key += "_"
    metrics[key] = metric
    return key


def keyed(metrics: Metric | Iterable[Metric] | None) -> Metrics:
    result: Metrics = {}
    for metric in listed(metrics):
        add_metric(result, metric)
    return result


class Tally:
    """Means over all that counts. Outputs are scored many batches at a time, which costs far less than one by one."""

    def __init__(self, objective: Objective, metrics: Metrics, is_weighted: bool = False) -> None:
        self.objective, self.is_weighted, self.count, self.loss = objective, is_weighted, 0.0, 0.0
        self.totals = {key: np.zeros(2) for key, metric in metrics.items() if isinstance(metric, str)}  # sum, count
        self.functions: dict[str, tuple[Any, Kind | None]] = {
            key: (metric, wanted_by(metric)) for key, metric in metrics.items() if callable(metric)
        }
        self.pending: list[tuple[Values, ...]] | None = [] if metrics else None
        self.weights: list[Values] = []  # those of the predictions
        self.predictions: dict[Kind | None, list[Any]] = {kind: [] for _, kind in self.functions.values()}

    def add(self, loss: float, count: float, output: Any, target: Tensor, *weights: Tensor) -> None:
        """`weights` are the batch's sample weights, if it has any."""
        if count:
            self.count += count
            self.loss += loss if self.objective.is_sum else loss * count
        elif not (weights or self.is_weighted):
            self.loss += self.objective.uncounted(output, target)
        if (pending := self.pending) is not None:
            scores = output._array
            if pending and (scores.shape != pending[0][0].shape or scores.size * len(pending) > _MAX_PENDING):
                self._score()
            pending.append((scores, target._array, weights[0]._array) if weights else (scores, target._array))

    def _score(self) -> None:
        if not self.pending:
            return
        with unsampled():  # a progress bar asks for this by the clock
            objective = self.objective
            scores, labels, *weights = map(np.concatenate, zip(*self.pending))
            output, target = wrap(scores), wrap(labels)
            self.pending.clear()
            for key in self.totals:
                mean, count = objective.metric(key, output, target, *weights)
                self.totals[key] += mean * count, count
            for kind, parts in self.predictions.items():
                parts.append(objective.scores(output, target, kind) if kind else objective.predictions(output, target))
            if weights and self.functions:
                self.weights.append(objective.spread(weights[0], output, target))

    def so_far(self) -> dict[str, float]:
        """The loss and the metrics that have names."""
        self._score()
        totals: dict[str, Any] = {"loss": (self.loss, self.count), **self.totals}
        return {key: float(total / count) if count else math.nan for key, (total, count) in totals.items()}

    def result(self) -> dict[str, float]:
        """Those, and each function of all the predictions: a score such as F1 is no mean over batches."""
        if not self.count:
            raise ValueError("the loss has nothing to count: every label is ignored, or has a weight of 0")
        means = self.so_far()
        both = {kind: [np.concatenate(each) for each in zip(*parts)] for kind, parts in self.predictions.items()}
        for key, (function, kind) in self.functions.items():
            weights = (
                {"sample_weight": np.concatenate(self.weights)} if self.weights and _takes_weights(function) else {}
            )
            means[key] = float(function(*both[kind], **weights))
        return means
