"""`einsum`: any sum of products, as a chain of matrix products."""

from __future__ import annotations

import functools
import math
import re
import string
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import wrap
from .arguments import listed, promote, public
from .products import matmul
from .shape import same_dtype

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["einsum"]


@functools.lru_cache(maxsize=256)
def _parse(equation: str, *ndims: int) -> tuple[list[str], str]:
    """One label for each dim of each operand, and of the result. The dims under `...` get digits."""
    equation = equation.replace(" ", "")
    term = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    if not re.fullmatch(rf"{term}(,{term})*(->{term})?", equation) or len(terms) != len(ndims):
        raise RuntimeError(f"einsum(): {equation!r} is not an equation for {len(ndims)} operands")
    hidden = [ndim - len(each.replace("...", "")) for each, ndim in zip(terms, ndims)]
    batch = string.digits[: max(hidden)]
    labels = [each.replace("...", batch[len(batch) - max(extra, 0) :]) for each, extra in zip(terms, hidden)]
    for each, found, ndim in zip(terms, labels, ndims):
        if len(found) != ndim:
            raise RuntimeError(f"einsum(): the subscripts {each!r} don't fit an operand with {ndim} dims")
    if not arrow:
        result = "..." + "".join(
            sorted(label for label, uses in Counter(left).items() if uses == 1 and label.isalpha())
        )
    result = result.replace("...", batch)
    if len(set(result)) < len(result) or not set(result) <= set("".join(labels)):
        raise RuntimeError(f"einsum(): each output subscript in {equation!r} must appear once, and in some input")
    return labels, result


def _simplified(x: Tensor, labels: str, needed: str) -> tuple[Tensor, str]:
    """Takes the diagonal where a label repeats, and sums over the labels that aren't `needed`."""
    unique = "".join(dict.fromkeys(labels))
    if unique != labels:
        sizes = dict(zip(labels, x.shape))
        if tuple(sizes[label] for label in labels) != x.shape:
            raise RuntimeError(f"einsum(): the subscripts {labels!r} repeat over unequal sizes {list(x.shape)}")
        grid = dict(zip(unique, np.indices([sizes[label] for label in unique], sparse=True)))
        x = x[tuple(wrap(grid[label]) for label in labels)]
    unneeded = [at for at, label in enumerate(unique) if label not in needed]
    return x.sum(unneeded) if unneeded else x, "".join(label for label in unique if label in needed)


def _ordered(x: Tensor, labels: str, order: list[str]) -> Tensor:
    return x if [*labels] == order else x.permute([*map(labels.index, order)])


def _unstretched(x: Tensor, labels: str, other: Tensor, other_labels: str) -> tuple[Tensor, str]:
    """Drops the dims of size 1 that broadcast against the other operand."""
    if 1 not in x._array.shape:
        return x, labels
    sizes = dict(zip(other_labels, other.shape))
    dims = [at for at, label in enumerate(labels) if x.shape[at] == 1 != sizes.get(label, 1)]
    return x.squeeze(dims) if dims else x, "".join(label for at, label in enumerate(labels) if at not in dims)


def _contract(x: Tensor, x_labels: str, y: Tensor, y_labels: str, needed: str) -> tuple[Tensor, str]:
    """Multiplies two operands and sums over the labels that aren't `needed`, as one batched matrix product."""
    (x, x_labels), (y, y_labels) = _unstretched(x, x_labels, y, y_labels), _unstretched(y, y_labels, x, x_labels)
    (x, x_labels), (y, y_labels) = (
        _simplified(x, x_labels, needed + y_labels),
        _simplified(y, y_labels, needed + x_labels),
    )
    x, y = promote(x, y)
    sizes = dict(zip(x_labels, x.shape))
    for label, size in zip(y_labels, y.shape):
        if sizes.setdefault(label, size) != size:
            raise RuntimeError(f"einsum(): the subscript {label} has size {sizes[label]} and also size {size}")
    batch, inner = (
        [each for each in x_labels if each in y_labels and (each in needed) == kept] for kept in (True, False)
    )
    rows, columns = (
        [each for each in x_labels if each not in y_labels],
        [each for each in y_labels if each not in x_labels],
    )

    def grouped(tensor: Tensor, labels: str, *groups: list[str]) -> Tensor:
        return _ordered(tensor, labels, sum(groups, [])).reshape(
            [math.prod(map(sizes.__getitem__, each)) for each in groups]
        )

    product = matmul(grouped(x, x_labels, batch, rows, inner), grouped(y, y_labels, batch, inner, columns))
    labels = "".join(batch + rows + columns)
    return product.reshape([sizes[label] for label in labels]), labels


@public
def einsum(equation: Any, *operands: Any) -> Tensor:
    """Sums products of elements as Einstein's notation says, such as "ij,jk->ik"."""
    if not isinstance(equation, str):
        raise NotImplementedError("einsum() takes its subscripts as a string, not as lists")
    tensors = same_dtype("einsum", listed(operands))
    terms, result = _parse(equation, *[x._array.ndim for x in tensors])
    x, labels = tensors[0], terms[0]
    for at in range(1, len(tensors)):
        x, labels = _contract(x, labels, tensors[at], terms[at], result + "".join(terms[at + 1 :]))
    x, labels = _simplified(x, labels, result)
    return _ordered(x, labels, [*result]).contiguous() if len(tensors) > 1 else x.permute([*map(labels.index, result)])
