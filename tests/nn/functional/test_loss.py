import math

import pytest

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn


def test_binary_cross_entropy_is_finite_at_exactly_zero_and_one():
    p = tg.tensor([0.0, 1.0, 0.0, 1.0], requires_grad=True)
    loss = F.binary_cross_entropy(p, tg.tensor([0.0, 1.0, 1.0, 0.0]), reduction="none")
    loss.sum().backward()
    assert loss.tolist() == [0.0, 0.0, 100.0, 100.0]
    assert p.grad.tolist() == pytest.approx([0.0, 0.0, -1e12, 1e12], rel=1e-5)
    with pytest.raises(RuntimeError):
        F.binary_cross_entropy(tg.tensor([1.5]), tg.tensor([1.0]))


def test_bce_with_logits_has_a_slope_at_zero_and_no_overflow():
    z = tg.tensor([0.0, 0.0, -400.0, 400.0], requires_grad=True)
    target = tg.tensor([0.0, 1.0, 1.0, 1.0])
    loss = F.binary_cross_entropy_with_logits(z, target, reduction="none")
    loss.sum().backward()
    assert loss.tolist() == pytest.approx([0.693147, 0.693147, 400.0, 0.0], abs=1e-5)
    assert z.grad.tolist() == pytest.approx([0.5, -0.5, -1.0, 0.0], abs=1e-6)


def test_kl_div_treats_a_zero_target_as_no_contribution():
    log_q = tg.tensor([[0.25, 0.75]]).log().requires_grad_()
    loss = F.kl_div(log_q, tg.tensor([[1.0, 0.0]]), reduction="batchmean")
    loss.backward()
    assert loss.item() == pytest.approx(1.386294, abs=1e-5)
    assert log_q.grad.tolist() == [[-1.0, 0.0]]


def test_empty_batch_reduces_and_backpropagates():
    layer = nn.Linear(2, 1)
    out = layer(tg.zeros(0, 2))
    assert tuple(out.shape) == (0, 1)
    assert out.sum().item() == 0.0
    assert math.isnan(out.mean().item())
    with pytest.raises(RuntimeError):
        out.max()
    out.sum().backward()
    assert layer.weight.grad.tolist() == [[0.0, 0.0]]
    assert layer.bias.grad.tolist() == [0.0]


def test_column_against_flat_target_warns_in_mse_and_fails_in_bce():
    column, flat = tg.tensor([[0.0], [1.0]]), tg.tensor([0.0, 1.0])
    with pytest.warns(UserWarning):
        assert F.mse_loss(column, flat).item() == 0.5
    with pytest.raises(ValueError):
        F.binary_cross_entropy(column, flat)
    with pytest.raises(ValueError):
        F.binary_cross_entropy_with_logits(column, flat)


def test_bad_class_labels_raise_instead_of_wrapping_or_broadcasting():
    logits = tg.zeros(2, 3)
    for labels in ([0, 3], [0, -1]):
        with pytest.raises(IndexError):
            F.cross_entropy(logits, tg.tensor(labels))
    with pytest.raises(RuntimeError):
        F.cross_entropy(logits, tg.tensor([[0], [1]]))
    with pytest.raises(ValueError):
        F.cross_entropy(logits, tg.tensor([0]))


def test_the_old_name_of_the_mean_warns():
    with pytest.warns(UserWarning, match="elementwise_mean"):
        assert tg.nn.MSELoss(reduction="elementwise_mean")(tg.ones(2), tg.tensor([1.0, 3.0])).item() == 2
