"""Several inputs, lazy layers, and features on different scales."""

import warnings

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn, train
from tinygrad_np.utils.data import DataLoader

rng = np.random.default_rng(0)
X, IDS = rng.normal(size=(41, 3)).astype("float32"), rng.integers(0, 5, 41)
Y = IDS % 2


class Two(nn.Module):
    def __init__(self):
        super().__init__()
        tg.manual_seed(0)
        self.table, self.norm, self.head = nn.Embedding(5, 2), nn.BatchNorm1d(3), nn.Linear(5, 2)

    def forward(self, numbers, ids):
        return self.head(tg.cat([self.norm(numbers), self.table(ids)], 1))


class Whole(Two):
    def forward(self, batch):
        return super().forward(*(batch.values() if isinstance(batch, dict) else batch))


@pytest.mark.parametrize(
    "kind, x",
    [(Two, (X, IDS.tolist())), (Two, {"ids": IDS, "numbers": X}), (Whole, (X, IDS)), (Whole, {"a": X, "b": IDS})],
)
def test_several_inputs(kind, x):
    options = {"epochs": 2, "batch_size": 8, "shuffle": False}  # and a last batch of one row
    expected = train.fit(Whole(), DataLoader(list(zip(zip(X, IDS), Y)), 8), "CrossEntropy", **options)
    assert train.fit(model := kind(), (x, Y), "CrossEntropy", **options) == expected
    outputs = Two.forward(model.eval(), tg.tensor(X), tg.tensor(IDS)).detach()
    tg.testing.assert_close(train.predict(model, x, 7), outputs)
    loss = nn.functional.cross_entropy(outputs, tg.tensor(Y)).item()
    assert train.evaluate(model, (x, Y), "CrossEntropy")["loss"] == pytest.approx(loss)
    assert train.fit(model, (x, Y), "CrossEntropy", validation_split=0.2, class_weight="balanced")["val_loss"][0] > 0


def test_inputs_of_other_lengths_are_named():
    with pytest.raises(ValueError, match=r"X\['numbers'\] has 41 rows, but X\['ids'\] has 40"):
        train.predict(Two(), {"numbers": X, "ids": IDS[1:]})


def test_a_lazy_layer_trains_and_resumes_as_an_ordinary_one(tmp_path):
    def fit(make, data=(X, Y), **options):
        tg.manual_seed(0)
        return train.fit(make(), data, "CrossEntropy", **options)

    expected = fit(lambda: nn.Linear(3, 2), epochs=2)
    assert fit(lambda: nn.LazyLinear(2), epochs=2, callbacks=train.ModelCheckpoint(tmp_path / "{epoch}")) == expected
    assert fit(lambda: nn.LazyLinear(2), epochs=2, resume_from=tmp_path / "1") == expected
    batches = list(zip(tg.tensor(X).split(8), tg.tensor(Y).split(8)))
    assert fit(lambda: nn.LazyLinear(2), iter(batches)) == fit(lambda: nn.Linear(3, 2), batches)


def test_only_wild_scales_that_reach_a_linear_layer_get_a_warning():
    with pytest.warns(
        train.FeatureScaleWarning, match=r"of column 1 \(.*\) dwarf those of column 0 \(.*\)\."
    ) as caught:
        train.fit(nn.Linear(3, 2), (X * [1, 1e4, 0], Y), "CrossEntropy", epochs=2)
    assert len(caught) == 1
    with pytest.warns(train.FeatureScaleWarning, match=r"features of X\[0\] .* column 1 "):
        train.fit(TwoLinear(3, 2), ((X * [1, 1e4, 1], IDS), Y), "CrossEntropy")
    with warnings.catch_warnings(action="error"):
        train.fit(Two(), ((X * [1, 1e4, 1], IDS), Y), "CrossEntropy")
        train.fit(nn.Linear(3, 2), (X * [1, 255, 0], Y), "CrossEntropy")
        train.fit(nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 2)), (X * [1, 1e4, 1], Y), "CrossEntropy")


def test_a_tuple_of_rows_is_one_input():
    model = nn.Sequential(nn.Embedding(5, 2))
    tg.testing.assert_close(train.predict(model, ((0, 1), (2, 3))), train.predict(model, [[0, 1], [2, 3]]))


@pytest.mark.parametrize("dtype, error", [(int, RuntimeError), (float, ValueError)])
def test_several_labels_in_a_row_need_the_binary_loss(dtype, error):
    with pytest.raises(error, match="BinaryCrossEntropy"):
        train.fit(nn.Linear(3, 3), (X, (X > 0).astype(dtype)), "CrossEntropy")


class TwoLinear(nn.Linear):
    def forward(self, numbers, ids):
        return super().forward(numbers) * ids[:, None]


class TwoSequential(nn.Sequential):
    def forward(self, numbers, ids):
        return super().forward(numbers) * ids[:, None]


@pytest.mark.parametrize("x", [(X, IDS), [X, IDS], {"ids": IDS, "numbers": X}])
@pytest.mark.parametrize("make", [lambda: TwoLinear(3, 2), lambda: TwoSequential(nn.Linear(3, 2))])
def test_a_subclass_of_a_layer_takes_what_its_forward_takes(make, x):
    outputs = (model := make())(tg.tensor(X), tg.tensor(IDS)).detach()
    tg.testing.assert_close(train.predict(model, x), outputs)
    history = train.fit(model, (x, Y), "CrossEntropy", batch_size=41)
    assert history["loss"] == pytest.approx([nn.functional.cross_entropy(outputs, tg.tensor(Y)).item()])


def test_a_long_tuple_of_arrays_is_rows():
    class Own(nn.Linear):
        def forward(self, x):
            return super().forward(x).tanh()

    tg.testing.assert_close(train.predict(model := Own(3, 2), tuple(X)), train.predict(model, X))


@pytest.mark.extras
@pytest.mark.parametrize("pack", [lambda *both: both, lambda *both: [*both], lambda a, b: {"numbers": a, "ids": b}])
def test_a_table_among_several_inputs_is_matched_by_name(pack):
    import pandas as pd

    table, model, twin = pd.DataFrame(X, columns=[*"abc"]), Two(), Two()
    for each, later in (model, table[[*"cab"]]), (twin, X):
        train.fit(each, (pack(table, IDS), Y), "CrossEntropy", shuffle=False)
        train.fit(each, (pack(later, IDS), Y), "CrossEntropy", shuffle=False)
    tg.testing.assert_close(train.predict(model, pack(table[[*"bca"]], IDS)), train.predict(twin, pack(X, IDS)))
    with pytest.raises(ValueError, match=r"X\[.*\] lacks the columns \['c'\]"):
        train.predict(model, pack(table.rename(columns={"c": "d"}), IDS))
