"""Weight normalisation, which learns a weight's length apart from its direction."""

from __future__ import annotations

from ..._tensor import Tensor
from ...ops.arguments import axis
from ..modules.module import Module
from ..parameter import Parameter
from .derived import DerivedWeight, Layer


class WeightNorm(DerivedWeight):
    parts = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def lengths(self, weight: Tensor) -> Tensor:
        """The norm of each slice along `dim`. As in PyTorch, -1 stands for the whole tensor."""
        if self.dim == -1:
            return weight.norm()
        others = [dim for dim in range(weight.ndim) if dim != axis(self.dim, weight.ndim)]
        return weight.norm(2, others, keepdim=True) if others else weight.abs()

    def compute_weight(self, module: Module) -> Tensor:
        g, v = self.read_parts(module)
        return v * (g / self.lengths(v))


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Computes weight = g * v / norm(v) before each call, from the new parameters `weight_g` and `weight_v`."""
    hook, weight = WeightNorm(name, dim), WeightNorm.original(module, name).data
    lengths = hook.lengths(weight)
    delattr(module, name)
    module.register_parameter(f"{name}_g", Parameter(lengths))
    module.register_parameter(f"{name}_v", Parameter(weight))
    hook(module, ())
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Undoes `weight_norm`, and keeps the weight's value."""
    WeightNorm.remove_from(module, name)
    return module
