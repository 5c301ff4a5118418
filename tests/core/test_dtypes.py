"""The dtypes of results and gradients."""

import numpy as np
import pytest

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn


def test_float32_survives_scalars_integer_tensors_and_reductions():
    x = tg.tensor([[1.0, 2.0], [3.0, 3.0]], requires_grad=True)
    for y in (
        x.sum() / 7,
        x * tg.tensor([1, 2]),
        x * tg.tensor(2.0, dtype=tg.float64),
        x.amax(dim=1),
        F.gelu(x),
        F.dropout(x, 0.5),
        F.cross_entropy(x, tg.tensor([0, 1])),
    ):
        assert y.dtype == tg.float32
        assert tg.autograd.grad(y.sum(), x)[0].dtype == tg.float32


def test_each_gradient_has_the_dtype_of_its_own_tensor():
    single = tg.tensor([2.0], requires_grad=True)
    double = tg.tensor([3.0], dtype=tg.float64, requires_grad=True)
    product = single * double
    product.sum().backward()
    assert product.dtype == tg.float64
    assert (single.grad.dtype, single.grad.item()) == (tg.float32, 3.0)
    assert (double.grad.dtype, double.grad.item()) == (tg.float64, 2.0)


def test_dtype_mistakes_raise_instead_of_casting_silently():
    with pytest.raises(RuntimeError):
        tg.tensor([1, 2], requires_grad=True)
    with pytest.raises(RuntimeError):
        tg.tensor([1, 2]).mul_(0.5)
    with pytest.raises(RuntimeError):
        tg.tensor([1, 2]).mean()
    with pytest.raises(RuntimeError):
        nn.Linear(2, 1)(tg.from_numpy(np.ones((1, 2))))


def test_asking_for_the_promoted_dtype():
    assert tg.promote_types(tg.uint8, tg.int8) is tg.int16
    assert tg.promote_types(tg.int64, tg.float16) is tg.float16
    assert tg.result_type(tg.ones(1, dtype=tg.int32), 1.5) is tg.float32
    assert tg.result_type(tg.ones(1), tg.tensor(1, dtype=tg.float64)) is tg.float32
    assert not tg.is_complex(tg.ones(1))
