import pytest

import tinygrad_np as tg


def test_gradients_at_singular_matrices_and_zero_distances_are_finite():
    x = tg.tensor([[1.0, 2], [2, 4]], requires_grad=True)
    assert tg.autograd.grad(x.det(), x)[0].flatten().tolist() == pytest.approx([4, -2, -2, 1])
    eye = tg.eye(2, requires_grad=True)
    assert tg.autograd.grad(tg.linalg.svdvals(eye).sum(), eye)[0].tolist() == [[1, 0], [0, 1]]
    points = tg.randn(30, 2, requires_grad=True)
    assert tg.autograd.grad(tg.cdist(points, points).sum(), points)[0].isfinite().all()
