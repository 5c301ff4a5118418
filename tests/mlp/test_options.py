"""Weights, any loss, several labels, and a width that comes from the data."""

import functools

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn, train
from tinygrad_np.mlp import BatchNorm, Dense, Dropout, Input, ModelCheckpoint, MultilayerPerceptron
from tinygrad_np.nn import functional as F
from tinygrad_np.optim import Adam

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
SIDE = np.where(X[:, 0] > 0, "right", "left")
MARKS = (X > [0, 0.5, -0.5]).astype(int)


def model(last, loss, metrics="Accuracy", first=()):
    mlp = MultilayerPerceptron([*first, Dense(8, "tanh"), Dropout(0.05), last], seed=0)
    mlp.compile(Adam(lr=0.03), metrics, loss=loss)
    return mlp


def log_of_shares(shares, labels):
    return F.nll_loss(shares.log(), labels)


def test_class_weights_raise_the_recall_of_a_rare_class():
    labels = np.where(rng.random(3000) < 0.04, "fraud", "fine")
    rows = rng.normal(size=(3000, 3)) + 0.7 * (labels == "fraud")[:, None]
    recalls = []
    for weights in None, "balanced", {"fraud": 30}, [1, 30]:
        mlp = model(Dense(2, "softmax"), "CrossEntropy")
        mlp.fit(rows[:2000], labels[:2000], epochs=3, batch_size=200, class_weight=weights)
        recalls.append(np.mean(mlp.predict(rows[2000:][labels[2000:] == "fraud"]) == "fraud"))
    assert recalls[0] < 0.1 and min(recalls[1:]) > 0.6 and recalls[2] == recalls[3]


@pytest.mark.parametrize(
    "last, loss, named",
    [
        (Dense(2, "softmax"), nn.CrossEntropyLoss(), "CrossEntropy"),
        (Dense(2, "softmax"), nn.NLLLoss(), "CrossEntropy"),
        (Dense(2, "softmax"), nn.KLDivLoss(reduction="batchmean"), "CrossEntropy"),
        (Dense(2), nn.KLDivLoss(reduction="batchmean", log_target=True), "CrossEntropy"),
        (Dense(2, "softmax"), log_of_shares, "CrossEntropy"),
        (Dense(2), lambda logits, labels: F.cross_entropy(logits, labels), "CrossEntropy"),
        (Dense(1, "sigmoid"), nn.BCELoss(), "CrossEntropy"),
        (Dense(1, "sigmoid"), nn.BCEWithLogitsLoss(), "CrossEntropy"),
        (Dense(1, "sigmoid"), lambda shares, y: F.binary_cross_entropy(shares, y), "CrossEntropy"),
        (Dense(1), "BinaryCrossEntropy", "CrossEntropy"),
        (Dense(2, "softmax"), nn.MSELoss(), "MeanSquareError"),
        (Dense(1, "tanh"), F.mse_loss, "MeanSquareError"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"class_weight": {"left": 3}, "sample_weight": [1, 2] * 100}])
def test_any_loss_trains_as_its_named_twin(last, loss, named, options):
    ours, twin = (model(last, each, ["Accuracy", "CrossEntropy"]) for each in (loss, named))
    found, expected = (each.fit(X, SIDE, validation_split=0.2, **options) for each in (ours, twin))
    for key in expected:
        assert found[key] == pytest.approx(expected[key], rel=1e-4)
    np.testing.assert_allclose(ours.predict_proba(X), twin.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    "last, loss",
    [("sigmoid", "CrossEntropy"), ("linear", "BinaryCrossEntropy"), ("sigmoid", nn.BCELoss()), ("sigmoid", F.mse_loss)],
)
def test_multilabel(last, loss):
    mlp = model(Dense(3, last), loss)
    mlp.fit(X, MARKS, epochs=12, class_weight="balanced", validation_split=0.1)
    assert mlp.evaluate(X, MARKS)["accuracy"] == pytest.approx(np.mean(mlp.predict(X) == MARKS))
    assert np.mean(mlp.predict(X) == MARKS) > 0.93 and ((mlp.predict_proba(X) > 0.5) == mlp.predict(X)).all()


class Doubled(nn.BCELoss):
    def forward(self, shares, y):
        return 2 * super().forward(shares, y)


