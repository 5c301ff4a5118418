"""Samples, densities, moments and divergences, with their gradients, beside PyTorch."""

import math

import numpy as np
import pytest
import torch

import tinygrad_np as tg

CASES = {
    "normal": lambda D, a, b: D.Normal(a, b),
    "normal, broadcast": lambda D, a, b: D.Normal(a[0], 2),
    "uniform": lambda D, a, b: D.Uniform(-a, b + 1),
    "bernoulli, probs": lambda D, a, b: D.Bernoulli(a),
    "bernoulli, logits": lambda D, a, b: D.Bernoulli(logits=a - b),
    "categorical, probs": lambda D, a, b: D.Categorical(a),
    "categorical, logits": lambda D, a, b: D.Categorical(logits=a - b),
    "categorical, one row": lambda D, a, b: D.Categorical(logits=a[0]),
    "independent": lambda D, a, b: D.Independent(D.Normal(a, b), 1),
}


def observe(lib, name, shape, dtype):
    lib.manual_seed(3)
    a, b = (lib.rand(2, 3, dtype=getattr(lib, dtype)).requires_grad_() for _ in range(2))
    p, q = (CASES[name](lib.distributions, *pair) for pair in ((a, b), (b, a)))
    value = p.sample(shape)
    found = [value, p.log_prob(value), p.entropy(), lib.distributions.kl_divergence(p, q)]
    found += [p.rsample(shape)] if p.has_rsample else [p.probs, p.logits]
    found += [] if "categorical" in name else [p.mean, p.stddev, p.variance]
    found += [p.cdf(value)] if name in ("normal", "uniform") else []
    total = sum(each.nan_to_num(posinf=0).square().sum() for each in found if each.requires_grad)
    found += lib.autograd.grad(total, (a, b), materialize_grads=True)
    return [each.numpy(force=True) for each in found], (p.batch_shape, p.event_shape, value.requires_grad)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(), (4, 5)])
@pytest.mark.parametrize("name", CASES)
def test_numbers(name, shape, dtype):
    (ours, our_facts), (theirs, their_facts) = (observe(lib, name, shape, dtype) for lib in (tg, torch))
    assert our_facts == their_facts
    tolerance = 1e-4 if dtype == "float32" else 1e-10
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 10, strict=True)


@pytest.mark.parametrize(
    "read",
    [
        lambda lib, D: D.Categorical(logits=lib.tensor([0, -math.inf, 1])).entropy(),
        lambda lib, D: D.kl_divergence(*(D.Categorical(lib.tensor(p)) for p in ([1.0, 0], [0.5, 0.5]))),
        lambda lib, D: D.kl_divergence(*(D.Categorical(lib.tensor(p)) for p in ([0.5, 0.5], [1.0, 0]))),
        lambda lib, D: D.kl_divergence(D.Bernoulli(lib.tensor([0, 0.5, 1])), D.Bernoulli(lib.tensor([0.0, 1, 0.5]))),
        lambda lib, D: D.kl_divergence(D.Uniform(0, 2), D.Normal(1, 3)),
        lambda lib, D: D.Uniform(0, 1, validate_args=False).log_prob(lib.tensor([-1, 0, 1.0])),
        lambda lib, D: (D.Normal(0, 1), D.Uniform(lib.zeros(2), 1), D.Categorical(lib.ones(2)), D.Bernoulli(0.5)),
    ],
)
def test_edges_print_the_same(read):
    assert repr(read(tg, tg.distributions)) == repr(read(torch, torch.distributions))


@pytest.mark.parametrize("lib", [tg, torch])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda lib, D: D.Normal(0, 0), lambda lib, D: D.Normal(math.nan, 1), lambda lib, D: D.Uniform(1, 0),
        lambda lib, D: D.Bernoulli(1.5), lambda lib, D: D.Bernoulli(), lambda lib, D: D.Normal(0, 1).log_prob(0.5),
        lambda lib, D: D.Categorical(logits=lib.tensor([0, math.nan])), lambda lib, D: D.Categorical(lib.zeros(2)),
        lambda lib, D: D.Categorical(lib.ones(2)).log_prob(lib.tensor(2)),
        lambda lib, D: D.Bernoulli(0.5).log_prob(lib.tensor(0.5)),
    ],
)  # fmt: skip
def test_invalid_arguments_raise(lib, mistake):
    with pytest.raises(ValueError):
        mistake(lib, lib.distributions)
