import copy
import random

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.optim import lr_scheduler as schedules
from tinygrad_np.train import Callback, EarlyStopping, ModelCheckpoint, TrainingDiverged, evaluate, fit, predict
from tinygrad_np.train.optimizers import OPTIMIZERS
from tinygrad_np.utils.data import DataLoader, TensorDataset

X = np.random.default_rng(0).normal(size=(33, 3))
Y = X.argmax(1)
DATASET = TensorDataset(tg.tensor(X).float(), tg.tensor(Y))


def net():
    return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 3))


def weights(model):
    return {name: each.tolist() for name, each in model.state_dict().items()}


def scripted(*values):
    """A criterion that gives these values in turn."""
    left = list(values)
    return lambda y_true, y_pred: left.pop(0)


class Spy(Callback):
    """Keeps each epoch's weights, and can do something after a batch of one epoch."""

    def __init__(self, epoch=None, action=None):
        self.epoch, self.action, self.seen = epoch, action, []

    def on_batch_end(self, run):
        if run.epoch == self.epoch:
            self.action(run)

    def on_epoch_end(self, run, logs):
        self.seen.append(weights(run.model))


def raising(error):
    def action(run):
        raise error

    return action


def poison(run):
    run.model[0].weight.data.fill_(np.nan)


def test_fit_is_the_bare_loop():
    model = net()
    twin, loader = copy.deepcopy(model), DataLoader(DATASET, 11, shuffle=True)
    tg.manual_seed(1)
    history = fit(model, loader, nn.CrossEntropyLoss(), optim.SGD(lr=0.1), epochs=2, metrics="Accuracy")
    tg.manual_seed(1)
    optimizer, losses, hits = optim.SGD(twin.parameters(), lr=0.1), [], []
    for x, y in (batch for _ in range(2) for batch in loader):
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(output := twin(x), y)).backward()
        optimizer.step()
        losses.append(loss.item())
        hits.append((output.argmax(1) == y).sum().item() / 11)
    assert weights(model) == weights(twin)
    means = np.reshape([losses, hits], (2, 2, 3)).mean(2)
    assert history == {"loss": pytest.approx(means[0]), "accuracy": pytest.approx(means[1]), "lr": [0.1, 0.1]}


@pytest.mark.parametrize("loss", ["MeanSquareError", nn.MSELoss(), nn.MSELoss(reduction="sum"), nn.functional.mse_loss])
def test_an_epoch_is_weighted_by_rows_and_a_flat_target_does_not_broadcast(loss):
    model, data = nn.Linear(1, 1, bias=False), ([[0], [0], [0]], [1, 1, 2])
    history = fit(model, data, loss, batch_size=2, shuffle=False, validation_data=data, metrics="MeanAbsoluteError")
    assert history["loss"] == history["val_loss"] == [2.0]
    assert history["mean_absolute_error"] == pytest.approx([4 / 3])


def test_each_row_comes_once_an_epoch_in_a_new_order():
    seen = []
    fit(nn.Linear(3, 1), (X, np.arange(33.0)), lambda out, y: seen.extend(y.tolist()) or out.mean(), epochs=2)
    assert sorted(seen[:33]) == sorted(seen[33:]) == list(range(33)) and seen[:33] != seen[33:]


def test_validation_is_batched_in_eval_mode_and_modes_come_back():
    model, calls = net(), []
    model[1].eval()
    model[3].register_forward_hook(lambda m, x, out: calls.append((len(out), m.training, model[1].training)))
    fit(model, (X[:4], Y[:4]), "CrossEntropy", batch_size=4, validation_data=(X[:6], Y[:6]), epochs=2)
    assert calls == [(4, True, False), (4, False, False), (2, False, False)] * 2
    assert [each.training for each in model] == [True, False, True, True, True]
    with tg.no_grad():
        fit(model.eval(), (X[:4], Y[:4]), "CrossEntropy")
    assert calls[-1] == (4, True, True) and not any(each.training for each in model.modules())


@pytest.mark.parametrize("data", [(X, Y), [X, Y], DATASET, DataLoader(DATASET, 16)])
def test_a_last_batch_of_one_row_joins_the_one_before(data):
    model, sizes = net(), []
    model.register_forward_hook(lambda m, x, out: sizes.append(len(out)))
    fit(model, data, "CrossEntropy", batch_size=16)
    assert sizes == [16, 17]


