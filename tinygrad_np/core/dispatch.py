"""A kernel, which is an op's forward or one of its rules, is written once and runs on three kinds of array.

    ndarrays      in the eager path
    Tensors       in a rule under `create_graph`, which makes the gradient differentiable
    stand-ins     while the compiler traces it, or `vmap` batches it. They pass for ndarrays, even with `isinstance`.

Operators, ufuncs and calls of other Ops work on all three. Two things need care:

- A shortcut that only NumPy gains from goes under `if is_eager(x)`, beside the plain form that the others take.
- An array that the kernel will write to is made with `like=x`, as in `np.zeros(shape, dtype, like=x)`. NumPy then
  leaves the making to `x`, so that a stand-in begets a stand-in.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy import ndarray

Array: TypeAlias = Any  # any of the three
Kernel = Callable[..., Any]
HELD_TYPES: set[type] = {ndarray}  # what a tensor can hold: also the batches of `vmap`, once that is imported


class Frozen:
    """The base of objects that kernels take beside arrays and plain values. They never change."""


def is_eager(x: Array) -> bool:
    """True for a real ndarray, and False for a Tensor, a stand-in or a number."""
    return type(x) is ndarray


def in_numpy(x: Array) -> bool:
    """Whether NumPy's loops will do the work: for an ndarray, or a batch of them."""
    return type(x) in HELD_TYPES
