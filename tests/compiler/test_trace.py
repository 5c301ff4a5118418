"""Every op traces, and gives the eager result."""

import random

import numpy as np
import pytest
from compiled_kernels import assert_close, assert_replays_eagerly, layer_step
from samples import SAMPLES, tensors_in
from samples.not_native import EAGER, IN_SCIPY, NUMPY_CALLS

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.compiler.ir import Buffer, View
from tinygrad_np.compiler.trace import stand_ins
from tinygrad_np.core import Op

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


def outcomes(sample, dtype, wrap):
    """Results, gradients and buffers at the last of several calls, the last on inputs that were never recorded."""
    case = sample.build(tg, dtype)
    tg.manual_seed(0)

    def step():
        inputs = [x.clone() if at in sample.writes else x for at, x in enumerate(case.inputs)]
        outputs = [each for each in tensors_in(case.function(*inputs)) if tg.is_tensor(each)]
        tracked = [out for out in outputs if out.requires_grad]
        seeds = [tg.linspace(1, 2, out.numel(), dtype=out.dtype).reshape(out.shape) for out in tracked]
        grads = tg.autograd.grad(tracked, case.tracked, seeds, materialize_grads=True) if tracked else ()
        return [each.detach() for each in (*outputs, *grads)]

    function = wrap(step)
    for _ in range(3):
        function()
    for x in case.inputs + case.parameters:
        if x.is_floating_point():
            x.detach().mul_(0.97)
    return [each.numpy() for each in (*function(), *case.buffers)], function


@pytest.mark.filterwarnings("ignore::tinygrad_np.compiler.CompileWarning")
@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_sample_gives_the_eager_result_from_native_code(sample):
    dtype = "float32" if sum(sample.id.encode()) % 3 else "float64"
    got, compiled = outcomes(sample, dtype, tg.compile)
    assert_close(got, outcomes(sample, dtype, lambda step: step)[0], 1e-4 if dtype == "float32" else 1e-10)
    report = compiled.explain()
    if sample.id in IN_SCIPY:
        assert not report.replays
        return
    if sample.id in EAGER:
        assert [each.reason for each in report.fallbacks] == ["it reads a tensor's value in Python"]
        return
    steps = [kernel.instructions[0] for _, each in report.variants for kernel in each.fusions]
    allowed = {call for call, ops in NUMPY_CALLS.items() if sample.name.removeprefix("Tensor.") in ops.split()}
    assert report.replays and {step.detail.name for step in steps if step.op == "numpy"} <= allowed


def test_a_long_kernel_is_replayed_whole_to_leave_room_for_the_rest(monkeypatch):
    monkeypatch.setattr(stand_ins, "MAX_INSTRUCTIONS", 100)
    names = assert_replays_eagerly(*layer_step("LSTM"), tolerance=1e-4)
    assert any("_scan" in each for each in names)


def test_a_recorded_call_is_an_eager_call_to_the_last_bit():
    def function(x):
        return nn.functional.layer_norm(x, (130,)).sum((0, 1)), x.where(x > 0, x.cumsum(0))

    compiled, x = tg.compile(function, fullgraph=True), tg.randn(20, 30, 130)
    for _ in range(5):
        assert all(map(tg.equal, compiled.rehearse(x), function(x)))
    assert [calls for calls, _ in compiled.explain().variants] == [0]


def test_views_overlap_and_reshape_as_numpy_says():
    rng, base = random.Random(0), np.arange(360.0).reshape(6, 6, 10)
    buffer = Buffer(base.nbytes, memory=base.reshape(-1).view(np.uint8))

    def pick():
        starts = [rng.randrange(size) for size in base.shape]
        array = base[tuple(slice(at, at + rng.randint(1, 9), rng.choice([1, 1, 2])) for at in starts)]
        array = array.transpose(rng.sample(range(3), 3))[:: rng.choice([1, -1])]
        return array, View(buffer, array.ctypes.data - base.ctypes.data, array.shape, array.strides, array.dtype)

    for _ in range(3000):
        (array, view), (other_array, other) = pick(), pick()
        assert view.overlaps(other) or not np.shares_memory(array, other_array)
        shape = (rng.choice([size for size in range(1, 7) if array.size % size == 0]), 1, -1)
        expected = array.reshape(shape)
        reshaped = view.reshaped(expected.shape)
        assert (reshaped is not None) == np.shares_memory(expected, base)
        assert reshaped is None or np.array_equal(reshaped.array(), expected)


LARGE_ROUTES = {
    # The gradient of this bias cancels to rounding noise.
    "batch norm": ([nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten()], (16, 3, 20, 20)),
    "small images": ([nn.Conv2d(8, 16, 3, padding=1), nn.Conv2d(16, 8, 3), nn.Flatten()], (8, 8, 4, 4)),
    "many classes": ([nn.Linear(8, 600), nn.GELU(), nn.LayerNorm(600)], (512, 8)),
    "attention": ([nn.TransformerEncoderLayer(32, 4, 32, 0.0, batch_first=True), nn.Flatten()], (4, 64, 32)),
}


@pytest.mark.parametrize("name", LARGE_ROUTES)
def test_the_routes_that_large_arrays_take_stay_native(name):
    model, shape = nn.Sequential(*LARGE_ROUTES[name][0]), LARGE_ROUTES[name][1]

    @tg.compile(fullgraph=True)
    def step(x, labels):
        model.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()

    for _ in range(4):
        step(tg.randn(shape), tg.randint(10, shape[:1]))
    assert "native" in str(step.explain()) and "NumPy" not in str(step.explain())


@pytest.mark.parametrize("rebind", [lambda grad: grad * 0.5, lambda grad: grad.detach(), lambda grad: grad.flip(0)])
def test_a_step_that_adds_to_a_gradient_and_then_rebinds_it(rebind):
    def final_gradient(wrap):
        param = tg.ones(2, requires_grad=True)

        @wrap
        def step(x):
            (param * x).sum().backward()
            param.grad = rebind(param.grad)

        for _ in range(9):
            step(tg.tensor([1.0, 2.0]))
        return param.grad.tolist()

    assert final_gradient(tg.compile(fullgraph=True)) == final_gradient(lambda step: step)


def test_a_users_kernel_that_traces_differently_is_replayed_whole():
    op = Op("odd", lambda x: 1 / x if type(x) is np.ndarray else 2 / x)
    compiled = tg.compile(lambda x: op(x), fullgraph=True)
    assert [compiled(tg.tensor([128.0, 256.0])).tolist() for _ in range(5)] == [[2**-7, 2**-8]] * 5


def test_a_branch_on_equal_becomes_a_check():
    compiled, x = tg.compile(lambda x, y: x * 2 if tg.equal(x, y) else x + 0, fullgraph=True), tg.ones(2)
    assert [compiled(x, y).tolist() for y in [x + 0] * 5 + [x + 1]] == [[2, 2]] * 5 + [[1, 1]]
