"""The backward pass: which nodes run, what is stored, and higher derivatives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import leaf

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.autograd import grad, gradgradcheck


def test_inputs_limits_which_gradients_are_stored_and_which_nodes_run():
    a, b, ran = leaf(2), leaf(3), []
    h, side = a * 2, b * 1
    side.register_hook(ran.append)
    (h * side).backward(inputs=[a, h, a])
    assert (a.grad.item(), h.grad.item(), b.grad, ran) == (6, 3, None, [])
    side.backward()
    assert b.grad.item() == 1


def test_grad_leaves_dot_grad_alone_and_frees_nothing_below_its_inputs():
    x = leaf(2)
    h = x * x
    assert [g.item() for g in grad([h * 3, h * h], [h, h])] == [11, 11]
    assert x.grad is None
    assert grad(h, x)[0].item() == 4


def test_unused_inputs():
    x, unused = leaf(1), leaf(1, 2)
    with pytest.raises(RuntimeError, match="allow_unused"):
        grad(x * 2, [x, unused])
    assert grad(x * 2, [x, unused], allow_unused=True)[1] is None
    assert grad(x * 2, [x, unused], materialize_grads=True)[1].tolist() == [0, 0]


def test_grad_and_backward_take_a_dict_of_inputs():
    named = {"a": leaf(2), "b": leaf(3)}
    assert {name: g.item() for name, g in grad(named["a"] * named["b"], named).items()} == {"a": 3, "b": 2}
    (named["a"] * named["b"]).backward(inputs=named)
    assert named["a"].grad.item() == 3


def test_backward_from_several_roots_a_leaf_among_them():
    x = leaf(1, 2)
    tg.autograd.backward([x, (x * x).sum()], [tg.tensor([10.0, 20.0]), None])
    assert x.grad.tolist() == [12, 24]


def test_gradients_accumulate_in_the_same_tensor():
    x = leaf(1)
    (x * 2).backward()
    first = x.grad
    (x * 3).backward()
    assert x.grad is first
    assert first.item() == 5


def test_a_leaf_frozen_after_the_forward_gets_no_gradient():
    a, b = leaf(2), leaf(3)
    out = a * b
    a.requires_grad_(False)
    out.backward()
    assert (a.grad, b.grad.item()) == (None, 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: (x * 2).backward(), "scalar outputs"),
        (lambda x: (x * 2).backward(tg.ones(3)), "shape"),
        (lambda x: x.detach().sum().backward(), "does not require grad"),
        (lambda x: grad(x.sum(), x.detach()), "require grad"),
        (lambda x: x.sum().backward(inputs=[]), "empty"),
        (lambda x: x.add_(1), "leaf"),
        (lambda x: x[0].zero_(), "view of a leaf"),
        (lambda x: (x * 2).requires_grad_(False), "leaf"),
        (lambda x: x.detach().register_hook(print), "hook"),
        (lambda x: x.detach().retain_grad(), "retain_grad"),
        (lambda x: (x.register_hook(lambda g: g[:1]), x.sum().backward()), "hook"),
        (lambda x: setattr(x, "grad", tg.ones(3, dtype=x.dtype)), "[Ss]ize"),
        (lambda x: x.exp().mul_(2).sum().backward(), "ExpBackward0"),
    ],
)
def test_mistakes_raise_and_name_the_cause(mistake, message):
    with pytest.raises(RuntimeError, match=message):
        mistake(leaf(1, 2))


@pytest.mark.parametrize(
    ("function", "third"),
    [
        (lambda x: x**5, lambda x: 60 * x**2),
        (lambda x: (2 * x).sin(), lambda x: -8 * np.cos(2 * x)),
        (lambda x: x * x.exp(), lambda x: (x + 3) * np.exp(x)),
        (lambda x: x.log()[[1, 0]], lambda x: 2 / x**3),
        (lambda x: x.tanh(), lambda x: (6 * np.tanh(x) ** 2 - 2) / np.cosh(x) ** 2),
        (nn.functional.softplus, lambda x: -np.tanh(x / 2) / (4 * np.cosh(x / 2) ** 2)),
    ],
)
def test_third_derivatives(function, third):
    x = leaf(0.5, 1.5)
    y = function(x)
    for _ in range(3):
        (y,) = grad(y.sum(), x, create_graph=True)
    np.testing.assert_allclose(y.tolist(), third(np.array([0.5, 1.5])), rtol=1e-12)


def test_third_derivatives_through_layers():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.GELU(), nn.LayerNorm(3)).double()

    def gradient(x):
        return grad(nn.functional.cross_entropy(model(x), tg.tensor([0, 2, 1, 1])), x, create_graph=True)

    assert gradgradcheck(gradient, tg.randn(4, 2, dtype=tg.float64, requires_grad=True))


def test_a_graph_built_in_one_thread_runs_backward_in_another():
    x = leaf(3)
    with ThreadPoolExecutor(1) as pool:
        pool.submit((pool.submit(lambda h: h * h, x * 2).result() + x).backward).result()
    assert x.grad.item() == 25


def test_a_gradient_can_be_deleted():
    x = leaf(1)
    x.backward()
    del x.grad
    assert x.grad is None


def test_backward_runs_through_a_very_long_chain():
    x = tg.tensor(1.0, requires_grad=True)
    y = x
    for _ in range(10000):
        y = y + x
    y.backward()
    assert x.grad.item() == 10001.0


def test_reused_nodes_are_each_visited_once():
    x = tg.tensor(1.0, requires_grad=True)
    h = x * 3
    visits = []
    h.register_hook(lambda g: visits.append(g.item()))
    y = h
    for _ in range(16):
        y = y + y
    y.backward()
    assert visits == [65536.0]
    assert x.grad.item() == 196608.0


def test_second_backward_fails_only_when_saved_values_were_freed():
    x = tg.tensor([1.0, 2.0], requires_grad=True)
    trunk = x * x
    trunk.sum().backward()
    with pytest.raises(RuntimeError):
        trunk.mean().backward()
    z = tg.tensor([1.0, 2.0], requires_grad=True)
    total = (z + z).sum()
    total.backward()
    total.backward()
    assert z.grad.tolist() == [4.0, 4.0]


def test_intermediate_keeps_a_gradient_only_on_request():
    x = tg.tensor(2.0, requires_grad=True)
    kept = x * 3
    kept.retain_grad()
    dropped = kept * 4
    (dropped * 5).backward()
    assert kept.grad.item() == 20.0
    assert x.grad.item() == 60.0
    with pytest.warns(UserWarning):
        assert dropped.grad is None
