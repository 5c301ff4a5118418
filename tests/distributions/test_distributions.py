import math

import pytest
from scipy import stats

import tinygrad_np as tg


def test_distributions_have_their_textbook_values():
    D = tg.distributions
    assert D.Normal(1, 2).log_prob(tg.tensor(3.0)).item() == pytest.approx(-0.5 - math.log(2 * math.sqrt(math.tau)))
    assert D.kl_divergence(D.Normal(0, 1), D.Normal(2, 1)).item() == pytest.approx(2)
    die = D.Categorical(tg.tensor([1.0, 0, 3]))
    assert (die.sample((4000,)).bincount() / 4000).tolist() == pytest.approx([0.25, 0, 0.75], abs=0.03)
    assert die.entropy().item() == pytest.approx(D.Bernoulli(0.25).entropy().item())


D = tg.distributions
COUNT = 20_000


def double(*values, requires_grad=False):
    return tg.tensor(values, dtype=tg.float64, requires_grad=requires_grad)


@pytest.mark.parametrize(
    ("make", "law"),
    [
        *[(lambda a=a: D.Gamma(double(a), 2), stats.gamma(a, scale=0.5)) for a in (0.02, 0.5, 1, 7, 1e5)],
        *[(lambda a=a, b=b: D.Beta(double(a), b), stats.beta(a, b)) for a, b in ((0.3, 0.4), (2, 5), (900, 1))],
        (lambda: D.Dirichlet(double(0.5, 2, 3)), stats.beta(0.5, 5)),
        (lambda: D.Exponential(double(3)), stats.expon(scale=1 / 3)),
        (lambda: D.Laplace(double(1), 2), stats.laplace(1, 2)),
        (lambda: D.LogNormal(double(0), 0.5), stats.lognorm(0.5)),
        (lambda: D.MultivariateNormal(double(1, 0), precision_matrix=double([1, 1], [1, 2])), stats.norm(1, 2**0.5)),
    ],
)
def test_samples_follow_their_law(make, law):
    tg.manual_seed(0)
    assert stats.kstest(make().sample((COUNT,))[:, 0].numpy(), law.cdf).pvalue > 0.001


@pytest.mark.parametrize("rate", [0, 0.01, 1, 12.5, 4000, 3e6])
def test_poisson_samples_are_the_quantiles_of_uniform_ones(rate):
    tg.manual_seed(0)
    counts = D.Poisson(double(rate)).sample((2000,))
    tg.manual_seed(0)
    assert counts.tolist() == stats.poisson(rate).ppf(tg.rand(2000, 1, dtype=tg.float64).numpy()).tolist()


@pytest.mark.parametrize("make", [lambda a: D.Gamma(a, a.flip(0)), lambda a: D.Beta(a, a.flip(0)), D.Dirichlet])
def test_the_mean_gradient_of_samples_is_the_gradient_of_the_mean(make):
    tg.manual_seed(0)
    a = double(0.4, 1.5, 3, requires_grad=True)
    found, expected = (tg.autograd.grad(mean[0], a)[0] for mean in (make(a).rsample((COUNT,)).mean(0), make(a).mean))
    assert found.tolist() == pytest.approx(expected.tolist(), rel=0.05)


@pytest.mark.parametrize("a", [0.05, 1, 30, 1e4])
def test_a_gamma_sample_moves_with_its_quantile(a):
    tg.manual_seed(0)
    concentration = double(*[a] * 50, requires_grad=True)
    (x := D.Gamma(concentration, 1).rsample()).sum().backward()
    below, above = (stats.gamma(a * k).ppf(stats.gamma(a).cdf(x.tolist())) for k in (1 - 1e-6, 1 + 1e-6))
    assert concentration.grad.tolist() == pytest.approx((above - below) / (2e-6 * a), rel=1e-5)


@pytest.mark.parametrize("make", [lambda a: D.Gamma(a, 50), lambda a: D.Beta(a, a), D.Dirichlet])
def test_tiny_concentrations_stay_finite(make):
    tg.manual_seed(0)
    a = tg.full((3,), 1e-3, requires_grad=True)
    (x := make(a).rsample((500,)))[:, 0].sum().backward()
    assert make(a).log_prob(x).isfinite().all() and a.grad.isfinite().all()


def test_a_second_derivative_of_a_gamma_sample_is_refused():
    a = double(2, requires_grad=True)
    (slope,) = tg.autograd.grad(D.Gamma(a, 1).rsample(), a, create_graph=True)
    with pytest.raises(NotImplementedError, match="not itself differentiable"):
        slope.backward()


@pytest.mark.parametrize("make", [lambda a: D.Gamma(a, 1), D.Dirichlet, D.Poisson, lambda a: D.Laplace(a, 1)])
@pytest.mark.extras
def test_compiled_draws_are_the_eager_ones(make):
    def draw(a):
        return make(a).sample((40,))

    state, found = tg.get_rng_state(), []
    for function in draw, tg.compile(draw):
        tg.set_rng_state(state)
        found.append(tg.stack([function(double(0.5, step)) for step in range(1, 6)]))
    tg.testing.assert_close(*found)


@pytest.mark.parametrize("make", [lambda a: D.Gamma(a, 1), lambda a: D.Beta(a, 2), D.Poisson, D.Exponential])
def test_vmap_controls_the_randomness_of_draws(make):
    def draw(a):
        return make(a).sample((30,))

    tg.manual_seed(0)
    same, different = (tg.vmap(draw, randomness=mode)(double(3, 3)) for mode in ("same", "different"))
    assert same[0].equal(same[1]) and not different[0].equal(different[1])
    with pytest.raises(RuntimeError, match="random"):
        tg.vmap(draw)(double(3, 3))
    with pytest.raises(RuntimeError, match="check"):  # a RuntimeError in PyTorch too
        tg.vmap(draw, randomness="same")(double(3, -3))
