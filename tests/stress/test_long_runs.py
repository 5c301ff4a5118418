import gc
import tracemalloc

import pytest

import tinygrad_np as tg
from tinygrad_np import nn


@pytest.mark.parametrize("compiled", [False, True])
def test_memory_is_flat_over_a_hundred_thousand_steps(compiled):
    model = nn.Sequential(nn.Linear(6, 9), nn.BatchNorm1d(9), nn.ELU(), nn.Dropout(0.1), nn.Linear(9, 3))
    optimizer = tg.optim.Adam(model.parameters())
    scheduler = tg.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)

    @tg.compile(fullgraph=True, disable=not compiled)
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    def train(steps):
        for at in range(steps):
            x = tg.randn(5 if at % 10 == 0 else 8, 6)
            loss = step(x, x[:, :3].argmax(1))
            scheduler.step()
        return loss.item()

    train(1000)
    gc.disable()
    tracemalloc.start()
    try:
        train(1000 if compiled else 100_000)  # by when the last of its rare kernels has turned native
        before = tracemalloc.get_traced_memory()[0]
        assert train(100_000) < 3
        assert tracemalloc.get_traced_memory()[0] - before < 50_000  # half a byte a step
    finally:
        tracemalloc.stop()
        gc.enable()
