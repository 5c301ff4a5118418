"""Normalisation layers."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar

from ..._tensor import Tensor
from ...core import dtypes
from ...core.devices import Device
from ...ops.arguments import integers, require_tensor
from ...ops.creation import ones, tensor, zeros
from .. import functional as F
from .. import init
from .helpers import add_parameter, describe
from .linear import Weighted
from .module import Module

__all__ = ["BatchNorm1d", "BatchNorm2d", "GroupNorm", "InstanceNorm1d", "InstanceNorm2d", "LayerNorm", "RMSNorm"]


class _Norm(Weighted):
    """Its weight and bias start out changing nothing."""

    def _tg_add_affine(self, shape: Any, affine: bool, bias: bool, device: Device, dtype: dtypes.dtype | None) -> None:
        add_parameter(self, "weight", shape, device, dtype, affine)
        add_parameter(self, "bias", shape, device, dtype, affine and bias)
        self.reset_parameters()

    def _tg_describe(self, *settings: str) -> str:
        return f"{describe(self, *settings)}, bias={self.bias is not None}"

    def reset_parameters(self) -> None:
        for parameter, value in (self.weight, 1), (self.bias, 0):
            if parameter is not None:
                init.constant_(parameter, value)


class _NormBase(_Norm):
    """A norm of each channel, which may keep running statistics."""

    _tg_input_dims: ClassVar[tuple[int, ...]]
    _version = 2  # which added `num_batches_tracked`

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.register_buffer("running_mean", zeros(num_features, dtype=dtype) if track_running_stats else None)
        self.register_buffer("running_var", ones(num_features, dtype=dtype) if track_running_stats else None)
        self.register_buffer("num_batches_tracked", tensor(0) if track_running_stats else None)
        self._tg_add_affine(num_features, affine, bias, device, dtype)

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *args: Any, **kwargs: Any
    ) -> None:
        is_old = (local_metadata.get("version") or 1) < 2
        if is_old and self.track_running_stats and self.num_batches_tracked is not None:
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def _check_input_dim(self, input: Tensor) -> None:
        if require_tensor(type(self).__name__, input).ndim not in self._tg_input_dims:
            expected = " or ".join(f"{ndim}D" for ndim in self._tg_input_dims)
            raise ValueError(f"expected {expected} input (got {input.ndim}D input)")

    def extra_repr(self) -> str:
        settings = self._tg_describe("eps", "momentum", "affine")
        return f"{self.num_features}, {settings}, track_running_stats={self.track_running_stats}"


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batches = self.num_batches_tracked if self.training and self.track_running_stats else None
        momentum = self.momentum or 0.0
        if self.momentum is None and batches is not None:
            momentum = 1 / (int(batches) + 1)  # a plain average over all batches
        uses_running = self.track_running_stats or not self.training
        mean, var = (self.running_mean, self.running_var) if uses_running else (None, None)
        out = F.batch_norm(input, mean, var, self.weight, self.bias, self.training or mean is None, momentum, self.eps)
        if batches is not None:
            batches.add_(1)
        return out


class BatchNorm1d(_BatchNorm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias, for each channel of an (N, C) or (N, C, L) batch.

    Training uses the batch's statistics, and sets running = (1 - momentum) * running + momentum * batch for evaluation.
    """

    _tg_input_dims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for each channel of an (N, C, H, W) batch."""

    _tg_input_dims = (4,)


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        is_batch = input.ndim == self._tg_input_dims[1]
        batch = input if is_batch else input.unsqueeze(0)
        self.__check_channels(batch)
        state = self.running_mean, self.running_var, self.weight, self.bias
        uses_input = self.training or not self.track_running_stats
        out = F.instance_norm(batch, *state, uses_input, self.momentum or 0.0, self.eps)
        return out if is_batch else out.squeeze(0)

    def __check_channels(self, batch: Tensor) -> None:
        if batch.shape[1] != self.num_features:
            problem = f"expected {self.num_features} channels (num_features), got {batch.shape[1]}"
            if self.affine:
                raise ValueError(problem)
            warnings.warn(problem, stacklevel=4)


class InstanceNorm1d(_InstanceNorm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias, for each channel of each sample of (N, C, L) or (C, L)."""

    _tg_input_dims = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """`InstanceNorm1d` for an input of (N, C, H, W) or (C, H, W)."""

    _tg_input_dims = (3, 4)


class GroupNorm(_Norm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias, with the statistics of each sample's groups of channels."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_channels % num_groups:
            raise ValueError(f"num_channels ({num_channels}) must be divisible by num_groups ({num_groups})")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self._tg_add_affine(num_channels, affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, {self._tg_describe('eps', 'affine')}"


class LayerNorm(_Norm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias, with the statistics of each sample's last dims."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = integers((normalized_shape,))
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._tg_add_affine(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {self._tg_describe('eps', 'elementwise_affine')}"


class RMSNorm(Module):
    """y = x / sqrt(mean(x²) + eps) * weight, with the mean over each sample's last dims."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = integers((normalized_shape,))
        self.eps, self.elementwise_affine = eps, elementwise_affine
        add_parameter(self, "weight", self.normalized_shape, device, dtype, elementwise_affine)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {describe(self, 'eps', 'elementwise_affine')}"
