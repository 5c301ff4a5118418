"""Sample and class weights, clipping, and the validation split."""

import copy
import functools

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn, optim, train
from tinygrad_np.nn import functional as F
from tinygrad_np.train import stepper
from tinygrad_np.utils.data import DataLoader, TensorDataset

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
REPEATS = rng.integers(0, 4, 60)
LABELS = rng.choice(3, 60, p=[0.6, 0.3, 0.1])
IGNORING = np.where(np.arange(60) % 5, LABELS, -100)
MARKS = (rng.random((60, 3)) < [0.5, 0.3, 0.1]).astype(int)
BY_CLASS = tg.tensor([1.0, 2.0, 5.0]).double()


def net(units=3):
    tg.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, units)).double()


def flat(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach().numpy()


def hits(y_true, y_pred, sample_weight=None):
    return np.average((y_true == y_pred).reshape(len(y_true), -1).mean(1), weights=sample_weight)


CLASSES = ["Accuracy", "CrossEntropy", hits]
CASES = {
    "name": ("CrossEntropy", LABELS, 3, CLASSES),
    "one unit": ("CrossEntropy", LABELS > 0, 1, CLASSES),
    "one-hot": ("CrossEntropy", np.eye(3)[LABELS], 3, CLASSES),
    "module": (nn.CrossEntropyLoss(BY_CLASS, label_smoothing=0.1), IGNORING, 3, CLASSES),
    "partial": (functools.partial(F.cross_entropy, weight=BY_CLASS), IGNORING, 3, CLASSES),
    "own": (lambda output, y: F.cross_entropy(output, y, BY_CLASS), IGNORING, 3, CLASSES),
    "multilabel": ("BinaryCrossEntropy", MARKS, 3, CLASSES),
    "pos_weight": (nn.BCEWithLogitsLoss(pos_weight=BY_CLASS), MARKS, 3, CLASSES),
    "regression": (nn.HuberLoss(), X[:, :3] ** 2, 3, ["MeanSquareError"]),
    "flat": ("MeanAbsoluteError", X[:, 0] ** 2, 1, ["MeanSquareError"]),
}


@pytest.mark.parametrize("loss, y, units, metrics", CASES.values(), ids=CASES)
def test_a_weight_counts_as_that_many_rows(loss, y, units, metrics):
    repeated = X.repeat(REPEATS, 0), y.repeat(REPEATS, 0)
    expected = train.evaluate(net(units), repeated, loss, metrics)
    for size in 1, 7, 60:
        assert train.evaluate(net(units), (X, y), loss, metrics, size, sample_weight=REPEATS) == pytest.approx(expected)
    a, b = net(units), net(units)
    first = train.fit(a, repeated, loss, optim.SGD(lr=0.1), epochs=2, batch_size=999, validation_data=repeated)
    second = train.fit(
        b, (X, y), loss, optim.SGD(lr=0.1), epochs=2, batch_size=999, sample_weight=REPEATS,
        validation_data=(X, y, REPEATS),
    )  # fmt: skip
    np.testing.assert_allclose(flat(a), flat(b))
    assert second["loss"] + second["val_loss"] == pytest.approx(first["loss"] + first["val_loss"])


def test_a_summed_loss_is_reported_per_unit_of_weight():
    loss, y = nn.MSELoss(reduction="sum"), X[:, :3]
    expected = train.evaluate(net(), (X.repeat(REPEATS, 0), y.repeat(REPEATS, 0)), loss)
    assert train.evaluate(net(), (X, y), loss, batch_size=7, sample_weight=REPEATS) == pytest.approx(expected)


def test_weights_act_between_batches_too():
    model, weights = nn.Linear(1, 1, bias=False), [1, 9] * 50
    data = np.ones((100, 1)), [0.0, 1.0] * 50
    train.fit(model, data, "MeanSquareError", optim.SGD(lr=0.004), epochs=10, batch_size=1, sample_weight=weights)
    assert model.weight.item() == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    "given, table", [({1: 2, 2: 5}, [1, 2, 5]), (BY_CLASS, [1, 2, 5]), ("balanced", 1 / np.bincount(LABELS))]
)
def test_class_weight_is_the_losses_own_and_leaves_metrics_alone(given, table):
    expected = train.evaluate(net(), (X, LABELS), nn.CrossEntropyLoss(tg.tensor(table).double()), "Accuracy")
    loader = DataLoader(TensorDataset(tg.tensor(X), tg.tensor(LABELS)), 7)
    for data in (X, LABELS), (X, np.eye(3)[LABELS]), loader:
        options = {"metrics": "Accuracy", "class_weight": given, "validation_data": data, "batch_size": 7}
        history = train.fit(net(), data, "CrossEntropy", optim.SGD(lr=0), **options)
        for key, value in expected.items():
            assert history[key] + history[f"val_{key}"] == pytest.approx([value] * 2)


