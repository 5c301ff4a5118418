"""The Gaussian process example."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats


def test_it_finds_the_noise_and_the_curve():
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gaussian_process.py"))
    fit, x, y = found["fit"], found["x"].numpy(), found["y"].numpy()
    assert fit.success
    assert 0 < fit.nit < 20
    assert found["noise"] == pytest.approx(0.1, abs=0.02)
    assert found["error"].square().mean().sqrt() < 0.05
    assert (found["error"].abs() < 3 * found["std"]).all()

    length, scale, noise = np.exp(fit.x)
    covariance = scale**2 * np.exp(-0.5 * ((x - x.T) / length) ** 2) + noise**2 * np.eye(len(x))
    assert fit.fun == pytest.approx(-stats.multivariate_normal(cov=covariance).logpdf(y[:, 0]))

    step = 1e-5 * np.array([1, -2, 0.5])
    after, before = (found["value_and_gradient"](fit.x + each)[1] for each in (step, -step))
    np.testing.assert_allclose(found["hessian_times"](fit.x, step), (after - before) / 2, rtol=1e-4)
