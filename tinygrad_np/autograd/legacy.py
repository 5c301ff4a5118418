"""What scripts from before PyTorch 0.4 still import."""

from __future__ import annotations

import warnings
from typing import Any

from .._tensor import Tensor
from ..core import is_tensor
from ..ops.creation import zeros


class _AnyTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return is_tensor(instance)


class Variable(metaclass=_AnyTensor):
    """`Variable(data)` is a new leaf Tensor on the memory of `data`. Every Tensor counts as a Variable."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not (data is None or is_tensor(data)):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        if volatile:
            warnings.warn("volatile has no effect; use `with no_grad():`", stacklevel=2)
            if requires_grad:
                raise ValueError("Variable can't be volatile and require_grad at the same time!")
        return (zeros(0) if data is None else data.detach()).requires_grad_(requires_grad)
