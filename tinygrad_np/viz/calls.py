"""Following a forward pass from module to module, and from call to call of the library's functions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from .. import nn
from ..autograd.models import tensors_in
from ..core.overrides import is_ours
from ..nn import Module

_PACKAGE = __name__.partition(".")[0]
_FUNCTIONS = tuple(
    f"{_PACKAGE}.{each}" for each in "ops _tensor core nn.functional nn.utils linalg distributions".split()
)
_BACKWARD = f"{_PACKAGE}.core.backward"
_CONTAINERS = (
    nn.Sequential, nn.DataParallel, nn.Transformer, nn.TransformerEncoder, nn.TransformerDecoder,
    nn.TransformerEncoderLayer, nn.TransformerDecoderLayer,
)  # fmt: skip


@dataclass(eq=False)
class Call:
    """One call of a module."""

    module: Module
    name: str  # dotted, as in `named_modules`
    parent: Call | None
    shapes: list[tuple[int, ...]] = field(default_factory=list)  # of the tensors that it returned

    @functools.cached_property
    def path(self) -> tuple[Call, ...]:
        """The calls that lead here, outermost first and this one last."""
        return (*self.parent.path, self) if self.parent else (self,)


def is_layer(module: Module) -> bool:
    """Whether it is one of the library's layers, as opposed to a user's module or an assembly of layers."""
    return is_ours(module.forward) and not isinstance(module, _CONTAINERS) and not hasattr(module, "_orig_mod")


@dataclass(eq=False)
class FunctionCall:
    """One call of a function of the library's, which may apply several ops."""

    name: str


def function_frame(frame: FrameType | None) -> FrameType | None:
    """From a frame in the library, that of the function which a user or a layer called. None in a derivative rule."""
    found = None
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith((*_FUNCTIONS, "functools")):
        if module == _BACKWARD:
            return None
        found, frame = found if module == "functools" else frame, frame.f_back
    return found


def function_name(frame: FrameType) -> str:
    """Its public name. Many are wrappers, around something called `function`."""
    name = getattr(frame.f_locals.get("function"), "__name__", frame.f_code.co_name)
    return type(frame.f_locals["self"]).__name__ if name == "__init__" else name.strip("_")


@contextlib.contextmanager
def following(model: Module | None) -> Iterator[tuple[list[Call], list[Call]]]:
    """Gives two lists that it keeps up to date: every call so far, and the calls that have not returned yet."""
    names = {module: name for name, module in model.named_modules()} if model is not None else {}
    calls: list[Call] = []
    running: list[Call] = []

    def enter(module: Module, args: Any) -> None:
        calls.append(Call(module, names[module], running[-1] if running else None))
        running.append(calls[-1])

    def leave(module: Module, args: Any, output: Any) -> None:
        running.pop().shapes = [tuple(each.shape) for each in tensors_in(output)]

    with contextlib.ExitStack() as hooks:
        for module in names:
            hooks.callback(module.register_forward_pre_hook(enter, prepend=True).remove)
            hooks.callback(module.register_forward_hook(leave, always_call=True).remove)
        yield calls, running
