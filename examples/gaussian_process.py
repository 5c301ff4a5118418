"""Fits a Gaussian process to a noisy sine. SciPy's Newton method gets our gradient and Hessian-vector product."""

import math

import numpy as np
from scipy.optimize import minimize

import tinygrad_np as tg

tg.manual_seed(0)
x = 10 * tg.rand(100, 1, dtype=tg.float64)
y = x.sin() + 0.1 * tg.randn_like(x)


def kernel(a, b, length, scale):
    return scale**2 * tg.exp(-0.5 * ((a - b.T) / length) ** 2)


def factor(length, scale, noise):
    """The L for which L @ L.T is the covariance of y."""
    return tg.linalg.cholesky(kernel(x, x, length, scale) + noise**2 * tg.eye(len(x), dtype=x.dtype))


def loss(logs):
    """The negative log marginal likelihood. Fitting the parameters' logarithms keeps them positive."""
    L = factor(*logs.exp())
    white = tg.linalg.solve_triangular(L, y, upper=False)
    return white.square().sum() / 2 + L.diagonal().log().sum() + len(x) / 2 * math.log(2 * math.pi)


def value_and_gradient(logs):
    gradient, value = tg.func.grad_and_value(loss)(tg.tensor(logs))
    return value.item(), gradient.numpy()


def hessian_times(logs, vector):
    return tg.autograd.functional.hvp(loss, tg.tensor(logs), tg.tensor(vector))[1].numpy()


fit = minimize(value_and_gradient, np.zeros(3), jac=True, hessp=hessian_times, method="trust-ncg")
length, scale, noise = np.exp(fit.x).tolist()
print(f"length {length:.3f}, scale {scale:.3f}, noise {noise:.3f}: loss {fit.fun:.3f} after {fit.nit} steps")

grid = tg.linspace(0, 10, 200, dtype=x.dtype)[:, None]
cross = kernel(x, grid, length, scale)
weights = tg.cholesky_solve(cross, factor(length, scale, noise))
mean, std = weights.T @ y, (scale**2 - (weights * cross).sum(0)).sqrt()
error = (mean - grid.sin()).squeeze(1)
print(
    f"error {error.square().mean().sqrt():.3f}; {(error.abs() < 2 * std).double().mean():.0%} of the sine within 2 sd"
)
