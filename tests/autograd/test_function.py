"""Custom `autograd.Function`s."""

import gc
import weakref

import pytest

import tinygrad_np as tg
from tinygrad_np.autograd import Function, grad, gradcheck, gradgradcheck
from tinygrad_np.autograd.function import once_differentiable


def leaf(*values):
    return tg.tensor(values, dtype=tg.float64, requires_grad=True)


def custom(forward, backward):
    return type("Custom", (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}).apply


class Exp(Function):
    @staticmethod
    def forward(ctx, x):
        out = x.exp()
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]


class ScaledProduct(Function):
    @staticmethod
    def forward(x, scale, y):
        return x * y * scale

    @staticmethod
    def setup_context(ctx, inputs, output):
        x, ctx.scale, y = inputs
        ctx.save_for_backward(x, None, y)

    @staticmethod
    def backward(ctx, g):
        x, _, y = ctx.saved_tensors
        return g * y * ctx.scale, None, g * x * ctx.scale


class SinCos(Function):
    @staticmethod
    def forward(ctx, x):
        outputs = x.sin(), x.cos()
        ctx.save_for_backward(*outputs)
        return outputs

    @staticmethod
    def backward(ctx, g_sin, g_cos):
        sin, cos = ctx.saved_tensors
        return g_sin * cos - g_cos * sin


class ExpInPlace(Exp):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.copy_(x.exp()))
        ctx.save_for_backward(x)
        return x


@pytest.mark.parametrize(
    "function",
    [
        Exp.apply,
        SinCos.apply,
        lambda x: SinCos.apply(x)[1],
        lambda x: tg.mul(*SinCos.apply(Exp.apply(x))),
        lambda x: ScaledProduct.apply(x, 3, x[:1].sin()),
        lambda x: ExpInPlace.apply(x * 2),
    ],
)
def test_first_and_second_derivatives(function):
    assert gradcheck(function, leaf(0.5, -1))
    assert gradgradcheck(function, leaf(0.5, -1))


def test_backward_runs_once_for_all_outputs_with_zeros_or_none_for_the_unused():
    calls = []

    def forward(ctx, x, materialize):
        ctx.set_materialize_grads(materialize)
        return x * 1, x * 2, x * 3

    def backward(ctx, *grads):
        calls.append([g if g is None else g.item() for g in grads])
        return grads[0], None

    for materialize in (True, False):
        first, _, third = custom(forward, backward)(leaf(1), materialize)
        (first * 5 + third * 7).backward()
    assert calls == [[5, 0, 7], [5, None, 7]]


def test_context_flags_and_outputs_without_a_gradient():
    seen = []

    def forward(ctx, x, y, number):
        seen.append((ctx.needs_input_grad, tg.is_grad_enabled()))
        sign = x.sign()
        ctx.mark_non_differentiable(sign)
        return x * 2, sign, x.argmax(), "text"

    x = leaf(1)
    out, sign, index, text = custom(forward, lambda ctx, g, *_: (g * 2, None, None))(x, tg.ones(1), 3)
    out.backward()
    assert seen == [((True, False, False), False)]
    assert (sign.requires_grad, index.requires_grad, text, x.grad.item()) == (False, False, "text", 2)
    assert out.grad_fn.name() == "CustomBackward"


def test_mark_dirty_returns_the_same_tensor_and_guards_leaves_and_saved_values():
    h = leaf(0) * 1
    earlier = h * h
    assert ExpInPlace.apply(h) is h
    with pytest.raises(RuntimeError, match="inplace"):
        earlier.backward()
    with pytest.raises(RuntimeError, match="leaf"):
        ExpInPlace.apply(leaf(0))


def test_mark_dirty_counts_a_write_made_through_numpy():
    def forward(ctx, x):
        x.detach().numpy()[...] *= 2
        ctx.mark_dirty(x)
        return x

    h = leaf(3) * 1
    earlier = h * h
    custom(forward, lambda ctx, g: g * 2)(h)
    with pytest.raises(RuntimeError, match="inplace"):
        earlier.backward()


def test_returning_the_input_keeps_the_custom_backward():
    x, reverse = leaf(1), custom(lambda ctx, x: x, lambda ctx, g: -g)
    (reverse(x) * 3 + x).backward()
    assert x.is_leaf
    assert x.grad.item() == -2
    with pytest.raises(RuntimeError):
        reverse(x * 1).mul_(2)


def test_saved_tensors_are_checked_and_freed():
    out = Exp.apply(leaf(1))
    out.backward(retain_graph=True)
    out.backward()
    with pytest.raises(RuntimeError, match="second time"):
        out.backward()
    with pytest.raises(RuntimeError, match="inplace"):
        Exp.apply(leaf(1)).add_(1).backward()


def test_a_saved_output_makes_no_cycle():
    gc.disable()
    try:
        x = leaf(1)
        probes = [weakref.ref(each) for each in (x, *SinCos.apply(x))]
        del x
        assert [probe() for probe in probes] == [None] * 3
    finally:
        gc.enable()


def test_a_gradient_that_backward_returns_is_not_kept_or_changed():
    constant, x = tg.ones(1, dtype=tg.float64), leaf(1)
    function = custom(lambda ctx, x: x * 1, lambda ctx, g: constant)
    for _ in range(2):
        (function(x) + function(x)).backward()
    assert (constant.item(), x.grad.item()) == (1, 4)


def test_backward_may_run_a_backward_pass_of_its_own():
    weight, x = leaf(3), leaf(2)

    def backward(ctx, g):
        with tg.enable_grad():
            inner = x.detach().requires_grad_()
            (inner * weight).backward(g)
        return inner.grad

    (custom(lambda ctx, x: x * weight, backward)(x) * 5).backward()
    assert (x.grad.item(), weight.grad.item()) == (15, 10)


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda ctx, g: (g, g), RuntimeError, "number of gradients"),
        (lambda ctx, g: g.repeat(2), RuntimeError, "invalid gradient"),
        (lambda ctx, g: 1.0, RuntimeError, "float"),
        (Function.backward, NotImplementedError, "backward"),
    ],
)
def test_a_wrong_backward_is_named(backward, error, message):
    with pytest.raises(error, match=message):
        custom(lambda ctx, x: x * 2, backward)(leaf(1, 2)).sum().backward()


def test_once_differentiable_fails_only_when_differentiated_twice():
    x = leaf(1)
    function = custom(lambda ctx, x: x * 2, once_differentiable(lambda ctx, g: g * 2))
    (first,) = grad(function(x) ** 2, x, create_graph=True)
    assert first.item() == 8
    with pytest.raises(RuntimeError, match="once_differentiable"):
        first.backward()
