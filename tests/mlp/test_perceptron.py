import decimal
import enum
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np.mlp import (
    Activ,
    BatchNorm,
    Dense,
    Dropout,
    EarlyStopping,
    Input,
    ModelCheckpoint,
    MultilayerPerceptron,
    plot_decision_boundary,
)
from tinygrad_np.mlp.layers import ACTIVATIONS
from tinygrad_np.nn import functional as F
from tinygrad_np.optim import SGD, Adam
from tinygrad_np.optim.lr_scheduler import CyclicLR, LambdaLR, MultiStepLR

SIDE = np.arange(40) % 2
X = np.random.default_rng(0).integers(0, 3, (40, 2)) + 6.0 * SIDE[:, None]


def model(last=None, metrics=("CrossEntropy", "Accuracy"), seed=0, **options):
    layers = [Input(2), BatchNorm(), Dense(8, "tanh"), Dropout(0.1), last or Dense(2, "softmax")]
    mlp = MultilayerPerceptron(layers, seed=seed)
    mlp.compile(**{"optimizer": Adam(lr=0.05), "metrics": metrics} | options)
    return mlp


def trained(X=X, y=SIDE, *args, epochs=2, **options):
    mlp = model(*args, **options)
    mlp.fit(X, y, epochs=epochs, batch_size=10)
    return mlp


def weights(mlp):
    return [each.tolist() for each in mlp.network.state_dict().values()]


def changed(array, at, value):
    array = np.array(array, object if not isinstance(value, float) else float)
    array[at] = value
    return array


@pytest.mark.extras
def test_the_whole_tour(tmp_path, monkeypatch, capsys):
    import matplotlib.pyplot as plt
    from sklearn.metrics import accuracy_score

    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.gca().get_ylabel()) or plt.close())
    y = np.array(list("abcdefghij"))[np.arange(300) % 10]
    x = np.random.default_rng(0).normal(size=(300, 128)) + 9 * np.eye(128)[np.arange(300) % 10]
    mlp = MultilayerPerceptron([
        Input(128),
        Dense(units=120, activation="elu", init="kaiming_uniform"),
        Dropout(dropout_rate=0.25),
        Dense(units=64, init="kaiming_normal", init_params={"mode": "out"}),
        BatchNorm(64), Activ("hardswish"),
        Dense(units=10, activation="softmax"),
    ], seed=0)  # fmt: skip
    optimizer = Adam(lr=1e-3)
    scheduler = MultiStepLR(optimizer, milestones=[20, 40, 60, 80], gamma=0.8)
    mlp.compile(optimizer=optimizer, metrics=["CrossEntropy", "Accuracy"], scheduler=scheduler)
    stop = EarlyStopping(accuracy_score, patience=10, mode="max", restore_best_weights=True, start_from_epoch=20)
    held = x[257:], y[257:]
    mlp.fit(x[:257], y[:257], epochs=90, batch_size=128, validation_data=held, use_progress_bar=True, callbacks=[stop])
    assert len(mlp.loss_tracker()) == stop.best_epoch + 10 and mlp.accuracy_tracker()[-1] == 1
    assert mlp.history["lr"][20] == pytest.approx(8e-4) and mlp.training_time() > 0
    mlp.plot_loss(), mlp.plot_accuracy()
    mlp.save(tmp_path / "mlp.pickle")
    mlp = MultilayerPerceptron.load(tmp_path / "mlp.pickle")
    assert shown == ["loss", "accuracy"] and accuracy_score(held[1], mlp.predict(held[0])) == stop.best > 0.8
    np.testing.assert_allclose(mlp.predict_proba(x), mlp.network(tg.tensor(x).float()).detach(), atol=1e-6)
    assert "24,002" in str(mlp.summary()) in capsys.readouterr().out


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    x = tg.linspace(-7, 7, 30).reshape(10, 3)
    special = {"linear": x, "swish": F.silu(x), "threshold": x.relu(), "softmax": x.softmax(1)}
    assert tg.equal(Activ(name).module()(x), special[name] if name in special else getattr(F, name)(x))


