"""Adds up the loss and the metrics over an epoch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core import wrap
from ..dtypes import Values
from .arguments import resolve
from .objective import METRICS, Objective

Metric = str | Callable[[Any, Any], Any]
Metrics = dict[str, Metric]  # by their keys in the history
_MAX_PENDING = 2**15  # output values that wait to be scored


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
    """Means over rows. Outputs are scored many batches at a time, which costs far less than one by one."""

    def __init__(self, objective: Objective, metrics: Metrics) -> None:
        self.objective, self.rows, self.loss = objective, 0, 0.0
        self.totals = {key: 0.0 for key, metric in metrics.items() if isinstance(metric, str)}
        self.functions = {key: metric for key, metric in metrics.items() if callable(metric)}
        self.pending: list[tuple[Values, Values]] | None = [] if metrics else None
        self.predictions: list[tuple[Values, Values]] = []

    def add(self, loss: float, output: Any, target: Tensor) -> None:
        rows, pending = len(target._array), self.pending
        self.rows += rows
        self.loss += loss if self.objective.is_sum else loss * rows
        if pending is not None:
            scores = output._array
            if pending and (scores.shape != pending[0][0].shape or scores.size * len(pending) > _MAX_PENDING):
                self._score()
            pending.append((scores, target._array))

    def _score(self) -> None:
        if self.pending:
            output, target = (wrap(np.concatenate(each)) for each in zip(*self.pending))
            self.pending.clear()
            for key in self.totals:
                self.totals[key] += float(getattr(self.objective, key)(output, target)) * len(target)
            if self.functions:
                self.predictions.append(self.objective.predictions(output, target))

    def so_far(self) -> dict[str, float]:
        """The loss and the metrics that have names."""
        self._score()
        return {key: total / self.rows for key, total in {"loss": self.loss, **self.totals}.items()}

    def result(self) -> dict[str, float]:
        """Those, and each function of all the predictions: a score such as F1 is no mean over batches."""
        means = self.so_far()
        both = [np.concatenate(each) for each in zip(*self.predictions)]
        return means | {key: float(function(*both)) for key, function in self.functions.items()}
