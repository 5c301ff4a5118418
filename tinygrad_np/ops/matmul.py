"""Matrix products, and `einsum`: any sum of products, as a chain of them."""

from __future__ import annotations

import functools
import itertools
import math
import re
import string
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import Array, Op, TensorBase, apply, is_tensor, wrap
from ..core.arrays import Shape, as_contiguous
from ..core.blas import product
from .arguments import axis, listed, operand, promote, public, require_same_dtype
from .elementwise.arithmetic import add_op
from .movement.shape import same_dtype

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["addmm", "baddbmm", "bmm", "dot", "einsum", "matmul", "mm", "mv", "outer", "tensordot"]

_mm = Op(
    "mm", lambda x, y: as_contiguous(product(x, y)), x=lambda g, y: product(g, y.mT), y=lambda g, x: product(x.mT, g)
)
# For `x @ weight.T`: the gradient comes out laid as the weight is, and needs no transposing copy.
_mm_by_columns = Op("mm", _mm.forward, x=_mm.rules["x"], y=lambda g, x: product(g.mT, x).mT)
_bmm = _mm.named("bmm")
_dot = Op("dot", np.matmul, x=lambda g, y: g * y, y=lambda g, x: g * x)
_mv = Op(
    "mv", lambda x, y: as_contiguous(x @ y), x=lambda g, y: g[..., None] * y, y=lambda g, x: g.reshape(-1) @ as_rows(x)
)


def as_rows(x: Array) -> Array:
    """`x` as a matrix, with all dims but the last merged."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@public
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for batches."""
    try:
        if not (
            isinstance(input, TensorBase) and isinstance(other, TensorBase) and input._array.dtype is other._array.dtype
        ):
            input, other = operand(input), operand(other)
            require_same_dtype("matmul", input, other)
    except NotImplementedError:  # a sparse tensor has no array; finding it so costs dense ones nothing
        return _sparse_product(input, other)  # type: ignore[no-any-return]
    left, right = input._array.shape, other._array.shape
    if not (left and right) or left[-1] != right[-2 if right[1:] else 0]:
        shapes = " and ".join("x".join(map(str, shape)) or "0-d" for shape in (left, right))
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({shapes})")
    if len(right) == 1:
        return apply(_dot if len(left) == 1 else _mv, input, other)
    if len(left) == 1:
        return matmul(input.unsqueeze(0), other).squeeze(-2)
    if len(right) > 2:
        return apply(_bmm, input, other)
    down, across = other._array.strides
    out = apply(_mm_by_columns if down < across else _mm, input if len(left) == 2 else as_rows(input), other)
    return out if len(left) == 2 else out.reshape(*left[:-1], right[-1])  # faster than a batch of products


def _sparse_product(input: Any, other: Any) -> Any:
    return input._multiply(other, True) if input.is_sparse else other._multiply(input, False)


def _require_ndim(name: str, ndim: int, input: Tensor, other: Tensor) -> None:
    try:
        fits = input._array.ndim == other._array.ndim == ndim
    except NotImplementedError:  # one is sparse
        fits = input.ndim == other.ndim == ndim
    if not fits:
        raise RuntimeError(f"{name}() expects {ndim}-D tensors, got shapes {list(input.shape)} and {list(other.shape)}")


@public
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _require_ndim("mm", 2, input, mat2)
    return matmul(input, mat2)


@public
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    _require_ndim("bmm", 3, input, mat2)
    if len(input) != len(mat2):
        raise RuntimeError(f"bmm() expects equal batch sizes, got shapes {list(input.shape)} and {list(mat2.shape)}")
    return matmul(input, mat2)


@public
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    if (input._array.ndim, vec._array.ndim) != (2, 1):
        raise RuntimeError(f"mv() expects a matrix and a vector, got shapes {list(input.shape)} and {list(vec.shape)}")
    return matmul(input, vec)


def _add_to_product(name: str, input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    require_same_dtype(name, input, product)
    fits = input._array.shape in (product._array.shape, product._array.shape[-1:])
    if not product.is_floating_point():
        beta, alpha = int(beta), int(alpha)
    if beta != 1:
        input = input * beta if beta else input.nan_to_num() * 0
    return apply(
        add_op.named(name), product if alpha == 1 else product * alpha, input if fits else input.expand(product.shape)
    )


@public
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2). A `beta` of 0 ignores NaN in `input` too."""
    return _add_to_product("addmm", input, mm(mat1, mat2), beta, alpha)


@public
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`addmm` for batches of matrices."""
    return _add_to_product("baddbmm", input, bmm(batch1, batch2), beta, alpha)


@public
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors."""
    _require_ndim("dot", 1, input, tensor)
    return matmul(input, tensor)


@public
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of all products of an element of each vector."""
    _require_ndim("outer", 1, input, vec2)
    return input.unsqueeze(1) * vec2