def test_metric_functions_see_the_whole_epoch_and_predict_agrees():
    model, big = net(), (np.tile(X, (400, 1)), np.tile(Y, 400))
    scores = evaluate(model, big, "CrossEntropy", ["accuracy", lambda y, _: len(y), lambda y, p: np.mean(y == p)], 7)
    accuracy = pytest.approx(np.mean(predict(model, X, 5).argmax(1).numpy() == Y))
    assert (scores["accuracy"], scores["lambda"], scores["lambda_"]) == (accuracy, 13200, accuracy)


@pytest.mark.parametrize(
    ("loss", "expected"), [(nn.BCEWithLogitsLoss(), 0.5), (nn.BCELoss(), 1), ("CrossEntropy", 0.5)]
)
def test_binary_accuracy(loss, expected):
    assert evaluate(nn.Identity(), ([[0.2], [0.7]], [0, 1]), loss, "Accuracy")["accuracy"] == expected


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_by_name(name):
    first, second = fit(nn.Linear(3, 3), (X, Y), "CrossEntropy", name, epochs=2, batch_size=33)["loss"]
    assert second < first


def test_integers_reach_an_embedding():
    model = nn.Sequential(nn.Embedding(3, 3))
    assert fit(model, (Y, Y), "CrossEntropy", optim.Adam(lr=0.5), epochs=9, metrics="Accuracy")["accuracy"][-1] == 1


@pytest.mark.parametrize(
    ("make", "options", "rates"),
    [
        (lambda o: schedules.StepLR(o, 1, 0.5), {}, [1, 0.5, 0.25]),
        (lambda o: schedules.StepLR(o, 1, 0.5), {"scheduler_interval": "batch"}, [1, 0.25, 0.0625]),
        (lambda o: schedules.CyclicLR(o, 0, 1, step_size_up=4), {}, [0, 0.5, 1]),
        (lambda o: schedules.ReduceLROnPlateau(o, patience=0), {"scheduler_metric": scripted(1, 2, 3)}, [1, 1, 0.1]),
        (lambda o: schedules.ReduceLROnPlateau(o, patience=0), {"validation_data": ([[0]], [1])}, [1, 1, 0.1]),
    ],
)
def test_schedulers(make, options, rates):
    scheduler, model = make(optim.SGD(lr=1)), nn.Linear(1, 1, bias=False)
    history = fit(
        model, ([[0.1]] * 2, [1, 1]), "MeanSquareError", scheduler=scheduler, epochs=3, batch_size=1, **options
    )
    assert history["lr"] == pytest.approx(rates)


@pytest.mark.parametrize("batch_size", [11, 33])
def test_nan_names_the_epoch(batch_size):
    with pytest.raises(TrainingDiverged, match="NaN.* in epoch 3") as caught:
        fit(net(), (X, Y), "CrossEntropy", epochs=5, batch_size=batch_size, callbacks=Spy(3, poison))
    assert caught.value.history.epochs == 2


def test_ctrl_c_leaves_the_model_and_its_history(caplog):
    model = net()
    history = fit(model, (X, Y), "CrossEntropy", epochs=5, callbacks=Spy(3, raising(KeyboardInterrupt)))
    assert history.epochs == 2 and history.stopped == "interrupted in epoch 3" and history.stopped in caplog.text
    assert predict(model, X).isfinite().all() and fit(model, (X, Y), "CrossEntropy").epochs == 1


@pytest.mark.parametrize(
    ("values", "options", "epochs"),
    [
        ([1, 2, 2, 0], {"patience": 2}, 3),
        ([1, 1, 1, 0], {"patience": 2}, 3),
        ([3, 2, 2.5, 0], {"patience": 0}, 3),
        ([1, 0.95, 0.92, 0], {"patience": 2, "min_delta": 0.1}, 3),
        ([1, 2, 1, 1, 9], {"patience": 2, "mode": "max"}, 4),
        ([0, 0, 5, 4, 4, 0], {"patience": 1, "start_from_epoch": 2}, 5),
        ([1, np.nan, np.nan, 0], {"patience": 2}, 3),
    ],
)
def test_early_stopping_and_its_fresh_start(values, options, epochs):
    stop = EarlyStopping(scripted(*values[:epochs] * 2), **options)
    for _ in range(2):
        history = fit(net(), (X, Y), "CrossEntropy", epochs=len(values), callbacks=[stop])
        assert history.epochs == epochs and "not improved" in history.stopped


