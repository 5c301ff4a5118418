"""Tensors that a Module lists as its parameters."""

from __future__ import annotations

from typing import Self

from .._tensor import Tensor
from ..ops.creation import zeros


class Parameter(Tensor):
    """A leaf on the memory of `data`. Assigned to a Module's attribute, it becomes one of its parameters."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = zeros(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter() expects a Tensor, not {type(data).__name__}")
        return Tensor._make_subclass(cls, data, requires_grad)  # type: ignore[return-value]

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
