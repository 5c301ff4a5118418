"""Linear maps, dropout and embeddings."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Op, apply, is_eager, run, wrap
from ...core.accumulate import SliceGrad, sum_op
from ...core.arrays import Shape
from ...core.blas import product
from ...core.dtypes import NumpyDtype
from ...ops.arguments import cast, public, refuse, require_floating, require_same_dtype, require_tensor
from ...ops.elementwise.selection import masked
from ...ops.inplace import update
from ...ops.matmul import as_rows
from ...ops.movement.indexing import check_indices, take
from ...random import Generator, default_generator

__all__ = ["dropout", "dropout1d", "dropout2d", "embedding", "linear", "one_hot"]


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    if x.ndim != 2:
        return _affine(as_rows(x), weight, bias).reshape(*x.shape[:-1], len(weight))
    # BLAS copies a transposed right operand first: with few rows, x is the smaller.
    is_few = is_eager(x) and weight.size >= 2**13 and 2 * len(x) <= min(len(weight), 96)
    out = product(weight, x.T).T.copy() if is_few else product(x, weight.T)
    if bias is not None:
        out += bias
    return out


def _affine_grad_input(g: Any, weight: Any) -> Any:
    return product(g, weight) if g.ndim == 2 else product(as_rows(g), weight).reshape(*g.shape[:-1], weight.shape[1])


_linear = Op(
    "linear",
    _affine,
    grad_fn="AddmmBackward0",
    x=_affine_grad_input,
    weight=lambda g, x: product(as_rows(g).T, as_rows(x)),
    bias=lambda g: sum_op(as_rows(g), (0,), False),
)
_unbiased, _batched = _linear.named("linear", "MmBackward0"), _linear.named("linear", "ViewBackward0")


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    require_same_dtype("linear", input, weight, bias)
    shape, sizes = input._array.shape, weight._array.shape
    if len(sizes) == 2 and shape and shape[-1] == sizes[1] and (bias is None or bias._array.shape == sizes[:1]):
        return apply(_batched if len(shape) != 2 else _unbiased if bias is None else _linear, input, weight, bias)
    out = input @ weight.t()  # unusual shapes, and the error for wrong ones
    return out if bias is None else out + bias


@functools.lru_cache(maxsize=64)
def _threshold_and_scale(p: float, dtype: NumpyDtype) -> tuple[Any, Any]:
    """The least random word that keeps an element, and the factor on those kept."""
    word = np.iinfo(np.uint16 if 0.01 <= p <= 0.99 else np.uint32)  # the shorter, if it holds p to within 0.1%
    threshold = np.array(min(round(p * 2**word.bits), word.max), word.dtype)
    scale = np.array(1 / (1 - p) if p < 1 else 0, dtype)
    threshold.flags.writeable = scale.flags.writeable = False
    return threshold, scale


def _scaled_mask(generator: Generator, shape: Shape, threshold: Any, scale: Any) -> Any:
    """0 for a dropped element, and `scale` for the others."""
    mask = (generator.fast_words(math.prod(shape), threshold.dtype) >= threshold).astype(scale.dtype)
    mask *= scale
    return mask.reshape(shape)


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


_dropout = Op("dropout", np.multiply, grad_fn="MulBackward0", x=lambda g, y: g * y)


def _drop(input: Tensor, leading: int | None, p: float, training: bool, inplace: bool) -> Tensor:
    """Makes a choice for each place in the `leading` dims, or with None for each element."""
    check_probability(p)
    if not training or p == 0:
        return require_tensor("dropout", input)
    array = (require_tensor if p == 1 else require_floating)("dropout", input)._array
    shape = array.shape if leading is None else array.shape[:leading] + (1,) * (array.ndim - leading)
    mask = wrap(run(_scaled_mask, default_generator, shape, *_threshold_and_scale(float(p), array.dtype)))
    return update(input, _dropout, mask) if inplace else apply(_dropout, input, mask)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """y = x * mask / (1 - p) while training, where each element of the mask is 0 with probability `p`, or else 1."""
    return _drop(input, None, p, training, inplace)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, L) or (C, L) signals."""
    if require_tensor("dropout1d", input).ndim not in (2, 3):
        raise RuntimeError(f"dropout1d() expects a 2D or 3D input, got shape {list(input.shape)}")
    return _drop(input, input.ndim - 1, p, training, inplace)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, H, W) images. As in PyTorch, the first dim is always the batch."""
    if require_tensor("dropout2d", input).ndim < 2:
        raise RuntimeError(f"dropout2d() expects a batch and channels, got shape {list(input.shape)}")
    return _drop(input, 2, p, training, inplace)


def _embedding_vjp(g: Array, index: Array, padding: int | None, frequency: Array) -> SliceGrad:
    if frequency is not None:
        g = g / frequency[..., None]
    return SliceGrad(g if padding is None else masked(g, (index != padding)[..., None]), (index,))


_embedding = Op("embedding", lambda weight, index, padding, frequency: take(weight, index), weight=_embedding_vjp)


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
    """y = weight[input]. The row at `padding_idx` gets no gradient."""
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


def _mark(index: Any, classes: int) -> Any:
    out = np.zeros((*index.shape, classes), np.int64)
    out.reshape(-1)[np.arange(index.size) * classes + index.reshape(-1)] = 1
    return out


_one_hot = Op("one_hot", _mark)


@public
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Adds a last dim that is 1 at each value's index and 0 elsewhere."""
    if tensor._array.dtype != np.int64:
        raise RuntimeError(f"one_hot() expects an int64 tensor, got {tensor.dtype}; use .long()")
    classes = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    check_indices(tensor, classes, RuntimeError, "class")
    return apply(_one_hot, tensor, classes)