@pytest.mark.parametrize(
    "ending", [None, poison, raising(KeyboardInterrupt), raising(FloatingPointError), tg.train.Run.stop]
)
def test_the_best_weights_come_back_however_training_ends(ending):
    model, spy = net(), Spy(ending and 4, ending)
    stop = EarlyStopping(scripted(2, 1, 3, 3, 3), restore_best_weights=True)
    try:
        fit(model, (X, Y), "CrossEntropy", epochs=5, callbacks=[spy, stop])
    except FloatingPointError:
        assert ending
    assert weights(model) == spy.seen[1] != spy.seen[2] and stop.best_epoch == 2


@pytest.mark.parametrize(
    ("criterion", "key"),
    [("loss", "loss"), ("val_loss", "val_loss"), ("CrossEntropy", "val_loss"), ("Accuracy", "val_accuracy")],
)
def test_criteria_by_name(criterion, key):
    stop = EarlyStopping(criterion, mode="max")
    history = fit(net(), (X, Y), "CrossEntropy", metrics="Accuracy", validation_data=(X[:9], Y[:9]), callbacks=stop)
    assert (stop.key, stop.best) == (key, history[key][0])


SCHEDULES = {
    "steps": lambda o: schedules.MultiStepLR(o, np.arange(1, 4), np.float64(0.5)),
    "cycle": lambda o: schedules.OneCycleLR(o, 0.1, total_steps=20),
    "plateau": lambda o: schedules.ReduceLROnPlateau(o, patience=1, threshold=0.5),
    "lambda": lambda o: schedules.LambdaLR(o, lambda epoch: 0.7**epoch),
}


def noisy(rows):
    x, y = tg.utils.data.default_collate(rows)
    return x + np.random.rand() + random.random(), y


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("kind", ["arrays", "loader"])
def test_two_epochs_a_restart_and_two_more_equal_four(tmp_path, schedule, kind):
    def run(seed, epochs, **options):
        tg.manual_seed(seed), np.random.seed(seed), random.seed(seed)
        loader = DataLoader(DATASET, 8, shuffle=True, generator=tg.Generator().manual_seed(seed), collate_fn=noisy)
        model, scheduler, spy = net(), SCHEDULES[schedule](optim.Adam(lr=0.1)), Spy()
        stop = EarlyStopping("val_loss", min_delta=9, restore_best_weights=True)
        history = fit(
            model, (X, Y) if kind == "arrays" else loader, "CrossEntropy", scheduler=scheduler, epochs=epochs,
            batch_size=8, validation_data=(X, Y), callbacks=[ModelCheckpoint(tmp_path / "run"), stop, spy], **options,
        )  # fmt: skip
        return spy.seen[-1], weights(model), history, stop.best, stop.waited

    whole = run(0, 4)
    run(0, 2)
    assert run(1, 4, resume_from=tmp_path / "run") == whole