@pytest.mark.parametrize(
    "last, y, loss, is_code",
    [
        (Dense(2), SIDE, nn.CrossEntropyLoss(tg.tensor([1.0, 3.0]), label_smoothing=0.1), False),
        (Dense(3, "sigmoid"), MARKS, "BinaryCrossEntropy", False),
        (Dense(1), X[:, 0], functools.partial(F.huber_loss, delta=0.3), False),
        (Dense(2, "softmax"), SIDE, log_of_shares, True),
        (Dense(1, "sigmoid"), SIDE, Doubled(), True),
    ],
)
def test_saved_and_resumed_exactly(last, y, loss, is_code, tmp_path):
    options = {"sample_weight": [1, 2] * 100, "validation_split": 0.2, "max_grad_norm": 0.5}
    mlp, resumed = model(last, loss, None), model(last, loss, None)
    mlp.fit(X, y, callbacks=ModelCheckpoint(tmp_path / "run.pt"), **options)
    mlp.save(tmp_path / "mlp.pt")
    loaded = MultilayerPerceptron.load(tmp_path / "mlp.pt")
    assert (loaded.predict(X) == mlp.predict(X)).all()
    if is_code:
        with pytest.raises(RuntimeError, match="loss was code"):
            loaded.fit(X, y)
        loaded.compile(loaded.optimizer, loaded.metrics, loaded.scheduler, loss)
    expected = mlp.fit(X, y, **options)
    assert loaded.fit(X, y, **options) == expected
    assert resumed.fit(X, y, 2, resume_from=tmp_path / "run.pt", **options)["val_loss"][1:] == expected["val_loss"]


def test_the_width_comes_from_the_first_fit_that_is_accepted():
    lazy, told = (model(Dense(2), "CrossEntropy", first=[*first, BatchNorm()]) for first in ([], [Input(3)]))
    with pytest.raises(RuntimeError, match="not known yet"):
        lazy.summary()
    with pytest.raises(ValueError, match="Unknown metric"):
        lazy.fit(X[:, :2], SIDE, callbacks=ModelCheckpoint("unused.pt", "nonsense"))
    assert lazy.fit(X, SIDE) == told.fit(X, SIDE) and lazy.layers == told.layers


@pytest.mark.parametrize(
    "last, loss, y, options, message",
    [
        (Dense(2), "CrossEntropy", SIDE, {"class_weight": {"up": 2}}, r"class 'up'; the classes are \['left', 'right"),
        (Dense(2), "CrossEntropy", ["a"] * 199 + ["b"], {"validation_split": 0.1}, "class 'b' has only one row"),
        (Dense(1), "MeanSquareError", X[:, 0], {"class_weight": "balanced"}, "a regression has no classes"),
        (Dense(3), "CrossEntropy", MARKS, {}, "BinaryCrossEntropy"),
        (Dense(3, "softmax"), "BinaryCrossEntropy", MARKS, {}, "a softmax picks one class"),
        (Dense(3), "BinaryCrossEntropy", 2 * MARKS, {}, "must be 0 or 1"),
        (Dense(2), nn.BCEWithLogitsLoss(), SIDE, {}, "needs one unit"),
        (Dense(1), nn.CrossEntropyLoss(), SIDE, {}, "a unit for each class"),
    ],
)
def test_refusals(last, loss, y, options, message):
    with pytest.raises(ValueError, match=message):
        model(last, loss, None).fit(X, y, **options)


@pytest.mark.extras
def test_names_of_columns_and_labels():
    pd = pytest.importorskip("pandas")
    table, tags = (
        pd.DataFrame(X * [1e5, 1, 300], columns=["income", "rate", "age"]),
        pd.DataFrame(MARKS, columns=[*"abc"]),
    )
    mlp = model(Dense(3), "BinaryCrossEntropy")
    with pytest.warns(train.FeatureScaleWarning, match="'income' .* dwarf those of 'rate'") as caught:
        mlp.fit(table, tags, epochs=2, class_weight={"b": 2})
    assert [each.filename for each in caught] == [__file__] and mlp.classes_.tolist() == [*"abc"]
    assert mlp.evaluate(table, tags[[*"cab"]]) == mlp.evaluate(table, tags)


def test_a_divergence_learns_soft_targets():
    shares = tg.tensor(X).softmax(1).numpy()
    mlp = model(Dense(3, "softmax"), nn.KLDivLoss(reduction="batchmean"), None)
    mlp.fit(X, shares, epochs=15)
    assert abs(mlp.predict_proba(X) - shares).mean() < 0.03


def test_multilabel_with_a_function_of_the_logits():
    ours = model(Dense(3), lambda logits, y: F.binary_cross_entropy_with_logits(logits, y))
    twin = model(Dense(3), "BinaryCrossEntropy")
    assert ours.fit(X, MARKS)["accuracy"] == twin.fit(X, MARKS)["accuracy"]
    np.testing.assert_allclose(ours.predict_proba(X), twin.predict_proba(X), atol=1e-5)


def test_an_unseeded_model_resumes_with_the_rows_that_were_held_out(tmp_path):
    whole, resumed = (MultilayerPerceptron([Dense(2)]) for _ in range(2))
    whole.compile("Adam", "Accuracy"), resumed.compile("Adam", "Accuracy")
    expected = whole.fit(X, SIDE, 2, validation_split=0.2, callbacks=ModelCheckpoint(tmp_path / "{epoch}.pt"))
    assert resumed.fit(X, SIDE, 2, validation_split=0.2, resume_from=tmp_path / "1.pt") == expected
    assert resumed.fit(X, SIDE, validation_split=0.2) == whole.fit(X, SIDE, validation_split=0.2)
