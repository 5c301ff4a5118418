import gc
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.autograd import GradcheckError, grad, gradcheck, gradgradcheck, numerical_gradient
from tinygrad_np.autograd.functional import hessian, jacobian


def leaf(*values):
    return tg.tensor(values, dtype=tg.float64, requires_grad=True)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_hooks_run_in_order_replace_the_gradient_and_can_be_removed():
    x, seen = leaf(1, 2), []
    h = x * 3
    h.register_hook(lambda g: g * 2)
    handle = h.register_hook(lambda g: g + 1)
    x.register_hook(lambda g: seen.append(g.tolist()))
    h.sum().backward(retain_graph=True)
    handle.remove()
    handle.remove()
    h.sum().backward()
    assert seen == [[9, 9], [6, 6]]
    assert x.grad.tolist() == [15, 15]


def test_a_leaf_hook_sees_the_sum_once_and_a_kept_gradient_stays_as_it_was():
    x, seen = leaf(1), []
    x.register_hook(seen.append)
    for _ in range(2):
        (x * 2 + x * 3).backward()
    assert [g.item() for g in seen] == [5, 5]


def test_a_hook_registered_before_a_write_gets_the_old_values_gradient():
    x, seen = leaf(1), {}
    h = x * 1
    h.register_hook(lambda g: seen.update(before=g.item()))
    h.mul_(5)
    h.register_hook(lambda g: seen.update(after=g.item()))
    h.backward()
    assert seen == {"before": 5, "after": 1}


def test_a_failing_hook_leaves_the_grad_mode_and_the_engine_usable():
    x = leaf(1)
    with x.register_hook(lambda g: 1 / 0), pytest.raises(ZeroDivisionError):
        (x * 2).backward()
    (x * 3).backward()
    assert x.grad.item() == 3


def test_retained_gradients_accumulate_follow_writes_and_come_after_hooks():
    x = leaf(1, 2)
    h = x + 1
    h.retain_grad()
    h.add_(1)
    h.register_hook(lambda g: g * 10)
    for _ in range(2):
        h.sum().backward()
    assert h.grad.tolist() == x.grad.tolist() == [20, 20]


def test_a_view_keeps_its_retained_gradient_after_its_base_is_written():
    base = leaf(1, 2) * 1
    view = base[1:]
    view.retain_grad()
    base.mul_(2)
    (view * 3).backward()
    assert view.grad.item() == 3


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


def test_a_view_made_a_leaf_collects_its_gradient_and_stays_a_leaf():
    base = tg.zeros(2, 2)
    row = base[0].requires_grad_()
    base.add_(1)
    (row * row).sum().backward()
    assert row.grad.tolist() == [2, 2]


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


def test_a_write_through_data_is_not_counted():
    x = leaf(2)
    out = x * x
    x.data.fill_(5)
    out.backward()
    assert x.grad.item() == 10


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


def test_grad_modes_as_decorators_generators_and_calls():
    x = leaf(1)

    @tg.no_grad()
    def untracked():
        while True:
            yield (x * 2).requires_grad

    generator = untracked()
    assert (next(generator), (x * 2).requires_grad, next(generator)) == (False, True, False)
    with tg.inference_mode():
        assert not (x * 2).requires_grad
    with tg.set_grad_enabled(False):
        assert tg.enable_grad()(lambda: x * 2)().requires_grad
        assert tg.ones(1, requires_grad=True).requires_grad
        assert not tg.is_grad_enabled()


def test_threads_keep_their_own_modes_and_graphs():
    shared, barrier = leaf(1, 2), threading.Barrier(4, timeout=60)

    def work(scale):
        with tg.set_grad_enabled(scale > 0):
            barrier.wait()
            y = shared
            for _ in range(300):
                y = y + shared * scale
            barrier.wait()
            return grad(y.sum(), shared)[0].tolist() if y.requires_grad else None

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [None, [301, 301], [601, 601], [901, 901]]


def test_a_graph_built_in_one_thread_runs_backward_in_another():
    x = leaf(3)
    with ThreadPoolExecutor(1) as pool:
        pool.submit((pool.submit(lambda h: h * h, x * 2).result() + x).backward).result()
    assert x.grad.item() == 25


def test_a_chain_of_a_million_ops_runs_backward_and_is_freed(no_collector):
    x = y = leaf(1)
    for _ in range(1_000_000):
        y = -y
    y.backward()
    assert x.grad.item() == 1
    probe = weakref.ref(x)
    del x, y
    assert probe() is None


def test_backward_frees_saved_values_while_the_graph_lives(no_collector):
    array = np.ones(2)
    out, probe = (leaf(1, 2) * tg.from_numpy(array)).sum(), weakref.ref(array)
    del array
    assert probe() is not None
    out.backward()
    assert probe() is None


