"""Scaled dot-product attention: scores = scale * Q Kᵀ + mask, weights = softmax(scores), and out = weights V."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._tensor import Tensor
from ...core import Array, Op, apply, is_tensor, run, wrap
from ...core.accumulate import sum_op
from ...core.arrays import CACHE_ELEMENTS, as_contiguous, chunks_of
from ...core.blas import product
from ...core.dtypes import NumpyDtype, float32
from ...ops.arguments import cast, require_floating, require_same_dtype, require_tensor
from ...ops.elementwise.arithmetic import times_into
from ...ops.matmul import as_rows
from ...ops.movement.shape import cat
from ...ops.reduce.normalizers import softmax_vjp
from ...ops.reduce.reduction import amax_op
from .layers import dropout

__all__ = ["scaled_dot_product_attention"]

_KEPT_SCORES = 2**20  # with more scores than this, backward finds them again, a chunk of queries at a time
_LEAST_QUERIES = 64  # in a chunk, for its matrix products to be efficient


def _causal_mask(queries: int, keys: int, dtype: NumpyDtype) -> Any:
    return np.where(np.arange(keys) > np.arange(queries)[:, None], dtype.type(-np.inf), dtype.type(0))


def _attention_weights(query: Any, key: Any, mask: Any, scale: float) -> Any:
    """softmax(query @ key.T * scale + mask), but 0 for a query that may look nowhere.

    An integer `mask` is the position of the first query, and stands for the causal mask.
    """
    scores = as_contiguous(product(query * scale, key.mT))
    if type(mask) is int:
        recent = scores[..., mask:] if mask else scores
        recent += _causal_mask(recent.shape[-2], recent.shape[-1], scores.dtype)
    elif mask is not None:
        scores += mask
    rows = as_rows(scores)
    if scores.size:
        rows -= np.maximum(amax_op(rows, (1,), True), np.finfo(scores.dtype).min)
    np.exp(rows, out=rows)
    rows *= 1 / np.maximum(sum_op(rows, (1,), True), 1)  # the largest term is 1, unless all are 0
    return scores


def _weights_vjp(g: Array, out: Array, query: Array, key: Array, scale: float) -> tuple[Array, ...]:
    grad_scores = softmax_vjp(g, out, (g.ndim - 1,))
    grad_query, grad_key = product(grad_scores, key), product(grad_scores.mT, query)
    return times_into(grad_query, scale), times_into(grad_key, scale), grad_scores


_weights = Op("attention_weights", _attention_weights, grad_fn="SoftmaxBackward0", joint=_weights_vjp)


def _attention_vjp(g: Array, query: Array, key: Array, mask: Array, scale: float, value: Array) -> tuple[Array, ...]:
    weights = _weights(query, key, mask, scale)
    return *_weights_vjp(product(g, value.mT), weights, query, key, scale), None, product(weights.mT, g)


_GRAD_FN = "ScaledDotProductFlashAttentionForCpuBackward0"
_recomputed_attention = Op(
    "attention",
    lambda query, key, mask, scale, value: as_contiguous(product(_attention_weights(query, key, mask, scale), value)),
    grad_fn=_GRAD_FN,
    joint=_attention_vjp,
)
_weighted_values = Op(
    "attention",
    lambda weights, value: as_contiguous(product(weights, value)),
    grad_fn=_GRAD_FN,
    weights=lambda g, value: product(g, value.mT),
    value=lambda g, weights: product(weights.mT, g),
)


def causal_mask(queries: int, keys: int, dtype: NumpyDtype) -> Tensor:
    """-inf where a key comes after a query, and 0 elsewhere."""
    return wrap(run(_causal_mask, queries, keys, dtype))


def additive_mask(hidden: Tensor, like: Tensor) -> Tensor:
    """A mask to add to the scores: -inf where a boolean one is True."""
    if require_tensor("an attention mask", hidden)._array.dtype == bool:
        return require_tensor("attention", like).new_zeros(hidden.shape).masked_fill(hidden, -math.inf)
    return cast(require_floating("an attention mask", hidden), like._array.dtype)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Any, scale: float, dropout_p: float) -> Tensor:
    """Goes by chunks of queries where that saves memory, or skips keys that a causal chunk can't see.

    `mask` is as in `_attention_weights`.
    """
    *batch, queries, _ = query._array.shape
    keys, is_causal = key._array.shape[-2], type(mask) is int
    each = math.prod(batch) * keys
    recomputes = not dropout_p and each * queries > _KEPT_SCORES

    def attend(query: Tensor, key: Tensor, value: Tensor, mask: Any) -> Tensor:
        if recomputes:
            return apply(_recomputed_attention, query, key, mask, scale, value)
        return apply(_weighted_values, dropout(apply(_weights, query, key, mask, scale), dropout_p), value)

    chunks = chunks_of(queries, each, max(CACHE_ELEMENTS, each * _LEAST_QUERIES)) if recomputes or is_causal else []
    if len(chunks) < 2:
        return attend(query, key, value, mask)
    outputs = []
    for rows in chunks:
        seen = slice(rows.stop if is_causal else keys)
        part = mask[..., rows, :] if is_tensor(mask) and mask.shape[-2] > 1 else mask
        operands = query[..., rows, :], key[..., seen, :], value[..., seen, :]
        outputs.append(attend(*operands, rows.start if is_causal else part))
    return cat(outputs, -2)


def _check_shapes(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> None:
    q, k, v = (each._array.shape for each in (query, key, value))
    if min(map(len, (q, k, v))) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise RuntimeError(
            f"attention takes a query (..., L, E), a key (..., S, E) and a value (..., S, V), got {q}, {k} and {v}"
        )
    if mask is not None and (mask.shape[-2] not in (1, q[-2]) or mask.shape[-1] not in (1, k[-2])):
        raise RuntimeError(f"a mask of shape {list(mask.shape)} doesn't fit {q[-2]} queries and {k[-2]} keys")


def _share_heads(x: Tensor, heads: int) -> Tensor:
    if heads % x.shape[-3]:
        raise RuntimeError(f"the {x.shape[-3]} heads of the key and the value must divide the {heads} of the query")
    return x.unsqueeze(-3).expand(*x.shape[:-2], heads // x.shape[-3], -1, -1).flatten(-4, -3)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.T / sqrt(E) + attn_mask) @ value. A boolean mask is True where a query may look."""
    require_same_dtype("attention", require_floating("attention", query), key, value)
    if attn_mask is not None and require_tensor("attention", attn_mask).ndim < 2:
        attn_mask = attn_mask.reshape(1, -1)
    _check_shapes(query, key, value, attn_mask)
    dtype = query._array.dtype
    if dtype.itemsize < float32.dtype.itemsize:
        wide = query.float(), key.float(), value.float(), attn_mask, dropout_p, is_causal
        return cast(scaled_dot_product_attention(*wide, scale=scale, enable_gqa=enable_gqa), dtype)
    if enable_gqa:
        key, value = _share_heads(key, query.shape[-3]), _share_heads(value, query.shape[-3])
    mask: Any = None
    if attn_mask is not None:
        mask = additive_mask(~attn_mask if attn_mask._array.dtype == bool else attn_mask, query)
    queries, width = query._array.shape[-2:]
    if is_causal:  # alone, it is given by the position of the first query
        mask = 0 if mask is None else mask + causal_mask(queries, key.shape[-2], dtype)
    return _attend(query, key, value, mask, max(width, 1) ** -0.5 if scale is None else float(scale), dropout_p)
