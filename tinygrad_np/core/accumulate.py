"""Adding up gradients: a value that is used several times gets the sum of what each use sends back."""

from __future__ import annotations

import operator
from heapq import heappush
from typing import Any, NamedTuple

import numpy as np

from .arrays import Shape, add_into, astype, kept_shape, own_copy, sum_over
from .dispatch import Array, Kernel
from .dtypes import NumpyDtype
from .graph import Node, Target, identity
from .modes import run
from .op import Op
from .tensor import wrap


def _fill(x: Any, size: Shape) -> Any:
    out = np.empty_like(x, shape=size, order="C")
    out[...] = x
    return out


def spread(g: Array, shape: Shape, dims: Shape) -> Array:
    """A reduced value, repeated along the dims that were reduced."""
    return fill(g.reshape(kept_shape(shape, dims)), shape)


# Adding up is differentiable too, so it is made of ops.
sum_op = Op("sum", sum_over, x=spread)
fill = Op("expand", _fill, x=identity)  # broadcasts into fresh memory
convert = Op("to", astype, grad_fn="ToCopyBackward0", x=identity)
add_at = Op(
    "index_add", lambda x, values, *key: add_into(own_copy(x), values, *key), x=identity, values=lambda g, *key: g[key]
)


def unbroadcast(grad: Array, shape: Shape, dtype: NumpyDtype) -> Array:
    """Undoes the broadcasting and promotion of the forward pass: an element that was repeated gets the sum."""
    if grad.shape != shape:
        added = grad.ndim - len(shape)
        dims = tuple(at for at in range(grad.ndim) if at < added or shape[at - added] != grad.shape[at])
        grad = sum_op(grad, dims, len(dims) > added)
        grad = grad if grad.shape == shape else grad.reshape(shape)
    return grad if np.dtype(grad.dtype) == dtype else convert(grad, dtype)


class SliceGrad(NamedTuple):
    """A gradient that is zero outside `key`. It is added in place, so a slice costs only its own size."""

    values: Array
    key: tuple[Any, ...]


class Accumulator:
    """The sum so far for each node and leaf. It adds in place wherever nothing else can see the memory."""

    def __init__(self, run: Kernel, create_graph: bool) -> None:
        self.run, self.create_graph = run, create_graph
        self.sums: dict[Target, Array] = {}
        self.owned: set[Target] = set()  # those whose sum nothing else can see
        self.queue: list[tuple[int, Node]] = []  # a heap of the nodes that have a sum, newest first

    def add(self, target: Any, grad: Array, is_new: bool = False) -> None:
        """`is_new` says that a rule has just computed `grad`, which spares a leaf the copy that it needs otherwise."""
        like, so_far = target, self.sums.get(target)  # `like` has the shape and dtype that the sum must have
        if not isinstance(target, Node):
            like = target._array
        elif so_far is None:
            heappush(self.queue, (target.order, target))
            is_new = False  # most nodes get one gradient, which isn't worth keeping track of
        if type(grad) is SliceGrad:
            grad, is_new = self._with_slice(target, so_far, grad, like), True
        else:
            if grad.shape != like.shape or (grad.dtype is not like.dtype and grad.dtype != like.dtype):
                grad, is_new = self.run(unbroadcast, grad, like.shape, like.dtype), True
            if so_far is not None:
                grad, is_new = self.run(operator.iadd if target in self.owned else operator.add, so_far, grad), True
        self.sums[target] = grad
        if is_new and not self.create_graph and grad.base is None:
            self.owned.add(target)

    def _with_slice(self, target: Target, so_far: Array, part: SliceGrad, like: Any) -> Array:
        if self.create_graph:
            so_far = wrap(run(np.zeros, like.shape, like.dtype)) if so_far is None else so_far
            return add_at(so_far, part.values, *part.key)
        if so_far is None:
            so_far = self.run(np.zeros, like.shape, like.dtype)
        elif target not in self.owned or so_far.ndim == 0:
            so_far = self.run(own_copy, so_far)
        return self.run(add_into, so_far, part.values, *part.key)
