"""Ops that users define, with a forward and a backward written on tensors."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core import Array, Node, Op, alias, is_tensor, run, set_history, state, wrap
from ..core.backward import BackwardPass
from ..core.graph import record
from ..core.modes import no_grad
from ..core.views import ViewInfo
from ..ops.inplace import is_recorded

_is_linear = contextvars.ContextVar("is_linear", default=False)


@contextlib.contextmanager
def linear_backward() -> Iterator[None]:
    """Forward mode differentiates each `backward` by its gradients. Within this block, one that can't be raises."""
    token = _is_linear.set(True)
    try:
        yield
    finally:
        _is_linear.reset(token)


class FunctionCtx:
    """Carries what `forward` leaves for `backward`. It takes any attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._non_differentiable: tuple[Tensor, ...] = ()
        self._materialize_grads = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Makes `tensors` available as `saved_tensors`, and checks that nothing changes them meanwhile."""
        if not all(each is None or is_tensor(each) for each in tensors):
            raise TypeError("save_for_backward can only save tensors; set anything else as an attribute of ctx")
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declares the inputs that `forward` has changed in place."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declares the outputs that have no gradient."""
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros, or None, for an output that received no gradient."""
        self._materialize_grads = value


@functools.lru_cache(maxsize=256)
def _op_named(name: str) -> Op:
    """Gives the nodes their name and edges. Its forward and its rule are never run."""
    return Op(name, lambda *inputs: None, grad_fn=f"{name}Backward", joint=lambda g: None)


class _Call:
    """One application of a Function, shared by the nodes of its outputs."""

    def __init__(self, function: type[Function], ctx: FunctionCtx, args: tuple[Any, ...], outputs: list[Any]) -> None:
        self.function, self.ctx = function, ctx
        self.plan = _op_named(function.__name__).plan(*ctx.needs_input_grad)
        self.inputs = record(self.plan, tuple(arg if is_tensor(arg) else None for arg in args), wrap(0)).inputs
        self.layouts = [(each._array.shape, each._array.dtype) if is_tensor(each) else None for each in outputs]
        self.saved: list[tuple[Tensor | None, int, int | None]] = []  # tensor, version, which output it is

    def node(self, output: int, tensor: Tensor, siblings: list[weakref.ref[_FunctionNode]]) -> Node:
        record(self.plan, (), tensor, node=(node := _FunctionNode()))
        node.inputs, node.call, node.output, node.siblings = self.inputs, self, output, siblings
        siblings.append(weakref.ref(node))
        return node

    def unpack(self, node: Node) -> tuple[Tensor | None, ...]:
        tensors = []
        for tensor, version, output in self.saved:
            if tensor is not None and tensor._version_counter[0] != version:
                raise node.modified_error(tensor._array, tensor._version_counter[0], version)
            if tensor is not None and output is not None:  # it was saved without its node, which would make a cycle
                tensor = alias(tensor._array, tensor._version_counter, self.node(output, tensor, []))
            tensors.append(tensor)
        return tuple(tensors)


def _is_nonzero(x: Array) -> bool:
    return bool(x.any())


class _FunctionNode(Node):
    """The node of one output. The first to have its turn runs `backward` for its siblings too."""

    __slots__ = ("call", "output", "siblings")

    call: _Call | None  # None once freed
    output: int
    siblings: list[weakref.ref[_FunctionNode]]

    def backward(self, g: Array, engine: BackwardPass) -> None:
        call = self.call
        if call is None:
            raise self.freed_error()
        siblings = [node for reference in self.siblings if (node := reference()) is not None]
        received = {node.output: g if node is self else engine.take(node) for node in siblings}
        grads: list[Tensor | None] = []
        for output, layout in enumerate(call.layouts):
            if received.get(output) is not None:
                grads.append(engine.private_copy(received[output]))
            else:
                grads.append(wrap(run(np.zeros, *layout)) if layout and call.ctx._materialize_grads else None)

        call.ctx.saved_tensors = call.unpack(self)
        try:
            returned = call.function.backward(call.ctx, *grads)
        finally:
            call.ctx.saved_tensors = ()
        returned = returned if isinstance(returned, tuple) else (returned,)
        if len(returned) < len(self.inputs) or any(extra is not None for extra in returned[len(self.inputs) :]):
            raise RuntimeError(
                f"function {self.op.grad_fn} returned an incorrect number of gradients "
                f"(expected {len(self.inputs)}, got {len(returned)})"
            )
        checked = {at: self._checked(returned[at], at) for at in self.plan.edges if returned[at] is not None}
        if _is_linear.get() and any(not x.requires_grad and run(_is_nonzero, x._array) for x in checked.values()):
            raise NotImplementedError(f"forward mode needs tensor ops in the backward of {self.op.name}")
        unwrapped = checked if engine.create_graph else {at: grad._array for at, grad in checked.items()}
        self.send_all([unwrapped.get(at) for at in range(len(self.inputs))], engine)
        if call.saved and not engine.retain_graph:
            for node in siblings:
                node.call = None

    def _checked(self, grad: Any, at: int) -> Tensor:
        if not is_tensor(grad):
            raise RuntimeError(f"function {self.op.grad_fn} must return tensors or None, but got {type(grad).__name__}")
        shape = self.inputs[at].shape
        if len(shape) > grad.ndim or any(own not in (1, got) for own, got in zip(shape[::-1], grad.shape[::-1])):
            raise RuntimeError(
                f"Function {self.op.grad_fn} returned an invalid gradient at index {at}: "
                f"got {list(grad.shape)} but expected shape compatible with {list(shape)}"
            )
        return grad


class Function:
    """Subclass this with static `forward` and `backward` methods, and call `apply`."""

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """forward(ctx, *inputs), or forward(*inputs) if the class has a `setup_context`."""
        raise NotImplementedError("You must implement the forward function for custom autograd.Function.")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Optionally fills `ctx` here, apart from `forward`."""

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Takes a gradient for each output and returns one, or None, for each input."""
        raise NotImplementedError("You must implement the backward function for custom autograd.Function.")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Runs `forward` and records it in the graph."""
        ctx = FunctionCtx(tuple(is_tensor(arg) and arg.requires_grad for arg in args))
        with no_grad():
            if cls.setup_context is Function.setup_context:
                returned = cls.forward(ctx, *args)
            else:
                returned = cls.forward(*args)
                cls.setup_context(ctx, args, returned)
        for tensor in ctx._dirty:
            tensor._version_counter[0] += 1
        if state.grad_enabled and any(ctx.needs_input_grad):
            returned = cls._recorded(ctx, args, returned)
        for listener in state.listeners:
            for output in filter(is_tensor, returned if isinstance(returned, tuple) else [returned]):
                listener(_op_named(cls.__name__), args, output)
        return returned

    @classmethod
    def _recorded(cls, ctx: FunctionCtx, args: tuple[Any, ...], returned: Any) -> Any:
        """What `forward` returned, with a node for each differentiable output."""
        raw = list(returned) if isinstance(returned, tuple) else [returned]
        call, outputs, tracked = _Call(cls, ctx, args, raw), list(raw), {}
        siblings: list[weakref.ref[_FunctionNode]] = []
        for at, tensor in enumerate(raw):
            if is_tensor(tensor) and tensor.is_floating_point() and tensor not in set(ctx._non_differentiable):
                outputs[at] = _with_history(tensor, call.node(at, tensor, siblings), ctx, args)
                tracked[tensor] = at if outputs[at] is tensor or not any(tensor is arg for arg in args) else None
        for tensor in ctx.saved_tensors:
            output = tracked.get(tensor)
            version = 0 if tensor is None else tensor._version_counter[0]
            call.saved.append((tensor if output is None else tensor.detach(), version, output))
        ctx.saved_tensors = ctx._dirty = ctx._non_differentiable = ()
        return tuple(outputs) if isinstance(returned, tuple) else outputs[0]


