"""Grad modes, and that each thread has its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from graphs import leaf

import tinygrad_np as tg
from tinygrad_np.autograd import grad


def test_grad_modes_as_decorators_generators_and_calls():
    x = leaf(1)

    @tg.no_grad()
    def untracked():
        while True:
            yield (x * 2).requires_grad

    generator = untracked()
    assert (next(generator), (x * 2).requires_grad, next(generator)) == (False, True, False)
    with tg.inference_mode():
        assert not (x * 2).requires_grad
    with tg.set_grad_enabled(False):
        assert tg.enable_grad()(lambda: x * 2)().requires_grad
        assert tg.ones(1, requires_grad=True).requires_grad
        assert not tg.is_grad_enabled()


def test_threads_keep_their_own_modes_and_graphs():
    shared, barrier = leaf(1, 2), threading.Barrier(4, timeout=60)

    def work(scale):
        with tg.set_grad_enabled(scale > 0):
            barrier.wait()
            y = shared
            for _ in range(300):
                y = y + shared * scale
            barrier.wait()
            return grad(y.sum(), shared)[0].tolist() if y.requires_grad else None

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [None, [301, 301], [601, 601], [901, 901]]


def test_no_grad_in_one_thread_does_not_reach_another():
    x = tg.ones(1, requires_grad=True)
    seen = []
    with tg.no_grad():
        worker = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        worker.start()
        worker.join()
        seen.append((x * 2).requires_grad)
    assert seen == [True, False]


def test_grad_mode_is_restored_after_nesting_recursion_and_errors():
    @tg.no_grad()
    def descend(depth):
        if depth == 0:
            raise KeyError
        descend(depth - 1)

    with tg.no_grad():
        with pytest.raises(KeyError):
            descend(2)
        assert not tg.is_grad_enabled()
    with pytest.raises(KeyError):
        descend(2)
    assert tg.is_grad_enabled()
