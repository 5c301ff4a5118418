"""Taking notes for a drawing while ops run. A note hangs on its node, and is freed with it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from .._tensor import Tensor
from ..core import Array, Node, Op, is_tensor, requires_grad, run, state
from ..core.backward import Observer
from ..core.graph import record
from ..nn import Module, Parameter
from .calls import Call, FunctionCall, following, function_frame, function_name
from .statistics import Statistics, measure


class Operand(NamedTuple):
    """An argument that has no node, as it was when the op ran."""

    value: Statistics | None
    name: str | None
    made_by: Node | None


class Note(Observer):
    """What is known about the result of a node, beyond the graph itself."""

    def __init__(self) -> None:
        self.name: str | None = None
        self.call: Call | None = None
        self.function: FunctionCall | None = None
        self.value: Statistics | None = None
        self.grad: Statistics | None = None
        self.operands: dict[int, Operand] = {}

    def __call__(self, grad: Array) -> None:
        if self.value is not None:
            self.grad = measure(grad)


def note_of(node: Node) -> Note | None:
    note = node.hooks and node.hooks.get(Note)
    return note if isinstance(note, Note) else None


def _ensure_note(node: Node) -> Note:
    note = note_of(node) or Note()
    node.hooks = {} if node.hooks is None else node.hooks
    node.hooks[Note] = note
    return note


@dataclass
class _StandIn(Observer):
    """Autograd has no node for an op that needs no gradient, such as a frozen layer's. This one hangs on the result."""

    node: Node
    version: int

    def __call__(self, grad: Array) -> None:
        pass


def made_by(tensor: Tensor) -> Node | None:
    """The node or the stand-in that made `tensor`; None for a leaf."""
    if requires_grad(tensor) or isinstance(tensor, Parameter):
        return tensor._node
    found = tensor._hooks and tensor._hooks.get(_StandIn)
    return found.node if isinstance(found, _StandIn) and found.version == tensor._version_counter[0] else None


def _assign_stand_in(tensor: Tensor, node: Node) -> Node:
    tensor._hooks = {} if tensor._hooks is None else tensor._hooks
    tensor._hooks[_StandIn] = _StandIn(node, tensor._version_counter[0])
    return node


def name_of(tensor: Tensor) -> str | None:
    name: str | None = vars(tensor).get("name")
    return name


def named(tensor: Tensor, name: str) -> Tensor:
    """Gives `tensor` a name for drawings, and returns it. The name of a result outlives the tensor."""
    if not is_tensor(tensor):
        raise TypeError(f"named() expects a Tensor and then a name, got {type(tensor).__name__} first")
    vars(tensor)["name"] = str(name)
    if node := made_by(tensor):
        _ensure_note(node).name = str(name)
    return tensor


class _Watcher:
    def __init__(self, running: list[Call], numbers: bool) -> None:
        self.running, self.numbers = running, numbers
        self.frame: FrameType | None = None  # of the latest function. It is held so that no other gets its address.
        self.function: FunctionCall | None = None
        self.result: Tensor | None = None  # of the latest op
        self.last: tuple[Tensor, int, Tensor, Node] | None = None  # a stand-in's first operand, its version, the result

    def __call__(self, op: Op, args: tuple[Any, ...], result: Tensor) -> None:
        self.follow_write()
        if not state.grad_enabled:
            return
        operands = {
            at: Operand(measure(arg) if self.numbers else None, name_of(arg), made_by(arg))
            for at, arg in enumerate(args)
            if is_tensor(arg) and arg._node is None
        }
        node = result._node or _assign_stand_in(result, record(op.plan(*[False] * len(args)), args, result))
        if result._node is None and args and is_tensor(args[0]):
            self.last = args[0], args[0]._version_counter[0], result, node
        note = _ensure_note(node)
        if (frame := function_frame(sys._getframe(1))) is not self.frame:
            self.frame, self.function = frame, frame and FunctionCall(function_name(frame))
        note.operands, note.function, self.result = operands, self.function, result
        note.call = self.running[-1] if self.running else note.call
        note.value = measure(result) if self.numbers else note.value

    def follow_write(self) -> None:
        """An in-place method applies its op and then stores the result. If the last one did, its stand-in moves too."""
        if self.last is not None:
            (operand, version, result, node), self.last = self.last, None
            if operand._version_counter[0] != version and run(np.array_equal, operand._array, result._array, True):
                _assign_stand_in(operand, node)


@contextlib.contextmanager
def watch(model: Module | None = None, *, numbers: bool = True) -> Iterator[None]:
    """Remembers, for each op in this block, its value and (now or later) its gradient, so that drawings can show them.

    With a `model`, it also remembers which module ran the op; `numbers=False` remembers only that.
    """
    if not (model is None or isinstance(model, Module)):
        raise TypeError(f"watch() expects a Module or nothing, got {type(model).__name__}")
    with watching(model, numbers):
        yield


@contextlib.contextmanager
def watching(model: Module | None, numbers: bool) -> Iterator[_Watcher]:
    with following(model) as (_, running):
        listener = _Watcher(running, numbers)
        state.listeners += (listener,)
        try:
            yield listener
        finally:
            listener.follow_write()
            listener.frame = listener.result = None
            state.listeners = tuple(each for each in state.listeners if each is not listener)
