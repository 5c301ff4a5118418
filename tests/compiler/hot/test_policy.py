"""The policy as users have it: when a loop turns native, the switches, the report, and exact resuming."""

import copy
import itertools
import pickle
import time

import numpy as np
import pytest
from hot_loops import WARM_UP, Loop, forced
from processes import python

import tinygrad_np as tg
from tinygrad_np import compiler, nn
from tinygrad_np.compiler.hot import policy as policy_module
from tinygrad_np.core import Op
from tinygrad_np.mlp import Dense, Input, MultilayerPerceptron
from tinygrad_np.train import Callback, ModelCheckpoint, fit, stepper

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras

SCRIPT = """
import sys, warnings, zlib
warnings.simplefilter("error")
{setup}
import tinygrad_np as tg
tg.manual_seed(0)
model = tg.nn.Sequential(tg.nn.Linear(32, 64), tg.nn.Tanh(), tg.nn.Dropout(), tg.nn.Linear(64, 4))
optimizer, x = tg.optim.Adam(model.parameters()), tg.randn(64, 32)
for _ in range({steps}):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
print(zlib.crc32(model[0].weight.detach().numpy()), "llvmlite.binding" in sys.modules)
print(tg.compiler.report())
"""
SLOW_LLVM = """
import time, llvmlite.binding as llvm
parse = llvm.parse_assembly
llvm.parse_assembly = lambda *args: time.sleep(0.1) or parse(*args)
"""


def script(folder, setup="", steps=3000):
    bits_and_import, report = python(SCRIPT.format(setup=setup, steps=steps), folder).split("\n", 1)
    return *bits_and_import.split(), report


def test_a_long_loop_turns_native_with_the_same_bits_however_slow_llvm_is(tmp_path, monkeypatch):
    monkeypatch.delenv("TINYGRAD_NP_JIT", raising=False)
    first = script(tmp_path)
    assert "native: backward through" in first[2] and "native: descend" in first[2]
    assert script(tmp_path, SLOW_LLVM) == first


@pytest.mark.parametrize("period", [2, 3, 6])
def test_passes_that_take_turns_all_turn_native(period, tmp_path, monkeypatch):
    monkeypatch.delenv("TINYGRAD_NP_JIT", raising=False)
    turns = f"import itertools; signs = itertools.cycle({[True] + [False] * (period - 1)})"
    text = SCRIPT.replace("model(x).square()", "(model(x).abs().exp() if next(signs) else model(x).square())")
    assert python(text.format(setup=turns, steps=6000), tmp_path).count("native: backward through") == 2


def test_a_large_model_after_a_small_one_soon_turns_native(tmp_path, monkeypatch):
    monkeypatch.delenv("TINYGRAD_NP_JIT", raising=False)
    second = """
from tinygrad_np.compiler import hot
while hot._thread.policy.countdown < 150:
    model(x).square().mean().backward()
for _ in range(100):
    model(tg.ones(8192, 32)).square().mean().backward()
print("then", *tg.compiler.report().native)
"""
    assert "8192" in python(SCRIPT.format(setup="", steps=6000) + second, tmp_path).partition("then ")[2]


def test_a_short_loop_does_not_import_llvmlite(tmp_path):
    _, imported, report = script(tmp_path, steps=30)
    assert imported == "False" and "native: " not in report and "pay for compiling" in report


def test_the_variable_and_a_missing_or_old_llvmlite_leave_numpys_bits_in_silence(tmp_path):
    setups = {
        "switched off": "import os; os.environ['TINYGRAD_NP_JIT'] = '0'",
        "not installed": "sys.modules['llvmlite'] = None",
        "older than": "import llvmlite.binding; llvmlite.binding.llvm_version_info = (15, 0, 7)",
    }
    outcomes = {reason: script(tmp_path, f"sys.stderr = sys.stdout; {setup}") for reason, setup in setups.items()}
    assert len({bits for bits, _, _ in outcomes.values()}) == 1
    assert all(report.startswith("NumPy: everything") and why in report for why, (*_, report) in outcomes.items())


@pytest.mark.parametrize("allow", [compiler.auto_native, lambda on: tg.use_deterministic_algorithms(not on)])
def test_a_switch_stops_native_code_at_once_and_lets_it_start_again(allow):
    loop = Loop()
    with forced() as policy:
        loop.run(WARM_UP + 1)
        hits = policy.hits.total()
        allow(False)
        try:
            loop.run(2)
            assert policy.hits.total() == hits > 0 and list(compiler.report().numpy) == ["everything"]
        finally:
            allow(True)
        loop.run(10)
        assert len(compiler.report().numpy) > 5


