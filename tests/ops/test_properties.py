"""Seeded random cases, against NumPy and numerical gradients."""

import functools
import operator

import numpy as np
import pytest
import strategies as s
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_np as tg
from tinygrad_np.autograd import grad, numerical_gradient


def check(ours, reference, *arrays):
    """`ours` on tensors has the value of `reference` on arrays, and its numerical gradient."""
    leaves = [tg.tensor(array, requires_grad=True) for array in arrays]
    out, expected = ours(*leaves), reference(*arrays)
    assert_allclose(out.numpy(force=True), np.asarray(expected), rtol=1e-12, strict=True)
    weights = s.values(out.shape, 9)
    for create_graph in (False, True):
        found = grad(out, leaves, tg.tensor(weights), True, create_graph, materialize_grads=True)
        for array, analytic in zip(arrays, found):
            numerical = numerical_gradient(lambda _: (reference(*arrays) * weights).sum(), array)
            assert_allclose(analytic.numpy(force=True), numerical, rtol=1e-5, atol=1e-6, strict=True)


@given(s.broadcast_pairs, st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]))
def test_broadcasting(shapes, function):
    check(function, function, *map(s.values, shapes.input_shapes, (0, 1)))


@given(s.matmul_pairs)
def test_matmul(shapes):
    check(operator.matmul, operator.matmul, *map(s.values, shapes.input_shapes, (0, 1)))


@given(s.shapes, s.shapes)
def test_shapes_that_do_not_broadcast_are_refused(left, right):
    assume(any(a != b and 1 not in (a, b) for a, b in zip(left[::-1], right[::-1])))
    with pytest.raises(RuntimeError):
        tg.ones(left) * tg.ones(right)


@given(s.filled_shapes, st.sampled_from(["sum", "mean", "amax", "amin"]), st.booleans(), st.data())
def test_reductions(shape, name, keepdim, data):
    dims = st.lists(st.integers(-len(shape), len(shape) - 1), min_size=1, unique_by=lambda dim: dim % len(shape))
    dims = tuple(data.draw(dims))
    ours, reference = getattr(tg, name), getattr(np, name)
    check(lambda x: ours(x, dims, keepdim), lambda x: reference(x, dims, keepdims=keepdim), s.values(shape))


@given(s.shapes, st.data())
def test_permute_then_reshape(shape, data):
    order, new = data.draw(st.permutations(range(len(shape)))), data.draw(st.permutations(shape))
    check(lambda x: x.permute(order).reshape(new), lambda x: x.transpose(order).reshape(new), s.values(shape))


@given(st.sampled_from(s.DTYPES), st.sampled_from(s.DTYPES), st.booleans())
def test_promotion_goes_by_kind_and_then_by_size(left, right, zero_dim):
    def kind(name):
        return (name != "bool") + ("float" in name)

    x, y = tg.ones(2, dtype=getattr(tg, left)), tg.ones(() if zero_dim else 2, dtype=getattr(tg, right))
    if kind(left) != kind(right):
        expected = max(left, right, key=kind)
    else:
        expected = left if zero_dim else np.promote_types(left, right).name
    assert (x * y).dtype == (y + x).dtype == getattr(tg, expected)
    assert (x / y).dtype == getattr(tg, expected if "float" in expected else "float32")
    assert (x * 0.5).dtype == (x * np.float64(0.5)).dtype == getattr(tg, left if "float" in left else "float32")


def picked_positions(shape, key):
    """Where x[key] comes from. NumPy agrees with PyTorch once the integers are applied in a step of their own."""
    first, second = [], []
    for part in key:
        if isinstance(part, list | np.ndarray):
            first += [slice(None)] * (part.ndim if np.asarray(part).dtype == bool else 1)
            second.append(part)
        else:
            first.append(part)
            second += [] if isinstance(part, int) else [... if part is ... else slice(None)]
    positions = np.asarray(np.arange(np.prod(shape)).reshape(shape)[tuple(first)])
    if any(part is ... for part in second):  # one that stands for no dims doesn't separate index arrays
        at = next(at for at, part in enumerate(second) if part is ...)
        second[at : at + 1] = [slice(None)] * (len(shape) - sum(part is not None and part is not ... for part in first))
    return positions[tuple(second)]


@settings(max_examples=200)
@given(s.filled_shapes, st.data())
def test_indexing(shape, data):
    key = data.draw(s.keys(shape))
    positions = picked_positions(shape, key)
    check(lambda x: x[s.key_for(tg, key)], lambda x: x.reshape(-1)[positions], s.values(shape))


@given(s.filled_shapes, st.data())
def test_basic_indexing_gives_a_view(shape, data):
    key, array = data.draw(s.keys(shape, advanced=False)), s.values(shape)
    tensor = tg.tensor(array)
    tensor[key].neg().zero_()
    tensor[key].mul_(2)
    array[key] *= 2
    assert_array_equal(tensor.numpy(), array)


@settings(max_examples=200)
@given(s.filled_shapes, st.booleans(), st.data())
def test_assignment(shape, through_view, data):
    key = data.draw(s.keys(shape))
    positions = picked_positions(shape, key)
    assume(len(np.unique(positions)) == positions.size)  # which of two writes to one place wins is undefined

    def ours(x, value):
        x = x.clone()
        (x[...] if through_view else x)[s.key_for(tg, key)] = value
        return x

    def reference(x, value):
        x = x.copy()
        x.reshape(-1)[positions] = value
        return x

    check(ours, reference, s.values(shape), s.values(positions.shape[data.draw(st.integers(0, positions.ndim)) :], 1))


def run_program(program, convert, first, second):
    tensors = [convert(s.values((2, 3), 2)), first * 1, second * 1]
    for name, *arguments in program:
        s.step(tensors, s.INSTRUCTIONS[name], *arguments)
    return s.weighted_total(tensors, convert)


@settings(max_examples=300)
@given(s.programs([name for name in s.INSTRUCTIONS if name != "product"]))  # a product saves what a write may change
def test_programs_of_views_and_writes(program):
    ours, reference = (functools.partial(run_program, program, convert) for convert in (tg.tensor, np.array))
    check(ours, reference, s.values((2, 3)), s.values((3, 2), 1))
