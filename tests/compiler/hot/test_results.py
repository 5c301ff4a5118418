"""Native code gives what NumPy gives, whatever changes in the middle of a hot loop. tests/stress has longer sweeps."""

import functools

import numpy as np
import pytest
from hot_changes import CHANGES, check_change
from hot_loops import WARM_UP, Loop, check_random_program, check_sample, compare, forced
from samples import SAMPLES

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.core import Op

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


@pytest.mark.parametrize("start", range(4))
def test_samples_forward_and_backward(start):
    hits = [check_sample(each, ("float32", "float64")[start % 2]) for each in SAMPLES[11 * start :: 44]]
    assert sum(each["backward"] for each in hits) > 0.8 * len(hits)
    assert sum(each.total() > each["backward"] for each in hits) > len(hits) / 2  # a view needs no code


@pytest.mark.parametrize("seed", range(5))
def test_random_program(seed):
    assert check_random_program(seed).total() > 20


def test_all_of_a_plain_step_turns_native():
    hits = compare(lambda: ((loop := Loop()).run(WARM_UP + 4), loop.outcome()))
    assert hits["backward"] == hits["tanh"] == 4 and hits["descend"] == 5


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_in_the_middle_of_a_hot_loop(name):
    hits = check_change(name, WARM_UP + 1)
    assert hits["backward"] and hits["descend"]


def leaves(count):
    return [tg.randn(4, dtype=tg.float64, requires_grad=True) for _ in range(count)]


def after_warm_up(step, usual, *others):
    """The native calls of `step(*usual)` until it is hot, and then of `step` on each of the others."""
    return compare(lambda: [step(*args) for args in [usual] * (WARM_UP + 1) + [*others, usual]])


def test_leaves_that_were_distinct_or_the_same_when_traced():
    def step(*places):
        pool = leaves(3)
        root, x, y = (pool[at] for at in places)
        tg.autograd.backward([root, x.exp() * y], [tg.ones_like(root)] * 2)
        return [each.grad for each in pool]

    assert after_warm_up(step, (0, 1, 2), (0, 1, 1), (0, 0, 1), (0, 1, 0))["backward"] >= 2
    assert after_warm_up(step, (0, 0, 0), (0, 1, 2))["backward"] >= 2


def test_gradients_share_no_memory_with_each_other_or_the_seed():
    with forced() as policy:
        for _ in range(WARM_UP + 1):
            (x, y), seed = leaves(2), tg.ones(4).double()
            (x + y).backward(seed)
    x.grad.add_(1)
    assert policy.hits["backward"] and y.grad.tolist() == seed.tolist() == [1] * 4


def test_a_hook_on_a_retained_graph_that_has_had_one():
    def program():
        (x,) = leaves(1)
        loss = (hidden := x.exp()).sum()
        hidden.register_hook(print).remove()
        grads = [tg.autograd.grad(loss, x, retain_graph=True) for _ in range(WARM_UP + 1)]
        hidden.register_hook(lambda grad: 2 * grad)
        return grads, tg.autograd.grad(loss, x)

    assert compare(program)


def test_a_graph_that_was_built_with_create_graph():
    def step():
        (x,) = leaves(1)
        (slope,) = tg.autograd.grad((x.tanh() * x).sum(), x, create_graph=True)
        return tg.autograd.grad(slope.square().sum(), x)

    assert after_warm_up(step, ())["backward"] == 2


def test_floats_are_inputs_unless_a_kernel_branches_on_them():
    def step(factor, exponent):
        (x,) = leaves(1)
        out = (x * factor).abs().float() ** exponent
        return out, tg.autograd.grad(out.sum(), x)

    def program(changes):
        return lambda: [step(*each) for each in [(0.5, 1.5)] * WARM_UP + changes]

    assert compare(program([(0.25, 1.5), (-7.0, 1.5)]), 1e-5)["backward"] == 2
    assert compare(program([(0.5, each) for each in (2.0, 0.0, 1.0, 0.5, -1.0, 1.5)]), 1e-5)["backward"]


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_runs_natively_on_lengths_that_it_has_not_met(layer):
    def program():
        model, results = layer(3, 4).double(), []
        for length in 2, 3, 4, 5, 9, 1:
            out = model(tg.randn(length, 2, 3, dtype=tg.float64))[0]
            results.append([out, tg.autograd.grad(out.sum(), list(model.parameters()))])
        return results

    hits = compare(program)
    assert min(hits["_time_step"], hits["_time_step_vjp"]) >= 5 + 9


def test_writes_reach_numpy_and_respect_overlaps_and_read_only_memory():
    def step(target, source, writeable=True):
        array = np.arange(300.0)
        array.flags.writeable = writeable
        (x,) = leaves(1)
        x.sum().backward()
        try:
            tg.from_numpy(array[target : target + 100]).add_(tg.from_numpy(array[source : source + 100]))
        except (RuntimeError, ValueError) as error:
            return repr(error)
        return array.tolist()

    others = (1, 0), (0, 99), (99, 0), (2, 2), (0, 100, False), (200, 100)
    assert after_warm_up(step, (0, 100), *others)["add"] >= 3


@pytest.mark.parametrize("origin", ["no module", "the name of NumPy's"])
def test_a_users_kernel_runs_at_every_call(origin):
    calls = []
    kernel = eval("lambda x: calls.append(1) or x * len(calls)", {"calls": calls})
    op = Op("counted", kernel if origin == "no module" else functools.wraps(np.mean, ["__module__"])(kernel))
    with forced() as policy:
        for count in range(1, WARM_UP + 4):
            leaves(1)[0].sum().backward()
            assert op(tg.ones(1)).item() == count
    assert policy.hits["backward"]


def test_a_kernel_that_has_no_hash_is_called_in_silence(capfd):
    kernel = type("Kernel", (), {"__call__": lambda self, x: x + 1, "__hash__": None})()
    with forced() as policy:
        for _ in range(WARM_UP + 3):
            leaves(1)[0].sum().backward()
            assert Op("next", kernel)(tg.ones(1)).item() == 2
    assert policy.hits["backward"] and not capfd.readouterr().err


@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW, optim.RMSprop, optim.Adagrad, optim.RAdam, optim.NAdam])
def test_an_optimizer_under_a_schedule(kind):
    def program():
        (x,) = leaves(1)
        optimizer = kind([x], lr=0.1, weight_decay=0.1)
        scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, 9)
        for _ in range(9):
            optimizer.zero_grad()
            x.sin().sum().backward()
            optimizer.step()
            scheduler.step()
        return x

    assert compare(program)["descend"] >= 4