@pytest.mark.parametrize(
    ("layers", "mean", "std"),
    [
        ([Dense(400)], 0, math.sqrt(2 / 500)),
        ([Dense(400, "tanh", "xavier_normal")], 0, 5 / 3 * math.sqrt(2 / 500)),
        ([Dense(400, "elu", "kaiming_uniform")], 0, math.sqrt(2 / 100)),
        ([Dense(400, init="kaiming_normal"), Dense(1, "relu")], 0, 0.1),
        ([Dense(400, None, "kaiming_normal", {"mode": "out"}), BatchNorm(), Activ("relu")], 0, math.sqrt(2 / 400)),
        ([Dense(400, "leaky_relu", "kaiming_normal", activation_params={"negative_slope": 1})], 0, 0.1),
        ([Dense(400, init="uniform", init_params={"a": -3, "b": 3})], 0, math.sqrt(3)),
        ([Dense(400, init="normal", init_params={"mean": 1, "std": 0.5})], 1, 0.5),
        ([Dense(400, init="constant", init_params={"val": 2})], 2, 0),
        ([Dense(400, init="zeros")], 0, 0),
        ([Dense(400, init="ones")], 1, 0),
    ],
)
def test_initialisers(layers, mean, std):
    first = MultilayerPerceptron([Input(100), *layers], seed=0).network[0]
    assert first.weight.mean().item() == pytest.approx(mean, abs=std / 50) and not first.bias.any()
    assert first.weight.std().item() == pytest.approx(std, rel=0.02)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Dense(3, "rellu"), ValueError, "Did you mean 'relu'"),
        (lambda: Dense(3, init="kaiming_unifrom"), ValueError, "Did you mean 'kaiming_uniform'"),
        (lambda: Dense(3, "elu", activation_params={"alfa": 1}), TypeError, "alfa"),
        (lambda: Dense(3, init="constant"), TypeError, "val"),
        (lambda: Dense(0), ValueError, "units"),
        (lambda: Dropout(25), ValueError, "dropout_rate"),
        (lambda: MultilayerPerceptron([Dense(3), Input(3)]), ValueError, "Input"),
        (lambda: MultilayerPerceptron([Input(3), BatchNorm(4)]), ValueError, "gets 3 features"),
        (lambda: MultilayerPerceptron([Input(2), Dense(1)]).fit(X, SIDE), RuntimeError, "compile"),
        (lambda: model(metrics="CrossEntrpy"), ValueError, "Did you mean 'CrossEntropy'"),
        (lambda: model(metrics=None), ValueError, "name a loss"),
        (lambda: model().add(Dense(1)), RuntimeError, "before compile"),
        (lambda: model().predict(X), RuntimeError, "not trained"),
        (lambda: trained(X, SIDE, Dense(1, "softmax")), ValueError, "always 1"),
        (lambda: trained(metrics="CrossEntropy").accuracy_tracker(), ValueError, "not tracked"),
        (lambda: Adam(lr=1).step(), RuntimeError, "no parameters"),
    ],
)
def test_misuse(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_final_softmax_trains_on_the_logits():
    mlp = MultilayerPerceptron([Input(1), Dense(2, init="zeros"), Activ("softmax")])
    mlp.network[0].bias.data[0] = 500
    mlp.compile(SGD(lr=1), loss="CrossEntropy")
    assert mlp.fit([[0]], [1])["loss"] == [500] and mlp.network[0].bias.tolist() == [499, 1]


HEADS = [(Dense(2, "softmax"), "CrossEntropy"), (Dense(2), "CrossEntropy"), (Dense(1, "sigmoid"), "CrossEntropy")]
HEADS += [(Dense(units, name), "MeanSquareError") for units in (1, 2) for name in ("tanh", "sigmoid", "linear")]


@pytest.mark.parametrize(("last", "loss"), HEADS)
@pytest.mark.parametrize("labels", [[1, -1], ["yes", "no"]])
def test_heads(last, loss, labels):
    y = np.array(labels)[SIDE]
    mlp = trained(X, y, last, [loss, "Accuracy", "CrossEntropy", "MeanSquareError"], epochs=10)
    chances = mlp.predict_proba(X)
    assert mlp.predict(X).tolist() == y.tolist() == mlp.classes_[chances.argmax(1)].tolist()
    np.testing.assert_allclose(chances.sum(1), 1, rtol=1e-6)
    scores, surprise = mlp.evaluate(X, y), -np.log(chances.max(1)).mean()
    assert scores["accuracy"] == 1 and scores["cross_entropy"] == pytest.approx(surprise, abs=1e-6)


@pytest.mark.parametrize(
    "labels", [[True, False], [0.5, 7.0], [3, "3"], [b"a", b"b"], np.array(["2020-01-01", "2021-01-01"], "M8[D]")]
)
def test_labels_of_any_kind_come_back_from_a_file(labels, tmp_path):
    y = [labels[each] for each in SIDE]
    trained(X, y, epochs=5).save(tmp_path / "mlp")
    assert list(MultilayerPerceptron.load(tmp_path / "mlp").predict(X)) == y


def test_one_hot_rows_and_a_column_are_the_same_labels():
    expected = trained().predict_proba(X)
    for y in np.eye(2)[SIDE], SIDE[:, None]:
        np.testing.assert_allclose(trained(X, y).predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("y", [X[:, 0], X[:, :1], X])
def test_regression_keeps_the_shape_of_y(y):
    mlp = MultilayerPerceptron([Input(2), Dense(y[0].size)], seed=0)
    mlp.compile(SGD(lr=0.01, momentum=0.9), "MeanSquareError")
    mlp.fit(X, y, epochs=300, batch_size=40)
    assert mlp.predict(X).shape == y.shape and mlp.predict(X[:0]).shape == y[:0].shape
    np.testing.assert_allclose(mlp.predict(X), y, atol=0.01)


FORMS = [np.ndarray.tolist, np.asfortranarray, tg.tensor, np.ma.array, lambda x: x[::-1].copy()[::-1]]
FORMS += [lambda x, dtype=dtype: x.astype(dtype) for dtype in ("u1", "u8", "f2", ">f8", np.longdouble, object)]


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_data_gives_the_same_model(form):
    assert weights(trained(form(X), form(SIDE))) == weights(trained())


def test_decimals_and_tensors_with_gradients():
    for x in [list(map(decimal.Decimal, row)) for row in X], tg.tensor(X, requires_grad=True):
        assert weights(trained(x)) == weights(trained())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": changed(X, (7, 1), np.nan)}, "X has nan in row 7, column 1"),
        ({"X": changed(X, (7, 1), 1e300)}, "row 7, column 1, which is not a finite float32"),
        ({"X": changed(X, (7, 1), None)}, "None in row 7, column 1"),
        ({"X": changed(X, (7, 1), "n/a").tolist()}, "'n/a' in row 7, column 1"),
        ({"X": np.ma.masked_equal(changed(X, (7, 1), -9.0), -9)}, "row 7, column 1"),
        ({"X": X * 1j}, "row 0, column 0"),
        ({"X": [*X[:39].tolist(), [1]]}, "row 39 of X"),
        ({"X": X[:, :1]}, "1 columns, but the model needs rows of 2"),
        ({"X": X[1:]}, "39 rows, but y has 40"),
        ({"X": X[:0], "y": []}, "no rows"),
        ({"y": changed(SIDE, 5, np.nan)}, "no label in row 5"),
        ({"y": changed(SIDE, 5, None)}, "no label in row 5"),
        ({"y": np.arange(40)}, "40 classes.*2 units"),
        ({"y": np.ones((40, 2))}, "row 0 of y is neither one-hot"),
        ({"validation_data": (X, changed(SIDE, 3, 2))}, "validation y has the label 2 in row 3"),
        ({"y": SIDE * 0, "validation_data": (X, SIDE)}, "validation y has the label 1 in row 1"),
        ({"validation_data": (X, SIDE[1:])}, "validation X has 40 rows"),
        ({"y": SIDE + 5, "callbacks": [EarlyStopping("los")]}, "Did you mean 'loss'"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(arguments, message):
    mlp = model()
    with pytest.raises(ValueError, match=message):
        mlp.fit(**{"X": X, "y": SIDE} | arguments)
    mlp.fit(X, SIDE, epochs=2, batch_size=10)
    assert weights(mlp) == weights(trained())


@pytest.mark.extras
def test_pandas(tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(40)[::-1]).astype({"a": "Int64"})
    for dtype in "category", "string", object:
        trained(frame, pd.Series(np.array(["x", "y"])[SIDE], dtype=dtype)).save(tmp_path / "mlp")
        mlp = MultilayerPerceptron.load(tmp_path / "mlp")
        assert weights(mlp) == weights(trained()) and mlp.classes_.tolist() == ["x", "y"]
    np.testing.assert_array_equal(mlp.predict_proba(frame[["b", "a"]]), mlp.predict_proba(X))
    for bad, message in [
        (frame.rename(columns={"b": "c"}), r"lacks the columns \['b'\].*\['c'\]"),
        (frame[["b", "a", "a"]], "repeats"),
        (frame.assign(a=frame.a.where(np.arange(40) != 4)), "row 4, column 'a'"),
        (frame.assign(b=["1.5"] * 39 + ["?"]), r"'\?' in row 39, column 'b'"),
        (frame.assign(b=pd.Timestamp("2020")), "row 0, column 'b'"),
    ]:
        with pytest.raises(ValueError, match=message):
            mlp.predict(bad)
    with pytest.raises(ValueError, match="no label in row 1"):
        trained(X, pd.Series(["x", None] * 20, dtype="string"))
    dummies = pd.get_dummies(names := np.array(["x", "y"])[SIDE])
    mlp = trained(X, dummies, epochs=5)
    assert mlp.predict(X).tolist() == names.tolist() and mlp.evaluate(X, dummies[["y", "x"]])["accuracy"] == 1
    mlp = trained(frame, frame, Dense(2), "MeanSquareError")
    assert mlp.evaluate(frame, frame[["b", "a"]]) == mlp.evaluate(X, X)


def test_a_regression_compiled_again_can_learn_classes():
    mlp = trained(X, SIDE, Dense(1), "MeanSquareError")
    mlp.compile(Adam(lr=0.05), "CrossEntropy")
    mlp.fit(X, SIDE + 5, epochs=10)
    assert mlp.predict(X).tolist() == (SIDE + 5).tolist()


def test_seeds():
    outside = tg.get_rng_state()
    assert weights(trained(seed=1)) == weights(trained(seed=1)) != weights(trained(seed=2))
    assert tg.equal(tg.get_rng_state(), outside)
    np.random.seed(3)
    first, second = trained(seed=None), trained(seed=None)
    np.random.seed(3)
    assert weights(trained(seed=None)) == weights(first) != weights(second)


@pytest.mark.parametrize("schedule", [lambda o: MultiStepLR(o, [1, 3], 0.5), lambda o: CyclicLR(o, 0.01, 0.1, 3)])
@pytest.mark.parametrize("way", ["save", "checkpoint", "pickle"])
def test_training_goes_on_exactly(tmp_path, schedule, way):
    def fresh(seed=0):
        return model(optimizer=(optimizer := Adam(lr=0.05)), scheduler=schedule(optimizer), seed=seed)

    whole, half, path = fresh(), fresh(), tmp_path / "file"
    whole.fit(X, SIDE, 4)
    half.fit(X, SIDE, 2, callbacks=ModelCheckpoint(path))
    if way == "checkpoint":
        (half := fresh(seed=1)).fit(X, SIDE, 4, resume_from=path)
    else:
        half.save(path)
        half = MultilayerPerceptron.load(path) if way == "save" else pickle.loads(pickle.dumps(half))
        half.fit(X, SIDE, 2)
    assert weights(half) == weights(whole) and half.loss_tracker()[-2:] == whole.loss_tracker()[-2:]


def test_a_scheduler_that_holds_code_is_left_out_of_the_file(tmp_path):
    trained(optimizer=(optimizer := SGD()), scheduler=LambdaLR(optimizer, lambda epoch: 1)).save(tmp_path / "mlp")
    mlp = MultilayerPerceptron.load(tmp_path / "mlp")
    with pytest.raises(RuntimeError, match="compile"):
        mlp.fit(X, SIDE)
    mlp.compile("sgd", "Accuracy")
    assert mlp.fit(X, SIDE).epochs == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "not written by MultilayerPerceptron.save"),
        ({"version": 2}, "format version 2"),
        ({"layers": [("Input", {"units": 10**6}), ("Dense", {"units": 10**6})]}, "claim 1000000000000 weights"),
        ({"task": 5}, "not a whole model"),
    ],
)
def test_foreign_files(tmp_path, change, message):
    trained().save(path := tmp_path / "mlp")
    tg.save(tg.load(path) | change, path)
    with pytest.raises(ValueError, match=message):
        MultilayerPerceptron.load(path)


