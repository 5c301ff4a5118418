"""Views, in-place writes and version checks."""

import pytest
from graphs import leaf

import tinygrad_np as tg
import tinygrad_np.nn.functional as F


def test_a_view_made_a_leaf_collects_its_gradient_and_stays_a_leaf():
    base = tg.zeros(2, 2)
    row = base[0].requires_grad_()
    base.add_(1)
    (row * row).sum().backward()
    assert row.grad.tolist() == [2, 2]


def test_a_write_through_data_is_not_counted():
    x = leaf(2)
    out = x * x
    x.data.fill_(5)
    out.backward()
    assert x.grad.item() == 10


@pytest.mark.parametrize(
    "write", [lambda y, x: y.zero_(), lambda y, x: y.copy_(x[0] * 0), lambda y, x: y[None].zero_()]
)
def test_backward_through_a_write_to_a_0d_tensor(write):
    x = leaf(1, 2)
    y = x.sum()
    write(y, x)
    (y * 2).backward()
    assert x.grad.tolist() == [0, 0]


def test_changing_a_saved_value_through_any_alias_fails_backward():
    for change in (
        lambda t: t.add_(1),
        lambda t: t[1:].zero_(),
        lambda t: t.detach().mul_(2),
    ):
        w = tg.ones(2, requires_grad=True)
        data = tg.tensor([3.0, 4.0])
        loss = (w * data).sum()
        change(data)
        with pytest.raises(RuntimeError):
            loss.backward()


def test_in_place_ops_are_fine_when_the_old_value_is_not_needed():
    x = tg.tensor([-3.0, 2.0], requires_grad=True)
    h = x * 2
    h += x
    h = F.relu(h, inplace=True)
    total = tg.tensor(0.0)
    for item in h:
        total += item
    total.backward()
    assert total.item() == 6.0
    assert x.grad.tolist() == [0.0, 3.0]


def test_writing_through_a_view_updates_base_and_sibling_gradients():
    x = tg.tensor([1.0, 2.0, 3.0], requires_grad=True)
    base = x.clone()
    tail = base[1:]
    base[:2].mul_(10)
    assert base.tolist() == [10.0, 20.0, 3.0]
    (base.sum() + tail.sum()).backward()
    assert x.grad.tolist() == [10.0, 20.0, 2.0]


def test_assigning_a_broadcast_value_collects_its_gradient():
    value = tg.tensor([[1.0], [2.0]], requires_grad=True)
    canvas = tg.zeros(2, 4)
    canvas[:, 1:] = value
    assert canvas.requires_grad
    canvas.backward(tg.arange(8.0).reshape(2, 4))
    assert value.grad.tolist() == [[6.0], [18.0]]


def test_view_refuses_to_copy_and_expanded_memory_refuses_writes():
    flipped = tg.arange(6.0).reshape(2, 3).t()
    with pytest.raises(RuntimeError):
        flipped.view(6)
    assert flipped.reshape(6).tolist() == [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]
    with pytest.raises(RuntimeError):
        tg.zeros(1).expand(3).add_(1)


def test_memory_that_was_reshaped_in_place_refuses_recorded_writes():
    x, weight = tg.zeros(2, 3), tg.ones((), requires_grad=True)
    row = x[0]
    x.t_().add_(1)
    assert (x.shape, row.tolist()) == ((3, 2), [1, 1, 1])
    for target in (x, row):
        with pytest.raises(RuntimeError, match="reshaped in place"):
            target.mul_(weight)
