"""The base of modules that only call a function with their settings."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from typing import Any, ClassVar

from ..._tensor import Tensor
from .helpers import describe
from .module import Module


class Stateless(Module):
    """`class ELU(Stateless, function=F.elu)` calls `F.elu(*inputs, *settings)`, with each setting an attribute."""

    _tg_function: ClassVar[Callable[..., Any]]
    _tg_parameters: ClassVar[tuple[str, ...]] = ()  # of the function, after its input
    _tg_settings: tuple[str, ...] = ()

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if function is not None:
            cls._tg_function, cls.__doc__ = staticmethod(function), cls.__doc__ or function.__doc__
            cls._tg_parameters = tuple(inspect.signature(function).parameters)[1:]

    def __init__(self) -> None:
        super().__init__()

    def _tg_configure(self, *values: Any, **named: Any) -> None:
        """Takes the settings as the function does, after its input."""
        super().__init__()
        settings = dict(zip(self._tg_parameters, values)) | named
        self._tg_settings = tuple(settings)
        for name, value in settings.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, input: Tensor) -> Any:
        return self._tg_function(input, *map(getattr, itertools.repeat(self), self._tg_settings))

    def extra_repr(self) -> str:
        return describe(self, *(name for name in self._tg_settings if name != "inplace" or self.inplace))
