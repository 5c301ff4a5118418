"""One recorded call: its tape, the state that it started from, and what else a replay must leave behind."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from numpy.lib.stride_tricks import as_strided

from .._tensor import Tensor
from ..core import Op, is_tensor, own_grad, state
from ..core.node import next_order
from ..dtypes import Values
from ..engine import Observer, nodes_below
from .guards import Guard
from .ir import Buffer, Kind, View, leaves, tree_map
from .record import Recorder, hooked
from .tape import owner


@dataclass
class Result:
    """A tensor that the function returned."""

    view: View
    op: Op | None  # the op that made it, if it had a graph, which backward has freed
    of_state: Tensor | None = None  # the tensor itself, if it shows the memory of state


class _Alarm(Observer):
    def __init__(self, recording: Recording) -> None:
        self.watcher = recording.watcher

    def __call__(self, grad: Any) -> None:
        self.watcher.object_to("it sends a gradient into the graph of an argument")


class Recording(Recorder):
    def __init__(self, guard: Guard, arguments: list[Tensor]) -> None:
        super().__init__()
        self.arguments, self._start = arguments, next_order()
        for whole in {id(whole): whole for whole in (owner(each._array) for each in guard.tensors)}.values():
            self.tape.register(whole, Kind.STATE)
        # Held weakly, so that zero_grad() frees them as it does in an eager call.
        self.old_grads = {each: None if each._grad is None else weakref.ref(own_grad(each)) for each in guard.tensors}
        self.old_modes = {module: module.training for module in guard.modules}
        one_per_counter = {id(each._counter): each for each in guard.tensors}.values()
        self._old_versions = {each: each._counter[0] for each in one_per_counter}

    def _rename_inputs(self) -> weakref.WeakKeyDictionary[Tensor, tuple[Values, Values]]:
        """Arguments and gradients are other arrays at the next call. Under new names they get buffers of their own."""
        grads = {each: each._grad for each in self.old_grads if each._grad is not None}
        arrays = {each: (each._array, as_strided(each._array)) for each in (*self.arguments, *grads.values())}
        for tensor, (_, renamed) in arrays.items():
            self.tape.register(renamed, Kind.PORT)
            tensor._array = renamed
        self.argument_ports = [self.tape.view(each._array) for each in self.arguments]
        self.grad_ports = {each: self.tape.view(grad._array) for each, grad in grads.items()}
        return weakref.WeakKeyDictionary(arrays)

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        arrays = self._rename_inputs()
        alarms = [each.register_hook(_Alarm(self)) for each in self.arguments if each.requires_grad]
        try:
            with hooked(self.watcher, lambda: self):
                returned = function(*args, **kwargs)
            if any(tensor._array is not renamed for tensor, (_, renamed) in arrays.items()):
                self.watcher.object_to("it rebinds the .data of an argument or a gradient")
            if not self.watcher.obstacle:
                self._conclude(returned)
            return returned
        finally:
            for alarm in alarms:
                alarm.remove()
            for tensor, (original, renamed) in arrays.items():
                tensor._array = original if tensor._array is renamed else tensor._array

    def _port(self, tensor: Tensor) -> View:
        """A view that keeps the value of `tensor` until after the call."""
        view = self.tape.adopt(tensor._array)
        if view.buffer.kind is not Kind.TEMPORARY:
            view, source = View.fresh(view.shape, view.dtype), view
            self.tape.copy(view, source)
        view.buffer.kind = Kind.PORT
        return view

    def _result(self, value: Any) -> Any:
        if not is_tensor(value) or value in self.old_grads:
            if not (is_tensor(value) or value is None or isinstance(value, int | float | str)):
                self.watcher.object_to(f"it returns {type(value).__name__}, not tensors in tuples, lists and dicts")
            return value
        nodes = [node for node in nodes_below([value._node or value]) if node.order < self._start]
        if value._grad is not None or (value.requires_grad and all(node.saved is not None for node in nodes)):
            self.watcher.object_to("it returns a tensor that gradients flow through; compile the whole training step")
        view = self.tape.adopt(value._array)
        if view.buffer.kind is Kind.STATE and not value.requires_grad:
            return Result(view, None, value.detach())
        return Result(self._port(value), value._node.op if value._node else None)

    def _conclude(self, returned: Any) -> None:
        self.new_grads = {
            tensor: None if tensor._grad is None else self._port(tensor._grad)
            for tensor, old in self.old_grads.items()
            if (old is not None if tensor._grad is None else old is None or old() is not tensor._grad)
        }
        self.new_modes = {module: module.training for module, old in self.old_modes.items() if module.training != old}
        self.results = tree_map(self._result, returned)
        self.versions = {each: each._counter[0] - old for each, old in self._old_versions.items()}
        self.used = {view.buffer for step in self.tape.steps for view in (*step.ins, *step.outs)}
        for reason in self._unsupported():
            self.watcher.object_to(reason)

    def _unsupported(self) -> Iterator[str]:
        def buffer(array: Any) -> Buffer | None:
            return (view := self.tape.find(array)) and view.buffer

        written = self.tape.written
        if any(port.buffer in written for port in self.argument_ports):
            yield "it writes to an argument"
        if any(each._grad is not None and each._grad.requires_grad for each in self.new_grads):
            yield "it leaves a graph in a .grad"
        if state.grad_enabled and any(each._node and buffer(each._array) in self.used for each in self.old_grads):
            yield "it uses a tensor from an earlier graph"
        for step in self.optimizer_steps:  # a replay reads the settings and counts the step before anything else
            for name, value in step.group.items():
                tensors = filter(is_tensor, leaves(value) if name != "params" else ())
                if value is not step.group_then.get(name) or any(buffer(each._array) in written for each in tensors):
                    yield f"it changes the optimizer's {name}; do that between calls"
            if any(buffer(flat) in self.used for flat in step.pack.counters.values()):
                yield "it uses the optimizer's step count"

    def signature(self) -> str:
        """Equal for two recordings only if they compute the same."""
        digest, numbers = hashlib.sha256(), dict[Buffer, int]()

        def describe(value: Any) -> Any:
            value = value.view if type(value) is Result else value
            if type(value) is not View:
                return id(value) if is_tensor(value) else getattr(value, "__code__", value)
            if not value.size:
                return value.shape
            buffer = value.buffer
            if buffer not in numbers:
                numbers[buffer] = len(numbers)
                digest.update(buffer.memory if buffer.kind is Kind.CONSTANT else b"")
            address = buffer.memory.ctypes.data if buffer.kind is Kind.STATE else None
            return numbers[buffer], address, value.offset, value.shape, value.strides, value.dtype.char

        steps = [(step.op, step.outs, step.ins) for step in self.tape.steps]
        calls = [
            (step.detail.name, step.detail.args, step.detail.kwargs) for step in self.tape.steps if step.op == "numpy"
        ]
        before = [grad is None for grad in self.old_grads.values()], list(self.old_modes.values())
        after = self.results, list(self.new_grads.items()), list(self.versions.values())
        digest.update(repr([describe(leaf) for leaf in leaves((steps, calls, before, after))]).encode())
        return digest.hexdigest()
