"""Matrix products that keep their speed on a busy machine.

OpenBLAS's threads wait for each other by spinning. If another program has a core, each product then takes a whole time
slice of some milliseconds, and a step 25 times as long. So only products that take about that long anyway use threads.
"""

from __future__ import annotations

import functools
import threading
from typing import Any

import numpy as np

from .dispatch import Array, is_eager

WORTH_THREADS = 2**27  # multiplications
_NEVER_THREADED = 2**18


class Tally(threading.local):
    """Of all but tiny products. The compiler estimates a kernel's time from it."""

    multiplications = threaded = 0


tally = Tally()


@functools.cache
def _pools() -> list[Any]:
    import threadpoolctl

    return list(threadpoolctl.ThreadpoolController().select(internal_api="openblas").lib_controllers)


def product(x: Array, y: Array, out: Array = None) -> Array:
    """x @ y, for matrices or batches of them."""
    if not (is_eager(x) and is_eager(y)):
        return x @ y if out is None else np.matmul(x, y, out=out)
    if x.size * y.shape[-1] <= _NEVER_THREADED and x.ndim == y.ndim == 2 and out is None:
        return x.dot(y)  # which is quicker to call than @
    each = x.shape[-2] * x.shape[-1] * y.shape[-1]
    tally.multiplications += max(x.size * y.shape[-1], y.size * x.shape[-2])
    tally.threaded += each >= WORTH_THREADS
    is_short = _NEVER_THREADED < each < WORTH_THREADS
    held = [(pool, count) for pool in _pools() if (count := pool.get_num_threads()) > 1] if is_short else []
    try:
        for pool, _ in held:
            pool.set_num_threads(1)
        return np.matmul(x, y, out=out)
    finally:
        for pool, count in held:
            pool.set_num_threads(count)