def test_the_files_of_version_1_still_open():
    fixtures = Path(__file__).parents[1] / "fixtures"
    mlp = MultilayerPerceptron.load(fixtures / "mlp.pt")
    assert mlp.predict([[1, 1], [7, 7]]).tolist() == ["near", "far"] and mlp.fit(X, mlp.predict(X)).epochs == 1
    history = model().fit(X, SIDE, 6, resume_from=fixtures / "checkpoint.pt")
    assert history.epochs == 6 and history["loss"][:5] == tg.load(fixtures / "checkpoint.pt")["history"]["loss"]


def test_threads_predict_side_by_side():
    mlp = trained()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: mlp.predict_proba(X, batch_size=1).tolist(), range(40)))
    assert results == [mlp.predict_proba(X, batch_size=1).tolist()] * 40


@pytest.mark.extras
def test_decision_boundary(tmp_path):
    y = np.array(["_$a^$", "b"])[SIDE]
    ax = plot_decision_boundary(trained(X, y), X, y, tmp_path / "classes.png", resolution=20)
    assert [each.get_text() for each in ax.get_legend().texts] == ["_$a^$", "b"]
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), X[SIDE == 1])
    plot_decision_boundary(trained(X, SIDE, Dense(1), "MeanSquareError"), X, SIDE, tmp_path / "values.png")
    assert (tmp_path / "values.png").exists()


Side = enum.Enum("Side", {"LEFT": "l", "RIGHT": "r"}, type=str)


@pytest.mark.parametrize("labels", [[list(Side)[at] for at in SIDE], np.array(["l", "r"], "T")[SIDE]])
def test_other_kinds_of_text_are_labels_too(labels):
    assert trained(X, labels, epochs=10).predict(X).tolist() == list(labels)


def test_a_bare_row_is_refused_with_the_way_to_pass_it():
    with pytest.raises(ValueError, match=r"for a single row, pass \[row\]"):
        trained().predict(X[0])


@pytest.mark.extras
def test_resuming_on_reordered_columns_or_other_labels_is_refused(tmp_path):
    import pandas as pd

    frame, path, mlp = pd.DataFrame(X, columns=["a", "b"]), tmp_path / "run.pt", model(seed=1)
    model().fit(frame, SIDE, callbacks=ModelCheckpoint(path))
    for data, words in ((frame[["b", "a"]], SIDE), r"columns \['a', 'b'\]"), ((frame, SIDE + 1), "labels"):
        with pytest.raises(ValueError, match=f"was trained with the {words}"):
            mlp.fit(*data, epochs=2, resume_from=path)
    assert weights(mlp) == weights(model(seed=1))