def test_balanced_multilabel_weighs_the_zeros_and_ones_of_each_label_alike():
    losses = F.binary_cross_entropy_with_logits(net()(tg.tensor(X)), tg.tensor(MARKS).double(), reduction="none")
    expected = np.mean([losses.detach().numpy()[MARKS[:, at] == mark, at].mean() for at in range(3) for mark in (0, 1)])
    found = train.evaluate(net(), (X, MARKS), "BinaryCrossEntropy", batch_size=7, class_weight="balanced")
    assert found["loss"] == pytest.approx(expected)


def test_clipping_limits_the_step():
    model = net()
    train.fit(model, (X, LABELS), "CrossEntropy", optim.SGD(lr=1), batch_size=60, max_grad_norm=0.01)
    assert np.linalg.norm(flat(model) - flat(net())) == pytest.approx(0.01, rel=1e-4)


def held_out(**options):
    seen = []

    class Keep(train.Callback):
        def on_train_begin(self, run):
            seen.extend([run.batches, run.validation])

    train.fit(net(), (X, LABELS), "CrossEntropy", validation_split=0.25, callbacks=Keep(), **options)
    return seen


def test_the_split_is_stratified_and_seeded():
    kept, held = held_out(sample_weight=abs(X[:, 0]))
    assert sorted([*kept.x[:, 0], *held.x[:, 0]]) == sorted(X[:, 0]) and len(held.y) == 15
    assert abs(np.bincount(held.y) - np.bincount(LABELS) / 4).max() < 1
    assert (held.weights == abs(held.x[:, 0])).all()
    assert (held_out()[1].x == held.x).all() and (held_out(validation_seed=1)[1].x != held.x).any()


OPTIONS = {"sample_weight": REPEATS + 1, "class_weight": "balanced", "max_grad_norm": 0.3, "validation_split": 0.2}


@pytest.mark.extras
@pytest.mark.parametrize("case", ["name", "module", "multilabel"])
def test_weighted_clipped_steps_are_replayed(case, monkeypatch):
    pytest.importorskip("llvmlite")
    (loss, y, *_), plain, replayed, runs = CASES[case], net(), net(), []

    def fit(model, **options):
        scheduler = optim.lr_scheduler.OneCycleLR(optim.Adam(model.parameters()), 0.01, total_steps=30)
        return train.fit(model, (X, y), loss, epochs=2, batch_size=4, scheduler=scheduler, shuffle=False, **options)

    expected = fit(plain, **OPTIONS)
    monkeypatch.setattr(stepper, "WORTH_COMPILING", 0)
    keep = type("Keep", (train.Callback,), {"on_train_end": lambda self, run: runs.append(run)})()
    history = fit(replayed, callbacks=keep, **OPTIONS)
    assert runs[0].stepper.compiled.explain().replays >= 16
    assert history["loss"] == pytest.approx(expected["loss"])
    np.testing.assert_allclose(flat(replayed), flat(plain), atol=1e-9)


