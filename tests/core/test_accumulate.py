"""Gradients get their operand's shape, and memory of their own."""

import tinygrad_np as tg


def test_operands_of_a_sum_own_separate_writable_gradients():
    a = tg.zeros(2, requires_grad=True)
    b = tg.zeros(2, requires_grad=True)
    (a + b).sum().backward()
    a.grad[0] = 7.0
    (b * 2).sum().backward()
    assert a.grad.tolist() == [7.0, 1.0]
    assert b.grad.tolist() == [3.0, 3.0]


def test_backward_neither_changes_nor_keeps_the_seed_tensor():
    x = tg.zeros(2, requires_grad=True)
    seed = tg.tensor([1.0, 2.0])
    (x + 0).backward(seed)
    (x + x).backward(seed)
    assert seed.tolist() == [1.0, 2.0]
    seed.zero_()
    assert x.grad.tolist() == [3.0, 6.0]


def test_broadcast_gradients_return_to_each_operand_shape():
    column = tg.tensor([[1.0], [2.0]], requires_grad=True)
    row = tg.tensor([[[1.0, 2.0, 3.0]]], requires_grad=True)
    single = tg.tensor([2.0], requires_grad=True)
    scalar = tg.tensor(1.0, requires_grad=True)
    (column * row * single + scalar).sum().backward()
    assert column.grad.tolist() == [[12.0], [12.0]]
    assert row.grad.tolist() == [[[6.0, 6.0, 6.0]]]
    assert single.grad.tolist() == [18.0]
    assert scalar.grad.tolist() == 6.0


def test_broadcast_against_an_empty_axis_gives_zero_gradient():
    bias = tg.ones(1, 2, requires_grad=True)
    (tg.ones(0, 2) * bias).sum().backward()
    assert bias.grad.tolist() == [[0.0, 0.0]]