def _with_history(tensor: Tensor, node: Node, ctx: FunctionCtx, args: tuple[Any, ...]) -> Tensor:
    if tensor in set(ctx._dirty):
        if tensor._view is not None:
            raise NotImplementedError("mark_dirty() does not support views")
        is_recorded(tensor)  # refuses a leaf that needs a gradient
        set_history(tensor, node)
        return tensor
    output = alias(tensor._array, tensor._version_counter, node)
    if any(is_tensor(arg) and arg._version_counter is tensor._version_counter for arg in args):
        with no_grad():  # an untracked view refuses writes, which would bypass the custom backward
            output._view = ViewInfo(tensor, node.op, ())
    return output


class _DifferentiatedTwice(Function):
    @staticmethod
    def forward(ctx: Any, grad: Tensor) -> Tensor:
        return grad.clone()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise RuntimeError("trying to differentiate twice a function that was marked with @once_differentiable")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that can't itself be differentiated: its results raise if that is tried."""

    def marked(grad: Any) -> Any:
        return _DifferentiatedTwice.apply(grad.detach().requires_grad_()) if is_tensor(grad) else grad

    @functools.wraps(backward)
    def call(ctx: Any, *grads: Any) -> Any:
        with no_grad():
            returned = backward(ctx, *grads)
        if not (state.grad_enabled and any(grad is not None and grad.requires_grad for grad in grads)):
            return returned
        return tuple(map(marked, returned)) if isinstance(returned, tuple) else marked(returned)

    return call
