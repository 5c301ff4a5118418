"""Hooks that see the gradients for a module's outputs and inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ...autograd.function import Function
from ...core import is_tensor

Values = tuple[Any, ...]


class BackwardHook(NamedTuple):
    """How pickles of release c07ae4e mark a backward hook among the forward hooks."""

    hook: Callable[..., Any]


class _Tap(Function):
    """Passes tensors on, and their gradients back through a callback."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[[Values], Values], *tensors: Any) -> Any:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *ctx.callback(grads)


def _tapped(values: Values, callback: Callable[[Values], Values]) -> Values:
    """`values`, such that backward calls `callback` with a gradient or None for each, and goes on with its result."""
    tracked = [at for at, each in enumerate(values) if is_tensor(each) and each.requires_grad]
    count = len(values)

    def relay(grads: Values) -> Values:
        changed = callback(tuple(map(dict(zip(tracked, grads)).get, range(count))))
        return tuple(changed[at] for at in tracked)

    tapped = dict(zip(tracked, _Tap.apply(relay, *(values[at] for at in tracked))))
    for each in tapped.values():
        each.register_hook(lambda grad: None)  # before a hook, the engine fills each `.grad` that is complete
    return tuple(tapped.get(at, each) for at, each in enumerate(values))


class WatchedCall:
    """One call of a module with backward hooks."""

    def __init__(self, module: object, hooks: list[Callable[..., Any]]) -> None:
        self.module, self.hooks = module, hooks
        self.grad_output: Values | None = None

    def inputs(self, args: Values) -> Values:
        self.arity, self.reaches_inputs = len(args), any(is_tensor(each) and each.requires_grad for each in args)
        return _tapped(args, self._call_hooks)

    def outputs(self, output: Any) -> Any:
        if not isinstance(output, tuple):
            return _tapped((output,), self._note)[0]
        return getattr(output, "_make", tuple)(_tapped(output, self._note))  # a named tuple stays one

    def _note(self, grad_output: Values) -> Values:
        self.grad_output = grad_output
        if not self.reaches_inputs:
            self._call_hooks((None,) * self.arity)
        return grad_output

    def _call_hooks(self, grad_input: Values) -> Values:
        grad_output, self.grad_output = self.grad_output, None
        for hook in self.hooks if grad_output is not None else ():  # a second derivative may skip the outputs
            changed = hook(self.module, grad_input, grad_output)
            if changed is not None and len(changed) != self.arity:
                raise RuntimeError(f"a backward hook returned {len(changed)} gradients, but expected {self.arity}")
            grad_input = grad_input if changed is None else tuple(changed)
        return grad_input
