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
    "exponential": lambda D, a, b: D.Exponential(a),
    "laplace": lambda D, a, b: D.Laplace(a[0], b),
    "log-normal": lambda D, a, b: D.LogNormal(a, b),
    "one-hot": lambda D, a, b: D.OneHotCategorical(logits=a - b),
    "gamma": lambda D, a, b: D.Gamma(3 * a, b),
    "gamma, fixed shape": lambda D, a, b: D.Gamma(2.5, b),
    "beta": lambda D, a, b: D.Beta(3 * a + 0.3, 2 * b + 0.3),
    "dirichlet": lambda D, a, b: D.Dirichlet(3 * a + 0.3),
    "poisson": lambda D, a, b: D.Poisson(9 * a),
    "covariance": lambda D, a, b: D.MultivariateNormal(a, gram(b)),
    "precision": lambda D, a, b: D.MultivariateNormal(a[0], precision_matrix=gram(b) * (1 + a[:, :1, None])),
    "scale_tril": lambda D, a, b: D.MultivariateNormal(a[:, None], scale_tril=gram(b).tril() * (1 + a[:, :1, None])),
    "squashed": lambda D, a, b: D.TransformedDistribution(D.Normal(a, b / 2), D.TanhTransform()),
    "falling": lambda D, a, b: D.TransformedDistribution(
        D.Laplace(a[0], 1), [D.AffineTransform(b, -(a + 1) / 4), D.SigmoidTransform()]
    ),
    "coupled": lambda D, a, b: D.TransformedDistribution(
        D.Gamma(a + 1, 1), D.ComposeTransform([D.ExpTransform().inv, D.AffineTransform(1, b, event_dim=1)])
    ),
}
OWN_DRAWS = ("gamma", "beta", "dirichlet", "poisson", "coupled")


def gram(x):
    return x.T @ x + x.new_ones(3).diag()


def observe(lib, name, shape, dtype, expand, given=None):
    """What the distribution tells, with the gradient of each, and None where it is not implemented."""
    lib.manual_seed(3)
    a, b = (lib.rand(2, 3, dtype=getattr(lib, dtype)).requires_grad_() for _ in range(2))
    p, q = (CASES[name](lib.distributions, *pair) for pair in ((a, b), (b, a)))
    p, q = (each.expand((2, *each.batch_shape)) if expand else each for each in (p, q))
    drawn = p.sample(shape)
    value = drawn if given is None else lib.tensor(given)
    reads = {
        "value": lambda: value, "log_prob": lambda: p.log_prob(value), "entropy": p.entropy, "mode": lambda: p.mode,
        "kl": lambda: lib.distributions.kl_divergence(p, q), "enumerate_support": p.enumerate_support,
        "icdf": lambda: p.icdf(b * 0.9), "cdf": lambda: p.cdf(value), "inside": lambda: p.support.check(value),
    }  # fmt: skip
    names = ["probs", "logits", "scale_tril", "covariance_matrix", "precision_matrix"]
    names += [] if "categorical" in name else ["mean", "stddev", "variance"]
    reads |= {each: lambda each=each: getattr(p, each) for each in names if hasattr(type(p), each)}
    reads |= {} if name.startswith(OWN_DRAWS) else {"rsample": lambda: p.rsample(shape)}
    found = {}
    for key, read in reads.items():
        try:
            result = read()
            total = result.nan_to_num(posinf=0).square().sum() + 0 * a.sum()
            grads = lib.autograd.grad(total, (a, b), retain_graph=True, materialize_grads=True)
            found[key] = [each.numpy(force=True) for each in (result, *grads)]
        except NotImplementedError:
            pass
    return found, (p.batch_shape, p.event_shape, p.has_rsample, drawn.shape, drawn.numpy().dtype, list(found))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "expand"), [((), False), ((4, 5), False), ((3,), True)])
@pytest.mark.parametrize("name", CASES)
def test_numbers(name, shape, dtype, expand):
    theirs, their_facts = observe(torch, name, shape, dtype, expand)
    given = theirs["value"][0] if name.startswith(OWN_DRAWS) else None
    ours, our_facts = observe(tg, name, shape, dtype, expand, given)
    assert our_facts == their_facts
    tolerance = 1e-4 if dtype == "float32" else 1e-10
    if name in ("gamma", "beta", "dirichlet"):  # PyTorch's derivative of digamma has only nine digits
        tolerance = max(tolerance, 1e-8)
    for key in theirs:
        for found, expected in zip(ours[key], theirs[key], strict=True):
            np.testing.assert_allclose(found, expected, tolerance, tolerance / 10, strict=True, err_msg=key)


