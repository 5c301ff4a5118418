"""Tensors that a Module lists as its parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, Self

from .._tensor import Tensor
from ..core import dtypes
from ..core.devices import Device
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


_TOO_EARLY = "the parameter is uninitialized: call its lazy module on an input first, or load a state dict into it"


class UninitializedParameter(Parameter):
    """A parameter whose shape is not known yet. It turns into a Parameter in place, so an optimizer may hold it."""

    def __new__(cls, requires_grad: bool = True, device: Device = None, dtype: dtypes.dtype | None = None) -> Self:
        return super().__new__(cls, zeros(0, device=device, dtype=dtype), requires_grad)

    def materialize(self, shape: Sequence[int], device: Device = None, dtype: dtypes.dtype | None = None) -> None:
        """Makes this a Parameter of `shape`."""
        self.data = zeros(shape, device=device, dtype=dtype or self.dtype)
        self.__class__ = Parameter  # type: ignore[assignment]

    @property
    def shape(self) -> NoReturn:
        raise RuntimeError(_TOO_EARLY)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(_TOO_EARLY)

    numel = dim = copy_ = fill_ = zero_ = normal_ = uniform_ = _refuse

    def __repr__(self) -> str:
        return "<UninitializedParameter>"
