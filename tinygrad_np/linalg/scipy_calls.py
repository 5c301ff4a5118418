"""What a kernel needs in order to call scipy.linalg."""

import contextlib
import functools
from typing import Any

import numpy as np

from ..core import is_eager
from ..core.blas import WORTH_THREADS
from ..core.dispatch import Kernel

_NEVER_THREADED = 2**10  # elements


def numpy_function(kernel: Kernel) -> Kernel:
    """SciPy can't take stand-ins, so they get the whole call, as they would one of NumPy's functions."""

    @functools.wraps(kernel)
    def call(*args: Any) -> Any:
        for each in args:
            if isinstance(each, np.ndarray) and not is_eager(each):
                return each.__array_function__(call, (type(each),), args, {})
        return kernel(*args)

    return call


@functools.cache
def _pools() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(internal_api="openblas")


def threads_for(rows: int, columns: int) -> Any:
    """The context for a call of scipy.linalg, once imported, on such a matrix: only long calls get threads.

    SciPy brings a second OpenBLAS. Its threads and NumPy's spin after each call, and take the cores from one another.
    """
    is_short = rows * columns >= _NEVER_THREADED and rows * rows * columns < 4 * WORTH_THREADS
    return _pools().limit(limits=1) if is_short else contextlib.nullcontext()
