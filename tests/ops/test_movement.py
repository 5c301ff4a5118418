import pytest

import tinygrad_np as tg


def test_negative_dims_route_gradients_to_the_right_places():
    x = tg.zeros(2, 2, 2, requires_grad=True)
    x.permute(-1, 0, -2).backward(tg.arange(8.0).reshape(2, 2, 2))
    assert x.grad.flatten().tolist() == [0.0, 4.0, 1.0, 5.0, 2.0, 6.0, 3.0, 7.0]
    x.grad = None
    x.mean(dim=(-1, -3)).backward(tg.tensor([4.0, 8.0]))
    assert x.grad.flatten().tolist() == [1.0, 1.0, 2.0, 2.0, 1.0, 1.0, 2.0, 2.0]
    with pytest.raises(IndexError):
        x.sum(dim=-4)


def test_repeated_indices_add_up_their_gradients():
    seed = tg.tensor([1.0, 10.0, 100.0])
    index = tg.tensor([2, 0, 2])
    for pick in (
        lambda t: t[[2, 0, -1]],
        lambda t: t[index],
        lambda t: t.gather(0, index),
        lambda t: t.index_select(0, index),
    ):
        x = tg.zeros(3, requires_grad=True)
        pick(x).backward(seed)
        assert x.grad.tolist() == [10.0, 0.0, 101.0]


def test_integer_index_is_applied_before_a_list_index():
    x = tg.arange(12).reshape(2, 2, 3)
    assert x[1, :, [0, 2]].tolist() == [[6, 8], [9, 11]]


def test_changing_an_index_tensor_after_use_fails_backward():
    x = tg.ones(3, requires_grad=True)
    index = tg.tensor([0, 1])
    loss = x[index].sum()
    index += 1
    with pytest.raises(RuntimeError):
        loss.backward()
