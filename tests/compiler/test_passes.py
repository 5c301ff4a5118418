"""Simplifying, fusing and splitting change no result."""

import random

import numpy as np
import pytest
from compiled_kernels import assert_close, assert_replays_eagerly

import tinygrad_np as tg
from tinygrad_np.core import Op

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.extras


def random_step(kind, x, y, cut):
    """Writes to a part of x, or makes a new matrix. Returns the new ones."""
    rows, columns = min(len(x), len(y)), min(x.shape[1], y.shape[1])
    x_part, y_part = x[:rows, :columns], y[-rows:, -columns:]
    result = [
        lambda: x_part.add_(y_part.tanh()),
        lambda: x_part.copy_(y_part),
        lambda: x_part.sub_(y_part[:1].clone()),
        lambda: x_part[::2].copy_(y_part[::2]),
        lambda: x_part * y_part,
        lambda: x_part.where(x_part > y_part + 0.01, y_part[:1]),
        lambda: x[:, :columns] @ y[:, :columns].T / columns,
        lambda: x[:rows].T @ y[:rows] / rows,
        lambda: x - x.mean(cut % 2, keepdim=True),
        lambda: x.amax(cut % 2, keepdim=True),
        lambda: x.softmax(cut % 2),
        lambda: x.T,
        lambda: x[cut % len(x) :, :: 1 + cut % 3],
        lambda: x.reshape(-1, len(x)),
        lambda: tg.cat([x_part, y_part], cut % 2).flip(0),
        lambda: x[tg.arange(cut % 5 + 1) % len(x) - 1].sigmoid(),
        lambda: (x.double() * 3).to(x.dtype).clamp(-1, 1) + (x > 0.013).sum(),
    ][kind]()
    return [] if kind < 4 else [result]


def random_program(seed):
    """A function of two matrices that mixes arithmetic, products, reductions, views and writes through them."""

    def function(a, b):
        pool = [a.clone(), b.clone()]
        for kind, first, second, cut in choices:
            pool += random_step(kind, pool[first % len(pool)], pool[second % len(pool)], cut)
        return pool

    rng = random.Random(seed)
    choices = [(rng.randrange(17), rng.randrange(99), rng.randrange(99), rng.randrange(99)) for _ in range(14)]
    return function, [(rng.choice([1, 3, 16, 17, 40]), rng.choice([1, 2, 8, 33, 64])) for _ in range(2)]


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
