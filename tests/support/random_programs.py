"""Seeded random programs on matrices."""

import random

import tinygrad_np as tg

WRITES = 4  # the first kinds of step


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
    return [] if kind < WRITES else [result]


def random_program(seed):
    """A function of two matrices that mixes arithmetic, products, reductions, views and writes through them."""

    def function(a, b, writes=True):
        pool = [a.clone(), b.clone()]
        for kind, first, second, cut in choices:
            if writes or kind >= WRITES:
                pool += random_step(kind, pool[first % len(pool)], pool[second % len(pool)], cut)
        return pool

    rng = random.Random(seed)
    choices = [(rng.randrange(17), rng.randrange(99), rng.randrange(99), rng.randrange(99)) for _ in range(14)]
    return function, [(rng.choice([1, 3, 16, 17, 40]), rng.choice([1, 2, 8, 33, 64])) for _ in range(2)]
