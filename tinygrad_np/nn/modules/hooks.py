"""Calling a module that has hooks: around its forward, and on the gradients for its outputs and inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ...autograd.function import Function
from ...core import is_tensor
from ...core.hooks import RemovableHandle

if TYPE_CHECKING:
    from .module import Module

Values = tuple[Any, ...]


def _entries(hooks: dict[object, Any]) -> list[tuple[Any, ...]]:
    """Each hook with its `with_kwargs` and `always_call`. One with neither is kept bare, as PyTorch keeps it."""
    return [(*each, False)[:3] if type(each) is tuple else (each, False, False) for each in hooks.values()]


def _backward_hooks(module: Module, kind: str) -> list[Callable[..., Any]]:
    """Those that are "full", "pre" or for the "last op". They share a table, in which full ones are kept bare."""
    entries = [each if type(each) is tuple else (each, "full") for each in module._backward_hooks.values()]
    return [hook for hook, its_kind in entries if its_kind == kind]


def add_backward_hook(module: Module, hook: Callable[..., Any], kind: str, prepend: bool) -> RemovableHandle:
    if kind != "pre" and _backward_hooks(module, "last op" if kind == "full" else "full"):
        raise RuntimeError("Cannot use both regular backward hooks and full backward hooks on a single Module")
    return RemovableHandle(module._backward_hooks, hook if kind == "full" else (hook, kind), prepend)


def _hook_last_op(module: Module, output: Any, hook: Callable[..., Any]) -> None:
    while not is_tensor(output):
        output = next(filter(is_tensor, output.values())) if isinstance(output, dict) else output[0]
    if output.grad_fn is not None:
        output.grad_fn.register_hook(functools.partial(hook, module))


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    output, failed = None, True
    full, pre, last_op = (_backward_hooks(module, kind) for kind in ("full", "pre", "last op"))
    backward = _BackwardHooks(module, full, pre) if full or pre else None
    try:
        for hook, with_kwargs, _ in _entries(module._forward_pre_hooks):
            changed = hook(module, args, kwargs) if with_kwargs else hook(module, args)
            if changed is None:
                continue
            if with_kwargs:
                args, kwargs = changed
            else:
                args = changed if type(changed) is tuple else (changed,)
        args = backward.inputs(args) if backward else args
        output, failed = module.forward(*args, **kwargs), False
    finally:
        for hook, with_kwargs, always_call in _entries(module._forward_hooks):
            if always_call or not failed:
                changed = hook(module, args, kwargs, output) if with_kwargs else hook(module, args, output)
                output = output if changed is None else changed
    for hook in last_op:
        _hook_last_op(module, output, hook)
    return backward.outputs(output) if backward else output


class BackwardHook(NamedTuple):
    """How pickles of release 0.1.0 mark a backward hook among the forward hooks."""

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


class _BackwardHooks:
    """The backward hooks of one call."""

    def __init__(self, module: object, hooks: list[Callable[..., Any]], pre_hooks: list[Callable[..., Any]]) -> None:
        self.module, self.hooks, self.pre_hooks = module, hooks, pre_hooks
        self.grad_output: Values | None = None

    def inputs(self, args: Values) -> Values:
        self.arity, self.reaches_inputs = len(args), any(is_tensor(each) and each.requires_grad for each in args)
        return _tapped(args, self._call_hooks)

    def outputs(self, output: Any) -> Any:
        if not isinstance(output, tuple):
            return _tapped((output,), self._note)[0]
        return getattr(output, "_make", tuple)(_tapped(output, self._note))  # a named tuple stays one

    def _note(self, grad_output: Values) -> Values:
        for hook in self.pre_hooks:
            grad_output = _replaced(grad_output, hook(self.module, grad_output))
        self.grad_output = grad_output
        if not self.reaches_inputs:
            self._call_hooks((None,) * self.arity)
        return grad_output

    def _call_hooks(self, grad_input: Values) -> Values:
        grad_output, self.grad_output = self.grad_output, None
        for hook in self.hooks if grad_output is not None else ():  # a second derivative may skip the outputs
            grad_input = _replaced(grad_input, hook(self.module, grad_input, grad_output))
        return grad_input


def _replaced(grads: Values, changed: Any) -> Values:
    if changed is not None and len(changed) != len(grads):
        raise RuntimeError(f"a backward hook returned {len(changed)} gradients, but expected {len(grads)}")
    return grads if changed is None else tuple(changed)
