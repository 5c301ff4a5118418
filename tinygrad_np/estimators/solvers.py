"""scikit-learn's solvers: its schedules and stopping rules as a callback of `train.fit`, and L-BFGS from SciPy."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from .. import optim, train
from .._tensor import Tensor
from ..compiler.hot import own_policy
from ..compiler.hot.policy import Policy
from ..core import wrap
from ..core.dtypes import Values
from ..core.modes import enable_grad
from ..optim.optimizer import Counts, Group
from ..train.arrays import Rows, row_taker
from ..train.batches import ArrayBatches
from ..train.stepper import REHEARSALS, WORTH_COMPILING, Rehearsals, Stepper
from .network import PenalisedLoss

_USUAL_EPOCHS = 150  # that a run is taken to go on for, unless `max_iter` ends it sooner


def rows_at_once(x: Rows) -> int:
    """For passes over all the data, of which a sparse matrix's part is made dense."""
    return int(np.clip(2**22 // x.shape[1], 1, 4096))


class Batches(ArrayBatches):
    """Shuffled by the estimator's own generator, into the order that scikit-learn has for the same seed.

    The last batch gets `padding` more rows, with a weight of 0, so that one compiled step fits every batch.
    """

    def __init__(self, x: Rows, y: Values, batch_size: int, random: Any = None, padding: int = 0) -> None:
        super().__init__(x, y, batch_size, random is not None)
        self.random, self.order, self.padding = random, np.arange(len(y)), padding

    def __iter__(self) -> Iterator[Any]:
        if self.random is not None:
            self.random.shuffle(self.order)
        take_x, order = row_taker(self.x), np.concatenate([self.order, self.order[: self.padding]])
        for start in range(0, len(order), self.batch_size):
            rows = order[start : start + self.batch_size]
            y = self.y.take(rows, 0)
            y[len(self.order) - start :, -2:] = 0
            yield wrap(take_x(rows, 0)), wrap(y)


class UnbrokenStepper(Stepper):
    """A run that is never resumed needs to rehearse only once, and can replay short epochs and last batches too."""

    def __init__(self, run: train.Run) -> None:
        super().__init__(run.model, run.objective, run.optimizer, None)
        self.max_epochs = run.epochs

    def _plan_replays(self, steps: int, x: Tensor, y: Tensor) -> Rehearsals:
        assert isinstance(self.arrays, Batches)
        plan, (full, rest) = self.rehearsals, divmod(len(self.arrays.y) + self.arrays.padding, len(y))
        epochs_to_come = min(self.max_epochs - self.epoch + 1, _USUAL_EPOCHS + self.epoch)
        for rows, count in (len(y), full), (rest, 1):
            # The penalty, and float64, make a step dearer than `fit` estimates.
            if rows and 3 * self._eager_seconds(rows) * count * epochs_to_come >= 2 * WORTH_COMPILING:
                plan.setdefault((rows, *x.shape[1:]), REHEARSALS)
        return plan


class Adam(optim.Adam):
    """scikit-learn adds epsilon before it corrects the average's bias, and PyTorch after."""

    def coefficients(self, group: Group, counts: Counts) -> tuple[float, ...]:
        return *super().coefficients(group, counts)[:-1], group["eps"]


def new_optimizer(model: Any) -> optim.Optimizer:
    weights, rate = model.module_.parameters(), float(model.learning_rate_init)
    if model.solver == "adam":
        return Adam(weights, rate, (float(model.beta_1), float(model.beta_2)), float(model.epsilon))
    return optim.SGD(weights, rate, float(model.momentum), nesterov=bool(model.nesterovs_momentum and model.momentum))


class Progress(train.Callback):
    """After each epoch, extends the estimator's curves, sets the learning rate, and stops if there is no progress."""

    def __init__(self, model: Any, rows: int, validation: tuple[Rows, Values] | None) -> None:
        self.model, self.rows, self.validation, self.has_converged = model, rows, validation, False

    def on_train_begin(self, run: train.Run) -> None:
        run.stepper = UnbrokenStepper(run)

    def on_epoch_end(self, run: train.Run, logs: dict[str, float]) -> None:
        model = self.model
        model.n_iter_, model.t_, model.loss_ = run.epoch, model.t_ + self.rows, logs["loss"]
        model.loss_curve_.append(model.loss_)
        report = f"Iteration {run.epoch}, loss = {model.loss_:.8f}"
        if self.validation:
            score = self._validate(run, *self.validation)
            report += f"\nValidation score: {score:f}"
        if model.verbose:
            print(report)

        if model.early_stopping:
            if (gain := score - model.best_validation_score_) > 0:
                model.best_validation_score_, model._best_state = score, copy.deepcopy(run.model.state_dict())
        else:
            gain, model.best_loss_ = model.best_loss_ - model.loss_, min(model.best_loss_, model.loss_)
        model._stalled_epochs = model._stalled_epochs + 1 if gain < model.tol else 0

        schedule = model.learning_rate if model.solver == "sgd" else "constant"
        if schedule == "invscaling":
            _set_rate(run.optimizer, float(model.learning_rate_init / (model.t_ + 1) ** model.power_t))
        if model._stalled_epochs > model.n_iter_no_change:
            if schedule == "adaptive" and logs["lr"] > 1e-6:
                _set_rate(run.optimizer, logs["lr"] / 5)
                model._stalled_epochs = 0
            else:
                self.has_converged = True
                run.stop(f"No gain of tol={model.tol} in {model.n_iter_no_change} epochs. Stopping.")
                if model.verbose:
                    print(run.history.stopped)

    def _validate(self, run: train.Run, x: Rows, target: Values) -> float:
        model = self.model
        loss: Any = run.objective
        output = train.predict(run.model, x, rows_at_once(x))
        model.validation_loss_curve_.append(float(loss.summed(output, wrap(target)) / loss.divisor(wrap(target))))
        values = model._linked(output)
        score = float(model._score(target[:, :-2], values, target[:, -2])) if np.isfinite(values).all() else math.nan
        model.validation_scores_.append(score)
        return score


def _set_rate(optimizer: optim.Optimizer, rate: float) -> None:
    """scikit-learn's velocity includes the rates of the past, so a new rate must not rescale it."""
    group = optimizer.param_groups[0]
    for state in optimizer.state.values():
        if rate and state.get("momentum_buffer") is not None:
            state["momentum_buffer"].mul_(group["lr"] / rate)
    group["lr"] = rate


def run_lbfgs(model: Any, x: Rows, target: Values, loss: PenalisedLoss) -> None:
    network, divisor = model.module_, float(loss.divisor(wrap(target)))
    weights = [each for each in network.parameters() if each.requires_grad]
    ends, batches = np.cumsum([each.numel() for each in weights]), Batches(x, target, rows_at_once(x))

    def load(flat: Values) -> None:
        for weight, values in zip(weights, np.split(flat, ends)):
            weight._array[...] = values.reshape(weight.shape)

    def loss_and_gradient(flat: Values) -> tuple[float, Values]:
        load(flat)
        network.zero_grad()
        total = 0.0
        for number, (rows, truth) in enumerate(batches):
            part = (loss.summed(network(rows), truth) + (0 if number else loss.penalty())) / divisor
            part.backward()
            total += part.item()
        grads = [np.zeros(each.numel()) if each.grad is None else each.grad._array.ravel() for each in weights]
        return total, np.concatenate(grads, dtype=float)

    start = np.concatenate([each._array.ravel() for each in weights], dtype=float)
    options: Any = {"maxiter": model.max_iter, "maxfun": model.max_fun, "gtol": model.tol}
    with enable_grad(), own_policy(Policy()):  # so that no bit depends on what the process ran before
        result = minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, options=options)
    if not np.isfinite(result.fun):
        raise train.TrainingDiverged(f"the loss turned {result.fun}; try to standardise the data")
    load(result.x)
    model.n_iter_, model.loss_ = min(result.nit, model.max_iter), float(result.fun)
    if model.verbose:
        print(f"Iteration {model.n_iter_}, loss = {model.loss_:.8f}: {result.message}")
    if not result.success:
        warnings.warn(f"lbfgs failed to converge: {result.message}", ConvergenceWarning, stacklevel=2)
