"""`gradcheck` of functions and models: in full, by random projection, and with undefined gradients."""

import numpy as np
import pytest
from graphs import NanBackward, leaf
from samples import DIFFERENTIABLE, tensors_in

import tinygrad_np as tg
from tinygrad_np import nn, viz
from tinygrad_np.autograd import (
    Function,
    GradcheckError,
    gradcheck,
    gradgradcheck,
    numerical_gradient,
)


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


def test_gradcheck_accepts_a_transposed_input_and_leaves_it_untouched():
    x = tg.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=tg.float64).t().requires_grad_()
    assert tg.autograd.gradcheck(lambda t: t @ t, (x,))
    assert x.tolist() == [[1.0, 3.0], [2.0, 4.0]]
    assert x.grad is None


def test_gradcheck_catches_a_custom_backward_whose_errors_cancel_in_a_sum():
    class Reverse(tg.autograd.Function):
        @staticmethod
        def forward(ctx, t):
            return t.flip(0)

        @staticmethod
        def backward(ctx, grad):
            return grad

    x = tg.tensor([1.0, 2.0], dtype=tg.float64, requires_grad=True)
    with pytest.raises(RuntimeError):
        tg.autograd.gradcheck(Reverse.apply, (x,))
    assert tg.autograd.gradcheck(Reverse.apply, (x,), raise_exception=False) is False


both_modes = pytest.mark.parametrize("fast_mode", [False, True], ids=["full", "fast"])


class WrongAtOne(Function):
    """The identity, with a gradient that is off by half at flat position 7."""

    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, g):
        return g * (1 + 0.5 * (tg.arange(g.numel()).reshape(g.shape) == 7))


class Faulty(nn.Linear):
    def forward(self, x):
        return x @ WrongAtOne.apply(self.weight).T + self.bias


@both_modes
def test_gradcheck_of_a_model_checks_everything_on_a_copy(fast_mode):
    model = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Linear(4, 2))
    model[1].requires_grad_(False)
    x = tg.randn(5, 3)
    model.last_output = model(x.clone())  # not a leaf, so `deepcopy` alone would refuse the model

    def everything():
        tensors = [x, tg.get_rng_state(), *model.parameters(), *model.buffers()]
        return [(each.tolist(), each.dtype, each.requires_grad, each.grad) for each in tensors]

    before = everything()
    report = gradcheck(model, x, fast_mode=fast_mode)
    assert report and list(report.findings) == ["input 0", *dict(model.named_parameters())]
    assert everything() == before and model.training
    assert str(report).splitlines()[3].split()[:3] == ["1.weight", "[4,", "3]"]


@both_modes
def test_the_report_names_the_wrong_parameter_and_element(fast_mode):
    model, x = nn.Sequential(nn.Linear(2, 3), Faulty(3, 4)), tg.randn(5, 2)
    report = gradcheck(model, x, fast_mode=fast_mode, raise_exception=False)
    assert not report and [name for name, found in report.findings.items() if found.problems] == ["1.weight"]
    with pytest.raises(GradcheckError, match=r"(?s)1.weight .* FAILED.*input element \(2, 1\): analytic"):
        gradcheck(model, x, fast_mode=fast_mode)


