"""What cannot be replayed runs eagerly, with one warning."""

import functools
import importlib
import inspect
import itertools
import logging
import random
import sys
import time
import warnings

import numpy as np
import pytest
from compiled_training import compare, train_step

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.compiler import CompileError, CompileWarning
from tinygrad_np.compiler.function import call_capture, compiled
from tinygrad_np.compiler.trace import stand_ins

pytest.importorskip("llvmlite")
jit = importlib.import_module("tinygrad_np.compiler.llvm.jit")
pytestmark = pytest.mark.extras


def with_extra(action):
    def make_step(run):
        plain, run.log, run.calls, run.batches = train_step(run), [], 0, itertools.count()

        def step(x, y):
            loss = plain(x, y)
            return action(run, loss)

        return step

    return make_step


def count_calls(run, loss):
    run.calls += 1
    return loss * run.calls


def decay_rate(run, loss):
    rate = run.optimizer.param_groups[0]["lr"]
    run.optimizer.param_groups[0]["lr"] = 0.5
    run.optimizer.step()
    run.optimizer.param_groups[0]["lr"] = rate
    return loss


def reseed(run, loss):
    tg.manual_seed(3)
    return loss


@functools.cache
def cached_gain():
    return 2.0


OBSTACLES = {
    "cached": lambda run, loss: loss * cached_gain(),
    "value": lambda run, loss: loss * 2 if loss > 1 else loss,
    "value ": lambda run, loss: loss * loss.item(),
    "value  ": lambda run, loss: tg.from_numpy(loss.detach().numpy() * np.ones(1, np.float32)),
    "print": lambda run, loss: print("step") or loss,
    r"sys\.stderr": lambda run, loss: sys.stderr.write("") and loss or loss,
    "time": lambda run, loss: loss * (time.time() > 0),
    "it (calls|uses)": lambda run, loss: logging.getLogger("test").error("step") or loss,
    r"changes run\.log": lambda run, loss: run.log.append(1) or loss,
    r"changes run\.calls": count_calls,
    r"np\.random": lambda run, loss: loss * np.random.rand(),
    "random": lambda run, loss: loss * random.random(),
    "count": lambda run, loss: loss * next(run.batches),
    "seeds": reseed,
    "changes the optimizer's lr": decay_rate,
    "warn": lambda run, loss: warnings.warn("step", FutureWarning, stacklevel=1) or loss,
}


@pytest.mark.filterwarnings("ignore:step$")
@pytest.mark.parametrize("reason", OBSTACLES)
def test_what_cannot_be_replayed_runs_eagerly_with_one_warning_that_gives_the_line(reason):
    def seed_others(run, at):
        np.random.seed(at)
        random.seed(at)

    action = OBSTACLES[reason]
    with pytest.warns(CompileWarning, match=reason.strip()) as caught:
        step = compare(seed_others, with_extra(action))
    (warning,) = [each for each in caught if each.category is CompileWarning]
    assert warning.filename in (__file__, inspect.getfile(train_step)) and step.explain().replays == 0
    assert f"{warning.filename}:{warning.lineno}" in str(warning.message)
    if "changes" not in reason:
        assert warning.lineno - action.__code__.co_firstlineno in (0, 1)
    with pytest.raises(CompileError, match=reason.strip()):
        compare(seed_others, with_extra(action), fullgraph=True)


def test_a_value_that_changes_at_every_call_is_given_up_on():
    with pytest.warns(CompileWarning, match=r"run\.factor keeps changing"):
        compare(lambda run, at: setattr(run, "factor", 1 + at / 100), steps=40)


def test_a_function_that_writes_to_its_argument_runs_eagerly():
    double, x = tg.compile(lambda x: x.mul_(2)), tg.ones(2)
    with pytest.warns(CompileWarning, match="writes to an argument"):
        for _ in range(5):
            double(x)
    assert x.tolist() == [32, 32]


def test_without_llvmlite_it_runs_eagerly_and_says_so_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with pytest.warns(CompileWarning, match=r"\[jit\]") as caught:
        compare()
    assert len(caught) == 1


BREAKAGES = [
    (compiled, "guard_for"),
    (call_capture.Recording, "__init__"),
    (call_capture.Recording, "_conclude"),
    (call_capture.Recording, "signature"),
    (stand_ins.Tracer, "run_whole"),
    (jit, "compile_functions"),
]


@pytest.mark.parametrize(("owner", "name"), BREAKAGES, ids=lambda each: getattr(each, "__name__", each))
def test_an_error_of_the_compiler_means_an_eager_run(owner, name, monkeypatch):
    def broken(*args):
        raise OSError("broken")

    def step():
        optimizer.zero_grad()
        (weight * (1 + 0 * tg.randperm(1))).backward()  # a kernel that is replayed whole
        optimizer.step()

    monkeypatch.setattr(owner, name, broken)
    weight = nn.Parameter(tg.zeros(()))
    optimizer, step = optim.SGD([weight], lr=1), tg.compile(step)
    with pytest.warns(CompileWarning, match="failed with OSError: broken"):
        for _ in range(6):
            step()
    assert (weight.item(), weight.grad.item()) == (-6, 1)
