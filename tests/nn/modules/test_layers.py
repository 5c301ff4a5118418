"""Batch norm, dropout, pooling and attention at their edges."""

import pytest

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn


def test_batchnorm_normalises_with_biased_but_stores_unbiased_variance():
    bn = nn.BatchNorm1d(1)
    x = tg.tensor([[[0.0, 0.0]], [[6.0, 6.0]]], requires_grad=True)
    assert bn(x).flatten().tolist() == pytest.approx([-1.0, -1.0, 1.0, 1.0], abs=1e-4)
    assert bn.running_mean.item() == pytest.approx(0.3)
    assert bn.running_var.item() == pytest.approx(2.1)
    assert not bn.running_mean.requires_grad


def test_batchnorm_refuses_a_single_row_only_while_training():
    bn = nn.BatchNorm1d(2)
    row = tg.tensor([[1.0, 2.0]])
    with pytest.raises(ValueError):
        bn(row)
    assert bn.running_var.tolist() == [1.0, 1.0]
    assert bn.eval()(row)[0].tolist() == pytest.approx([1.0, 2.0], abs=1e-4)


def test_dropout_handles_both_ends_of_its_probability_range():
    x = tg.tensor([1.0, -2.0], requires_grad=True)
    assert nn.Dropout(0.0)(x).tolist() == [1.0, -2.0]
    assert nn.Dropout(1.0).eval()(x).tolist() == [1.0, -2.0]
    out = nn.Dropout(1.0)(x)
    out.sum().backward()
    assert out.tolist() == [0.0, 0.0]
    assert x.grad.tolist() == [0.0, 0.0]
    with pytest.raises(ValueError):
        nn.Dropout(1.5)


def test_dropout_called_twice_backpropagates_each_call_with_its_own_mask():
    drop = nn.Dropout(0.75)
    x = tg.ones(400, requires_grad=True)
    first, second = drop(x), drop(x)
    (first + 10 * second).sum().backward()
    assert set(first.tolist()) <= {0.0, 4.0}
    assert x.grad.tolist() == (first + 10 * second).tolist()
    assert x.tolist() == [1.0] * 400


def test_batchnorm_without_momentum_averages_and_without_tracking_uses_the_batch():
    averaging = nn.BatchNorm1d(1, momentum=None)
    for centre in (1.0, 2.0, 9.0):
        averaging(tg.tensor([[centre - 1], [centre + 1]]))
    assert averaging.running_mean.item() == pytest.approx(4.0)
    assert averaging.running_var.item() == pytest.approx(2.0)
    untracked = nn.BatchNorm1d(1, track_running_stats=False).eval()
    out = untracked(tg.tensor([[10.0], [20.0]]))
    assert out.flatten().tolist() == pytest.approx([-1.0, 1.0], abs=1e-4)
    assert untracked.running_mean is None


def test_max_pool_padding_never_wins_and_a_tie_goes_to_one_cell():
    negative = tg.tensor([[[[-5.0, -2.0], [-3.0, -4.0]]]], requires_grad=True)
    out = F.max_pool2d(negative, 3, stride=1, padding=1)
    out.sum().backward()
    assert out.flatten().tolist() == [-2.0, -2.0, -2.0, -2.0]
    assert negative.grad.flatten().tolist() == [0.0, 4.0, 0.0, 0.0]
    tied = tg.ones(1, 1, 2, 2, requires_grad=True)
    F.max_pool2d(tied, 2).sum().backward()
    assert tied.grad.flatten().tolist() == [1.0, 0.0, 0.0, 0.0]


def test_multihead_attention_blocks_where_its_masks_are_true():
    attention = nn.MultiheadAttention(4, 2)
    x = tg.ones(3, 1, 4)
    blocked = tg.tensor([[False, True, True]] + [[False, False, False]] * 2)
    padding = tg.tensor([[False, False, True]])
    _, weights = attention(x, x, x, attn_mask=blocked, key_padding_mask=padding)
    assert tuple(weights.shape) == (1, 3, 3)
    expected = [1.0, 0.0, 0.0, 0.5, 0.5, 0.0, 0.5, 0.5, 0.0]
    assert weights.flatten().tolist() == pytest.approx(expected, abs=1e-5)
