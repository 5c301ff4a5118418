"""Hypothesis strategies shared by the property tests and their PyTorch counterparts."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)
filled_shapes = npst.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=3)
broadcast_pairs = npst.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3)
matmul_pairs = npst.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, min_side=0, max_side=3)
_bounds = st.none() | st.integers(-4, 4)
slices = st.builds(slice, _bounds, _bounds, st.none() | st.integers(1, 3))


def values(shape, seed=0):
    return np.array(np.random.default_rng(seed).uniform(0.5, 1.5, shape))


@st.composite
def keys(draw, shape, advanced=True):
    """A valid key. Its index arrays broadcast together, and may repeat an index."""
    parts, dim, length = [], 0, draw(st.integers(1, 3))
    kinds = ["int", "slice", "all", "new", "dots"] + ["array", "array", "list", "mask"] * advanced
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=5)):
        if kind == "new" or dim == len(shape):
            parts.append(None)
            continue
        indices, used = st.integers(-shape[dim], shape[dim] - 1), 1
        if kind == "dots" and not any(part is ... for part in parts):
            part, used = ..., draw(st.integers(0, len(shape) - dim))
        elif kind == "mask":
            used = draw(st.integers(1, len(shape) - dim))
            part = np.zeros(shape[dim : dim + used], bool)
            part.flat[draw(st.permutations(range(part.size)))[: length if part.size >= length else 1]] = True
        elif kind in ("array", "list"):
            part = draw(npst.arrays(np.int64, st.sampled_from([(1,), (length,), (2, 1)]), elements=indices))
            part = part.tolist() if kind == "list" else part
        else:
            part = draw(indices if kind == "int" else slices) if kind in ("int", "slice") else slice(None)
        parts.append(part)
        dim += used
    if any(part is ... for part in parts):
        parts += [slice(None)] * (len(shape) - dim)
    return tuple(parts)


def key_for(lib, key):
    return tuple(lib.tensor(part) if isinstance(part, np.ndarray) else part for part in key)


# A program is a list of (instruction, which tensor, which other tensor, a number). Each instruction works on
# ndarrays and on both libraries' tensors. One that returns a value adds it to the tensors.


def _assign(x, key, value):
    x[key] = value


def _matching(y, x):
    """`y` in a new buffer that broadcasts to `x`."""
    return y * 0.5 if y.shape == x.shape else y.sum() * 0.125


def _scale(x, y, n):
    x *= _matching(y, x)


def _shift(x, y, n):
    x += _matching(y, x)


def _divide(x, y, n):
    x /= n + 2


INSTRUCTIONS = {
    "select": lambda x, y, n: x[n % len(x), ...] if x.ndim else x[None],
    "slice": lambda x, y, n: x[..., n % x.shape[-1] :: 1 + n % 2] if x.ndim else x[...],
    "transpose": lambda x, y, n: x.T if x.ndim == 2 else x[...],
    "unsqueeze": lambda x, y, n: x[None] if x.ndim < 3 else x.squeeze(),
    "flatten": lambda x, y, n: x.reshape(math.prod(x.shape)),
    "shifted copy": lambda x, y, n: (x[None] + 0.25)[0, ...] if x.ndim == 0 else x + 0.25,
    "product": lambda x, y, n: (x[None] * (y.sum() * 0.125))[0, ...] if x.ndim == 0 else x * _matching(y, x),
    "scale": _scale,
    "shift": _shift,
    "divide": _divide,
    "fill": lambda x, y, n: _assign(x, ..., n / 4),
    "copy": lambda x, y, n: _assign(x, ..., _matching(y, x)),
    "set row": lambda x, y, n: _assign(x, n % len(x) if x.ndim else ..., y.sum() * 0.125),
    "set listed": lambda x, y, n: _assign(x, [n % len(x)] if x.ndim else ..., y.sum() * 0.125),
}
_small = st.integers(0, 7)


def programs(names=tuple(INSTRUCTIONS)):
    return st.lists(st.tuples(st.sampled_from(names), _small, _small, _small), min_size=3, max_size=10)


def step(tensors, instruction, target, source, number):
    result = instruction(tensors[-1 - target % len(tensors)], tensors[source % len(tensors)], number)
    if result is not None:
        tensors.append(result)


def weighted_total(tensors, convert):
    return sum((x * convert(values(tuple(x.shape), at))).sum() for at, x in enumerate(tensors))
