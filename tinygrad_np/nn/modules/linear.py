"""Layers that map, look up, reshape or thin out their input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

from ..._tensor import Tensor
from ...core import dtypes
from ...core.devices import Device
from ...core.overrides import refuses_overrides
from ...ops.arguments import refuse, require_tensor
from ...ops.creation import zeros
from .. import functional as F
from .. import init
from ..functional.layers import check_probability, padding_row
from ..parameter import Parameter, UninitializedParameter
from .helpers import add_parameter, changed, describe
from .module import Module

__all__ = ["Dropout", "Dropout1d", "Dropout2d", "Embedding", "Flatten", "Identity", "LazyLinear", "Linear", "Unflatten"]


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(Module):
    """Merges a range of dims: by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return require_tensor("Flatten", input).flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return describe(self, "start_dim", "end_dim")


@refuses_overrides("_require_tuple_int")
class Unflatten(Module):
    """Splits one dim into several."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return require_tensor("Unflatten", input).unflatten(self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return describe(self, "dim", "unflattened_size")


class Weighted(Module):
    """A layer with a weight and, optionally, a bias."""

    weight: Parameter
    bias: Parameter | None

    def reset_parameters(self) -> None:
        """Draws both from ±1 / sqrt(fan_in)."""
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)


class Linear(Weighted):
    """y = x @ weight.T + bias."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        add_parameter(self, "weight", (out_features, in_features), device, dtype)
        add_parameter(self, "bias", out_features, device, dtype, bias)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class LazyLinear(Linear):
    """Takes `in_features` from its first input, or from a state dict, and turns into a `Linear` at its first call."""

    cls_to_become: type[Module] | None = Linear

    def __init__(
        self, out_features: int, bias: bool = True, device: Device = None, dtype: dtypes.dtype | None = None
    ) -> None:
        super().__init__(0, out_features, False)
        self.weight = UninitializedParameter(device=device, dtype=dtype)
        self.bias = UninitializedParameter(device=device, dtype=dtype) if bias else None
        self._forward_pre_hooks["initialize"] = _initialize, True

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for parameter in self.parameters(recurse=False):
            if parameter.data.shape == (0,):  # `save` writes every kind of parameter as a plain one
                parameter.__class__ = UninitializedParameter

    def has_uninitialized_params(self) -> bool:
        return any(isinstance(each, UninitializedParameter) for each in self.parameters(recurse=False))

    def reset_parameters(self) -> None:
        if self.in_features and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        """Gives the parameters their shapes and first values, unless they have been loaded."""
        is_new = isinstance(self.weight, UninitializedParameter)
        self.in_features = (require_tensor("LazyLinear", input) if is_new else self.weight).shape[-1]
        if self.has_uninitialized_params():
            shapes = {self.weight: (self.out_features, self.in_features), self.bias: (self.out_features,)}
            loaded = {each: each.data.clone() for each in shapes if type(each) is Parameter}
            for parameter, shape in shapes.items():
                if isinstance(parameter, UninitializedParameter):
                    parameter.materialize(shape)
            self.reset_parameters()
            for parameter, value in loaded.items():
                parameter.data.copy_(value)


def _initialize(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    layer.initialize_parameters(*args, **kwargs)
    del layer._forward_pre_hooks["initialize"]
    layer.__class__ = layer.cls_to_become or type(layer)


class _Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_probability(p)
        self.p, self.inplace = p, inplace

    def extra_repr(self) -> str:
        return describe(self, "p", "inplace")


class Dropout(_Dropout):
    """y = x * mask / (1 - p) while training, where each element of the mask is 0 with probability `p`, or else 1."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """Dropout of whole channels of (N, C, L) signals."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """Dropout of whole channels of (N, C, H, W) images."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


class Embedding(Module):
    """y = weight[index]: a table with a learned vector for each index."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        refuse("Embedding", sparse=sparse)
        shape = self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        if _weight is not None and _weight.shape != shape:
            raise AssertionError(f"the weight has shape {list(_weight.shape)}, not {list(shape)}")
        self.padding_idx, self.max_norm, self.norm_type = padding_row(padding_idx, num_embeddings), max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.weight = Parameter(zeros(shape, device=device, dtype=dtype) if _weight is None else _weight, not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer around an existing table."""
        rows, width = embeddings.shape
        return cls(rows, width, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, embeddings, freeze)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)

    def extra_repr(self) -> str:
        unusual = changed(self, padding_idx=None, max_norm=None, norm_type=2, scale_grad_by_freq=False)
        return ", ".join([f"{self.num_embeddings}, {self.embedding_dim}", *unusual])