@public
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sums products over the last `dims` dims of `a` and the first of `b`, or over the dims that two lists pair."""
    require_same_dtype("tensordot", a, b)
    if is_tensor(dims):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int | np.integer):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot() can't sum over {dims} dims of shapes {list(a.shape)} and {list(b.shape)}")
        dims = range(-dims, 0), range(dims)
    left, right = ([axis(dim, x.ndim) for dim in chosen] for x, chosen in zip((a, b), dims, strict=True))
    if not len(left) == len(right) == len(set(left)) == len(set(right)) or any(
        a.shape[i] != b.shape[j] and 1 not in (a.shape[i], b.shape[j]) for i, j in zip(left, right)
    ):
        raise RuntimeError(f"tensordot() can't pair dims {left} of {list(a.shape)} with {right} of {list(b.shape)}")
    first, paired = string.ascii_lowercase[: a.ndim], dict(zip(right, left))
    second = "".join(first[paired[at]] if at in paired else string.ascii_uppercase[at] for at in range(b.ndim))
    result = "".join(label for label in first + second if (label in first) != (label in second))
    return einsum(f"{first},{second}->{result}", a, b).to(a.dtype)  # a sum widens integers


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
        result = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    result = result.replace("...", batch)
    if len(set(result)) < len(result) or not set(result) <= set("".join(labels)):
        raise RuntimeError(f"einsum(): each output subscript in {equation!r} must appear once, and in some input")
    return labels, result


def _contraction_order(terms: list[str], result: str, shapes: tuple[Shape, ...]) -> list[Any]:
    """Which two operands to multiply next, for little work in all. Their product goes to the end of the list."""
    sizes: dict[str, int] = {}
    for label, size in zip("".join(terms), itertools.chain(*shapes)):
        if sizes.setdefault(label, size) == 1:  # it broadcasts
            sizes[label] = size
        elif size not in (1, sizes[label]):
            raise RuntimeError(f"einsum(): the subscript {label} has size {sizes[label]} and also size {size}")
    if len(shapes) < 3 or len(sizes) > len(string.ascii_letters):
        return [(0, 1)] * (len(shapes) - 1)
    letters = str.maketrans(dict(zip(sizes, string.ascii_letters)))  # NumPy takes no digits
    blanks = [np.broadcast_to(0, [sizes[label] for label in term]) for term in terms]
    unlimited = ("greedy", sys.maxsize)  # under a memory limit, NumPy would take the operands that are left all at once
    path = np.einsum_path(f"{','.join(terms)}->{result}".translate(letters), *blanks, optimize=unlimited)[0][1:]
    # It does so too where nothing is summed, and any order will do.
    return [pair for step in path for pair in ([sorted(step)] if len(step) == 2 else [(0, 1)] * (len(step) - 1))]


@functools.lru_cache(maxsize=256)
def _plan(equation: str, *shapes: Shape) -> tuple[list[str], str, list[Any]]:
    terms, result = _parse(equation, *map(len, shapes))
    return terms, result, _contraction_order(terms, result, shapes)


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


def _squeezed(x: Tensor, labels: str, other: Tensor, other_labels: str) -> tuple[Tensor, str]:
    """Drops the dims of size 1 that broadcast against the other operand."""
    if 1 not in x._array.shape:
        return x, labels
    sizes = dict(zip(other_labels, other.shape))
    dims = [at for at, label in enumerate(labels) if x.shape[at] == 1 != sizes.get(label, 1)]
    return x.squeeze(dims) if dims else x, "".join(label for at, label in enumerate(labels) if at not in dims)


def _contract(x: Tensor, x_labels: str, y: Tensor, y_labels: str, needed: str) -> tuple[Tensor, str]:
    """Multiplies two operands and sums over the labels that aren't `needed`, as one batched matrix product."""
    (x, x_labels), (y, y_labels) = _squeezed(x, x_labels, y, y_labels), _squeezed(y, y_labels, x, x_labels)
    x, x_labels = _simplified(x, x_labels, needed + y_labels)
    y, y_labels = _simplified(y, y_labels, needed + x_labels)
    x, y = promote(x, y)
    sizes = dict(zip(x_labels + y_labels, x._array.shape + y._array.shape))
    batch = [each for each in x_labels if each in y_labels and each in needed]
    inner = [each for each in x_labels if each in y_labels and each not in needed]
    rows = [each for each in x_labels if each not in y_labels]
    columns = [each for each in y_labels if each not in x_labels]

    def grouped(tensor: Tensor, labels: str, *groups: list[str]) -> Tensor:
        shape = [math.prod(map(sizes.__getitem__, each)) for each in groups]
        return _ordered(tensor, labels, sum(groups, [])).reshape(shape)

    product = matmul(grouped(x, x_labels, batch, rows, inner), grouped(y, y_labels, batch, inner, columns))
    labels = "".join(batch + rows + columns)
    return product.reshape([sizes[label] for label in labels]), labels


@public
def einsum(equation: Any, *operands: Any) -> Tensor:
    """Sums products of elements as Einstein's notation says, such as "ij,jk->ik"."""
    if not isinstance(equation, str):
        raise NotImplementedError("einsum() takes its subscripts as a string, not as lists")
    tensors = same_dtype("einsum", listed(operands))
    terms, result, order = _plan(equation, *[x._array.shape for x in tensors])
    pending = list(zip(tensors, terms))
    for i, j in order:
        second, first = pending.pop(j), pending.pop(i)
        pending.append(_contract(*first, *second, result + "".join([labels for _, labels in pending])))
    x, labels = _simplified(*pending[0], result)
    return _ordered(x, labels, [*result]).contiguous() if len(tensors) > 1 else x.permute([*map(labels.index, result)])
