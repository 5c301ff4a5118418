"""What a step holds on to. NumPy reports its arrays to tracemalloc."""

import gc
import subprocess
import sys
import tracemalloc

import pytest

import tinygrad_np as tg
from tinygrad_np import nn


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


def wide_step(wrap):
    model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024))
    optimizer, x = tg.optim.Adam(model.parameters()), tg.randn(8, 1024)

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
    warm_up = wrap(tg.exp)
    for _ in range(3):  # imports are not the step's memory
        warm_up(tg.ones(1))
    before, _ = traced()
    step, size = wide_step(wrap)
    tracemalloc.reset_peak()
    for _ in range(5):
        step()
    assert traced()[1] - before < (4 + spare) * size


@pytest.mark.extras
def test_compiled_code_in_a_reference_cycle_is_freed_once():
    script = """
import gc, tinygrad_np as tg
gc.disable()
class Owner:
    def __init__(self, size):
        self.step = tg.compile(self.total)
        for _ in range(4):
            self.step(tg.ones(size))
    def total(self, x):
        return x.exp().sum()
owners = [Owner(size) for size in range(2, 9)]
del owners
gc.collect()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
