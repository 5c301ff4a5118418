"""What a graph and a step hold on to. NumPy reports its arrays to tracemalloc."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from graphs import leaf

import tinygrad_np as tg
from tinygrad_np import nn


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_chain_of_a_million_ops_runs_backward_and_is_freed(no_collector):
    x = y = leaf(1)
    for _ in range(1_000_000):
        y = -y
    y.backward()
    assert x.grad.item() == 1
    probe = weakref.ref(x)
    del x, y
    assert probe() is None


def test_backward_frees_saved_values_while_the_graph_lives(no_collector):
    array = np.ones(2)
    out, probe = (leaf(1, 2) * tg.from_numpy(array)).sum(), weakref.ref(array)
    del array
    assert probe() is not None
    out.backward()
    assert probe() is None


def test_memory_is_flat_over_ten_thousand_training_steps(no_collector):
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Dropout(0.1))
    optimizer, x, y = tg.optim.Adam(model.parameters()), tg.randn(4, 2), tg.tensor([0, 1, 2, 0])

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()

    train(6_000)  # by then, what is going to turn native has done so
    objects = len(gc.get_objects())
    train(9_000)
    tracemalloc.start()  # slow, but it sees arrays, which the collector doesn't track
    try:
        train(200)
        before = tracemalloc.get_traced_memory()[0]
        train(800)
        grown = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
    assert len(gc.get_objects()) - objects < 100
    assert grown < 800 * 32  # less than the smallest object in each step


def test_dropped_graph_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        x = tg.ones(2, requires_grad=True)
        y = x
        for _ in range(3000):
            y = y.tanh()
        probes = [weakref.ref(x), weakref.ref(y)]
        del x, y
        assert [probe() is None for probe in probes] == [True, True]
    finally:
        gc.enable()


@pytest.fixture
def traced():
    gc.collect()
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


@pytest.mark.parametrize("layer", [nn.GELU(), nn.LayerNorm(512), nn.BatchNorm1d(512), nn.GroupNorm(4, 512)])
def test_a_layer_keeps_nothing_large_but_its_result(layer, traced):
    x = tg.randn(1024, 512, requires_grad=True)
    before, _ = traced()
    out = layer(x)
    assert traced()[0] - before < 1.1 * out.numel() * 4


def adam_step(wrap, width):
    model = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
    optimizer, x = tg.optim.Adam(model.parameters()), tg.randn(8, width)

    @wrap
    def step():
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    return step, 4 * sum(each.numel() for each in model.parameters())


@pytest.mark.parametrize(
    ("wrap", "spare"),
    [(lambda step: step, 0.25), pytest.param(tg.compile(fullgraph=True), 1.25, marks=pytest.mark.extras)],
)
def test_adam_takes_little_more_than_weights_gradients_and_two_moments(wrap, spare, traced):
    warm_up, _ = adam_step(wrap, 2)
    for _ in range(3):  # imports, and the bytecode that `compile` reads once in a process, are not the step's memory
        warm_up()
    before, _ = traced()
    step, size = adam_step(wrap, 1024)
    tracemalloc.reset_peak()
    for _ in range(5):
        step()
    assert traced()[1] - before < (4 + spare) * size
