"""What `fit` leaves when training diverges, in ordinary and in replayed steps."""

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.mlp import Dense, Input, MultilayerPerceptron
from tinygrad_np.nn import functional as F
from tinygrad_np.train import Callback, TrainingDiverged, evaluate, fit, stepper
from tinygrad_np.utils.data import DataLoader, TensorDataset

X = np.random.default_rng(0).standard_normal((120, 3), np.float32)
Y = X @ np.float32([[1], [2], [3]])


@pytest.fixture(params=["ordinary", pytest.param("replayed", marks=pytest.mark.extras)])
def replays(request, monkeypatch):
    monkeypatch.setattr(stepper, "WORTH_COMPILING", 0 if request.param == "replayed" else 1e9)
    return request.param == "replayed"


def net():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))


def state(run):
    held = {key: {name: each.tolist() for name, each in value.items()} for key, value in run.optimizer.state.items()}
    return [each.tolist() for each in run.model.state_dict().values()], [each for each in held.values() if each]


class Diary(Callback):
    """Keeps the state before each batch."""

    def __init__(self, action=lambda run: None):
        self.action, self.before = action, {}

    def on_epoch_begin(self, run):
        self.run, self.batch = run, 1
        self.before[f"epoch {run.epoch}, batch 1"] = state(run)

    def on_batch_end(self, run):
        self.batch += 1
        self.before[f"epoch {run.epoch}, batch {self.batch}"] = state(run)
        self.action(run)


def diverge(model, data, loss, optimizer="Adam", message="", action=lambda run: None, **options):
    """Checks that the state is the one that the error names, and returns its place and the run."""
    diary = Diary(action)
    with pytest.raises(TrainingDiverged, match=message) as caught:
        fit(model, data, loss, optimizer, **{"batch_size": 10, "shuffle": False, "callbacks": diary} | options)
    place = str(caught.value).rpartition("before ")[2]
    assert state(diary.run) == diary.before[place]
    return place, diary.run


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("part", ["input", "target"])
@pytest.mark.parametrize(("row", "batched"), [(2, False), (12, True), (82, False), (112, True)])
def test_a_bad_row_is_blamed_and_leaves_no_trace(replays, value, part, row, batched):
    data = {"input": tg.tensor(X), "target": tg.tensor(Y)}
    data[part][row, 0] = value
    dataset, place = TensorDataset(*data.values()), f"epoch 1, batch {row // 10 + 1}"
    message = f"in {place}; the data is not finite: the {part} has {value} in row 2 of"
    left, run = diverge(net(), DataLoader(dataset, 10) if batched else dataset, nn.MSELoss(), message=message)
    assert left == place and (not replays or row < 80 or run.stepper.compiled.explain().replays)
    assert fit(run.model, (X, Y), nn.MSELoss(), run.optimizer)["loss"][0] < 20


@pytest.mark.parametrize("rate", [1.5, 30, 1e30, 3e38])
@pytest.mark.parametrize("batch_size", [10, 120])
def test_exploded_weights_are_not_kept(replays, rate, batch_size):
    def raise_the_rate(run):
        run.optimizer.param_groups[0]["lr"] = rate if run.epoch >= 40 else 0.05

    model, options = nn.Linear(3, 1), {"epochs": 999, "batch_size": batch_size}
    optimizer = optim.SGD(lr=0.05, momentum=0.1)
    place, _ = diverge(model, (X, Y), nn.MSELoss(), optimizer, "lower learning rate", raise_the_rate, **options)
    assert place != "epoch 1, batch 1" and evaluate(model, (X, Y), nn.MSELoss())["loss"] < 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda loss: loss * np.nan, "the loss turned NaN"),
        (lambda loss: loss + (loss * 0).sqrt(), "a gradient turned"),
        (lambda loss: loss + (loss - loss.detach()) * 1e30, "a gradient turned"),
    ],
)
def test_a_loss_that_fails_once_leaves_the_state_before_it(spoil, message):
    def loss(output, target):
        return (spoil if target[0] == Y[70, 0] else tg.clone)(F.mse_loss(output, target))

    assert diverge(net(), (X, Y), loss, message=f"{message}.* in epoch 1, batch 8")[0] == "epoch 1, batch 8"


def test_a_buffer_that_overflows_under_a_finite_loss(replays):
    x = X.copy()
    x[75] = 1e25
    place, _ = diverge(net(), (x, Y), nn.MSELoss(), message="1.running_var turned .* in epoch 1, batch 8")
    assert place == f"epoch 1, batch {1 if replays else 8}"


def test_a_buffer_that_is_assigned_anew_comes_back():
    class Centred(nn.Linear):
        def forward(self, x):
            self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
            return super().forward(x.nan_to_num())

    model, x = Centred(3, 1), tg.tensor(X)
    model.register_buffer("mean", tg.zeros(3))
    x[45] = np.nan
    assert diverge(model, TensorDataset(x, tg.tensor(Y)), nn.MSELoss(), message="mean turned")[0].endswith("batch 5")


def test_values_that_are_meant_not_to_be_finite_are_no_divergence():
    class Masked(nn.Linear):
        def forward(self, x):
            return super().forward(x.nan_to_num() + self.mask.exp())

    class Clipped(optim.SGD):
        def step(self):
            model.weight.grad.clamp_(-1, 1)
            super().step()

    model, x = Masked(3, 1), tg.tensor(X)
    model.register_buffer("mask", tg.full((3,), -np.inf))
    model.weight.register_hook(lambda grad: grad * np.inf)
    x[::7, 0] = np.nan
    losses = fit(model, TensorDataset(x, tg.tensor(Y)), nn.MSELoss(), Clipped(lr=0.1), epochs=9)["loss"]
    assert losses[-1] < losses[0] / 5


def test_the_last_update_of_an_epoch_is_checked():
    message = "weight turned NaN or infinite in epoch 1, batch 1"
    diverge(nn.Linear(3, 1), (X, Y * 9), nn.MSELoss(), optim.SGD(lr=3e38), message, batch_size=120)


def test_bad_rows_in_validation_and_evaluation_are_named():
    y = tg.tensor(Y)
    y[43] = np.nan
    bad = TensorDataset(tg.tensor(X), y)
    with pytest.raises(ValueError, match="validation batch 2; the data .* target has nan in row 11"):
        fit(net(), (X, Y), nn.MSELoss(), validation_data=bad)
    with pytest.raises(ValueError, match="in batch 1; the data .* row 43"):
        evaluate(net(), bad, nn.MSELoss())


def test_a_multilayer_perceptron_survives(replays):
    mlp = MultilayerPerceptron([Input(3), Dense(8, "relu"), Dense(1)], seed=0)
    mlp.compile(optim.SGD(lr=0.02), "MeanSquareError")
    mlp.fit(X, Y, epochs=5, batch_size=10)
    before = mlp.predict(X)
    mlp.optimizer.param_groups[0]["lr"] = 1e4
    with pytest.raises(TrainingDiverged):
        mlp.fit(X, Y, epochs=5, batch_size=10)
    np.testing.assert_array_equal(mlp.predict(X), before)
