"""When `fit` replays its step, and that nothing else changes when it does."""

import functools

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.mlp import BatchNorm, Dense, Input, MultilayerPerceptron
from tinygrad_np.nn import functional as F
from tinygrad_np.train import Callback, ModelCheckpoint, Objective, fit, stepper
from tinygrad_np.utils.data import TensorDataset

pytestmark = pytest.mark.extras

X = np.random.default_rng(0).standard_normal((115, 4), np.float32)
Y = X[:, :3].argmax(1)
AN_EPOCH = 11 - 3  # replays: the full batches, less the rehearsals


@pytest.fixture(autouse=True)
def compile_at_once(monkeypatch):
    monkeypatch.setattr(stepper, "WORTH_COMPILING", 0)


class Keeper(Callback):
    def on_train_begin(self, run):
        self.run = run

    @property
    def replays(self):
        compiled = self.run.stepper.compiled
        return compiled.explain().replays if compiled else 0

    def state(self):
        held = [each for state in self.run.optimizer.state.values() for each in state.values()]
        return np.concatenate([each.numpy().ravel() for each in [*self.run.model.state_dict().values(), *held]])


def net(*middle, units=3):
    tg.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 4, bias=False), nn.BatchNorm1d(4), *middle, nn.Tanh(), nn.Linear(4, units))


def train(model=None, loss="CrossEntropy", optimizer=None, data=(X, Y), callbacks=(), **options):
    keeper = Keeper()
    fit(model or net(), data, loss, optimizer, batch_size=10, callbacks=[keeper, *callbacks], **options)
    return keeper


def test_a_long_fit_compiles_by_itself_and_still_resumes_exactly(tmp_path, monkeypatch):
    def run(epochs, **options):
        return train(net(nn.Dropout(0.2)), epochs=epochs, validation_data=(X, Y), **options)

    monkeypatch.setattr(stepper, "WORTH_COMPILING", 0.002)  # reached in the second epoch
    whole = run(4)
    assert whole.replays == 3 * AN_EPOCH and run(1).run.stepper.compiled is None
    run(2, callbacks=[ModelCheckpoint(tmp_path / "last.pt")])
    np.testing.assert_array_equal(run(4, resume_from=tmp_path / "last.pt").state(), whole.state())
    monkeypatch.setattr(stepper, "WORTH_COMPILING", 1e9)
    np.testing.assert_allclose(run(4).state(), whole.state(), rtol=1e-4, atol=1e-6)


def encoder(activation):
    tg.manual_seed(0)
    layer = nn.TransformerEncoderLayer(2, 1, 4, 0, activation, batch_first=True)
    return net(nn.Unflatten(1, (2, 2)), layer, nn.Flatten())


STOCK = {
    "a loss module": lambda: {"loss": nn.CrossEntropyLoss(tg.tensor([1.0, 2, 3]), ignore_index=1)},
    "a loss function": lambda: {"loss": F.cross_entropy},
    "a partial": lambda: {"loss": functools.partial(F.cross_entropy, label_smoothing=0.1)},
    "one unit": lambda: {"model": net(units=1), "data": (X, Y % 2)},
    "a binary loss": lambda: {"model": net(units=1), "data": (X, Y % 2), "loss": nn.BCEWithLogitsLoss()},
    "a dataset": lambda: {"data": TensorDataset(tg.tensor(X), tg.tensor(Y))},
    "a transformer": lambda: {"model": encoder(F.gelu)},
    "a schedule": lambda: {"scheduler": optim.lr_scheduler.OneCycleLR(optim.SGD(), 0.1, total_steps=30)},
    "a progress bar": lambda: {"use_progress_bar": True},
}


@pytest.mark.parametrize("case", STOCK)
def test_the_librarys_own_parts_replay(case, monkeypatch):
    replayed = train(**STOCK[case](), epochs=2)
    monkeypatch.setattr(stepper, "WORTH_COMPILING", 1e9)
    assert replayed.replays == 2 * AN_EPOCH
    assert replayed.run.history["loss"] == pytest.approx(train(**STOCK[case](), epochs=2).run.history["loss"], 1e-4)