@both_modes
def test_gradcheck_of_a_model_with_state_ties_masks_and_several_outputs(fast_mode):
    class Awkward(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head, self.calls = nn.Embedding(5, 3), nn.Linear(3, 5), 0
            self.head.weight, self.generator = self.embed.weight, tg.Generator()
            self.register_buffer("level", tg.ones(3))

        def forward(self, tokens, mask):
            self.calls += 1
            self.level += 1
            hidden = self.embed(tokens) @ tg.eye(3) * self.level * self.calls + tg.rand(3, generator=self.generator)
            return {"p": (self.head(hidden) + mask).softmax(-1), "more": (hidden, tokens)}

    report = gradcheck(Awkward(), (np.array([0, 3]), tg.tensor([0, 0, 0, 0, -np.inf])), fast_mode=fast_mode)
    assert list(report.findings) == ["embed.weight", "head.bias"] and tg.get_default_dtype() == tg.float32


def test_a_million_parameters_need_fast_mode_which_finds_a_wrong_rule():
    model, x = nn.Sequential(nn.Linear(1000, 1000), nn.ReLU(), Faulty(1000, 2)), tg.randn(2, 1000)
    model[0].bias.data[7] = 5  # so that the unit with the wrong gradient is active
    with pytest.raises(ValueError, match="fast_mode=True"):
        gradcheck(model, x)
    report = gradcheck(model, x, fast_mode=True, raise_exception=False)
    assert [name for name, found in report.findings.items() if found.problems] == ["2.weight"]


def test_fast_mode_of_a_function_returns_a_bool_and_leaves_the_input():
    x = tg.randn(30, 20, dtype=tg.float64).T.requires_grad_()
    before = x.tolist()
    assert gradcheck(lambda x, y: (x.tanh() * y, x > 0), (x, leaf(2)), fast_mode=True) is True
    assert gradgradcheck(tg.tanh, x, fast_mode=True) is True
    assert gradcheck(tg.exp, leaf(), fast_mode=True) and gradcheck(
        tg.exp, leaf(1)[0].detach().requires_grad_(), fast_mode=True
    )
    for wrong in WrongAtOne.apply, NanBackward.apply, lambda x: x.detach() * 2:
        assert gradcheck(wrong, x, fast_mode=True, raise_exception=False) is False
    assert x.tolist() == before


@pytest.mark.parametrize("sample", [each for each in DIFFERENTIABLE if each.smooth], ids=repr)
def test_every_op_passes_fast_mode_and_draws_when_watched(sample):
    case = sample.build(tg)

    def outputs(*_):
        tg.manual_seed(0)
        return tuple(filter(tg.is_tensor, tensors_in(case.function(*case.inputs))))

    assert gradcheck(outputs, case.tracked, fast_mode=True)
    with viz.watch():
        watched = outputs()
    source = viz.make_dot(watched, show_values=True, show_grads=True).source
    assert "no grad yet" in source and "not watched" not in source


def test_a_packed_sequence_is_one_example_input_and_a_shape_is_none():
    lstm, packed = nn.LSTM(2, 3), nn.utils.rnn.pack_padded_sequence(tg.randn(3, 2, 2), [3, 2])
    assert viz.summary(lstm, packed).layers[0].output_shapes[0] == (5, 3)
    assert gradcheck(lstm, packed)
    for shape in (3, 2), tg.Size([3, 2]):
        with pytest.raises(TypeError, match=r"not its shape.*zeros\(3, 2\)"):
            viz.summary(lstm, shape)


def doubling(backward, materialize=False, outputs=1):
    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        return x * 2 if outputs == 1 else tuple(x * 2 for _ in range(outputs))

    methods = {"forward": staticmethod(forward), "backward": staticmethod(lambda ctx, *grads: backward(*grads))}
    return type("Twice", (Function,), methods).apply


def point():
    return tg.ones(2, dtype=tg.float64, requires_grad=True)


@pytest.mark.parametrize("fast_mode", [False, True])
def test_a_backward_that_cannot_take_none_fails(fast_mode):
    twice = doubling(lambda g: g * 2)
    layer = type("Layer", (tg.nn.Module,), {"forward": lambda self, x: twice(x)})()
    for function in twice, lambda x: twice(x.exp()).sin(), layer:
        with pytest.raises(TypeError, match="NoneType"):
            gradcheck(function, point(), fast_mode=fast_mode)
        assert gradcheck(function, point(), fast_mode=fast_mode, check_undefined_grad=False)


def test_a_gradient_out_of_nothing_fails():
    twice = doubling(lambda g: tg.ones(2) if g is None else g * 2)
    with pytest.raises(GradcheckError, match="input 0 to be None or zero"):
        gradcheck(twice, point())
    assert gradcheck(twice, point(), raise_exception=False) is False


def test_a_runtime_error_becomes_a_failed_check():
    with pytest.raises(GradcheckError, match="handle undefined output grads"):
        gradcheck(doubling(lambda g: tg.ones(3) if g is None else g * 2), point())


def test_each_output_goes_without_in_turn():
    seen = set()

    def backward(*grads):
        seen.add(tuple(g is None for g in grads))
        return sum((2 * g for g in grads if g is not None), tg.zeros(2))

    assert gradcheck(doubling(backward, outputs=2), point(), fast_mode=True)
    assert seen == {(False, False), (True, True), (True, False), (False, True)}


def test_a_backward_gets_the_zeros_that_a_later_one_makes():
    first, second = doubling(lambda g: g * 2), doubling(lambda g: g * 2, materialize=True)
    assert gradcheck(lambda x: second(first(x)), point())
    assert gradcheck(tg.sin, first(point()))  # nor is one run that lies before the inputs
