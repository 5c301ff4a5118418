"""Special functions, triangular systems and decompositions, at the sizes and values that the sample table lacks."""

import gc
import math
import sys

import numpy as np
import pytest
import scipy.linalg
from scipy import special

import tinygrad_np as tg
from tinygrad_np import linalg


@pytest.mark.parametrize("count", [40, 4000])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
def test_the_slope_of_digamma(count, dtype, tolerance):
    values = np.append(np.linspace(-9.3, 30.1, count), [1e-8, 1e12, 0, -3]).astype(dtype)
    x = tg.tensor(values, requires_grad=True)
    x.digamma().sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), special.polygamma(1, values.astype(float)), rtol=tolerance)


def test_values_at_the_edges_of_the_domains():
    inf, nan = math.inf, math.nan
    np.testing.assert_equal(tg.tensor([-inf, -1, 0, inf]).lgamma().tolist(), [inf] * 4)
    np.testing.assert_equal(tg.special.psi(tg.tensor([-1, 0])).tolist(), [nan, -inf])
    np.testing.assert_equal(tg.tensor([-1, 1, 2]).erfinv().tolist(), [-inf, inf, nan])
    np.testing.assert_equal(tg.xlogy(0, tg.tensor([0, -1, inf, nan])).tolist(), [0, 0, 0, nan])
    assert tg.tensor(-1e15 + 0.5, dtype=tg.float64).polygamma(1).item() == pytest.approx(math.pi**2)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize(
    ("left", "right"),
    [((70, 70), (70, 20)), ((1, 5, 5), (3, 2, 5, 2)), ((40, 4, 4), (4, 3)), ((2, 9, 9), (3, 1, 9, 2))],
)
def test_a_triangular_solve_reads_only_its_triangle(left, right, upper, order):
    rng, keep = np.random.default_rng(0), np.triu if upper else np.tril
    a, b = keep(rng.random(left) + 5 * np.eye(left[-1])), rng.random(right)
    A, B = (tg.from_numpy(each.copy(order)) for each in (np.where(a == 0, math.nan, a), b))
    np.testing.assert_allclose(
        linalg.solve_triangular(A, B, upper=upper), np.linalg.solve(a, b), atol=1e-13, strict=True
    )
    np.testing.assert_array_equal(B, b)


@pytest.mark.parametrize("batch", [(), (9,)])
def test_a_singular_triangle_gives_infinities(batch):
    assert linalg.solve_triangular(tg.zeros(*batch, 1, 1), tg.ones(1, 1), upper=True).isinf().all()


@pytest.mark.extras
def test_tracing_a_triangular_solve_leaves_the_dtype_its_references():
    a, dtype = tg.eye(3), np.dtype(np.float32)
    held = [dtype] * 100  # so that a fault fails this test, and no other
    counts = []
    for _ in range(4):
        solve = tg.compile(lambda a: linalg.solve_triangular(a, a, upper=True))
        assert all(solve(a).equal(a) for _ in range(3))
        gc.collect()
        counts.append(sys.getrefcount(held[0]))
    assert counts[-1] >= counts[1]


@pytest.mark.parametrize("count", [2, 40])
def test_exponentials_of_matrices_of_very_different_sizes(count):
    x = np.random.default_rng(0).normal(size=(count, 3, 3)) * np.geomspace(1e-6, 30, count)[:, None, None]
    x[0] = [[1, 1e9, 0], [0, -1, 0], [0, 0, -40]]
    np.testing.assert_allclose(tg.matrix_exp(tg.tensor(x)), scipy.linalg.expm(x), rtol=1e-9)
    x[0, 0, 0] = math.nan
    assert tg.matrix_exp(tg.tensor(x)).isnan().flatten(1).any(1).tolist() == [True] + [False] * (count - 1)


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("scale", [1e-12, 1e8])
def test_the_gradient_of_the_exponential_is_accurate_at_any_scale(count, scale):
    tg.manual_seed(0)
    x, g = tg.randn(count, 3, 3, requires_grad=True), tg.randn(count, 3, 3)
    plain, scaled = (tg.autograd.grad(x.matrix_exp(), x, g * each)[0] / each for each in (1, scale))
    np.testing.assert_allclose(scaled, plain, rtol=1e-4, atol=1e-5)


def test_equal_eigenvalues_have_a_gradient():
    x = tg.eye(3, requires_grad=True)
    linalg.eigvalsh(x).sum().backward()
    assert x.grad.equal(tg.eye(3))


@pytest.mark.parametrize("shape", [(0, 0), (0, 2, 2), (20, 0, 0)])
def test_empty_matrices(shape):
    x = tg.zeros(shape, requires_grad=True)
    solved = linalg.solve_triangular(x, x, upper=True), tg.cholesky_solve(x, x)
    for out in (*solved, x.matrix_exp(), linalg.eigh(x).eigenvectors, *linalg.qr(x)):
        assert out.shape == tg.autograd.grad(out.sum(), x, retain_graph=True)[0].shape == shape


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: linalg.eigh(x), RuntimeError, "square"),
        (lambda x: linalg.eigh(x[:2], "X"), RuntimeError, "UPLO"),
        (lambda x: linalg.eigvalsh(x[:2] * math.nan), linalg.LinAlgError, "not finite"),
        (lambda x: linalg.qr(x, "raw"), RuntimeError, "mode"),
        (lambda x: linalg.qr(x, "r").R.sum().backward(), RuntimeError, "no derivative"),
        (lambda x: linalg.qr(x, "complete").R.sum().backward(), RuntimeError, "no derivative"),
        (lambda x: linalg.solve_triangular(x[:2], x, upper=True), RuntimeError, "doesn't match"),
        (lambda x: linalg.solve_triangular(x[:2], x[0], upper=True), RuntimeError, "matrices"),
        (lambda x: tg.cholesky_solve(x[:2], x[:2].double()), RuntimeError, "same dtype"),
        (lambda x: tg.cholesky_solve(x[:2].half(), x[:2].half()), NotImplementedError, "float16"),
        (lambda x: x.polygamma(-1), RuntimeError, "negative"),
        (lambda x: tg.xlogy(2, 3), TypeError, "Tensor"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(tg.ones(3, 2, requires_grad=True))
