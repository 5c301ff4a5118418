import pytest

import tinygrad_np as tg
from tinygrad_np import nn


def test_gradient_clipping_takes_a_generator_and_uses_one_joint_norm():
    a, b, unused = (nn.Parameter(tg.zeros(2)) for _ in range(3))
    (5 * (a + b)).sum().backward()
    total = nn.utils.clip_grad_norm_((p for p in (a, b, unused)), max_norm=2.0)
    assert total.item() == pytest.approx(10.0)
    assert a.grad.tolist() + b.grad.tolist() == pytest.approx([1.0] * 4, abs=1e-5)
    assert unused.grad is None
