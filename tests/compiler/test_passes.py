"""Simplifying, fusing and splitting change no result."""

import numpy as np
import pytest
from compiled_kernels import assert_close, assert_replays_eagerly
from random_programs import random_program

import tinygrad_np as tg
from tinygrad_np.core import Op

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


@pytest.mark.parametrize("seed", range(25))
def test_random_program_gives_the_eager_result(seed, target):
    function, shapes = random_program(seed)
    tg.manual_seed(seed)
    compiled = tg.compile(function, fullgraph=True)
    for _ in range(5):
        inputs = [tg.randn(shape, dtype=tg.float64 if seed % 4 == 0 else tg.float32) for shape in shapes]
        assert_close([each.numpy() for each in compiled(*inputs)], [each.numpy() for each in function(*inputs)], 1e-4)
    assert compiled.explain().replays == 2


@pytest.mark.parametrize(
    ("count", "height", "width", "columns"), [(3, 5, 7, 19), (9, 1, 33, 70), (5, 3, 2051, 5), (7, 170, 20, 130)]
)
def test_products_read_concatenated_operands_in_place(count, height, width, columns, target):
    def kernel(left, right, *parts):
        tall, wide = np.concatenate(parts), np.concatenate([part.T for part in parts], 1)
        return np.concatenate([(a @ b).ravel() for a, b in ((tall, right), (left, tall), (wide, left.T), (wide, tall))])

    tg.manual_seed(0)
    shapes = (columns, count * height), (width, columns), (count * (height + 1), width)
    names = assert_replays_eagerly(
        lambda left, right, x: [Op("products", kernel)(left, right, *x.view(count, -1, width)[:, 1:])],
        *map(tg.randn, shapes),
    )
    assert f"native {[height, width]}: copy" not in "".join(names)


def test_a_product_reads_what_was_concatenated_and_not_what_came_later():
    def function(x, w):
        parts = [x * 2, x * 3]
        first, second = tg.cat(parts), tg.cat(parts)
        second[0] = 1
        changed = second @ w
        parts[0].add_(1)
        return changed, first @ w, parts[0]

    assert_replays_eagerly(function, tg.randn(6, 9), tg.randn(9, 5))


@pytest.mark.parametrize("seed", range(25, 45))
def test_random_program_on_several_threads(seed, tiny_parts):
    test_random_program_gives_the_eager_result(seed, None)
