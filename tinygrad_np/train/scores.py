"""Metric functions that take scores and not classes, in the forms that scikit-learn's expect."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ..core.dtypes import Values

Kind = Literal["probability", "margin", "rank"]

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


def for_metric(rows: Values, are_logits: bool, kind: Kind) -> Values:
    """From a column of logits or probabilities for each class. With two classes, only the second one's score."""
    is_binary = rows.shape[1] == 2
    if kind == "margin" or (kind == "rank" and is_binary):
        return np.diff(rows)[:, 0] if is_binary else rows
    weights = np.exp(rows - rows.max(1, keepdims=True)) if are_logits else rows
    shares: Values = weights / weights.sum(1, keepdims=True)
    return shares[:, 1] if is_binary else shares
