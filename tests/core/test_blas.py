import numpy as np
import pytest
import threadpoolctl

import tinygrad_np as tg
from tinygrad_np.core import blas


def thread_counts():
    return [pool.get_num_threads() for pool in blas._pools()]


@pytest.fixture(autouse=True)
def two_threads():
    with threadpoolctl.threadpool_limits(2, "blas"):
        if 2 not in thread_counts():
            pytest.skip("NumPy has no threaded OpenBLAS")
        yield


@pytest.mark.parametrize(("side", "threads"), [(128, 1), (512, 2)])
def test_only_long_products_use_threads_and_the_setting_comes_back(side, threads, monkeypatch):
    seen, matmul, x = [], np.matmul, tg.ones(side, side)
    monkeypatch.setattr(np, "matmul", lambda *args, out: seen.extend(thread_counts()) or matmul(*args, out=out))
    assert (x @ x).eq(side).all()
    assert set(seen) == {threads} and set(thread_counts()) == {2}


def test_the_setting_comes_back_after_an_error():
    with pytest.raises(ValueError):
        blas.product(np.ones((128, 128)), np.ones((127, 128)))
    assert set(thread_counts()) == {2}


@pytest.mark.extras
def test_a_step_that_holds_the_threads_back_compiles():
    step, x = tg.compile(lambda x: x @ x, fullgraph=True), tg.ones(128, 128)
    assert all(step(x).eq(128).all() for _ in range(5)) and step.explain().replays == 2
