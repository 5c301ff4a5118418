"""`gradcheck` also runs each custom backward with no gradient, as PyTorch's does."""

import pytest

import tinygrad_np as tg
from tinygrad_np.autograd import Function, GradcheckError, gradcheck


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