def test_memory_is_flat_over_ten_thousand_training_steps(no_collector):
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Dropout(0.1))
    optimizer, x, y = tg.optim.Adam(model.parameters()), tg.randn(4, 2), tg.tensor([0, 1, 2, 0])

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()

    train(100)
    objects = len(gc.get_objects())
    train(9_000)
    tracemalloc.start()  # slow, but it sees arrays, which the collector doesn't track
    try:
        train(200)
        before = tracemalloc.get_traced_memory()[0]
        train(800)
        grown = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
    assert len(gc.get_objects()) - objects < 100
    assert grown < 800 * 32  # less than the smallest object in each step


def test_gradcheck_names_the_input_the_element_and_both_values():
    def wrong(a, b):
        return a.sum() + b.sum() + 2 * b[1].detach()

    with pytest.raises(GradcheckError, match=r"input 1\b.*input element \(1,\): analytic 1, numerical 3"):
        gradcheck(wrong, (leaf(1, 2), leaf(3, 4)))


def test_gradcheck_rejects_a_missing_or_nan_gradient_and_gradgradcheck_a_wrong_curvature():
    assert not gradcheck(lambda x: x.detach() * 2, leaf(1), raise_exception=False)
    assert not gradcheck(lambda x: tg.where(x > 0, x.sqrt(), x), leaf(-1), raise_exception=False)

    def square(x):  # right in value and slope, but with no curvature
        return 2 * x * x.detach() - x.detach() ** 2

    assert gradcheck(square, leaf(1, 2))
    assert not gradgradcheck(square, leaf(1, 2), raise_exception=False)


def test_gradcheck_needs_a_tracked_input_and_warns_about_float32():
    with pytest.raises(ValueError, match="require"):
        gradcheck(tg.exp, tg.ones(1))
    with pytest.warns(UserWarning, match="double"):
        gradcheck(tg.neg, tg.zeros(1, requires_grad=True))


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-3), ("float64", 1e-8)])
@pytest.mark.parametrize("make", [np.array, tg.tensor])
def test_numerical_gradient_keeps_the_type_and_restores_its_input(make, dtype, rtol):
    array = np.array([[1.0, -2.0], [3.0, 0.5]], dtype).T
    x = make(array)
    found = numerical_gradient(lambda x: (x**3).sum(), x)
    assert type(found) is type(x)
    np.testing.assert_allclose(np.asarray(found), 3 * array**2, rtol, strict=True)
    assert x.tolist() == array.tolist()


def test_numerical_gradient_of_a_parameter_and_of_a_failing_function():
    layer = nn.Linear(2, 1).double()
    found = numerical_gradient(lambda _: layer(leaf(3, 4)).sum(), layer.weight)
    assert found[0].tolist() == pytest.approx([3, 4])
    x = leaf(1)
    with pytest.raises(ZeroDivisionError):
        numerical_gradient(lambda x: 1 / (x.item() == 1), x)
    assert x.item() == 1
    with pytest.raises(TypeError, match="floating"):
        numerical_gradient(tg.sum, tg.arange(3))


def test_jacobian_and_hessian():
    x, y = tg.tensor([1.0, 2.0]), tg.tensor(3.0)
    assert jacobian(lambda x: x * x[0], x).tolist() == [[2, 0], [2, 1]]
    blocks = jacobian(lambda x, y: (x * y, x.sum()), (x, y))
    assert [[each.tolist() for each in row] for row in blocks] == [[[[3, 0], [0, 3]], [1, 2]], [[1, 1], 0]]
    assert hessian(lambda x: x[0] ** 2 * x[1], x).tolist() == [[4, 2], [2, 0]]
    assert hessian(lambda x: x.sum(), x).tolist() == [[0, 0], [0, 0]]
    assert hessian(lambda x, y: (x * y).sum(), (x, y))[0][1].tolist() == [1, 1]
    assert not x.requires_grad
    assert gradcheck(lambda x: hessian(lambda x: x.prod().sin(), x, create_graph=True), leaf(1, 2))
    with pytest.raises(RuntimeError):
        jacobian(lambda x, y: x * 2, (x, y), strict=True)
    with pytest.raises(RuntimeError, match="single element"):
        hessian(tg.exp, x)


@pytest.mark.parametrize(
    "write", [lambda y, x: y.zero_(), lambda y, x: y.copy_(x[0] * 0), lambda y, x: y[None].zero_()]
)
def test_backward_through_a_write_to_a_0d_tensor(write):
    x = leaf(1, 2)
    y = x.sum()
    write(y, x)
    (y * 2).backward()
    assert x.grad.tolist() == [0, 0]


def test_a_gradient_can_be_deleted():
    x = leaf(1)
    x.backward()
    del x.grad
    assert x.grad is None
