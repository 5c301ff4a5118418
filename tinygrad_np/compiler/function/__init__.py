"""`compile`, and what only it needs: guards on Python state, and the capture and replay of a call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from ...nn import Module
from ...ops.arguments import refuse
from .compiled import Compiled
from .report import CompileError, CompileWarning

__all__ = ["CompileError", "CompileWarning", "Compiled", "CompiledModule", "compile"]


def _forwarded(operation: Any) -> Callable[..., Any]:
    return lambda self, *args: operation(self._orig_mod, *args)


class CompiledModule(Module):
    """A module whose forward is compiled. All else is the original's, which is its child `_orig_mod`, as in PyTorch."""

    def __init__(self, module: Module, fullgraph: bool) -> None:
        super().__init__()
        self._orig_mod = module
        self.forward = Compiled(module, fullgraph)

    training = property(lambda self: self._orig_mod.training)

    def __getattr__(self, name: str) -> Any:
        if "_orig_mod" not in vars(self):
            raise AttributeError(name)
        return getattr(self.forward if name in ("explain", "profile") else self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "forward" in vars(self):
            setattr(self._orig_mod, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *dir(self._orig_mod)}

    # Python looks these up on the class.
    __len__, __iter__, __bool__ = _forwarded(len), _forwarded(iter), _forwarded(bool)
    __contains__, __getitem__ = _forwarded(operator.contains), _forwarded(operator.getitem)
    __setitem__, __delitem__ = _forwarded(operator.setitem), _forwarded(operator.delitem)


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """Compiles a function, such as a whole training step, or a module.

    A call gives the eager result to within rounding, or runs eagerly with one warning that says why; `fullgraph`
    makes that an error. `dynamic`, `mode`, `options` and a backend's name are hints that make no difference here.
    """
    refuse("compile", backend=callable(backend))
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable)
    if not callable(model):
        raise TypeError(f"compile() expects a function or a Module, not {type(model).__name__}")
    if disable:
        return model
    return CompiledModule(model, fullgraph) if isinstance(model, Module) else Compiled(model, fullgraph)
