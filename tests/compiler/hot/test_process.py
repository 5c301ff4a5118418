"""Hot loops beside the rest of a process: threads, fork, interrupts, memory, and other users of the engine."""

import gc
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hot_loops import WARM_UP, Loop, assert_same, compare, forced, in_numpy

import tinygrad_np as tg
from tinygrad_np.compiler.hot import policy as policy_module
from tinygrad_np.core import Op, state

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


def descend(x, steps):
    for _ in range(steps):
        (grad,) = tg.autograd.grad((x @ x.T).tanh().mean(), x)
        x.detach().sub_(grad)
    return x


def matrix(size):
    return tg.linspace(-1, 1, size * 9, dtype=tg.float64).sin().view(size, 9).requires_grad_()


def test_threads_train_at_once(tiny_parts):
    def train(size):
        with forced() as policy:
            return descend(matrix(size), 300), policy.hits["backward"]

    sizes, interval = (20, 33, 47), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(train, sizes))
    finally:
        sys.setswitchinterval(interval)
    with in_numpy():
        assert_same(results, [(descend(matrix(size), 300), 300 - WARM_UP) for size in sizes], 1e-9)


def test_the_scratch_block_keeps_the_larger_of_two_sizes_reserved_at_once(monkeypatch):
    from tinygrad_np.compiler.hot import variant

    scratch, allocate = variant._Scratch(), variant.aligned
    scratch.address, other = np.zeros(1, np.int64), threading.Thread(target=scratch.reserve, args=[1000])

    def overtaken(size):
        if size < 1000:
            other.start()
            other.join(0.05)
        return allocate(size)

    monkeypatch.setattr(variant, "aligned", overtaken)
    scratch.reserve(10)
    other.join()
    assert (len(scratch.memory), scratch.address[0]) == (1000, scratch.memory.ctypes.data)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("steps", [WARM_UP - 1, WARM_UP + 2])
def test_a_forked_child_goes_on_with_the_same_bits(steps, tiny_parts):
    (source, sink), x = os.pipe(), matrix(20)
    with forced() as policy:
        descend(x, steps)
        child = os.fork()
        try:
            outcome = descend(x, 5).detach().numpy().tobytes() + bytes([policy.hits["backward"]])
            if not child:
                os.write(sink, outcome)
        finally:
            if not child:
                os._exit(0)
    os.close(sink)
    with open(source, "rb") as pipe:
        assert pipe.read() == outcome and outcome[-1] == steps + 5 - WARM_UP
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("place", ["variant.Program", "variant._Trace._run", "workshop._Batch.join"])
def test_an_interrupt_while_compiling_reaches_the_user_and_spoils_nothing(place, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    x = matrix(5)
    with forced() as policy:
        descend(x, WARM_UP - 1)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(f"tinygrad_np.compiler.hot.{place}", interrupt)
            descend(x, 1)
        start = x.detach().clone().requires_grad_()
        descend(x, 8)
    with in_numpy():
        assert_same(x, descend(start, 8), 1e-9)
    assert policy.hits["backward"] and not [each for each in policy.pieces.values() if each.spent < 0]


def test_a_failure_of_llvm_leaves_the_loop_to_numpy(monkeypatch):
    monkeypatch.setattr("tinygrad_np.compiler.llvm.jit.compile_functions", lambda _: 1 / 0)
    assert not compare(lambda: descend(matrix(5), 8), tolerance=0)


def test_anomaly_detection_and_listeners_see_every_op_of_a_hot_loop():
    def program():
        loop, seen = Loop(), []
        loop.run(WARM_UP + 1)
        state.listeners = (lambda op, args, result: seen.append((op.name, result)),)
        try:
            loop.run(2)
        finally:
            state.listeners = ()
        loop.factor = float("nan")
        with tg.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="nan"):
            loop.step()
        return seen

    assert compare(program)["backward"] == 3


def test_gradcheck_passes_in_a_hot_loop_and_turns_nothing_native():
    with forced() as policy:
        x = descend(matrix(3), WARM_UP - 1)
        assert tg.autograd.gradcheck(lambda x: (x @ x.T).tanh().mean(), [x]) and not policy.hits.total()
        descend(x, 2)
    assert policy.hits["backward"]


def test_compile_takes_over_a_hot_step_and_hands_it_back():
    def step(x):
        return tg.autograd.grad((x @ x.T).tanh().mean(), x)

    def program():
        compiled, x = tg.compile(step, fullgraph=True), matrix(5)
        results = [each(descend(x, 1)) for each in [step] * 2 + [compiled, step] * 5]
        return results, compiled.explain().replays > 0

    assert compare(program)["backward"] >= 15 and program()[1]


def test_native_calls_leak_no_reference():
    loop, labels = Loop(), tg.tensor([0, 1, 2] * 2)
    loop.labels = lambda: labels + (len(loop.log) % 3 == 2)  # some calls fail their check
    watched = [np.dtype(float), NotImplemented, loop.first.weight, loop.first.weight._array, labels._array, np.tanh]
    with forced() as policy:
        counts = []
        for _ in range(3):
            loop.run(60)
            loop.log.clear()
            gc.collect()
            counts.append([sys.getallocatedblocks(), *map(sys.getrefcount, watched)])
    assert policy.hits["backward"] > 100 and np.abs(np.subtract(*counts[1:])).max() < 20


def test_native_code_keeps_no_array_alive():
    gc.disable()
    try:
        with forced() as policy:
            loop = Loop()
            loop.run(WARM_UP + 2)
            tensors = [*loop.model.parameters(), *(each for _, hidden, grads in loop.log for each in (hidden, *grads))]
            probes = [weakref.ref(each._array) for each in tensors]
            del loop, tensors
            assert policy.hits["backward"] and not [each for each in probes if each() is not None]
    finally:
        gc.enable()


def test_sampling_keeps_no_users_closure_alive():
    probes = []
    with forced():
        for _ in range(8):
            probes.append(weakref.ref(mask := np.ones(9)))
            Op("scale", lambda x, mask=mask: x * mask, x=lambda g, mask=mask: g * mask)(matrix(2)).sum().backward()
        del mask
        gc.collect()
        assert not [each for each in probes if each() is not None]


def test_pieces_and_variants_are_bounded(monkeypatch):
    monkeypatch.setattr(policy_module, "MAX_PIECES", 20)
    monkeypatch.setattr(policy_module, "MAX_VARIANTS", 8)
    with forced() as policy:
        for size in range(2, 12):
            for _ in range(6):
                tg.ones(size, requires_grad=True).exp().sum().backward()
            assert len(policy.pieces) < 30 and sum(map(len, policy.workshop.variants.values())) <= 16
    assert policy.hits["backward"] >= 10
