"""A NaN that no window of a convolution reads has no effect."""

import math

import pytest

import tinygrad_np as tg
import tinygrad_np.nn.functional as F

# kernel, stride, padding, dilation, size
WINDOWS = {
    "the end": (5, 3, 0, 1, 15),
    "between windows": (1, 2, 0, 1, 8),
    "between taps": (2, 1, 0, 5, 7),
    "the start": (2, 2, 1, 2, 9),
}


@pytest.fixture(params=["eager", pytest.param("compiled", marks=pytest.mark.extras)])
def run(request):
    def run(function, x):
        step = function if request.param == "eager" else tg.compile(function, fullgraph=True)
        for _ in range(4):
            step(tg.randn_like(x))
        return step(x)

    return run


@pytest.mark.parametrize("dims", [1, 2])
@pytest.mark.parametrize("case", WINDOWS)
def test_convolution_and_its_transpose(case, dims, run):
    kernel, stride, padding, dilation, size = WINDOWS[case]
    convolve, transposed = (getattr(F, f"{name}{dims}d") for name in ("conv", "conv_transpose"))
    x = tg.randn(3, 2, *[size] * dims, requires_grad=True)
    weight = (tg.rand(4, 2, *[kernel] * dims) + 1).requires_grad_()
    out = convolve(x, weight, None, stride, padding, dilation)
    by_x, expected = tg.autograd.grad(out.sum(), [x, weight])
    assert (by_x == 0).any()
    ones, extra = tg.ones_like(out), (size + 2 * padding - (kernel - 1) * dilation - 1) % stride

    def weight_gradients(x):
        images = transposed(ones, weight, None, stride, padding, extra, 1, dilation)
        responses = convolve(x, weight, None, stride, padding, dilation)
        return tg.autograd.grad(responses.sum(), weight) + tg.autograd.grad(images, weight, x)

    for found in run(weight_gradients, x.detach().masked_fill(by_x == 0, math.nan)):
        tg.testing.assert_close(found, expected)


def test_conv_gradient_covers_overlaps_and_input_the_stride_never_reaches():
    x = tg.arange(6.0).reshape(1, 1, 1, 6).requires_grad_()
    w = tg.tensor([[[[1.0, 10.0, 100.0]]]], requires_grad=True)
    out = F.conv2d(x, w, stride=2)
    out.sum().backward()
    assert out.flatten().tolist() == [210.0, 432.0]
    assert x.grad.flatten().tolist() == [1.0, 10.0, 101.0, 10.0, 100.0, 0.0]
    assert w.grad.flatten().tolist() == [2.0, 4.0, 6.0]
