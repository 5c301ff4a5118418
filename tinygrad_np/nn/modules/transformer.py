"""The encoder and the decoder of "Attention Is All You Need" (Vaswani et al., 2017)."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, ClassVar

from ..._tensor import Tensor
from ...core import dtypes, state
from ...core.devices import Device, require_cpu
from ...ops.arguments import require_tensor
from .. import functional as F
from .. import init
from ..functional.attention import additive_mask, causal_mask
from .activation import GELU, ReLU
from .attention import MultiheadAttention
from .container import ModuleList
from .linear import Dropout, Linear
from .module import Module
from .normalization import LayerNorm

__all__ = [
    "Transformer", "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder", "TransformerEncoderLayer",
]  # fmt: skip

Mask = Tensor | None
Activation = str | Callable[[Tensor], Tensor]


class _Layer(Module):
    """Attention blocks, then a feed-forward one. Each is x = norm(x + block(x)), or x + block(norm(x)) (pre-norm)."""

    _tg_attentions: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise RuntimeError(f"activation should be relu/gelu, not {activation}")
        shared: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._tg_attentions:
            setattr(self, name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **shared))
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        blocks = range(1, len(self._tg_attentions) + 2)
        for block in blocks:
            setattr(self, f"norm{block}", LayerNorm(d_model, layer_norm_eps, **shared))
        for block in blocks:
            setattr(self, f"dropout{block}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation

    def _sa_block(self, x: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False) -> Any:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))


def _attend(attention: Module, x: Tensor, kv: Tensor, mask: Mask, padding: Mask, causal: bool) -> Any:
    return attention(x, kv, kv, attn_mask=mask, key_padding_mask=padding, need_weights=False, is_causal=causal)[0]


def _residual(layer: _Layer, x: Tensor, norm: Module, block: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return x + block(norm(x), *args, **kwargs) if layer.norm_first else norm(x + block(x, *args, **kwargs))


def _additive(like: Tensor, *masks: Mask) -> list[Mask]:
    """The masks as an encoder hands them on, to layers and blocks that may be a subclass's."""
    return [None if each is None else additive_mask(each, like) for each in masks]


class TransformerEncoderLayer(_Layer):
    """Self-attention and a feed-forward net."""

    _tg_attentions = ("self_attn",)

    def forward(
        self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool = False
    ) -> Any:
        masks = _additive(src, src_mask, src_key_padding_mask)
        x = _residual(self, src, self.norm1, self._sa_block, *masks, is_causal=is_causal)
        return _residual(self, x, self.norm2, self._ff_block)

    def _ff_block(self, x: Tensor) -> Any:
        return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's output (`memory`), and a feed-forward net."""

    _tg_attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Any:
        x = _residual(self, tgt, self.norm1, self._sa_block, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = _residual(
            self, x, self.norm2, self._mha_block, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        return _residual(self, x, self.norm3, self._ff_block)

    def _mha_block(
        self, x: Tensor, mem: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Any:
        return self.dropout2(_attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Any:
        return self.dropout3(self.linear2(self.dropout(self.activation(self.linear1(x)))))


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList([copy.deepcopy(layer) for _ in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm


class TransformerEncoder(_Stack):
    """Copies of `encoder_layer`, one after another.

    Where PyTorch would skip the padded positions in inference, they are zero before `norm`.
    """

    use_nested_tensor = mask_check = True

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor = self.use_nested_tensor = enable_nested_tensor
        self.mask_check = mask_check

    def forward(
        self, src: Tensor, mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool | None = None
    ) -> Any:
        mask, padding = _additive(src, mask, src_key_padding_mask)
        padded = None if mask is not None or padding is None else self.__skipped(src, padding)
        x = src
        for layer in self.layers:
            x = layer(x, src_mask=mask, src_key_padding_mask=padding, is_causal=bool(is_causal))
        x = x if padded is None else x.masked_fill(padded.unsqueeze(-1), 0)
        return x if self.norm is None else self.norm(x)

    def __skipped(self, src: Tensor, padding: Tensor) -> Mask:
        """The positions that PyTorch leaves out, or None unless all the conditions of its fast path hold."""
        layer = next(iter(self.layers), None)
        if not (self.use_nested_tensor and isinstance(layer, TransformerEncoderLayer)) or layer.training:
            return None
        attention, activation = layer.self_attn, layer.activation
        if not (
            (src.ndim, padding.shape) == (3, src.shape[:2])
            and attention.batch_first
            and getattr(attention, "in_proj_bias", None) is not None
            and attention.num_heads % 2 == 0
            and not layer.norm_first
            and (activation in (F.relu, F.gelu) or isinstance(activation, ReLU | GELU))
            and not (state.grad_enabled and any(each.requires_grad for each in (src, *layer.parameters())))
        ):
            return None
        padded = padding != 0
        return padded & (padded == (padded.cumsum(1) > 0)).all() if self.mask_check else padded  # padding must trail


class TransformerDecoder(_Stack):
    """Copies of `decoder_layer`, one after another."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        x = tgt
        for layer in self.layers:
            x = layer(
                x,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return x if self.norm is None else self.norm(x)


class Transformer(Module):
    """An encoder and a decoder. It has no embeddings, no positions and no output layer."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()

        def build(stack: type[_Stack], layer: type[_Layer], depth: int) -> Module:
            sizes = d_model, nhead, dim_feedforward
            first = layer(*sizes, dropout, activation, layer_norm_eps, batch_first, norm_first, bias, device, dtype)
            return stack(first, depth, LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype))

        self.encoder = custom_encoder or build(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        self.decoder = custom_decoder or build(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        if any(require_tensor("Transformer", each).shape[-1] != self.d_model for each in (src, tgt)):
            raise RuntimeError(f"src {list(src.shape)} and tgt {list(tgt.shape)} must end in d_model={self.d_model}")
        memory = self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Device = None, dtype: dtypes.dtype | None = None) -> Tensor:
        """The causal mask: -inf above the diagonal, and 0 elsewhere."""
        require_cpu(device)
        return causal_mask(sz, sz, dtypes.to_numpy_dtype(dtype))
