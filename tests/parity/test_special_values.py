"""NaN, infinities and values outside an op's domain, beside PyTorch."""

import itertools
import math

import numpy as np
import pytest
import torch

import tinygrad_np as tg
from tinygrad_np.nn.functional import activation
from tinygrad_np.ops.elementwise import unary

VALUES = [math.nan, math.inf, -math.inf, 0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 6, 100, -100]
NEED_MORE = {"bitwise_not", "prelu", "threshold", "softmax", "log_softmax"}
UNARY = [
    *(f"x.{name}()" for name in unary.__all__ if name not in NEED_MORE),
    *(f"F.{name}(x)" for name in activation.__all__ if name not in NEED_MORE),
    *(f"x.logit({eps})" for eps in (0.0, 1e-3, 0.7, -1.0)),
    *(f"x ** {power}" for power in (0, 2, 3, 5, -1, 0.5, 1.5)),
    *(f"x[:, None].norm({p}, 1)" for p in (0, 1, 2)),
    "F.threshold(x, 0.5, 2)", "F.gelu(x, approximate='tanh')", "F.leaky_relu(x, 2.0)", "x.clamp(-1, 1)", "2 ** x",
]  # fmt: skip
BINARY = [f"x.{name}(y)" for name in "add mul div pow remainder fmod atan2 logaddexp maximum minimum".split()]


def observe(lib, expression, *arrays):
    """The result, and its gradient for each of `arrays`."""
    inputs = [lib.tensor(each, requires_grad=True) for each in arrays]
    out = eval(expression, {"F": lib.nn.functional, "lib": lib, **dict(zip("xy", inputs))})
    grads = lib.autograd.grad(out.sum(), inputs, materialize_grads=True) if out.requires_grad else []
    return [each.detach().numpy() for each in (out, *grads)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("expression", UNARY + BINARY)
def test_pointwise(expression, dtype):
    """At NaN, PyTorch's scalar and vectorised loops sometimes disagree. Either answer passes."""
    points = np.array(list(itertools.product(VALUES, repeat=1 + (expression in BINARY))), dtype)
    ours = np.stack(observe(tg, expression, *points.T))
    scalar = np.hstack([observe(torch, expression, *point[:, None]) for point in points])
    vectorised = np.stack(observe(torch, expression, *points.T.repeat(64, 1)))[:, ::64]
    agrees = np.isclose(ours, scalar, 1e-4, 1e-6, True) | np.isclose(ours, vectorised, 1e-4, 1e-6, True)
    assert agrees.all(), points[~agrees.all(0)]


@pytest.mark.parametrize("expression", ["lib.linalg.inv(x)", "lib.linalg.solve(x, x.new_ones(2, 1))"])
def test_a_matrix_with_a_nan_has_no_inverse(expression):
    x = np.array([[[math.nan, 1], [2, 3]], [[4, 1], [2, 3]]])
    for ours, theirs in zip(observe(tg, expression, x), observe(torch, expression, x)):
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("seed", range(120))
def test_nan_where_no_window_reads(seed):
    rng = np.random.default_rng(seed)
    dims = 1 + seed % 2
    kernel, stride, dilation = (tuple(rng.integers(1, high, dims).tolist()) for high in (4, 5, 5))
    padding = tuple(int(rng.integers(size // 2 + 1)) for size in kernel)
    size = [(k - 1) * gap + int(rng.integers(1, 9)) for k, gap in zip(kernel, dilation)]
    x, weight = rng.random((3, 2, *size)) + 1, rng.random((4, 2, *kernel)) + 1
    convolution = f"F.conv{dims}d(x, y, None, {stride}, {padding}, {dilation})"
    average = f"F.avg_pool{dims}d(x, {kernel}, {stride}, {padding})"
    largest = f"F.max_pool{dims}d(x, {kernel}, {stride}, {padding}, {dilation})"
    for expression, same_windows in (convolution, convolution), (average, average), (largest, convolution):
        unread = observe(torch, same_windows, x, weight)[1] == 0
        found = observe(tg, expression, np.where(unread, math.nan, x), weight)
        expected = observe(torch, expression, x, weight)
        if np.isfinite(expected[0]).all():  # a window of padding alone has no maximum
            for ours, theirs in zip(found, expected):
                np.testing.assert_allclose(ours, theirs, err_msg=expression)


@pytest.mark.parametrize("bins", [7, 20, 40])
def test_values_on_the_edge_of_a_bin(bins):
    x = np.arange(-25, 25, dtype=np.float32) / 10
    assert tg.histc(tg.tensor(x), bins, -2, 2).tolist() == torch.histc(torch.tensor(x), bins, -2, 2).tolist()
    ours, theirs = (lib.histogram(lib.tensor(x), bins, range=(-2, 2)).hist.tolist() for lib in (tg, torch))
    assert ours == theirs
