"""Replays of small functions and of large layers, beside their eager results."""

import numpy as np
from samples import tensors_in

import tinygrad_np as tg


def replayed(function, *inputs):
    """The result of the first call that is a replay."""
    compiled = tg.compile(function, fullgraph=True)
    results = [compiled(*inputs) for _ in range(4)]
    assert compiled.explain().replays == 1
    return results[-1]


def assert_close(got, expected, tolerance):
    for ours, theirs in zip(got, expected, strict=True):
        scale = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * scale, strict=True)


def assert_replays_eagerly(function, *inputs, tolerance=1e-5):
    """Checks a replay on values that were never recorded, and returns the names of the kernels."""
    compiled = tg.compile(function, fullgraph=True)
    for _ in range(3):
        compiled(*(x.flip(0) for x in inputs))
    got, report = compiled(*inputs), compiled.explain()
    assert report.replays == 1
    assert_close([each.numpy() for each in got], [each.numpy() for each in function(*inputs)], tolerance)
    return [str(kernel) for kernel in report.variants[0][1].fusions]


LAYERS = {
    "3x3": (lambda nn: nn.Conv2d(5, 19, 3), (5, 5, 9, 11)),
    "5x5 padded": (lambda nn: nn.Conv2d(1, 3, 5, padding=2), (3, 1, 13, 7)),
    "strided": (lambda nn: nn.Conv2d(6, 10, 3, 2, 1, groups=2), (7, 6, 12, 13)),
    "dilated and deep": (lambda nn: nn.Conv2d(130, 150, 3, padding="same", dilation=2), (3, 130, 5, 6)),
    "many images": (lambda nn: nn.Conv1d(24, 40, 4, padding=3), (11, 24, 2100)),
    "transposed": (lambda nn: nn.ConvTranspose2d(4, 6, 3, padding=1), (5, 4, 6, 7)),
    "max pool": (lambda nn: nn.MaxPool2d(2), (3, 5, 9, 38)),
    "overlapping max pool": (lambda nn: nn.MaxPool2d(3, 2, 1, ceil_mode=True), (3, 5, 10, 21)),
    "LSTM": (lambda nn: nn.LSTM(7, 48, 2), (9, 70, 7)),
    "GRU": (lambda nn: nn.GRU(7, 21, batch_first=True), (5, 6, 7)),
}


def layer_step(name):
    build, shape = LAYERS[name]
    tg.manual_seed(0)
    layer = build(tg.nn)

    def step(x):
        x = x.detach().requires_grad_()
        out = tensors_in(layer(x))[0]
        return out.detach(), *tg.autograd.grad((out * out).sum(), [x, *layer.parameters()])

    return step, tg.randn(shape)
