"""Following a forward pass from module to module."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..autograd.models import tensors_in
from ..nn import Module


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
