"""SciPy brings a second OpenBLAS. Its threads and NumPy's spin after each call, and take the cores from one another."""

import contextlib
import functools
from typing import Any

from ..core.blas import WORTH_THREADS

_NEVER_THREADED = 2**10  # elements


@functools.cache
def _pools() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(internal_api="openblas")


def threads_for(rows: int, columns: int) -> Any:
    """The context for a call of scipy.linalg, once imported, on such a matrix: only long calls get threads."""
    is_short = rows * columns >= _NEVER_THREADED and rows * rows * columns < 4 * WORTH_THREADS
    return _pools().limit(limits=1) if is_short else contextlib.nullcontext()
