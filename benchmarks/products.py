"""The matrix products of a training step and nothing else, in NumPy: roughly the least that a step can cost."""

from itertools import pairwise

import numpy as np
from large_workloads import Cnn, Gpt, Layers
from workloads import Mlp


def forward_shapes(w):
    """(batch, rows, depth, columns, times) for each product of the forward pass."""
    if isinstance(w, Mlp):
        return [(1, w.batch, inputs, outputs, 1) for inputs, outputs in pairwise(w.widths)]
    if isinstance(w, Cnn):
        sides = w.sides()
        windows = [(1, w.batch * side**2, a * w.kernel**2, b, 1) for side, (a, b) in zip(sides, pairwise(w.channels))]
        return [*windows, (1, w.batch, w.channels[2] * (sides[1] // 2) ** 2, 128, 1), (1, w.batch, 128, 10, 1)]
    if isinstance(w, Gpt):
        rows, heads, size = w.batch * w.length, w.batch * w.heads, w.width // w.heads
        linear = [(1, rows, a * w.width, b * w.width, w.blocks) for a, b in ((1, 3), (1, 1), (1, 4), (4, 1))]
        attention = [(heads, w.length, size, w.length, w.blocks), (heads, w.length, w.length, size, w.blocks)]
        return [*linear, *attention, (1, rows, w.width, w.vocabulary, 1)]
    gates = w.hidden * {"LSTM": 4, "GRU": 3, "RNN": 1}[w.layer]
    return [
        (1, w.batch * w.length, w.features, gates, 1),
        (1, w.batch, w.hidden, gates, w.length),
        (1, w.batch, w.hidden, 10, 1),
    ]


def products_alone(workload):
    if isinstance(workload, Layers):
        return None
    calls = []
    for layer, (batch, rows, depth, columns, times) in enumerate(forward_shapes(workload)):
        shapes = (rows, depth), (depth, columns), (rows, columns)
        x, w, g = (np.ones((batch, *shape), getattr(workload, "dtype", "float32")) for shape in shapes)
        needs_input_gradient = layer > 0 or isinstance(workload, Gpt)
        pairs = [(x, w), (x.mT, g)] + [(g, w.mT)] * needs_input_gradient
        calls += [(a, b, a @ b) for a, b in pairs] * times

    def step():
        for a, b, out in calls:
            np.matmul(a, b, out=out)

    return step
