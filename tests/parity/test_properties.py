"""Seeded random cases beside PyTorch. Where one library raises, the other must raise the same type."""

import operator

import numpy as np
import pytest
import strategies as s
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tinygrad_np as tg


def outcome(lib, function, arrays):
    leaves = [lib.tensor(array, requires_grad=array.dtype == np.float64) for array in arrays]
    try:
        out = function(lib, *leaves)
        if out.requires_grad:
            out.backward(lib.tensor(s.values(tuple(out.shape), 9)).to(out.dtype))
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        return next(kind for kind in (RuntimeError, IndexError, TypeError, ValueError) if isinstance(error, kind))
    return [each if each is None else each.numpy(force=True) for each in (out, *(leaf.grad for leaf in leaves))]


def check(function, *arrays):
    ours, theirs = outcome(tg, function, arrays), outcome(torch, function, arrays)
    if isinstance(ours, type) or isinstance(theirs, type):
        assert ours == theirs
        return
    assert [each is None for each in ours] == [each is None for each in theirs]
    rtol = {"float16": 2e-3, "float32": 1e-5}.get(theirs[0].dtype.name, 1e-9)
    for got, expected in zip(ours, theirs):
        if expected is not None:
            np.testing.assert_allclose(got, expected, rtol, 1e-12, strict=True)


BINARY = {
    "add": lambda lib, x, y: x + y, "sub": lambda lib, x, y: x - y, "mul": lambda lib, x, y: y * x,
    "div": lambda lib, x, y: y / x, "lt": lambda lib, x, y: x < y, "eq": lambda lib, x, y: x == y,
    "where": lambda lib, x, y: lib.where(lib.tensor([True, False]), x, y),
    "iadd": lambda lib, x, y: operator.iadd(x.clone(), y), "idiv": lambda lib, x, y: operator.itruediv(x.clone(), y),
    "copy": lambda lib, x, y: x.clone().copy_(y),
}  # fmt: skip


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("left", s.DTYPES)
def test_promotion(name, left):
    for x in (np.array([3, 1]).astype(left), np.array(3).astype(left)):
        for right in s.DTYPES:
            for y in (np.array([2, 1]), np.array(2)):
                check(BINARY[name], x, y.astype(right))
        for number in (True, 2, 2.5, np.float64(2.5), np.int64(2)):
            check(lambda lib, x, number=number: BINARY[name](lib, x, number), x)


@given(s.shapes, s.shapes, st.sampled_from([*BINARY.values(), lambda lib, x, y: x @ y]))
def test_any_two_shapes(left, right, function):
    check(function, s.values(left), s.values(right, 1))


dims = st.integers(-4, 3)
sizes = st.lists(st.integers(-1, 3), max_size=4).map(tuple)
CALLS = {
    **dict.fromkeys(["sum", "mean", "amax", "logsumexp"], st.tuples(dims | st.tuples(dims, dims), st.booleans())),
    **dict.fromkeys(["prod", "argmax", "any", "max"], st.tuples(dims, st.booleans())),
    **dict.fromkeys(["cumsum", "cumprod", "softmax", "log_softmax", "squeeze", "unsqueeze"], st.tuples(dims)),
    **dict.fromkeys(["transpose", "flatten"], st.tuples(dims, dims)),
    **dict.fromkeys(["reshape", "view", "expand"], st.tuples(sizes)),
    "repeat": st.tuples(st.lists(st.integers(0, 2), max_size=5)),
    "permute": st.tuples(st.integers(0, 4).flatmap(lambda ndim: st.permutations(range(ndim)))),
    "flip": st.tuples(st.lists(dims, max_size=2)),
    **dict.fromkeys(["split", "chunk"], st.tuples(st.integers(1, 4), dims)),
    "narrow": st.tuples(dims, dims, st.integers(0, 3)),
}


@pytest.mark.parametrize("name", CALLS)
@given(s.shapes, st.data())
def test_any_shape_and_dims(name, shape, data):
    args = data.draw(CALLS[name])

    def call(lib, x):
        result = getattr(x, name)(*args)
        return result[0] if isinstance(result, tuple) else result

    check(call, s.values(shape))


@settings(max_examples=500)
@given(s.filled_shapes, st.data())
def test_indexing(shape, data):
    key = data.draw(s.keys(data.draw(st.just(shape) | s.filled_shapes)))  # at times a key for another shape

    def pick(lib, x):
        return x[s.key_for(lib, key)]

    theirs = outcome(torch, pick, [s.values(shape)])
    assume(isinstance(theirs, type) or theirs[0].size)  # PyTorch skips its bounds check when nothing is picked
    check(pick, s.values(shape))


@settings(max_examples=500)
@given(s.filled_shapes, st.data())
def test_assignment(shape, data):
    key = data.draw(s.keys(shape))
    positions = torch.arange(int(np.prod(shape))).reshape(shape)[s.key_for(torch, key)]
    fitting = st.sampled_from([(), (1, *positions.shape), tuple(positions.shape[1:])])
    value_shape = data.draw(fitting | s.filled_shapes) if len(positions.unique()) == positions.numel() else ()

    def assign(lib, x, value):
        x = x.clone()
        x[s.key_for(lib, key)] = value
        return x

    check(assign, s.values(shape), s.values(value_shape, 1))


def _without_grad(lib, x):
    with lib.no_grad():
        x.mul_(0.5)


@settings(max_examples=1000)
@given(s.programs((*s.INSTRUCTIONS, "detach", "data", "tanh", "no_grad write", "unbind")), st.booleans())
def test_programs_of_views_and_writes(program, with_leaf):
    def run(lib, first, second):
        instructions = s.INSTRUCTIONS | {
            "detach": lambda x, y, n: x.detach(),
            "data": lambda x, y, n: x.data,
            "tanh": lambda x, y, n: x.tanh(),
            "no_grad write": lambda x, y, n: _without_grad(lib, x),
            "unbind": lambda x, y, n: x[None].unbind()[0] + 1,
        }
        tensors = [lib.tensor(s.values((2, 3), 2)), first if with_leaf else first * 1, second * 1]
        for name, *arguments in program:
            s.step(tensors, instructions[name], *arguments)
            if lib is torch:  # until asked, it takes a view for a leaf if the base has only now come to need a gradient
                _ = [x.grad_fn for x in tensors]
        return s.weighted_total(tensors, lib.tensor)

    check(run, s.values((2, 3)), s.values((3, 2), 1))