def test_checkpoint_of_the_best_and_a_resumed_run_that_had_stopped(tmp_path):
    def run(values, **options):
        saver = ModelCheckpoint(tmp_path / "new/{epoch:02}.pt", scripted(*values), save_best_only=True)
        return fit(net(), (X, Y), "CrossEntropy", epochs=4, callbacks=saver, **options)

    run([3, 4, 1, 5])
    run([2], resume_from=tmp_path / "new/03.pt")
    assert sorted(each.name for each in (tmp_path / "new").iterdir()) == ["01.pt", "03.pt"]
    with pytest.raises(ValueError, match="run with Adam.*has SGD"):
        run([], optimizer="SGD", resume_from=tmp_path / "new/03.pt")
    hooks = [EarlyStopping("loss", min_delta=9, patience=1), ModelCheckpoint(tmp_path / "last.pt")]
    for source in None, tmp_path / "last.pt":
        assert fit(net(), (X, Y), "CrossEntropy", epochs=9, callbacks=hooks, resume_from=source).epochs == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"callbacks": EarlyStopping("f1")}, ValueError, "Unknown metric 'f1'.*are: loss"),
        ({"callbacks": EarlyStopping("val_loss")}, ValueError, "Unknown metric"),
        ({"callbacks": [print]}, TypeError, "Callback"),
        ({"optimizer": "Adm"}, ValueError, "Did you mean 'Adam'"),
        ({"optimizer": optim.SGD(net().parameters())}, ValueError, "another model"),
        ({"optimizer": "SGD", "scheduler": schedules.StepLR(optim.SGD(), 1)}, ValueError, "another optimizer"),
        ({"scheduler": schedules.ReduceLROnPlateau(optim.SGD(), "max")}, ValueError, "scheduler_metric"),
        ({"optimizer": optim.LBFGS(net().parameters())}, NotImplementedError, "closure"),
        ({"loss": nn.MSELoss}, TypeError, "instance"),
        ({"loss": "MeanSquareError"}, ValueError, r"gives \[33, 3\], but the targets are \[33\]"),
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"data": (X, Y[1:])}, ValueError, "33 rows, but y has 32"),
        ({"data": X}, TypeError, "pair"),
        ({"data": iter(())}, ValueError, "no batches"),
        ({"data": DataLoader(TensorDataset(tg.ones(4, 3)))}, TypeError, "pair"),
        ({"validation_data": (X * np.nan, Y)}, ValueError, "validation X has nan in row 0, column 0"),
    ],
)
def test_bad_arguments_change_no_weight(options, error, message):
    model = net()
    before = [each.tolist() for each in model.parameters()]
    with pytest.raises(error, match=message):
        fit(model, **{"data": (X, Y), "loss": "CrossEntropy"} | options)
    assert [each.tolist() for each in model.parameters()] == before


@pytest.mark.extras
def test_progress_bar_and_plot(capsys, tmp_path):
    options = {"metrics": "Accuracy", "validation_data": (X, Y), "use_progress_bar": True}
    history = fit(net(), (X, Y), "CrossEntropy", epochs=2, batch_size=16, **options)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "epoch 2/2" in last and "6/6" in last and f"val_accuracy={history['val_accuracy'][-1]:.3g}" in last
    lines = history.plot("Accuracy", tmp_path / "curves.png").lines
    assert [list(line.get_ydata()) for line in lines] == [history["accuracy"], history["val_accuracy"]]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.extras
def test_validation_frames_are_matched_by_column_name():
    import pandas as pd

    x, y = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(X[:, :2], columns=list("uv"))
    model = nn.Linear(3, 2)
    history = fit(model, (x, y), "MeanSquareError", validation_data=(x[list("cab")], y[list("vu")]))
    assert history["val_loss"] == pytest.approx([evaluate(model, (x, y), "MeanSquareError")["loss"]])
    with pytest.raises(ValueError, match=r"validation X has the new columns \['d'\]"):
        fit(model, (x, y), "MeanSquareError", validation_data=(x.assign(d=0), y))


@pytest.mark.extras
def test_nullable_integers_are_indices_and_a_column_of_vectors_is_a_table():
    import pandas as pd

    embedding, linear = nn.Embedding(3, 2), nn.Linear(3, 2)
    indices = pd.DataFrame({"user": Y, "item": Y[::-1]}, dtype="Int64")
    assert predict(embedding, indices).tolist() == embedding.weight[tg.tensor(indices.to_numpy(int))].tolist()
    assert predict(linear, pd.Series(list(X), index=range(5, 38))).tolist() == predict(linear, X).tolist()


@pytest.mark.parametrize("make", [lambda: nn.Conv1d(2, 1, 2), lambda: nn.Sequential(nn.Flatten(), nn.Linear(4, 1))])
def test_integer_pixels_become_floats_for_a_layer_that_needs_them(make):
    model, pixels = make(), np.arange(12, dtype=np.uint8).reshape(3, 2, 2)
    assert predict(model, pixels).tolist() == model(tg.tensor(pixels).float()).tolist()


@pytest.mark.parametrize("name", ["model", "optimizer", "scheduler"])
def test_a_callback_cannot_replace_what_is_being_trained(name):
    with pytest.raises(AttributeError, match=f"run.{name} can't be replaced"):
        fit(net(), (X, Y), "CrossEntropy", callbacks=Spy(1, lambda run: setattr(run, name, optim.SGD())))
