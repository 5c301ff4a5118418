"""Extreme inputs give finite results and, since warnings are errors here, no warning."""

import math

import numpy as np
import pytest
from samples.nn import ACTIVATIONS

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.autograd import grad
from tinygrad_np.nn import functional as F

EXTREMES = [-1e12, -1e4, -800, -100, -1e-30, 0, 1e-30, 100, 800, 1e4, 1e12]
FUNCTIONS = {name: getattr(nn, name)() for name in ACTIVATIONS.split()} | {
    "gelu by tanh": nn.GELU("tanh"),
    "softmax": nn.Softmax(0),
    "log_softmax": nn.LogSoftmax(0),
    "logsumexp": lambda x: x.logsumexp(0),
    "cross_entropy": lambda x: F.cross_entropy(x, tg.tensor(0), label_smoothing=0.1),
    "soft cross_entropy": lambda x: F.cross_entropy(x, tg.full_like(x, 1 / 11)),
    "bce_with_logits": lambda x: F.binary_cross_entropy_with_logits(x, tg.ones_like(x), pos_weight=tg.full_like(x, 2)),
    "huber": lambda x: F.huber_loss(x, tg.zeros_like(x)),
    "smooth_l1": lambda x: F.smooth_l1_loss(x, tg.zeros_like(x)),
}


@pytest.mark.parametrize("dtype", [tg.float32, tg.float64], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_two_derivatives_are_finite(name, dtype):
    x = tg.tensor(EXTREMES, dtype=dtype, requires_grad=True)
    out = FUNCTIONS[name](x)
    (plain,) = grad(out.sum(), x, retain_graph=True)
    (first,) = grad(out.sum(), x, create_graph=True)
    (second,) = grad((first + x).sum(), x)
    assert [each.isfinite().all().item() for each in (out, plain, first, second)] == [True] * 4


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (F.softplus, -50, math.exp(-50)),
        (F.logsigmoid, 50, -math.exp(-50)),
        (F.sigmoid, -80, math.exp(-80)),
        (F.elu, -1e-10, -1e-10),
        (F.silu, -50, -50 * math.exp(-50)),
        (F.mish, -50, -50 * math.exp(-50)),
    ],
)
def test_tiny_results_keep_their_digits(function, x, expected):
    assert function(tg.tensor(float(x))).item() == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_masked_class_costs_nothing():
    logits = tg.tensor([[0, -math.inf, 0]], requires_grad=True)
    loss = F.cross_entropy(logits, tg.tensor([0]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    assert logits.grad.tolist() == [[-0.5, 0, 0.5]]


@pytest.mark.parametrize(
    "normalize",
    [
        lambda x: F.layer_norm(x, (2,)),
        lambda x: nn.BatchNorm1d(1)(x[:, None])[:, 0],
        lambda x: (x - x.mean()) / x.std(unbiased=False),
    ],
)
def test_a_large_mean_does_not_swamp_the_variance(normalize):
    assert normalize(tg.tensor([1e6 - 1, 1e6 + 1])).tolist() == pytest.approx([-1, 1], abs=1e-4)


@pytest.mark.parametrize("shape", [(2**20,), (2**19, 2)])
def test_long_float32_sums_stay_accurate(shape):
    x = tg.full(shape, 0.1)
    assert x.mean(0).flatten()[0].item() == pytest.approx(0.1, rel=1e-5)
    assert x.cumsum(0).flatten()[-1].item() == pytest.approx(0.1 * shape[0], rel=1e-5)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.extras)], ids=["eager", "compiled"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((2048, 2), (0,)), ((2047, 40), (0,)), ((2048, 40), (0,)), ((2, 2048), (1,)), ((1000, 2, 1), (0,)),
        ((4, 2048, 4), (1,)), ((45, 45, 3), (0, 1)), ((70_001, 2), (0,)), ((2, 70_001), (1,)),
    ],
    ids=str,
)  # fmt: skip
def test_float32_sums_stay_accurate_in_any_layout(shape, dims, transposed, compiled):
    if compiled:
        pytest.importorskip("llvmlite")
    x = tg.from_numpy(np.full(shape, 0.1, np.float32, order="F" if transposed else "C"))
    sums = tg.compile(lambda: (x.sum(dims), tg.linalg.vector_norm(x, dim=dims) ** 2), disable=not compiled)
    total, squares = [sums() for _ in range(4)][-1]
    terms = math.prod(shape[at] for at in dims)
    np.testing.assert_allclose(total.numpy(), 0.1 * terms, rtol=5e-6)  # one by one, 2,048 terms are off by 1.6e-5
    np.testing.assert_allclose(squares.numpy(), 0.01 * terms, rtol=5e-6)


def test_undefined_results_are_silent():
    x = tg.tensor([0.0, -1.0, 1e30], requires_grad=True)
    out = tg.stack([x.log(), x.sqrt(), 1 / x, x.exp(), x * x])
    out.sum().backward()
    assert str(out[0, :2].tolist()) == "[-inf, nan]"
    assert not x.grad.isfinite().any()
    assert x.half()[2].item() == math.inf


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.std(), 300 * math.sqrt(2)),
        (lambda x: x.norm(), 300 * math.sqrt(2)),
        (lambda x: x.abs().repeat(500).mean(), 300),
        (lambda x: F.layer_norm(x, (2,))[1], 1),
        (lambda x: F.mse_loss(x.repeat(500) / 30, x.new_zeros(1000)), 100),
        (lambda x: x[1] / 30000 * 1e5, 1000),
    ],
)
def test_float16_overflows_only_where_the_result_does(function, expected):
    out = function(tg.tensor([-300, 300], dtype=tg.float16))
    assert (out.dtype, out.item()) == (tg.float16, pytest.approx(expected, rel=2e-3))


@pytest.mark.parametrize(("function", "shares"), [(tg.maximum, [0, 0.5, 1]), (tg.minimum, [1, 0.5, 0])])
def test_a_tie_shares_the_gradient(function, shares):
    x, y = tg.arange(3.0, requires_grad=True), tg.ones(3, requires_grad=True)
    function(x, y).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == (shares, shares[::-1])


def test_an_embedding_can_scale_its_gradient_by_frequency():
    table = tg.zeros(3, 1, requires_grad=True)
    F.embedding(tg.tensor([0, 0, 2]), table, scale_grad_by_freq=True).backward(tg.tensor([[1.0], [3.0], [5.0]]))
    assert table.grad.tolist() == [[2], [0], [5]]
