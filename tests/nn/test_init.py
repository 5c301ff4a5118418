import math

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.nn import init

FAN_IN, FAN_OUT = 50 * 4, 100 * 4


@pytest.mark.parametrize(
    ("name", "options", "mean", "std"),
    [
        ("uniform_", {"a": 1, "b": 3}, 2, 2 / math.sqrt(12)),
        ("normal_", {"mean": 1, "std": 3}, 1, 3),
        ("trunc_normal_", {"a": 0, "b": 50}, math.sqrt(2 / math.pi), math.sqrt(1 - 2 / math.pi)),
        ("constant_", {"val": 3}, 3, 0),
        ("zeros_", {}, 0, 0),
        ("ones_", {}, 1, 0),
        *[(f"xavier_{kind}_", {"gain": 2}, 0, 2 * math.sqrt(2 / (FAN_IN + FAN_OUT))) for kind in ("uniform", "normal")],
        *[(f"kaiming_{kind}_", {"a": 1}, 0, math.sqrt(1 / FAN_IN)) for kind in ("uniform", "normal")],
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "relu"}, 0, math.sqrt(2 / FAN_OUT)),
    ],
)
def test_initialisers_fill_a_parameter_with_the_right_distribution(name, options, mean, std):
    weight = nn.Parameter(tg.full((100, 50, 4), tg.nan))
    assert getattr(init, name)(weight, **options) is weight
    assert (weight.is_leaf, weight.requires_grad, weight.dtype) == (True, True, tg.float32)
    margin = 5 * std / math.sqrt(weight.numel())
    assert (weight.mean().item(), weight.std().item()) == pytest.approx((mean, std), abs=margin)


@pytest.mark.parametrize(("a", "b"), [(-0.1, 0.2), (1.5, 4)])
def test_trunc_normal_stays_within_its_bounds(a, b):
    values = init.trunc_normal_(tg.empty(1000).double(), a=a, b=b)
    assert a < values.min().item() < values.max().item() < b


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 2)])
def test_orthogonal(shape):
    matrix = init.orthogonal_(tg.empty(shape), gain=2).flatten(1).numpy()
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-6)


def test_gains_and_mistakes():
    gains = [init.calculate_gain(name) for name in ("linear", "sigmoid", "tanh", "relu", "selu")]
    assert gains == pytest.approx([1, 1, 5 / 3, math.sqrt(2), 0.75])
    for mistake in (
        lambda: init.calculate_gain("unknown"),
        lambda: init.xavier_normal_(tg.empty(3)),
        lambda: init.orthogonal_(tg.empty(3)),
        lambda: init.kaiming_normal_(tg.empty(3, 3), mode="fan"),
    ):
        with pytest.raises(ValueError):
            mistake()


def test_layers_start_and_reset_as_documented():
    linear, norm = nn.Linear(100, 200), nn.BatchNorm1d(2)
    assert 0.099 < linear.weight.abs().max().item() <= 0.1
    assert 0.09 < linear.bias.abs().max().item() <= 0.1
    assert nn.Embedding(3, 2, padding_idx=-1).weight.any(1).tolist() == [True, True, False]
    norm(tg.randn(4, 2))
    init.normal_(norm.weight)
    norm.reset_parameters()
    assert [each.tolist() for each in norm.state_dict().values()] == [[1, 1], [0, 0], [0, 0], [1, 1], 0]
