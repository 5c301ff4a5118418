"""Multi-head attention."""

from __future__ import annotations

from collections.abc import Sequence

from ..._tensor import Tensor
from ...core import dtypes
from ...core.devices import Device
from ...core.overrides import refuses_overrides
from ...ops.arguments import require_tensor
from ...ops.movement.shape import cat
from .. import functional as F
from .. import init
from ..functional.attention import additive_mask
from .helpers import add_parameter
from .linear import Linear
from .module import Module

__all__ = ["MultiheadAttention"]


class NonDynamicallyQuantizableLinear(Linear):
    """A Linear, under the name that PyTorch prints for an attention's `out_proj`."""


@refuses_overrides("merge_masks")
class MultiheadAttention(Module):
    """Attention with learned projections, in `num_heads` parts. A boolean mask is True where a query may *not* look.

    q, k, v = query W_qᵀ + b_q, key W_kᵀ + b_k, value W_vᵀ + b_v, each split into heads
    out = out_proj(concat(softmax(q kᵀ / sqrt(head_dim) + mask) v for each head))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"embed_dim and num_heads must be greater than 0, got {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise AssertionError(f"embed_dim ({embed_dim}) must be divisible by num_heads ({num_heads})")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        joined = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
        for letter, width in zip("qkv", (embed_dim, self.kdim, self.vdim)):
            add_parameter(self, f"{letter}_proj_weight", (embed_dim, width), device, dtype, not joined)
        add_parameter(self, "in_proj_weight", (3 * embed_dim, embed_dim), device, dtype, joined)
        add_parameter(self, "in_proj_bias", 3 * embed_dim, device, dtype, bias)
        add_parameter(self, "bias_k", (1, 1, embed_dim), device, dtype, add_bias_kv)
        add_parameter(self, "bias_v", (1, 1, embed_dim), device, dtype, add_bias_kv)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.startswith("bias_"):
                init.xavier_normal_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)

    def __project(self, query: Tensor, key: Tensor, value: Tensor) -> Sequence[Tensor]:
        joined, bias = self.in_proj_weight, self.in_proj_bias
        if joined is not None and query is key is value:
            return F.linear(query, joined, bias).chunk(3, -1)
        weights = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight) if joined is None else joined.chunk(3)
        return list(map(F.linear, (query, key, value), weights, [None] * 3 if bias is None else bias.chunk(3)))

    def __batch_major(self, x: Tensor) -> Tensor:
        return x.unsqueeze(0) if x.ndim == 2 else x if self.batch_first else x.transpose(0, 1)

    def __mask(
        self, attn_mask: Tensor | None, padding: Tensor | None, q: Tensor, keys: int, batched: bool
    ) -> Tensor | None:
        """Both masks as one that adds to scores of shape (batch, head, query, key)."""
        batch, queries, _ = q.shape
        mask = None
        if attn_mask is not None:
            allowed = (queries, keys), (batch * self.num_heads, queries, keys)
            if attn_mask.shape not in allowed:
                raise RuntimeError(f"attn_mask has shape {tuple(attn_mask.shape)}, but should have one of {allowed}")
            mask = additive_mask(attn_mask, q)
            mask = mask if mask.ndim == 2 else mask.reshape(batch, self.num_heads, queries, keys)
        if padding is not None:
            expected = (batch, keys) if batched else (keys,)
            if padding.shape != expected:
                raise AssertionError(f"key_padding_mask has shape {tuple(padding.shape)}, but should have {expected}")
            padding = additive_mask(padding, q).reshape(batch, 1, 1, keys)
            mask = padding if mask is None else mask + padding
        return mask

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the output and the attention weights. `is_causal` promises that `attn_mask` is the causal mask."""
        for given in query, key, value, *(mask for mask in (key_padding_mask, attn_mask) if mask is not None):
            require_tensor("MultiheadAttention", given)
        shapes = [list(each.shape) for each in (query, key, value)]
        problem = f"the query, key and value have shapes {shapes}, with batch_first={self.batch_first}"
        if query.ndim not in (2, 3) or key.ndim != query.ndim or shapes[1][:-1] != shapes[2][:-1]:
            raise AssertionError(f"expected 2-D or 3-D inputs, with a value for each key, but {problem}")
        if [shape[-1] for shape in shapes] != [self.embed_dim, self.kdim, self.vdim]:
            raise AssertionError(f"expected widths of {self.embed_dim}, {self.kdim} and {self.vdim}, but {problem}")
        if is_causal and attn_mask is None:
            raise RuntimeError("Need attn_mask if specifying the is_causal hint; see generate_square_subsequent_mask")
        q, k, v = map(self.__batch_major, self.__project(query, key, value))
        batch, keys, batched = len(q), k.shape[1], query.ndim == 3
        if len(k) != batch:
            raise RuntimeError(f"expected one batch size, but {problem}")
        is_causal = is_causal and key_padding_mask is None and not need_weights
        mask = None if is_causal else self.__mask(attn_mask, key_padding_mask, q, keys, batched)

        extras = [(self.bias_k, self.bias_v)] if self.bias_k is not None else []  # each a further key and its value
        if self.add_zero_attn:
            extras.append((q.new_zeros(self.embed_dim),) * 2)
        for pair in extras:
            k, v = (cat([x, extra.expand(batch, 1, -1)], 1) for x, extra in zip((k, v), pair))
            mask = None if mask is None else F.pad(mask, (0, 1))
        q, k, v = (x.reshape(*x.shape[:2], self.num_heads, self.head_dim).transpose(1, 2) for x in (q, k, v))

        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (q * self.head_dim**-0.5) @ k.mT
            weights = F.dropout((scores if mask is None else scores + mask).softmax(-1), dropout)
            heads = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if batched else weights.squeeze(0)
        else:
            heads = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        heads = heads.transpose(1, 2) if self.batch_first else heads.permute(2, 0, 1, 3)
        return F.linear(heads.reshape(query.shape), self.out_proj.weight, self.out_proj.bias), weights
