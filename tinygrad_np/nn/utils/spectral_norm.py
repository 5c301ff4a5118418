"""Spectral normalisation, which divides a weight by its largest singular value."""

from __future__ import annotations

from typing import Any

from ..._tensor import Tensor
from ...core.modes import no_grad
from ..functional import normalize
from ..modules import ConvTranspose1d, ConvTranspose2d, Module
from .derived import DerivedWeight, Layer


class SpectralNorm(DerivedWeight):
    parts = ("_orig", "_u", "_v")

    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        if n_power_iterations <= 0:
            raise ValueError(f"Expected n_power_iterations to be positive, but got {n_power_iterations}")
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def as_matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def unit(self, vector: Tensor) -> Tensor:
        return normalize(vector, dim=0, eps=self.eps)

    def __call__(self, module: Module, inputs: Any) -> None:
        if module.training:  # power iteration, which goes on from where the last call left it
            weight, u, v = self.read_parts(module)
            with no_grad():
                matrix = self.as_matrix(weight)
                for _ in range(self.n_power_iterations):
                    v.copy_(self.unit(matrix.T @ u))
                    u.copy_(self.unit(matrix @ v))
        super().__call__(module, inputs)

    def compute_weight(self, module: Module) -> Tensor:
        weight, u, v = self.read_parts(module)
        return weight / (u.clone() @ (self.as_matrix(weight) @ v.clone()))  # a second call may precede backward


def spectral_norm(
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Computes weight = weight_orig / sigma before each call. The buffers `weight_u` and `weight_v` estimate sigma."""
    if dim is None:
        dim = int(isinstance(module, ConvTranspose1d | ConvTranspose2d))
    hook, weight = SpectralNorm(name, n_power_iterations, dim, eps), SpectralNorm.original(module, name)
    u, v = (hook.unit(weight.new_zeros(size).normal_()) for size in hook.as_matrix(weight).shape)
    delattr(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.data)  # so that initialising `weight` reaches `weight_orig`
    module.register_buffer(f"{name}_u", u)
    module.register_buffer(f"{name}_v", v)
    module.register_forward_pre_hook(hook)
    return module


def remove_spectral_norm(module: Layer, name: str = "weight") -> Layer:
    """Undoes `spectral_norm`, and keeps the weight's value."""
    SpectralNorm.remove_from(module, name)
    return module
