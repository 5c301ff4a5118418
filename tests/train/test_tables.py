"""Tables, sparse matrices and times as data, for `train` and for MultilayerPerceptron."""

import copy
import datetime
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.mlp import Dense, Input, MultilayerPerceptron
from tinygrad_np.train import ModelCheckpoint, evaluate, fit, predict

X = np.random.default_rng(0).integers(3, size=(12, 3)) * 0.5
Y = np.arange(12) % 2
MAKERS = {"pandas": "DataFrame", "pyarrow": "table", "polars": "DataFrame"}


@pytest.fixture(params=[pytest.param(each, marks=pytest.mark.extras) for each in MAKERS])
def table(request):
    """Makes a table of the named columns of X, and of others by keyword."""
    make = getattr(pytest.importorskip(request.param), MAKERS[request.param])
    return lambda names="", **others: make({name: X[:, "abc".index(name)].copy() for name in names} | others)


def linear(x=X, y=Y, loss="CrossEntropy", **options):
    tg.manual_seed(0)
    fit(model := nn.Linear(3, 2), (x, y), loss, batch_size=5, **options)
    return model


def perceptron(x=X, y=Y, loss="CrossEntropy", **options):
    mlp = MultilayerPerceptron([Input(x.shape[1]), Dense(2)], seed=0)
    mlp.compile(loss=loss)
    mlp.fit(x, y, batch_size=5, **options)
    return mlp


def test_columns_are_matched_by_name(table):
    model, twin = linear(table("abc")), linear()
    for each in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert predict(each, table("cab")).tolist() == predict(twin, X).tolist()
    assert evaluate(model, (table("bca"), Y), "CrossEntropy") == evaluate(twin, (X, Y), "CrossEntropy")
    with pytest.raises(ValueError, match=r"lacks the columns \['c'\] and has the new columns \['d'\]"):
        predict(model, table("ab", d=Y))
    for each, x in (model, table("cba")), (twin, X):
        fit(each, (x, Y), "CrossEntropy", shuffle=False)
    assert tg.equal(model.weight, twin.weight)
    fit(model, (table("ab", d=Y), Y), "CrossEntropy")
    assert tg.equal(predict(model, table("ba", d=Y)), predict(model, np.c_[X[:, :2], Y]))


def test_targets_are_matched_by_name(table):
    model = linear(X, table("ab"), "MeanSquareError")
    assert evaluate(model, (X, table("ba")), "MeanSquareError") == evaluate(model, (X, X[:, :2]), "MeanSquareError")


def test_resuming_on_reordered_columns_is_refused(table, tmp_path):
    linear(table("abc"), callbacks=ModelCheckpoint(tmp_path / "run"))
    with pytest.raises(ValueError, match=r"trained with the columns \['a', 'b', 'c'\]"):
        linear(table("cba"), epochs=2, resume_from=tmp_path / "run")


def test_a_multilayer_perceptron_reads_tables(table, tmp_path):
    names = np.array(["no", "yes"])[Y]
    for y in table(y=names.tolist())["y"], table(no=1 - Y, yes=Y):
        perceptron(table("abc"), y).save(tmp_path / "mlp")
        mlp = MultilayerPerceptron.load(tmp_path / "mlp")
        assert mlp.columns == ["a", "b", "c"] and mlp.classes_.tolist() == ["no", "yes"]
        np.testing.assert_allclose(mlp.predict_proba(table("cab")[:2]), perceptron().predict_proba(X[:2]), 1e-5)
        assert tg.equal(predict(mlp.network, table("cab")), predict(mlp.network, X))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.0] * 11 + [None], "row 11, column 'c'"),
        ([1] * 11 + [None], "row 11, column 'c'"),
        (["1"] * 11 + ["?"], "row 11, column 'c'"),
        ([datetime.timedelta(1)] * 12, "row 0, column 'c'.*durations"),
        ([datetime.datetime(2020, 1, 1)] * 12, "row 0, column 'c'.*dates"),
    ],
)
def test_a_bad_cell_is_named(table, column, message):
    for train in linear, perceptron:
        with pytest.raises(ValueError, match=message):
            train(table(a=Y, b=Y, c=column))


