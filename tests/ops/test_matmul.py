import pytest

import tinygrad_np as tg


def test_matmul_sums_gradients_over_broadcast_batch_axes():
    a = tg.ones(2, 1, 1, 2, requires_grad=True)
    b = tg.ones(3, 2, 1, requires_grad=True)
    out = a @ b
    assert tuple(out.shape) == (2, 3, 1, 1)
    out.sum().backward()
    assert a.grad.tolist() == [[[[3.0, 3.0]]], [[[3.0, 3.0]]]]
    assert b.grad.tolist() == [[[2.0], [2.0]]] * 3
    with pytest.raises(RuntimeError):
        tg.ones(2, 3) @ tg.ones(2, 3)
