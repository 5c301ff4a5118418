import math

import tinygrad_np as tg


def test_where_selects_values_and_gradients_instead_of_multiplying():
    keep = tg.tensor([True, False])
    a = tg.tensor([1.0, math.nan], requires_grad=True)
    b = tg.tensor([math.inf, 2.0], requires_grad=True)
    out = tg.where(keep, a, b)
    assert out.tolist() == [1.0, 2.0]
    out.backward(tg.tensor([math.inf, 3.0]))
    assert a.grad.tolist() == [math.inf, 0.0]
    assert b.grad.tolist() == [0.0, 3.0]
