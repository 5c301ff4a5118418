"""Programs on several threads, and their memory."""

import ctypes

import numpy as np
import pytest
from compiled_kernels import LAYERS, assert_replays_eagerly, layer_step, replayed
from processes import python

import tinygrad_np as tg
from tinygrad_np.compiler.runtime import program, threads

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


def test_compiled_code_in_a_reference_cycle_is_freed_once(tmp_path):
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
    assert python(script + "print('alive')", tmp_path) == "alive"


@pytest.mark.parametrize("name", LAYERS)
def test_large_layers_compile_to_native_code_alone(name, target):
    assert not [each for each in assert_replays_eagerly(*layer_step(name), tolerance=1e-4) if "NumPy" in each]


@pytest.mark.parametrize("name", LAYERS)
def test_large_layers_give_the_same_bits_on_any_number_of_threads(name, tiny_parts, monkeypatch):
    results = []
    for count in 1, 2, 3:
        monkeypatch.setattr(program, "get_num_threads", lambda count=count: count)
        results.append(replayed(*layer_step(name)))
    assert all(map(tg.equal, results[0] * 2, results[1] + results[2]))


def test_the_calling_thread_does_all_parts_if_no_helper_can_start(tiny_parts, monkeypatch):
    asked, board = [], np.zeros_like(threads._board)
    refuse = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(lambda _, mailbox: asked.append(mailbox) or -1)
    monkeypatch.setattr("tinygrad_np.compiler.llvm.jit._runtimes", {})  # so that it is translated with these
    monkeypatch.setattr(threads, "_start_thread", ctypes.cast(refuse, ctypes.c_void_p).value)
    monkeypatch.setattr(threads, "_board", board)
    monkeypatch.setattr(threads, "_BOARD", board.ctypes.data)
    assert_replays_eagerly(*layer_step("3x3"), tolerance=1e-4)
    assert len(asked) == 2 and not board[:, 0].any()


def test_the_number_of_threads_changes_no_bit_and_a_failed_check_stops_them_all(monkeypatch):
    def train(threads):
        monkeypatch.setattr(program, "get_num_threads", lambda: threads)
        tg.manual_seed(0)
        nn = tg.nn
        model = nn.Sequential(
            nn.Embedding(50, 250), nn.Linear(250, 333), nn.LayerNorm(333), nn.GELU(), nn.Linear(333, 50)
        )
        optimizer = tg.optim.AdamW(model.parameters())

        @tg.compile(fullgraph=True)
        def step(x, y):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()

        for _ in range(6):
            step(tg.randint(50, (200,)), tg.randint(50, (200,)))
        with pytest.raises(IndexError):
            step(tg.randint(50, (200,)), tg.full((200,), 50))
        compiled = step.explain().variants[0][1]
        assert max(map(len, compiled.parts.values())) == threads
        return nn.utils.parameters_to_vector(model.parameters())

    assert tg.equal(train(1), train(2)) and tg.equal(train(1), train(3))
