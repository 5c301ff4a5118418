"""What the comparisons with a loop and with PyTorch don't show."""

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import func, nn
from tinygrad_np.autograd import Function, GradcheckError, gradcheck
from tinygrad_np.func import batched, grad, jvp, runner, vmap
from tinygrad_np.testing import assert_close


def test_an_inner_transform_does_not_take_an_outer_variable_for_its_own():
    one = tg.tensor(1.0)
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(one) == 1
    assert jvp(lambda x: x * jvp(lambda y: x + y, (x,), (one,))[1], (one,), (one,))[1] == 1
    assert vmap(lambda x: vmap(lambda y: x - y)(tg.arange(2)))(tg.arange(2)).tolist() == [[0, -1], [1, 0]]


def test_per_sample_gradients_of_a_cnn_need_no_loop(monkeypatch):
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(3, 4, 2), nn.Flatten())
    x, y, params = tg.randn(5, 1, 2, 6, 6), tg.randint(4, (5, 1)), dict(model.named_parameters())
    gradient = grad(lambda params, x, y: nn.functional.cross_entropy(func.functional_call(model, params, x), y))
    expected = {name: tg.stack([gradient(params, *row)[name] for row in zip(x, y)]) for name in params}
    for module in batched, runner:
        monkeypatch.setattr(module, "one_by_one", None)
    assert_close(vmap(gradient, (None, 0, 0))(params, x, y), expected)
    assert all(each.grad is None for each in model.parameters())


def test_gradients_reach_what_the_function_closes_over_once_and_through_hooks():
    w, seen = tg.tensor(2.0, requires_grad=True), []
    w.register_hook(lambda grad: seen.append(grad.item()))
    square = w * w
    vmap(lambda x: x * square + w)(tg.tensor([1.0, 2.0])).sum().backward()
    assert seen == [14] and w.grad == 14


def test_writing_to_a_result_that_backward_needs_is_noticed():
    out = vmap(tg.exp)(tg.ones(2, requires_grad=True))
    with pytest.raises(RuntimeError, match="inplace"):
        out.add_(1).sum().backward()


def test_a_batched_tensor_prints_but_cannot_escape_and_an_error_leaves_nothing_behind():
    kept, before = [], tg.core.state.runner
    with pytest.raises(RuntimeError, match="no single value"):
        vmap(lambda x: kept.extend([x, repr(x)]) or x.item())(tg.ones(2))
    assert kept[1] == "BatchedTensor(value=tensor([1., 1.]))"
    assert tg.core.state.runner is before and not tg.core.state.listeners
    with pytest.raises(RuntimeError, match="escaped"):
        kept[0] + 1


def test_randomness():
    def masks(randomness):
        return vmap(nn.functional.dropout, randomness=randomness)(tg.ones(2, 64))

    assert tg.equal(*masks("same")) and not tg.equal(*masks("different"))
    with pytest.raises(RuntimeError, match="randomness"):
        masks("error")


@pytest.mark.extras
def test_vmap_and_compile_never_give_a_stale_result():
    outside, inside = tg.compile(lambda x: vmap(tg.sin)(x) * 2), vmap(tg.compile(lambda x: x.sin() * 2))
    with pytest.warns(tg.compiler.CompileWarning, match="vmap"):
        for x in tg.randn(8, 3, 2):
            assert_close([outside(x), inside(x)], [x.sin() * 2] * 2)


def cube(slope, seen=None):
    class Cube(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            seen is None or seen.append(g.tolist())
            return slope(g, *ctx.saved_tensors)

    return Cube.apply


def test_forward_mode_of_a_custom_function_is_right_or_refused():
    x = tg.tensor([1.0, 2.0])
    assert jvp(cube(lambda g, x: 3 * g * x * x), (x,), (x,))[1].tolist() == [3, 24]
    with pytest.raises(NotImplementedError, match="Cube"):
        jvp(cube(lambda g, x: (3 * g * x * x).detach()), (x,), (x,))


def test_forward_mode_refuses_no_grad_only_on_its_own_variables():
    x, frozen = tg.ones(2), tg.no_grad()(nn.Linear(2, 2))
    assert_close(jvp(lambda a: a * frozen(a.detach()), (x,), (x,))[1], frozen(x))
    assert jvp(lambda a: (a > 0, a), (x,), (x,))[1][0].tolist() == [0, 0]
    with pytest.raises(NotImplementedError, match="no_grad"):
        func.jacfwd(frozen)(x)


def test_functional_call_ties_weights_and_puts_all_back_after_an_error():
    model = nn.Sequential(nn.Linear(1, 1, False), nn.Linear(1, 1, False))
    weight = model[1].weight = model[0].weight
    assert func.functional_call(model, {"0.weight": tg.full((1, 1), 3.0)}, tg.ones(1)) == 9
    with pytest.raises(RuntimeError):
        func.functional_call(model, {"0.weight": tg.ones(2, 2)}, tg.ones(1))
    assert model[0].weight is weight is model[1].weight


def many():
    return tg.linspace(0.5, 1.5, 100, dtype=tg.float64).requires_grad_()


def test_gradcheck_calls_a_pure_function_only_a_few_times():
    calls = []
    assert gradcheck(lambda x: calls.append(x) or x.tanh().cumsum(0), many())
    assert len(calls) < 10 and all(type(each.numpy(force=True)) is np.ndarray for each in calls)


HIDDEN = {  # each has a dependence that the gradient misses, and that a recording could miss too
    "numpy": lambda x: x + tg.tensor(x.detach().numpy()[7] ** 2),
    "detach": lambda x: x * x.detach(),
    "branch": lambda x: x * (1 if x[7] <= many()[7] else 2),
    "one element": lambda x: x + 1e-4 * x.detach()[99],
}


@pytest.mark.parametrize("function", HIDDEN.values(), ids=HIDDEN)
def test_gradcheck_in_batches_misses_no_wrong_gradient(function):
    with pytest.raises(GradcheckError):
        gradcheck(function, many())


def test_gradcheck_takes_branches_aliases_and_side_effects():
    x, seen = many(), []
    memory = x.detach().numpy()
    assert gradcheck(lambda x: x.exp() if x.sum() > 0 else x, x)
    assert gradcheck(cube(lambda g, x: 3 * g * x * x, seen), x) and np.shape(seen[0]) == (100,)
    assert not gradcheck(lambda x: x + tg.from_numpy(memory[::-1].copy()), x, raise_exception=False)
