"""Activation functions as modules."""

from __future__ import annotations

from ..._tensor import Tensor
from ...core import dtypes
from ...core.devices import Device
from ...ops.arguments import refuse
from ...ops.creation import zeros
from .. import functional as F
from ..init import constant_
from ..parameter import Parameter
from .helpers import describe
from .module import Module
from .stateless import Stateless

__all__ = [
    "CELU", "ELU", "GELU", "SELU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU", "LogSigmoid",
    "LogSoftmax", "Mish", "PReLU", "ReLU", "ReLU6", "SiLU", "Sigmoid", "Softmax", "Softplus", "Softshrink", "Softsign",
    "Tanh", "Tanhshrink", "Threshold",
]  # fmt: skip


class Tanh(Stateless, function=F.tanh): ...


class Tanhshrink(Stateless, function=F.tanhshrink): ...


class Sigmoid(Stateless, function=F.sigmoid): ...


class LogSigmoid(Stateless, function=F.logsigmoid): ...


class Softsign(Stateless, function=F.softsign): ...


class _MaybeInplace(Stateless):
    def __init__(self, inplace: bool = False) -> None:
        self._tg_configure(inplace=inplace)


class ReLU(_MaybeInplace, function=F.relu): ...


class ReLU6(_MaybeInplace, function=F.relu6): ...


class SELU(_MaybeInplace, function=F.selu): ...


class SiLU(_MaybeInplace, function=F.silu): ...


class Mish(_MaybeInplace, function=F.mish): ...


class Hardsigmoid(_MaybeInplace, function=F.hardsigmoid): ...


class Hardswish(_MaybeInplace, function=F.hardswish): ...


class LeakyReLU(Stateless, function=F.leaky_relu):
    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self._tg_configure(negative_slope, inplace)


class ELU(Stateless, function=F.elu):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._tg_configure(alpha, inplace)


class CELU(Stateless, function=F.celu):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._tg_configure(alpha, inplace)


class GELU(Stateless, function=F.gelu):
    def __init__(self, approximate: str = "none") -> None:
        self._tg_configure(approximate)


class Softplus(Stateless, function=F.softplus):
    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self._tg_configure(beta, threshold)


class Threshold(Stateless, function=F.threshold):
    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        self._tg_configure(threshold, value, inplace)


class Hardtanh(Stateless, function=F.hardtanh):
    def __init__(
        self,
        min_val: float = -1.0,
        max_val: float = 1.0,
        inplace: bool = False,
        min_value: None = None,
        max_value: None = None,
    ) -> None:
        refuse("Hardtanh", min_value=min_value, max_value=max_value)
        if max_val <= min_val:
            raise AssertionError(f"max_val ({max_val}) must be greater than min_val ({min_val})")
        self._tg_configure(min_val, max_val, inplace)


class _Shrink(Stateless):
    def __init__(self, lambd: float = 0.5) -> None:
        self._tg_configure(lambd)

    def extra_repr(self) -> str:
        return str(self.lambd)


class Softshrink(_Shrink, function=F.softshrink): ...


class Hardshrink(_Shrink, function=F.hardshrink): ...


class _AlongDim(Stateless):
    def __init__(self, dim: int | None = None) -> None:
        self._tg_configure(dim)


class Softmax(_AlongDim, function=F.softmax): ...


class LogSoftmax(_AlongDim, function=F.log_softmax): ...


class PReLU(Module):
    """LeakyReLU with a learned slope: one for all, or one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Device = None, dtype: dtypes.dtype | None = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(zeros(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return describe(self, "num_parameters")
