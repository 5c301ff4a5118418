"""Linear maps, dropout and embeddings."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Op, apply, run, wrap
from ...dtypes import NumpyDtype
from ...ops.arguments import Shape, cast, public, refuse, require_same_dtype
from ...ops.creation import arange
from ...ops.indexing import Region, check_indices, take
from ...ops.products import as_rows
from ...ops.reduction import total
from ...ops.sampling import draw
from ...ops.selection import keep
from ...random import Generator
from .activation import activate

__all__ = ["dropout", "embedding", "linear", "one_hot"]


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    out = as_rows(x) @ weight.T
    if bias is not None:
        out += bias
    return out if x.ndim == 2 else out.reshape(*x.shape[:-1], len(weight))


_linear = Op(
    "linear",
    _affine,
    grad_fn="AddmmBackward0",
    x=lambda g, weight, shape: g @ weight if g.ndim == 2 else (as_rows(g) @ weight).reshape(shape),
    weight=lambda g, x: as_rows(g).T @ as_rows(x),
    bias=lambda g: total(as_rows(g), (0,), False),
)
_unbiased, _batched = _linear.named("linear", "MmBackward0"), _linear.named("linear", "ViewBackward0")


@public
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    require_same_dtype("linear", input, weight, bias)
    x, w = input._array, weight._array
    if w.ndim == 2 and x.shape[-1:] == w.shape[1:] and (bias is None or bias._array.shape == w.shape[:1]):
        return apply(_batched if x.ndim != 2 else _unbiased if bias is None else _linear, input, weight, bias)
    product = input @ weight.t()  # unusual shapes, and the error for wrong ones
    return product if bias is None else product + bias


def _scaled_mask(words: Any, p: float, dtype: NumpyDtype) -> Any:
    levels = 2 ** (8 * words.itemsize)
    mask = (words >= min(round(p * levels), levels - 1)).astype(dtype)
    mask *= 1 / (1 - p) if p < 1 else 0
    return mask


def dropout_mask(shape: Shape, p: float, dtype: NumpyDtype) -> Tensor:
    """0 with probability `p`, and otherwise 1 / (1 - p)."""
    word = np.dtype(np.uint16 if 0.01 <= p <= 0.99 else np.uint32)  # the shorter, if it holds p to within 0.1%
    return wrap(run(_scaled_mask, draw(Generator.fast_words, None, shape, word), p, dtype))


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


apply_mask = Op("dropout", lambda x, mask: x * mask, grad_fn="MulBackward0", x=lambda g, mask: g * mask)


@public
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """While training, zeroes each element with probability `p`, and scales the others to keep the mean."""
    check_probability(p)
    if not training or p == 0:
        return input
    return activate(apply_mask, input, inplace, dropout_mask(input._array.shape, float(p), input._array.dtype))


def _embedding_slope(g: Array, index: Array, padding: int | None, frequency: Array) -> Region:
    if frequency is not None:
        g = g / frequency[..., None]
    return Region(g if padding is None else keep(g, (index != padding)[..., None]), (index,))


_embedding = Op("embedding", lambda weight, index, padding, frequency: take(weight, index), weight=_embedding_slope)


@public
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. The row at `padding_idx` gets no gradient."""
    refuse("embedding", sparse=sparse)
    if weight._array.ndim != 2:
        raise RuntimeError(f"embedding() expects a 2-D weight, got shape {list(weight.shape)}")
    check_indices(input, len(weight))
    if max_norm is not None:
        table, used = weight.detach(), input.reshape(-1)
        norms = table[used].norm(norm_type, 1, keepdim=True)
        table[used] = table[used] * (max_norm / (norms + 1e-7)).where(norms > max_norm, 1)
    frequency = None
    if scale_grad_by_freq:
        frequency = cast(wrap(run(lambda index: np.bincount(index.ravel())[index], input._array)), weight._array.dtype)
    return apply(_embedding, weight, input, padding_row(padding_idx, len(weight)), frequency)


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise AssertionError(f"padding_idx ({padding_idx}) must be within num_embeddings ({rows})")
    return None if padding_idx is None else padding_idx % rows


@public
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Adds a last dim that is 1 at each value's index and 0 elsewhere."""
    if tensor._array.dtype != np.int64:
        raise RuntimeError(f"one_hot() expects an int64 tensor, got {tensor.dtype}; use .long()")
    classes = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    check_indices(tensor, classes, RuntimeError, "class")
    return (tensor.unsqueeze(-1) == arange(classes)).long()
