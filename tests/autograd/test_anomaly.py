"""Anomaly detection names the op and the line that made a NaN."""

import threading

import numpy as np
import pytest
from graphs import NanBackward, leaf

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.autograd import (
    detect_anomaly,
    is_anomaly_enabled,
    set_detect_anomaly,
)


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


def test_a_forward_nan_is_blamed_even_if_another_op_is_the_first_to_return_one():
    p = leaf(0, 1)
    with detect_anomaly(), pytest.warns(RuntimeWarning):
        entropy = (p * p.log()).sum()
        with pytest.raises(RuntimeError, match="(?s)LogBackward0.*mul made the first NaN, in the forward pass"):
            entropy.backward()
