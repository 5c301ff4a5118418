"""The fast convolution kernels against the plain definition."""

import numpy as np
import pytest

from tinygrad_np.nn.functional import convolution_kernels as kernels
from tinygrad_np.nn.functional.convolution_kernels import Geometry, conv_definition


def test_the_definition_on_a_worked_example():
    x, weight = np.array([[[1.0, 2, 3, 4, 5]]]), np.array([[[10.0, 1]]])
    conv = Geometry((5,), (3,), kernel=(2,), stride=(2,), padding=(1,), dilation=(2,), groups=1)
    assert conv_definition(x, weight, conv).tolist() == [[[2, 24, 40]]]


@pytest.fixture(params=range(60))
def case(request, monkeypatch):
    """x, a weight, a gradient for y and their geometry, drawn at random. Two cases in three go in small chunks."""
    seed = request.param
    if seed % 3:
        monkeypatch.setattr(kernels, "_COLUMN_ELEMENTS", 1)
        monkeypatch.setattr(kernels, "_LEAST_COLUMNS", 7 if seed % 3 == 1 else 150)
    rng, dims = np.random.default_rng(seed), 1 + seed % 2
    kernel, padding, dilation = (rng.integers(low, 4, dims) for low in (1, 0, 1))
    stride, size = rng.choice([1, 1, 1, 2, 3], dims), rng.integers(7, 11, dims)
    output_size = (size + 2 * padding - (kernel - 1) * dilation - 1) // stride + 1
    groups, channels, filters = rng.integers(1, 4, 3).tolist()
    conv = Geometry(*(tuple(each.tolist()) for each in (size, output_size, kernel, stride, padding, dilation)), groups)
    shapes = (3, groups * channels, *size), (groups * filters, channels, *kernel), (3, groups * filters, *output_size)
    return *map(rng.standard_normal, shapes), conv


def test_forward_is_the_definition(case):
    x, weight, _, conv = case
    bias = np.arange(len(weight), dtype=float)
    expected = conv_definition(x, weight, conv) + bias.reshape(-1, *[1] * len(conv.kernel))
    np.testing.assert_allclose(kernels.conv_forward(x, weight, bias, conv), expected, atol=1e-12, strict=True)


def test_the_gradients_are_its_adjoints(case):
    """<conv(x, weight), grad_y> = <x, grad_x> = <weight, grad_weight>. For a random x and weight, only they do that."""
    x, weight, grad_y, conv = case
    grad_x, grad_weight = kernels.conv_grad_input(grad_y, weight, None, conv), kernels.conv_grad_weight(x, grad_y, conv)
    assert (grad_x.shape, grad_weight.shape) == (x.shape, weight.shape)
    expected = np.vdot(conv_definition(x, weight, conv), grad_y)
    np.testing.assert_allclose([np.vdot(x, grad_x), np.vdot(weight, grad_weight)], expected, rtol=1e-10)
