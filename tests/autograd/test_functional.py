import pytest
from graphs import leaf

import tinygrad_np as tg
from tinygrad_np.autograd import gradcheck
from tinygrad_np.autograd.functional import hessian, jacobian, vjp


def test_vjp():
    x, y = tg.tensor([1.0, 2.0]), tg.tensor(3.0)
    value, products = vjp(lambda x, y: x * y, (x, y), tg.tensor([1.0, 10.0]))
    assert [each.tolist() for each in (value, *products)] == [[3, 6], [3, 30], 21] and not value.requires_grad
    assert vjp(lambda x: y, x)[1].tolist() == [0, 0]
    assert gradcheck(lambda x: vjp(tg.prod, x, create_graph=True)[1], leaf(1, 2))


def test_jacobian_and_hessian():
    x, y = tg.tensor([1.0, 2.0]), tg.tensor(3.0)
    assert jacobian(lambda x: x * x[0], x).tolist() == [[2, 0], [2, 1]]
    blocks = jacobian(lambda x, y: (x * y, x.sum()), (x, y))
    assert [[each.tolist() for each in row] for row in blocks] == [[[[3, 0], [0, 3]], [1, 2]], [[1, 1], 0]]
    assert hessian(lambda x: x[0] ** 2 * x[1], x).tolist() == [[4, 2], [2, 0]]
    assert hessian(lambda x: x.sum(), x).tolist() == [[0, 0], [0, 0]]
    assert hessian(lambda x, y: (x * y).sum(), (x, y))[0][1].tolist() == [1, 1]
    assert not x.requires_grad
    assert gradcheck(lambda x: hessian(lambda x: x.prod().sin(), x, create_graph=True), leaf(1, 2))
    with pytest.raises(RuntimeError):
        jacobian(lambda x, y: x * 2, (x, y), strict=True)
    with pytest.raises(RuntimeError, match="single element"):
        hessian(tg.exp, x)
