import math

import pytest

import tinygrad_np as tg


def test_distributions_have_their_textbook_values():
    D = tg.distributions
    assert D.Normal(1, 2).log_prob(tg.tensor(3.0)).item() == pytest.approx(-0.5 - math.log(2 * math.sqrt(math.tau)))
    assert D.kl_divergence(D.Normal(0, 1), D.Normal(2, 1)).item() == pytest.approx(2)
    die = D.Categorical(tg.tensor([1.0, 0, 3]))
    assert (die.sample((4000,)).bincount() / 4000).tolist() == pytest.approx([0.25, 0, 0.75], abs=0.03)
    assert die.entropy().item() == pytest.approx(D.Bernoulli(0.25).entropy().item())