def test_implicit_gradients_at_our_samples():
    """PyTorch's are rational approximations, good to about three digits."""
    tg.manual_seed(0)
    a = (tg.rand(200, 3, dtype=tg.float64) * 6 - 1.5).exp().requires_grad_()
    weights, theirs = tg.randn_like(a), torch.tensor(a.numpy(force=True))
    x = tg.distributions.Gamma(a, 1).rsample()
    expected = torch._standard_gamma_grad(theirs, torch.tensor(x.numpy(force=True)))
    np.testing.assert_allclose(tg.autograd.grad(x.sum(), a)[0], expected, rtol=2e-3)
    x = tg.distributions.Dirichlet(a).rsample()
    backward = torch.distributions.dirichlet._Dirichlet_backward
    expected = backward(torch.tensor(x.numpy(force=True)), theirs, torch.tensor(weights.numpy()))
    np.testing.assert_allclose(tg.autograd.grad(x, a, weights)[0], expected, rtol=2e-2)


def test_a_transform_of_the_users_own():
    def observe(lib):
        D = lib.distributions

        class Cube(D.Transform):
            domain = codomain = D.constraints.positive
            bijective, sign = True, 1

            def _call(self, x):
                return x**3

            def _inverse(self, y):
                return y ** (1 / 3)

            def log_abs_det_jacobian(self, x, y):
                return (3 * x**2).log()

        lib.manual_seed(0)
        whole = D.ComposeTransform([D.AffineTransform(0, 2, event_dim=1), D.ExpTransform(), Cube()], cache_size=1)
        p, x = D.TransformedDistribution(D.Normal(lib.zeros(2, 3), 0.2), whole), lib.rand(2, 3)
        assert whole.inv(whole(x)) is x and whole.inv.inv == whole
        return [each.tolist() for each in (p.log_prob(p.sample()), whole.inv.log_abs_det_jacobian(whole(x), x))]

    np.testing.assert_allclose(observe(tg), observe(torch), rtol=1e-5)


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
        lambda lib, D: D.Bernoulli(0.5).log_prob(lib.tensor(0.5)), lambda lib, D: D.Gamma(0, 1),
        lambda lib, D: D.Beta(1, -1), lambda lib, D: D.Exponential(0), lambda lib, D: D.Laplace(0, 0),
        lambda lib, D: D.Poisson(-1), lambda lib, D: D.Poisson(1).log_prob(lib.tensor(0.5)),
        lambda lib, D: D.Poisson(1).log_prob(lib.tensor(math.inf)), lambda lib, D: D.Dirichlet(lib.tensor(1.0)),
        lambda lib, D: D.Dirichlet(lib.ones(2)).log_prob(lib.ones(2)), lambda lib, D: D.ExpTransform(cache_size=2),
        lambda lib, D: D.LogNormal(0, 1).log_prob(lib.tensor(0.0)),
        lambda lib, D: D.OneHotCategorical(lib.ones(2)).log_prob(lib.ones(2)),
        lambda lib, D: D.Normal(lib.zeros(2), 1).log_prob(lib.zeros(3)),
        lambda lib, D: D.MultivariateNormal(lib.zeros(2)),
        lambda lib, D: D.MultivariateNormal(lib.zeros(2), lib.ones(2)),
        lambda lib, D: D.MultivariateNormal(lib.zeros(2), lib.stack([lib.eye(2), -lib.eye(2)])),
        lambda lib, D: D.MultivariateNormal(lib.zeros(2), lib.ones(2, 2).tril()),
        lambda lib, D: D.MultivariateNormal(lib.zeros(2), scale_tril=lib.ones(2, 2)),
        lambda lib, D: D.MultivariateNormal(lib.zeros(2), lib.eye(2)).log_prob(lib.zeros(1)),
        lambda lib, D: D.TransformedDistribution(D.Normal(0, 1), lib.exp),
        lambda lib, D: D.TransformedDistribution(D.Normal(0, 1), D.AffineTransform(0, 1, event_dim=1)),
    ],
)  # fmt: skip
def test_invalid_arguments_raise(lib, mistake):
    with pytest.raises(ValueError):
        mistake(lib, lib.distributions)
