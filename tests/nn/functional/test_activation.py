import math
import warnings

import pytest

import tinygrad_np as tg
import tinygrad_np.nn.functional as F


def test_sigmoid_and_tanh_saturate_without_nan_or_warnings():
    x = tg.tensor([-2000.0, 0.0, 2000.0], requires_grad=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        s, t = tg.sigmoid(x), tg.tanh(x)
        (s + t).sum().backward()
    assert s.tolist() == [0.0, 0.5, 1.0]
    assert t.tolist() == [-1.0, 0.0, 1.0]
    assert x.grad.tolist() == [0.0, 1.25, 0.0]


def test_elu_gelu_and_silu_have_finite_gradients_far_from_zero():
    for fn in (F.elu, F.gelu, F.silu):
        x = tg.tensor([-1000.0, 1000.0], requires_grad=True)
        fn(x).sum().backward()
        assert x.grad.tolist() == pytest.approx([0.0, 1.0], abs=1e-6)


def test_softmax_family_is_stable_row_by_row():
    x = tg.tensor([[3000.0, 3000.0], [-3000.0, -3500.0]])
    assert F.softmax(x, dim=-1).tolist() == [[0.5, 0.5], [1.0, 0.0]]
    assert F.log_softmax(x, dim=-1)[1].tolist() == [0.0, -500.0]
    infinite = tg.tensor([[-math.inf, -math.inf], [math.inf, 0.0]])
    assert tg.logsumexp(infinite, dim=1).tolist() == [-math.inf, math.inf]


def test_relu_passes_nan_on_and_kinks_have_fixed_slopes():
    assert math.isnan(F.relu(tg.tensor(math.nan)).item())
    assert F.relu(tg.tensor(-math.inf)).item() == 0.0
    for fn, slope in ((F.relu, 0.0), (tg.abs, 0.0), (lambda t: F.leaky_relu(t, 0.25), 0.25)):
        x = tg.tensor(0.0, requires_grad=True)
        fn(x).backward()
        assert x.grad.item() == slope
