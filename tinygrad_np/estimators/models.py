"""The two estimators: their parameters, and what their targets mean."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import column_or_1d
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from .. import nn
from ..core.dtypes import Values
from ..train.arrays import as_array, as_numbers
from .base import BaseMLP


def _is_stochastic(model: Any) -> bool:
    return bool(model.solver != "lbfgs")


def _without_lone_column(y: Any) -> Values:
    values = as_array(y, "y")
    return column_or_1d(values, warn=True) if values.shape[1:] == (1,) else values


class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """scikit-learn's MLPClassifier, with `dropout`, `batch_norm`, `module`, `dtype` and `class_weight`."""

    _parameter_constraints = BaseMLP._parameter_constraints | {"class_weight": [dict, StrOptions({"balanced"}), None]}

    def __init__(
        self, hidden_layer_sizes: Any = (100,), activation: str = "relu", *, solver: str = "adam",
        alpha: float = 0.0001, batch_size: int | str = "auto", learning_rate: str = "constant",
        learning_rate_init: float = 0.001, power_t: float = 0.5, max_iter: int = 200, shuffle: bool = True,
        random_state: Any = None, tol: float = 1e-4, verbose: int = False, warm_start: bool = False,
        momentum: float = 0.9, nesterovs_momentum: bool = True, early_stopping: bool = False,
        validation_fraction: float = 0.1, beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-8,
        n_iter_no_change: float = 10, max_fun: int = 15000, dropout: float = 0.0, batch_norm: bool = False,
        module: Callable[[int, int], nn.Module] | None = None, dtype: str = "auto",
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:  # fmt: skip
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @available_if(_is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch on these rows. The first call needs all the `classes`."""
        self._validate_params()
        if self.class_weight == "balanced":
            raise ValueError('class_weight="balanced" needs all the labels at once; give partial_fit a dict')
        if not hasattr(self, "classes_"):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self._learn_classes(y if type_of_target(y) == "multilabel-indicator" else classes)
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as in the earlier call, {self.classes_!r}")
        return self._fit(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row, or a 0 or 1 for each label."""
        outputs = self._outputs(X)
        return self._binarizer.inverse_transform(outputs)

    def predict_proba(self, X: Any) -> Values:
        """A column for each of `classes_`."""
        outputs = self._outputs(X)
        return np.hstack([1 - outputs, outputs]) if self.n_outputs_ == 1 else outputs

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _learn_classes(self, y: Any) -> None:
        self._binarizer = LabelBinarizer().fit(y)
        self.classes_ = self._binarizer.classes_

    def _encode(self, y: Any, weights: Values, is_whole: bool) -> tuple[Values, Values]:
        labels = _without_lone_column(y)
        if not hasattr(self, "classes_"):
            self._learn_classes(y if labels.ndim == 2 else labels)  # a sparse y makes sparse predictions
        found, known = set(unique_labels(labels).tolist()), set(self.classes_.tolist())
        if found - known or (is_whole and found != known):
            raise ValueError(f"y has the classes {sorted(found)}, but the model has {sorted(known)}")
        if self.class_weight is not None:
            if labels.ndim == 2:
                raise NotImplementedError("class_weight is not supported for multilabel targets; use sample_weight")
            if is_whole or self.class_weight != "balanced":  # validation takes the balance of the training data
                given = {"classes": self.classes_, "y": labels, "sample_weight": weights}
                self._class_weights = compute_class_weight(self.class_weight, **given)
            own = self._class_weights[self.classes_.searchsorted(labels)]
            weights = np.where(weights > 0, own, 0) * weights
        return self._binarizer.transform(labels), weights

    def _link(self) -> str:
        return "softmax" if self._binarizer.y_type_ == "multiclass" else "logistic"

    def _score(self, truth: Values, outputs: Values, weights: Values) -> Any:
        if self.out_activation_ == "softmax":
            return np.average(truth.argmax(1) == outputs.argmax(1), weights=weights)
        return np.average((truth == (outputs > 0.5)).all(1), weights=weights)


class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """scikit-learn's MLPRegressor, with `dropout`, `batch_norm`, `module` and `dtype`."""

    _parameter_constraints = BaseMLP._parameter_constraints | {"loss": [StrOptions({"squared_error", "poisson"})]}

    def __init__(
        self, loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,), activation: str = "relu", *, solver: str = "adam",
        alpha: float = 0.0001, batch_size: int | str = "auto", learning_rate: str = "constant",
        learning_rate_init: float = 0.001, power_t: float = 0.5, max_iter: int = 200, shuffle: bool = True,
        random_state: Any = None, tol: float = 1e-4, verbose: int = False, warm_start: bool = False,
        momentum: float = 0.9, nesterovs_momentum: bool = True, early_stopping: bool = False,
        validation_fraction: float = 0.1, beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-8,
        n_iter_no_change: float = 10, max_fun: int = 15000, dropout: float = 0.0, batch_norm: bool = False,
        module: Callable[[int, int], nn.Module] | None = None, dtype: str = "auto",
    ) -> None:  # fmt: skip
        self._keep(locals())

    @available_if(_is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these rows."""
        self._validate_params()
        return self._fit(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> Values:
        """A value for each row, or a column for each of several targets."""
        outputs = self._outputs(X)
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def _encode(self, y: Any, weights: Values, is_whole: bool) -> tuple[Values, Values]:
        values = as_numbers(_without_lone_column(y), "y", np.dtype(float))
        if self.loss == "poisson" and values.min() < 0:
            raise ValueError(f'loss="poisson" needs targets of 0 or more, but y has {values.min()}')
        return values.reshape(len(values), -1), weights

    def _link(self) -> str:
        return "exp" if self.loss == "poisson" else "identity"

    def _score(self, truth: Values, outputs: Values, weights: Values) -> Any:
        return r2_score(truth, outputs, sample_weight=weights)