@pytest.mark.extras
def test_arrows_index_columns_and_null_categories():
    pa, pd = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(12) ** 2)
    assert tg.equal(linear(pa.Table.from_pandas(frame)).weight, linear().weight)
    with pytest.raises(ValueError, match="no label in row 1"):
        perceptron(X, pa.chunked_array([pa.array(["x", None, "y"] * 4).dictionary_encode()]))


@pytest.mark.parametrize("dtype", ["m8[s]", "m8[ns]", "M8[D]"])
def test_times_are_no_numbers(dtype):
    times = np.arange(36).reshape(12, 3).astype(dtype)
    for call in linear, perceptron, perceptron().predict, lambda x: linear(X, x[:, :2], "MeanSquareError"):
        with pytest.raises(ValueError, match="row 0, column 0.*convert dates and durations"):
            call(times)
    times[4, 1] = "NaT"
    with pytest.raises(ValueError, match="NaT in row 4, column 1"):
        perceptron(times)
    with pytest.raises(ValueError, match="no label in row 4"):
        perceptron(X, times[:, 1])


def test_durations_are_the_same_labels_in_any_unit():
    mlp = perceptron(X, y := Y.astype("m8[s]"))
    assert mlp.evaluate(X, y.astype("m8[ns]")) == mlp.evaluate(X, y)
    with pytest.raises(ValueError, match="training has not seen"):
        mlp.evaluate(X, Y.astype("m8[ns]"))


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.dok_matrix])
def test_sparse_matrices_equal_dense_ones(form):
    hot = np.eye(2)[Y]
    model = linear(form(X), form(hot), validation_data=(form(X), Y))
    assert tg.equal(predict(model, form(X)), predict(linear(X, hot), X))
    for loss in "CrossEntropy", "MeanSquareError":
        mlp = perceptron(form(X), form(hot), loss, validation_data=(form(X), form(hot)))
        assert mlp.predict(form(X)).tolist() == perceptron(X, hot, loss).predict(X).tolist()
    bad = X.copy()
    bad[7, 2] = np.inf
    with pytest.raises(ValueError, match="inf in row 7, column 2"):
        linear(form(bad))


def test_sparse_rows_are_made_dense_a_batch_at_a_time():
    words, y = sparse.eye(1000, 10000, format="csr"), np.arange(1000) % 2  # 40 MB as dense float32
    tracemalloc.start()
    try:
        mlp = MultilayerPerceptron([Input(10000), Dense(2)])
        mlp.compile(loss="CrossEntropy")
        mlp.fit(words, y), mlp.predict(words, 32), mlp.evaluate(words, y, 32)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_a_wrapper_knows_the_columns_of_its_model(table):
    model, expected = linear(table("abc")), predict(linear(), X).tolist()
    for wrapper in tg.compile(model), nn.Sequential(model, nn.Identity()):
        assert predict(wrapper, table("cab")).tolist() == expected
    fit(tg.compile(original := nn.Linear(3, 2)), (table("abc"), Y), "CrossEntropy")
    assert predict(original, table("cab")).tolist() == predict(original, X).tolist()


@pytest.mark.extras
def test_rows_of_a_dataframe_are_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame(X + [0, 2, 4], columns=list("abc"))
    model, mlp, rows = linear(frame), perceptron(frame), [row for _, row in frame[list("cab")].iterrows()]
    assert predict(model, rows).tolist() == predict(model, frame).tolist()
    assert predict(model, rows[0]).tolist() == predict(model, frame.to_numpy()[0]).tolist()
    assert mlp.predict_proba(rows[:1]).tolist() == mlp.predict_proba(frame[:1]).tolist()
    with pytest.raises(ValueError, match="rows of X differ"):
        predict(model, [rows[0], frame.iloc[1]])


@pytest.mark.extras
@pytest.mark.parametrize("kind", ["polars", "array", "chunked"])
def test_the_fields_of_structs_are_matched_by_name(kind):
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    make = {"polars": polars.Series, "array": arrow.array, "chunked": lambda rows: arrow.chunked_array([rows])}[kind]

    def rows(names):
        return [{name: float(row["abc".index(name)]) for name in names} for row in X]

    model = linear(make(rows("abc")))
    assert predict(model, make(rows("cab"))).tolist() == predict(linear(), X).tolist()
    with pytest.raises(ValueError, match=r"lacks the columns \['c'\]"):
        predict(model, make(rows("ab")))
    with pytest.raises(ValueError, match="row 12, column 'a'"):
        predict(model, make([*rows("abc"), None]))
