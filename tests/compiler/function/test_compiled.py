"""Compiled functions, methods and modules, and their variants."""

import copy
import pickle
import random
import threading
import tracemalloc
import types

import numpy as np
import pytest
from compiled_training import Run, assert_same, train_step

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.compiler import CompileWarning
from tinygrad_np.compiler.function import budget
from tinygrad_np.compiler.function.compiled import MAX_VARIANTS
from tinygrad_np.core import state

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


def test_a_compiled_module_is_fast_without_gradients_and_right_with_them():
    run = Run()
    model = tg.compile(run.model).eval()
    with tg.no_grad():
        for _ in range(5):
            x = tg.randn(1, 5)
            assert_same([model(x).numpy()], [run.model(x).numpy()])
    assert model.explain().replays == 2
    assert all(key.startswith("_orig_mod.") for key in model.state_dict())
    weight = run.model[0].weight
    (expected,) = tg.autograd.grad(run.model(run.x).sum(), weight)
    with pytest.warns(CompileWarning, match="gradients flow"):
        for _ in range(5):
            assert tg.equal(tg.autograd.grad(model(run.x).sum(), weight)[0], expected)


def test_the_cache_is_bounded():
    double = tg.compile(lambda x: x * 2)
    for size in range(1, MAX_VARIANTS + 4):
        for _ in range(70):
            assert double(tg.ones(size)).tolist() == [2] * size
    assert len(double.explain().variants) == MAX_VARIANTS


def test_profile_times_each_kernel_of_a_real_step():
    run = Run()
    step = tg.compile(train_step(run))
    for _ in range(3):
        step(run.x, run.y)
    report = step.profile(run.x, run.y)
    assert set(report.seconds) == set(report.variants[0][1].fusions)
    assert "µs  native [12, 19]: matmul" in str(report)
    assert run.optimizer.state[run.model[0].weight]["step"].item() == 4


@tg.compile
def halve(x):
    return x / 2


class Trainer:
    def __init__(self, gain):
        self.gain, self.history = gain, []

    @tg.compile(fullgraph=True)
    def step(self, x):
        return halve(x) * self.gain


def test_methods_nesting_and_pickling():
    for trainer in Trainer(2), Trainer(4):
        for _ in range(5):
            trainer.history.append(trainer.step(tg.ones(1)).item())
        assert trainer.history == [trainer.gain / 2] * 5
    assert Trainer.step.explain().replays == 4
    assert pickle.loads(pickle.dumps(halve)) is halve
    model = tg.compile(nn.Linear(2, 2).requires_grad_(False))
    expected = [model(tg.ones(2)) for _ in range(5)][-1]
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert tg.allclose(twin(tg.ones(2)), expected)
        twin.bias.add_(1)
        assert tg.allclose(twin(tg.ones(2)), expected + 1)


def test_threads_share_one_compiled_model():
    plain = Run().model.eval()
    model, wrong = tg.compile(plain, fullgraph=True), []

    @tg.no_grad()
    def infer(value):
        x = tg.full((4, 5), value)
        expected = plain(x)
        wrong.extend(value for _ in range(300) if not tg.allclose(model(x), expected, atol=1e-5))

    threads = [threading.Thread(target=infer, args=(float(value),)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (wrong, model.explain().replays) == ([], 1197)


def test_a_listener_sees_inside_a_compiled_function(monkeypatch):
    root, seen = tg.compile(lambda x: x.sqrt()), []
    for _ in range(4):
        root(tg.ones(1))
    monkeypatch.setattr(state, "listeners", (lambda op, args, result: seen.append(op.name),))
    root(tg.ones(1))
    assert seen == ["sqrt"]


def test_many_lengths_are_compiled_only_as_far_as_they_pay(monkeypatch):
    gru, spent, rng = nn.GRU(4, 8).requires_grad_(False), [], random.Random(0)
    of = budget.Cost.of
    monkeypatch.setattr(budget.Cost, "of", lambda steps: spent.append(of(steps)) or spent[-1])
    step = tg.compile(lambda x: gru(x)[1])
    with pytest.warns(CompileWarning, match="the shape or type of x keeps changing"):
        for _ in range(300):
            x = tg.randn(rng.randrange(40, 73), 2, 4)
            np.testing.assert_allclose(step(x), gru(x)[1], atol=1e-5)
    assert sum(each.recording for each in spent) < 1 and len(step.explain().variants) <= 1


def test_variants_share_their_memory_and_keep_their_gradients():
    heads = [nn.Parameter(tg.ones(512, 512)) for _ in range(2)]

    @tg.compile(fullgraph=True)
    def step(x, head):
        heads[head].grad = None
        (x @ heads[head]).square().sum().backward()

    def train(rows, head):
        for _ in range(4):
            step(tg.ones(rows, 512), head)

    train(8, 1), train(8, 0)
    tracemalloc.start()
    for rows in range(16, 100, 8):
        train(rows, 0)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2 * 2**20 + 13 * 10**5  # one gradient is 1 MiB; the rest is each variant's code and tables
    assert [each.grad.unique().item() for each in heads] == [2 * 512 * 96, 2 * 512 * 8]
    train(8, 0)
    assert (heads[0].grad.unique().item(), step.explain().replays) == (2 * 512 * 8, 13 + 4)


def test_a_compiled_module_stands_for_its_original():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    wrapper = tg.compile(model)
    model.eval()
    assert (wrapper.training, len(wrapper), wrapper[1], list(wrapper)) == (False, 2, model[1], list(model))
    wrapper.training = True
    assert model.training and not wrapper.eval().training and not model[1].training
    model.note = 1
    del wrapper.note
    assert not hasattr(model, "note") and tg.compile(nn.ReLU())
    with pytest.raises(TypeError, match="len"):
        len(tg.compile(nn.ReLU()))


def test_paths_that_take_turns_all_replay():
    model, gains = nn.Identity(), types.SimpleNamespace(training=2.0, testing=3.0)

    @tg.compile(fullgraph=True)
    def step(x):
        if model.training:
            return x * gains.training
        return x * gains.testing

    def turns(count):
        return [step(model.train(at % 2 == 0)(tg.ones(()))).item() for at in range(count)]

    assert turns(12) == [2, 3] * 6 and step.explain().replays >= 4
    gains.testing = 5.0
    assert turns(12) == [2, 5] * 6
