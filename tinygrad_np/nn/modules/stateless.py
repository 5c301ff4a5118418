"""The base of modules that only call a function with their settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from ..._tensor import Tensor
from .module import Module


class Stateless(Module):
    """`class ELU(Stateless, function=F.elu)` calls `F.elu(*inputs, *settings)`, with each setting an attribute."""

    _function: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if function is not None:
            cls._function, cls.__doc__ = staticmethod(function), cls.__doc__ or function.__doc__

    def __init__(self) -> None:
        super().__init__()
        self._settings: tuple[str, ...] = ()

    def _configure(self, **settings: Any) -> None:
        """Takes the settings in the order of the function's parameters."""
        Stateless.__init__(self)
        self._settings = tuple(settings)
        for name, value in settings.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, input: Tensor) -> Any:
        return self._function(input, *map(vars(self).get, self._settings))

    def extra_repr(self) -> str:
        return self._describe(*(name for name in self._settings if name != "inplace" or self.inplace))
