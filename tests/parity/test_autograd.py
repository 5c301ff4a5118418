"""Anomaly detection, fast gradcheck and Variable beside PyTorch's."""

import pytest
import torch

import tinygrad_np as tg


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function", [lambda x: x.sqrt().where(x > 0, x), lambda x: (x + 1).log() * 0, lambda x: x.detach() / (x + 1) * 0]
)
def test_the_same_backward_function_is_blamed(function):
    def first_line(library):
        x = library.tensor([-1.0], requires_grad=True)
        with library.autograd.detect_anomaly(), pytest.raises(RuntimeError) as caught:
            function(x).sum().backward()
        return str(caught.value).splitlines()[0]

    assert first_line(tg) == first_line(torch)


@pytest.mark.parametrize("function", [lambda x: x.tanh() @ x.T, lambda x: x * x.detach()])
def test_fast_mode_gives_the_same_verdict(function):
    def verdict(library):
        x = library.linspace(1, 2, 6, dtype=library.float64).reshape(2, 3).requires_grad_()
        return library.autograd.gradcheck(function, x, fast_mode=True, raise_exception=False)

    assert verdict(tg) is verdict(torch)


@pytest.mark.parametrize("options", [{}, {"requires_grad": True}])
def test_variable(options):
    def facts(library):
        data = library.ones(2, requires_grad=True) * 2
        made = library.autograd.Variable(data, **options)
        return made.tolist(), made.is_leaf, made.requires_grad, isinstance(data, library.autograd.Variable)

    assert facts(tg) == facts(torch)