def test_a_multilayer_perceptron_replays():
    mlp, keeper = MultilayerPerceptron([Input(4), BatchNorm(), Dense(3, "softmax")]), Keeper()
    mlp.compile(metrics="Accuracy")
    mlp.fit(X, Y, batch_size=10, callbacks=keeper)
    assert keeper.replays == AN_EPOCH


def subclass(base):
    return type("Own", (base,), {})


USERS = {
    "a model": lambda: {"model": subclass(nn.Linear)(4, 3)},
    "a layer": lambda: {"model": net(nn.Sequential(subclass(nn.ReLU)()))},
    "a loss module": lambda: {"loss": subclass(nn.CrossEntropyLoss)()},
    "a loss function": lambda: {"loss": lambda output, y: F.cross_entropy(output, y)},
    "a wrapped function": lambda: {"loss": functools.wraps(F.cross_entropy)(lambda *args: F.cross_entropy(*args))},
    "an objective": lambda: {"loss": subclass(Objective)("CrossEntropy")},
    "an optimizer": lambda: {"optimizer": subclass(optim.Adam)()},
    "an activation": lambda: {"model": encoder(lambda x: x.relu())},
}


@pytest.mark.parametrize("case", USERS)
def test_a_users_own_parts_take_ordinary_steps(case):
    assert train(**USERS[case]()).run.stepper.compiled is None


def patch(owner, name, note, monkeypatch):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: note() or original(*args))


HOOKS = {
    "forward": lambda run, note, _: run.model[2].register_forward_hook(note),
    "pre": lambda run, note, _: run.model.register_forward_pre_hook(note),
    "backward": lambda run, note, _: run.model[2].register_full_backward_hook(note),
    "after step": lambda run, note, _: run.optimizer.register_step_post_hook(note),
    "last op": lambda run, note, _: run.model[2].register_backward_hook(note),
    "leaf": lambda run, note, _: run.model[0].weight.clone().grad_fn.next_functions[0][0].register_hook(note),
    "loss": lambda run, note, _: run.objective.given.register_forward_hook(note),
    "tensor": lambda run, note, _: run.model[0].weight.register_hook(note),
    "method": lambda run, *rest: patch(run.model[2], "forward", *rest),
    "class": lambda run, *rest: patch(nn.Tanh, "forward", *rest),
    "step": lambda run, *rest: patch(run.optimizer, "step", *rest),
}


@pytest.mark.parametrize("kind", HOOKS)
@pytest.mark.parametrize(("event", "after", "replays"), [("on_epoch_begin", 2, AN_EPOCH), ("on_batch_end", 6, 3)])
def test_a_hook_that_a_callback_adds_sees_every_later_step(kind, event, after, replays, monkeypatch):
    events, calls, handles, callback = [], [], [], Callback()

    def add(run):
        events.append(event)
        if len(events) == after:
            handles.append(HOOKS[kind](run, lambda *_: calls.append(1), monkeypatch))

    setattr(callback, event, add)
    try:
        keeper = train(loss=nn.CrossEntropyLoss(), callbacks=[callback], epochs=2)
    finally:
        for handle in filter(None, handles):
            handle.remove()
    assert (keeper.replays, len(calls)) == (replays, 12 if event == "on_epoch_begin" else 18)


def test_replays_refuse_a_label_that_one_unit_cannot_have():
    y = tg.tensor(Y % 2)
    y[85] = 2
    with pytest.raises(ValueError, match="labels from 0 to 1"):
        train(net(units=1), data=TensorDataset(tg.tensor(X), y), shuffle=False)


def test_replays_skip_a_batch_with_nothing_to_count():
    y = np.where(np.arange(115) // 10 == 7, -100, Y)
    keeper = train(data=(X, y), shuffle=False)
    assert keeper.replays == AN_EPOCH - 1 and np.isfinite(keeper.state()).all()
