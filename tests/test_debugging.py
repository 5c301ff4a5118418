"""Anomaly detection, and gradcheck of models and by random projection."""

import threading

import numpy as np
import pytest
from samples import DIFFERENTIABLE, tensors_in

import tinygrad_np as tg
from tinygrad_np import nn, viz
from tinygrad_np.autograd import (
    Function,
    GradcheckError,
    Variable,
    detect_anomaly,
    gradcheck,
    gradgradcheck,
    is_anomaly_enabled,
    set_detect_anomaly,
)

both_modes = pytest.mark.parametrize("fast_mode", [False, True], ids=["full", "fast"])


def leaf(*values):
    return tg.tensor(values, dtype=tg.float64, requires_grad=True)


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_nan_that_where_hides_is_traced_to_sqrt_and_its_line(create_graph):
    x = leaf(-1, 4)
    with detect_anomaly():
        with pytest.warns(RuntimeWarning, match="sqrt made a NaN") as warned:
            y = tg.where(x > 0, x.sqrt(), x)
        with pytest.raises(RuntimeError, match="Function 'SqrtBackward0' returned nan values in its 0th") as caught:
            y.sum().backward(create_graph=create_graph)
    assert [each.filename for each in warned] == [__file__] and x.grad is None
    for part in "sqrt made the first NaN, in the forward", f"line {warned[0].lineno},", "x.sqrt(), x)", "0 * NaN":
        assert part in str(caught.value)


@pytest.mark.parametrize("finish", [lambda y: y.sum(), lambda y: (y * y).exp().sum(), lambda y: y.mul_(2).sum()])
def test_a_forward_nan_is_blamed_on_the_first_op_whether_or_not_gradients_get_it(finish):
    with detect_anomaly(), pytest.warns(RuntimeWarning) as warned:
        loss = finish(leaf(-1).log())
        with pytest.raises(RuntimeError, match=r"(?s)log made the first NaN.*leaf\(-1\).log"):
            loss.backward()
    assert len(warned) == 1


class NanBackward(Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, g: g * np.nan)


@pytest.mark.parametrize(
    "function, name",
    [
        (lambda x: x.sqrt() * 0, "sqrt"),
        (lambda x: NanBackward.apply(x), "NanBackward"),
        (lambda x: x.abs().sqrt(), "abs"),
    ],
)
def test_a_backward_nan_names_its_op_and_line(function, name):
    pattern = (
        rf"(?s){name} made the first NaN, in the backward pass.*line {function.__code__.co_firstlineno}, in <lambda>"
    )
    with detect_anomaly(), pytest.raises(RuntimeError, match=pattern):
        function(leaf(0)).sum().backward()


def test_nans_from_outside_are_not_blamed_on_an_op():
    with detect_anomaly():
        with pytest.raises(RuntimeError, match=r"already in the data or parameter that linear got as operand 0"):
            nn.Linear(1, 1)(tg.tensor([[np.nan]])).sum().backward()
        with pytest.raises(RuntimeError, match="gradient given"):
            leaf(1).exp().backward(leaf(np.nan).detach())
        y = leaf(1).exp()
        y.register_hook(lambda grad: grad * np.nan)
        with pytest.raises(RuntimeError, match="hook returned nan"):
            y.backward()


def test_a_forward_pass_outside_the_block_still_names_the_op():
    y = leaf(-1).sqrt()
    with detect_anomaly(), pytest.raises(RuntimeError, match="(?s)SqrtBackward0.*forward pass under detect_anomaly"):
        y.backward()


def test_other_errors_get_the_line_and_check_nan_false_lets_nans_pass():
    with detect_anomaly(check_nan=False):
        x = leaf(-1)
        x.sqrt().backward()
        assert x.grad.isnan().all()
        y = x.exp()
        with pytest.raises(RuntimeError, match="(?s)inplace operation.*exp was called at.*y = x.exp"):
            y.mul_(2).backward()


def test_a_healthy_model_gets_the_same_gradients_and_no_warning():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ELU(), nn.Softmax(1)), tg.randn(5, 3) * 100

    def gradients():
        return tg.autograd.grad(model(x)[:, 0].sum(), list(model.parameters()))

    assert all(map(tg.equal, gradients(), detect_anomaly()(gradients)()))


def test_the_mode_nests_and_belongs_to_one_thread():
    seen = []
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(False):
            seen.append(is_anomaly_enabled())
        with detect_anomaly():
            thread = threading.Thread(target=lambda: seen.append(is_anomaly_enabled()))
            thread.start()
            thread.join()
        seen.append(is_anomaly_enabled())
    finally:
        set_detect_anomaly(False)
    assert seen == [False, False, True] and not is_anomaly_enabled() and not tg.core.state.listeners


def test_variable_is_a_new_leaf_on_the_same_memory():
    data = leaf(1) * 2
    variable = Variable(data, requires_grad=True)
    assert type(variable) is tg.Tensor and variable.is_leaf and variable.requires_grad
    assert np.shares_memory(variable.numpy(force=True), data.numpy(force=True))
    assert isinstance(data, Variable) and not isinstance(1, Variable) and not Variable(data).requires_grad
    with pytest.raises(TypeError, match="has to be a tensor"):
        Variable([1.0])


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


def test_a_forward_nan_is_blamed_even_if_another_op_is_the_first_to_return_one():
    p = leaf(0, 1)
    with detect_anomaly(), pytest.warns(RuntimeWarning):
        entropy = (p * p.log()).sum()
        with pytest.raises(RuntimeError, match="(?s)LogBackward0.*mul made the first NaN, in the forward pass"):
            entropy.backward()


def test_a_packed_sequence_is_one_example_input_and_a_shape_is_none():
    lstm, packed = nn.LSTM(2, 3), nn.utils.rnn.pack_padded_sequence(tg.randn(3, 2, 2), [3, 2])
    assert viz.summary(lstm, packed).layers[0].output_shapes[0] == (5, 3)
    assert gradcheck(lstm, packed)
    for shape in (3, 2), tg.Size([3, 2]):
        with pytest.raises(TypeError, match=r"not its shape.*zeros\(3, 2\)"):
            viz.summary(lstm, shape)