def test_the_report_names_what_is_native_and_says_why_the_rest_is_not():
    loop, own = Loop(), Op("own", lambda x: x + 1, x=lambda g: g + 0)
    assert repr(compiler.report()) == "nothing has been sampled yet"
    loop.activation = lambda x: own(x.tan())
    with forced():
        loop.run(WARM_UP + 1)
        report = compiler.report()
    assert any(each.startswith("descend(") for each in report.native)
    assert report.numpy["tan([6, 7])"] == "tan has no native form"
    assert "is not the library's" in next(why for name, why in report.numpy.items() if name.startswith("backward"))


X = np.random.default_rng(0).standard_normal((300, 4), np.float32)


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(4, 8), nn.Linear(8, 1)

    def forward(self, x):
        return self.out(nn.functional.dropout(self.hidden(x).tanh(), 0.1, self.training))


class Accounts(Callback):
    """All that the policy's choices follow from, for each epoch."""

    def on_train_begin(self, run):
        self.run, self.epochs = run, []

    def on_epoch_end(self, run, logs):
        policy = run.stepper.policy
        self.epochs.append((policy._elapsed, [each.name for each in policy.pieces.values() if each.is_native]))


@pytest.fixture
def soon(monkeypatch):
    """Shortens the wait: compiling seems cheap."""
    monkeypatch.setattr(policy_module, "HEAD_START", 10)
    monkeypatch.setattr("tinygrad_np.compiler.hot.pieces.Piece.is_ripe", is_soon_ripe)


def is_soon_ripe(piece, sample):
    return piece.spent > piece.cost * 4**piece.attempts / 100 and piece.last_sample >= 0 and not piece.reason


class Smoothed(tg.optim.Optimizer):
    def __init__(self):
        super().__init__(None, {"lr": 0.1})

    def buffers(self, group):
        return {"mean": 0}

    @staticmethod
    def update(grad, mean):
        mean += 0.1 * (grad - mean)
        return mean


def fitted(epochs, callbacks=(), optimizer=tg.optim.Adam, **options):
    tg.manual_seed(0)
    model, accounts, labels = Own(), Accounts(), (X[:, 0] > 0).astype(int)
    options |= {"batch_size": 10, "metrics": ["Accuracy", "MeanSquareError"], "callbacks": [accounts, *callbacks]}
    fit(model, (X, labels), "CrossEntropy", optimizer(), epochs=epochs, **options)
    assert any(name.startswith("backward") for name in accounts.epochs[-1][1])
    return nn.utils.parameters_to_vector(model.parameters()).tolist(), accounts.epochs[-2:]


@pytest.mark.parametrize("optimizer", [tg.optim.Adam, Smoothed])
def test_fit_resumes_exactly_whatever_the_process_ran_before(optimizer, soon, tmp_path, monkeypatch):
    monkeypatch.setattr(stepper, "SNAPSHOT_STEPS", 7)  # a resumed run takes them at other steps
    whole = fitted(4, (), optimizer)
    fitted(2, [ModelCheckpoint(tmp_path / "last.pt")], optimizer)
    with forced():
        Loop().run(WARM_UP)
        assert fitted(4, (), optimizer, resume_from=tmp_path / "last.pt") == whole


def test_a_progress_bar_brings_no_clock_into_the_choice(soon, monkeypatch):
    pytest.importorskip("tqdm")
    plain = fitted(2)
    monkeypatch.setattr(time, "monotonic", itertools.count(0.0).__next__)  # it is due at every batch
    assert fitted(2, use_progress_bar=True) == plain


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_what_was_fitted_natively_can_be_copied(duplicate, soon):
    mlp, accounts = MultilayerPerceptron([Input(4), Dense(3, "softmax")]), Accounts()
    mlp.compile(loss="CrossEntropy")
    history = mlp.fit(X, X[:, :3].argmax(1), batch_size=10, epochs=2, callbacks=accounts)
    twin, twin_history = duplicate((mlp, history))
    assert accounts.epochs[-1][1] and twin_history["loss"] == history["loss"]
    np.testing.assert_array_equal(twin.predict(X), mlp.predict(X))
    twin.fit(X, X[:, :3].argmax(1), batch_size=10)