def test_resuming_is_exact_and_refuses_forgotten_options(tmp_path):
    whole, path = net(), tmp_path / "1.pt"
    resumed, fit = copy.deepcopy(whole), functools.partial(train.fit, data=(X, LABELS), loss="CrossEntropy", epochs=3)
    expected = fit(whole, callbacks=train.ModelCheckpoint(tmp_path / "{epoch}.pt"), **OPTIONS)
    assert fit(resumed, resume_from=path, **OPTIONS) == expected and (flat(whole) == flat(resumed)).all()
    for name in OPTIONS:
        with pytest.raises(ValueError, match=f"trained with {name}"):
            fit(net(), resume_from=path, **OPTIONS | {name: None})
    with pytest.raises(ValueError, match=r"\(0.2, 0\), but this run has \(0.2, 1\)"):
        fit(net(), resume_from=path, validation_seed=1, **OPTIONS)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"sample_weight": [1, 2]}, r"shape \(2,\), but there are 60 rows"),
        ({"sample_weight": [1] * 59 + [-1]}, "-1.0 in row 59"),
        ({"sample_weight": [1] * 59 + [np.nan]}, "nan in row 59"),
        ({"sample_weight": [0] * 60}, "zero for all rows"),
        ({"class_weight": {3: 1}}, "unknown class 3"),
        ({"class_weight": {1: np.nan}}, "gives 1 the weight nan"),
        ({"class_weight": [1, 2]}, "there are 3 classes"),
        ({"class_weight": "balance"}, 'must be "balanced"'),
        ({"class_weight": "balanced", "y": X[:, 0]}, "y has fractions"),
        ({"validation_split": 20}, "between 0 and 1"),
        ({"validation_split": 0.2, "validation_data": (X, LABELS)}, "no validation_data"),
        ({"validation_split": 0.2, "y": [0, 1] * 29 + [1, 2]}, "class 2 has only one row"),
        ({"max_grad_norm": 0}, "above 0"),
    ],
)
def test_bad_options_change_nothing(options, message):
    model, options = net(), dict(options)
    with pytest.raises(ValueError, match=message):
        train.fit(model, (X, options.pop("y", LABELS)), "CrossEntropy", **options)
    assert (flat(model) == flat(net())).all()


def test_a_losses_own_weights_are_resumed(tmp_path):
    def fit(**options):
        model, scale = net(), nn.Parameter(tg.ones(()))
        optimizer = optim.SGD([*model.parameters(), scale], 0.1)
        history = train.fit(model, (X, LABELS), lambda z, y: F.cross_entropy(z * scale, y), optimizer, **options)
        return history, scale.item()

    expected = fit(epochs=2, callbacks=train.ModelCheckpoint(tmp_path / "{epoch}.pt"))
    assert fit(epochs=2, resume_from=tmp_path / "1.pt") == expected and expected[1] != 1


@pytest.mark.parametrize("weights", [None, REPEATS])
def test_a_function_may_give_a_loss_for_each_row(weights):
    found, expected = (
        train.fit(net(), (X, LABELS), loss, sample_weight=weights)["loss"]
        for loss in (lambda z, y: F.cross_entropy(z, y, reduction="none"), "CrossEntropy")
    )
    assert found == pytest.approx(expected)
    with pytest.raises(ValueError, match='leave reduction at "mean"'):
        train.fit(net(), (X, LABELS), nn.CrossEntropyLoss(reduction="none"), sample_weight=weights)


def test_a_loss_that_broadcasts_a_column_against_a_row_is_refused():
    for y, shaped in (X[:, 0], lambda z: z), (LABELS, lambda z: z), (X[:, :1], lambda z: z.squeeze()):
        with pytest.raises(ValueError, match=r"pairs each output with every target.*\[32, 1\]"):
            train.fit(net(1), (X, y), lambda z, y, shaped=shaped: ((shaped(z) - y.double()) ** 2).mean())
    meant = train.fit(net(1), (X, X[:, 0]), lambda z, y: (z - y.reshape(1, -1)).square().mean(), batch_size=60)
    assert meant["loss"] == pytest.approx([np.mean((train.predict(net(1), X).numpy() - X[:, 0]) ** 2)])


def test_resuming_keeps_the_order_of_a_loader_with_persistent_workers(tmp_path):
    def fit(**options):
        data = TensorDataset(tg.tensor(X), tg.tensor(LABELS))
        loader = DataLoader(data, 8, shuffle=True, num_workers=1, persistent_workers=True)
        return train.fit(net(), loader, "CrossEntropy", epochs=2, **options)

    assert fit(callbacks=train.ModelCheckpoint(tmp_path / "{epoch}.pt")) == fit(resume_from=tmp_path / "1.pt")
