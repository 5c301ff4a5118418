"""What the classifier and the regressor share: from checked data to a fitted network, and from that to outputs."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn import neural_network
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from .. import nn, train
from .._tensor import Tensor
from ..autograd.models import float_dtype
from ..core.dtypes import Values, from_numpy_dtype
from ..train.arguments import as_count
from ..train.arrays import Rows, as_numbers
from ..train.inputs import warn_of_scales
from ..train.tables import Columns
from .network import ACTIVATIONS, PenalisedLoss, bind, build, initialise, linear_layers, seeded
from .solvers import Batches, Progress, new_optimizer, rows_at_once, run_lbfgs

_LINKS: dict[str, Any] = {
    "identity": np.asarray, "exp": np.exp, "logistic": special.expit, "softmax": lambda rows: special.softmax(rows, 1),
}  # fmt: skip
_BATCH_SIZE = 200
_INPUT = {"accept_sparse": "csr", "dtype": (np.float64, np.float32)}
_LAYERS: dict[str, Any] = {"hidden_layer_sizes": (100,), "activation": "relu", "dropout": 0.0, "batch_norm": False}


class BaseMLP(BaseEstimator):  # type: ignore[misc]
    """A subclass says what y means, in `_encode`, `_link` and `_score`."""

    _parameter_constraints = neural_network.MLPClassifier._parameter_constraints | {
        "activation": [StrOptions(set(ACTIVATIONS))],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "batch_norm": ["boolean"],
        "module": [callable, None],
        "dtype": [StrOptions({"auto", "float32", "float64"})],
    }

    _modes: Sequence[tuple[nn.Module, bool]] = ()  # to train in; the network rests in eval mode between fits

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        if hasattr(self, "coefs_"):
            self._take_coefs(copy=False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Trains until `tol` or `max_iter` says to stop. `X_val` and `y_val` are scored after each epoch."""
        self._validate_params()
        if not self.warm_start:
            for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
                delattr(self, name)
        return self._fit(X, y, sample_weight, X_val, y_val)

    def _fit(self, X: Any, y: Any, weights: Any, X_val: Any = None, y_val: Any = None, partial: bool = False) -> Self:
        self._check_combination(X_val is not None, y_val is not None, partial)
        is_new, random = not hasattr(self, "coefs_"), check_random_state(self.random_state)
        X, y = validate_data(self, X, y, reset=is_new, multi_output=True, **_INPUT)
        shares = _check_sample_weight(weights, X, dtype=np.float64, ensure_non_negative=True)
        truth, weights = self._encode(y, shares, is_whole=not partial)
        if not weights.any():
            raise ValueError("every row has a weight of zero, so there is nothing to learn from")
        if not self._cancels_class_weights(truth):
            shares = weights
        elif not partial:
            shares = shares * (weights.sum() / shares.sum())
        if is_new:
            self._start(X.shape[1], truth.shape[1], np.dtype(X.dtype if self.dtype == "auto" else self.dtype), random)
        else:
            self._take_coefs(copy=True)
        dtype = np.dtype(np.float32) if not partial and self._suits_float32(X, truth, weights) else self._dtype
        data, validation = self._prepared(X, dtype, truth, weights, shares), None
        if is_new:
            warn_of_scales(self.module_, data[0], Columns(list(getattr(self, "feature_names_in_", ()))))
        if X_val is not None:
            X_val, y_val = validate_data(self, X_val, y_val, reset=False, multi_output=True, **_INPUT)
            truth, weights = self._encode(y_val, np.ones(X_val.shape[0]), is_whole=False)
            validation = self._prepared(X_val, dtype, truth, weights, weights)
        loss = PenalisedLoss(self.module_, self.out_activation_, self.alpha)
        draws = self.dropout or self.module is not None
        for module, mode in self._modes:
            module.training = mode
        try:
            self._cast(dtype)
            # With `t_` in the seed, each `partial_fit` drops other units.
            with seeded(random.randint(2**31) + self.t_) if draws else contextlib.nullcontext():
                if self.solver == "lbfgs":
                    run_lbfgs(self, *data, loss)
                else:
                    self._descend(data, validation, loss, random, partial)
        except train.TrainingDiverged as error:
            raise ValueError(f"The solver produced non-finite values: {error}") from error
        finally:
            self.module_.eval().zero_grad()
            self._cast(self._dtype)
        layers = linear_layers(self.module_)
        self.coefs_ = [each.weight._array.T for each in layers]
        self.intercepts_ = [np.zeros(0) if each.bias is None else each.bias._array for each in layers]
        return self

    def _batch_size(self, rows: int) -> int:
        return int(min(_BATCH_SIZE if self.batch_size == "auto" else self.batch_size, rows))

    def _cancels_class_weights(self, truth: Values) -> bool:
        """A batch's loss is divided by its own sum of weights, which undoes them if it usually lacks a class."""
        if getattr(self, "class_weight", None) is None or self.solver == "lbfgs":
            return False
        frequencies = truth.mean(0)
        return bool(np.minimum(frequencies, 1 - frequencies).min() * self._batch_size(len(truth)) < 1)

    def _suits_float32(self, X: Rows, truth: Values, weights: Values) -> bool:
        """Half the digits take half the time. That is worth it in a long run, and safe on values of a usual size."""
        products = X.shape[0] * sum(each.numel() for each in self.module_.parameters())
        if self.dtype != "auto" or self.solver == "lbfgs" or products < 10**7:
            return False
        return all(1e-4 < max(each.max(), -each.min()) < 1e4 for each in (X, truth, weights))

    def _cast(self, dtype: np.dtype[Any]) -> None:
        if float_dtype(self.module_) != dtype:
            self.module_.to(from_numpy_dtype(dtype))
            if self._optimizer is not None:  # loading gives its state the weights' dtype
                self._optimizer.load_state_dict(self._optimizer.state_dict())

    def _check_combination(self, has_x_val: bool, has_y_val: bool, partial: bool) -> None:
        if has_x_val != has_y_val:
            raise ValueError("X_val and y_val must be given together")
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        if self.solver == "lbfgs" and (self.dropout or self.batch_norm or has_x_val):
            raise NotImplementedError('dropout, batch_norm and X_val need solver="adam" or "sgd"')
        for name, default in _LAYERS.items():
            if self.module is not None and not np.array_equal(getattr(self, name), default):
                raise ValueError(f"module builds the whole network, so {name} must be left at {default!r}")
        for name, value in self._built_with.items() if hasattr(self, "coefs_") else ():
            if not np.array_equal(getattr(self, name), value):
                raise NotImplementedError(f"{name} was {value!r}, and can't change in a warm start or partial_fit")

    def _start(self, features: int, outputs: int, dtype: np.dtype[Any], random: np.random.RandomState) -> None:
        if self.module is None:
            sizes = self.hidden_layer_sizes if np.iterable(self.hidden_layer_sizes) else [self.hidden_layer_sizes]
            widths = [features, *(as_count("each of hidden_layer_sizes", each) for each in sizes), outputs]
            with seeded(0):
                network = build(widths, self.activation, self.dropout, self.batch_norm)
        elif isinstance(self.module, nn.Module):
            raise TypeError("module must be a function of (n_features, n_outputs) that builds an nn.Module, not one")
        else:
            with seeded(random.randint(2**31)):
                network = self.module(features, outputs)
                if not isinstance(network, nn.Module):
                    raise TypeError(f"module must return an nn.Module, got {type(network).__name__}")
                if any(isinstance(each, nn.UninitializedParameter) for each in network.parameters()):
                    train.predict(network, np.zeros((2, features)))
        self.module_, self._dtype = network, dtype
        self._modes = [(each, each.training) for each in network.modules()]
        self._optimizer: Any = None
        self._best_state: Any = None
        fixed = *_LAYERS, "module", "dtype", "loss"
        self._built_with: dict[str, Any] = {name: getattr(self, name) for name in fixed if hasattr(self, name)}
        self._cast(dtype)
        if self.module is None:
            initialise(network, self.activation, random)
        self.n_outputs_, self.n_layers_, self.out_activation_ = outputs, len(linear_layers(network)) + 1, self._link()
        self.n_iter_ = self.t_ = self._stalled_epochs = 0

    def _prepared(self, X: Rows, dtype: np.dtype[Any], truth: Values, *weights: Values) -> tuple[Rows, Values]:
        if truth.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {truth.shape[1]} outputs, but the model has {self.n_outputs_}")
        return as_numbers(X, "X", dtype), as_numbers(np.column_stack([truth, *weights]), "y", dtype)

    def _descend(self, data: Any, validation: Any, loss: PenalisedLoss, random: Any, partial: bool) -> None:
        x, target = data
        if self.early_stopping and validation is None:
            strata = target[:, 0] if is_classifier(self) and self.n_outputs_ == 1 else None
            parts = train_test_split(*data, test_size=self.validation_fraction, random_state=random, stratify=strata)
            (x, target), validation = parts[::2], parts[1::2]
            if len(validation[1]) < 2:
                raise ValueError("The validation set is too small: raise validation_fraction, or pass more rows")
        self._start_curves(validation is not None)
        if not partial or self._optimizer is None:
            self._optimizer = new_optimizer(self)
        size = self._batch_size(len(target))
        if self.batch_size not in ("auto", size):
            warnings.warn(f"batch_size is clipped to the {len(target)} rows that there are", stacklevel=4)
        padding, rows_stand_alone = -len(target) % size, self.module is None and not self.batch_norm
        loss.is_padded = rows_stand_alone and not partial and padding < _BATCH_SIZE and bool(target[:, -1].all())
        batches = Batches(x, target, size, random if self.shuffle else None, padding * loss.is_padded)
        epochs = 1 if partial else self.max_iter
        progress = Progress(self, len(target), validation)
        history = train.fit(self.module_, batches, loss, self._optimizer, epochs=epochs, callbacks=progress)
        if not partial and not progress.has_converged and history.epochs == epochs:
            message = f"Stochastic Optimizer: Maximum iterations ({epochs}) reached before convergence"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        if self.early_stopping and self._best_state is not None:
            self.module_.load_state_dict(self._best_state)

    def _start_curves(self, validates: bool) -> None:
        """A warm start extends them. What doesn't apply is None."""
        starts: dict[str, Any] = {
            "loss_curve_": [],
            "best_loss_": None if self.early_stopping else math.inf,
            "best_validation_score_": -math.inf if self.early_stopping else None,
            "validation_scores_": [] if validates else None,
            "validation_loss_curve_": [] if validates else None,
        }
        self._keep({name: start for name, start in starts.items() if getattr(self, name, None) is None})

    def _take_coefs(self, copy: bool) -> None:
        """Users assign to `coefs_` and `intercepts_`, and a pickle parts them from the network's memory."""
        for layer, coef, intercept in zip(linear_layers(self.module_), self.coefs_, self.intercepts_, strict=True):
            bind(layer.weight, np.asarray(coef).T, copy)
            bind(layer.bias, np.asarray(intercept), copy)

    def _linked(self, output: Tensor) -> Values:
        values: Values = _LINKS[self.out_activation_](output.numpy())
        return values

    def _outputs(self, X: Any) -> Values:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_INPUT)
        self._take_coefs(copy=False)
        values = self._linked(train.predict(self.module_, X, rows_at_once(X)))
        return values.astype(np.result_type(values, X.dtype), copy=False)
