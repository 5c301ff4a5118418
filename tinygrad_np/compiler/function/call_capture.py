"""One recorded call: its tape, the state that it started from, and what else a replay must leave behind."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from numpy.lib.stride_tricks import as_strided

from ..._tensor import Tensor
from ..._tensor.lent_grads import own_grad
from ...core import is_tensor, state
from ...core.backward import Observer
from ...core.graph import next_order, nodes_below
from ...core.trees import leaves, tree_map
from ..ir import Buffer, Kind, View
from ..trace.tape import owner
from .guards.covered import VALUES
from .guards.guard import Guard
from .kernel_capture import Recorder
from .report import MOVE_OUT, WHOLE_STEP, failure
from .results import Result


def _lists_and_dicts(tree: Any) -> Iterator[Any]:
    if type(tree) in (list, dict):
        yield tree
    if type(tree) in (list, dict) or issubclass(type(tree), tuple):
        for item in tree.values() if type(tree) is dict else tree:
            yield from _lists_and_dicts(item)


class _Alarm(Observer):
    def __init__(self, recording: Recording) -> None:
        self.watcher = recording.watcher

    def __call__(self, grad: Any) -> None:
        self.watcher.object_to("it sends a gradient into the graph of an argument", WHOLE_STEP)


class Recording(Recorder):
    def __init__(self, guard: Guard, arguments: list[Tensor]) -> None:
        super().__init__()
        self.arguments, self._guard, self._start = arguments, guard, next_order()
        self._results: dict[int, Result] = {}  # by the id of the tensor
        self._returned: set[Buffer] = set()
        for whole in {id(whole): whole for whole in (owner(each._array) for each in guard.tensors)}.values():
            self.tape.register(whole, Kind.STATE)
        # Held weakly, so that zero_grad() frees them as it does in an eager call.
        self.old_grads = {each: None if each._grad is None else weakref.ref(own_grad(each)) for each in guard.tensors}
        self.old_modes = {module: module.training for module in guard.modules}
        one_per_counter = {id(each._version_counter): each for each in guard.tensors}.values()
        self._old_versions = {each: each._version_counter[0] for each in one_per_counter}

    def _rename_inputs(self) -> list[tuple[weakref.ref[Any], weakref.ref[Any], weakref.ref[Any]]]:
        """Arguments and gradients are other arrays at the next call. Under new names they get buffers of their own."""
        grads = {each: each._grad for each in self.old_grads if each._grad is not None}
        renamed = {each: as_strided(each._array) for each in (*self.arguments, *grads.values())}
        for array in renamed.values():
            self.tape.register(array, Kind.PORT)
        self.argument_ports = [self.tape.view(renamed[each]) for each in self.arguments]
        self.grad_ports = {each: self.tape.view(renamed[grad]) for each, grad in grads.items()}
        names = [(weakref.ref(each), weakref.ref(each._array), weakref.ref(array)) for each, array in renamed.items()]
        for tensor, array in renamed.items():
            tensor._array = array
        return names

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        names = self._rename_inputs()
        alarms = [each.register_hook(_Alarm(self)) for each in self.arguments if each.requires_grad]
        try:
            returned = super().call(function, args, kwargs)
            if any((each := tensor()) is not None and each._array is not renamed() for tensor, _, renamed in names):
                self._give_up("it rebinds the .data of an argument or a gradient", MOVE_OUT)
            try:
                if self.is_whole and self.watcher.has_seen:
                    self._conclude(returned, args, kwargs)
            except Exception as error:
                self.watcher.obstacles.append(failure("recording it", error))
            return returned
        finally:
            for alarm in alarms:
                alarm.remove()
            for reference, original, renamed in names:
                if (tensor := reference()) is not None and tensor._array is renamed():
                    tensor._array = original()  # the renamed array keeps it alive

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
            if not (is_tensor(value) or value is None or type(value) in VALUES or type(value) is bool):
                self.watcher.object_to(
                    f"it returns a {type(value).__name__}", "return tensors in tuples, lists and dicts"
                )
            return value
        if id(value) not in self._results:
            self._results[id(value)] = self._new_result(value)
        return self._results[id(value)]

    def _new_result(self, value: Tensor) -> Result:
        view, op = self.tape.adopt(value._array), value._node.op if value._node else None
        nodes = [node for node in nodes_below([value._node or value]) if node.order < self._start]
        inputs = [(at, each, port) for at, (each, port) in enumerate(zip(self.arguments, self.argument_ports))]
        grads = [
            (each, each._grad, self.tape.adopt(each._grad._array)) for each in self.old_grads if each._grad is not None
        ]
        holders = [(holder, tensor, port) for holder, tensor, port in inputs + grads if port.buffer is view.buffer]
        for holder, tensor, _ in holders:
            if tensor is value:
                return Result(view, None, holder, None)
        if value._grad is not None or (value.requires_grad and all(node.saved is not None for node in nodes)):
            self.watcher.object_to("it returns a tensor that gradients flow through", WHOLE_STEP)
        if type(value) is not Tensor or vars(value):
            self.watcher.object_to("it sets attributes on a tensor that it returns, or returns a subclass")
        if holders:
            return Result(view, op, holders[0][0], view.offset - holders[0][2].offset)
        if view.buffer.kind is Kind.STATE and not value.requires_grad:
            return Result(view, None, of_state=value.detach())
        if view.buffer not in self._returned:
            view = self._port(value)
            self._returned.add(view.buffer)
        return Result(view, op)

    def _conclude(self, returned: Any, args: Any, kwargs: Any) -> None:
        self.new_grads = {
            tensor: None if tensor._grad is None else self._port(tensor._grad)
            for tensor, old in self.old_grads.items()
            if (old is not None if tensor._grad is None else old is None or old() is not tensor._grad)
        }
        self.new_modes = {module: module.training for module, old in self.old_modes.items() if module.training != old}
        self.results = tree_map(self._result, returned)
        given = set(map(id, _lists_and_dicts((args, kwargs))))
        if any(id(each) in given or self._guard.knows(each) for each in _lists_and_dicts(returned)):
            self.watcher.object_to("it returns a list or dict that it didn't make", "return a copy")
        self.versions = {each: each._version_counter[0] - old for each, old in self._old_versions.items()}
        self.used = {view.buffer for inst in self.tape.instructions for view in (*inst.ins, *inst.outs)}
        for reason, remedy in self._unsupported():
            self.watcher.object_to(reason, remedy)

    def _unsupported(self) -> Iterator[tuple[str, str]]:
        def buffer(array: Any) -> Buffer | None:
            return (view := self.tape.find(array)) and view.buffer

        written = self.tape.written
        if any(port.buffer in written for port in self.argument_ports):
            yield "it writes to an argument", "write to a clone(), and return that"
        if any(buffer(array) in written for array in self._guard.arrays):
            yield "it writes to a NumPy array", "make it a tensor"
        if any(each._grad is not None and each._grad.requires_grad for each in self.new_grads):
            yield "it leaves a graph in a .grad", "use autograd.grad() for higher derivatives"
        if state.grad_enabled and any(each._node and buffer(each._array) in self.used for each in self.old_grads):
            yield "it uses a tensor from an earlier graph", "detach() that, or compute it inside"
        for step in self.optimizer_steps:  # a replay reads the settings and counts the step before anything else
            for name, value in step.group.items():
                tensors = filter(is_tensor, leaves(value) if name != "params" else ())
                if value is not step.group_then.get(name) or any(buffer(each._array) in written for each in tensors):
                    yield f"it changes the optimizer's {name}", "step schedulers between calls"
            if any(buffer(flat) in self.used for flat in step.pack.counters.values()):
                yield "it uses the optimizer's step count", "pass the count as a tensor"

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

        instructions = [(inst.op, inst.outs, inst.ins) for inst in self.tape.instructions]
        calls = [
            (inst.detail.name, inst.detail.args, inst.detail.kwargs)
            for inst in self.tape.instructions
            if inst.op == "numpy"
        ]
        before = [grad is None for grad in self.old_grads.values()], list(self.old_modes.values())
        after = self.results, list(self.new_grads.items()), list(self.versions.values())
        digest.update(repr([describe(leaf) for leaf in leaves((instructions, calls, before, after))]).encode())
        return digest.hexdigest()
