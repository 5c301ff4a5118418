"""Runs a step eagerly while listening to every kernel that it calls."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._tensor import Tensor
from ..core import Op, is_tensor, own_grad, state
from ..core.modes import QUIET
from ..engine import nodes_below
from ..optim.optimizer import Group, Optimizer, step_pack
from ..optim.pack import Block, Pack, descend
from .ir import Buffer, Kind, View, leaves, tree_map
from .tape import MAX_STEPS, Tape, Untraceable, owner
from .trace import Traced, Tracer
from .watch import Watcher, is_library, is_users

_READERS = (np.ndarray.item, np.ndarray.tolist, np.ndarray.view, np.asarray)  # how values leave a tensor
_READS_VALUE = "it reads a tensor's value in Python"


class OptimizerStep(NamedTuple):
    optimizer: Optimizer
    group: Group
    pack: Pack
    settings: View  # filled anew for each replay, so that a scheduler needs no new code


@dataclass
class Result:
    """A tensor that the function returned."""

    view: View
    op: Op | None  # the op that made it, if it had a graph, which backward has freed


def _agree(traced: Any, real: Any) -> bool:
    """Whether a kernel gave the same on stand-ins as on arrays, for which it may choose other NumPy calls."""
    if not isinstance(real, np.ndarray | np.generic):
        return bool(traced is real or traced == real)
    traced, real = np.asarray(traced), np.asarray(real)
    layouts = [(each.shape, each.dtype, each.flags.c_contiguous) for each in (traced, real)]
    rounding = 1e-3 * abs(real[np.isfinite(real)]).max(initial=0) if real.dtype.kind == "f" else 0
    return layouts[0] == layouts[1] and np.allclose(traced, real, 0, rounding, equal_nan=True)


def _library_asks() -> bool:
    """Whether the code that wants a tensor's value is ours."""
    frame: Any = sys._getframe(2)
    while frame.f_code.co_name in ("run", "item", "__bool__"):
        frame = frame.f_back
    return is_library(frame.f_globals.get("__name__"))


class Listener:
    """Stands in for the context that kernels run in. This one only notices values that escape."""

    def __init__(self) -> None:
        self.watcher = Watcher()

    @contextlib.contextmanager
    def _hooked(self, context: Callable[[], Any], watching: bool) -> Iterator[None]:
        previous, state.context = state.context, context
        try:
            with self.watcher.watching(watching):
                yield
        finally:
            state.context = previous

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        with self._hooked(lambda: self, watching=True):
            return function(*args, **kwargs)

    def run(self, kernel: Callable[..., Any], *args: Any) -> Any:
        if kernel is np.ndarray.item and args[0].dtype == bool and _library_asks():
            kernel = bool  # a check of ours on some values; traced, it becomes a check in the replay
        elif kernel in _READERS and len(args) == 1:
            self.watcher.object_to(_READS_VALUE)
        code = type(args[0]).update if kernel is step_pack else kernel
        with self._hooked(QUIET.copy, watching=is_users(getattr(code, "__module__", "numpy") or "numpy")):
            try:
                return (
                    QUIET.copy().run(kernel, *args)
                    if self.watcher.obstacle
                    else QUIET.copy().run(self._run, kernel, args)
                )
            except Exception:
                self.watcher.object_to("it catches an error that depends on its data")
                raise

    def _run(self, kernel: Callable[..., Any], args: Any) -> Any:
        return kernel(*args)


class Recorder(Listener):
    """Puts the kernels on a tape, and notes what else a replay must do: gradients, version counts, results."""

    def __init__(self, tensors: list[Tensor], arguments: list[Tensor]) -> None:
        super().__init__()
        self.tape, self.arguments = Tape(), arguments
        self.optimizer_steps: list[OptimizerStep] = []
        for whole in {id(whole): whole for whole in (owner(tensor._array) for tensor in tensors)}.values():
            self.tape.register(whole, Kind.STATE)
        self.old_grads = {tensor: own_grad(tensor) for tensor in tensors}
        one_per_counter = {id(each._counter): each for each in tensors}.values()
        self._old_versions = {each: each._counter[0] for each in one_per_counter}

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        # Arguments and gradients are other arrays at the next call. Under new names they get buffers of their own.
        passing = list(dict.fromkeys([*self.arguments, *filter(is_tensor, self.old_grads.values())]))
        originals = [tensor._array for tensor in passing]
        renamed = [as_strided(array) for array in originals]
        self.inputs: dict[Tensor, View] = {}
        for tensor, array in zip(passing, renamed):
            self.tape.register(array, Kind.PORT)
            tensor._array, self.inputs[tensor] = array, self.tape.view(array)
        try:
            returned = super().call(function, args, kwargs)
            if any(tensor._array is not array for tensor, array in zip(passing, renamed)):
                self.watcher.object_to("it rebinds the .data of an argument or a gradient")
            if not self.watcher.obstacle:
                self._conclude(returned)
            return returned
        finally:
            for tensor, array, original in zip(passing, renamed, originals):
                tensor._array = original if tensor._array is array else tensor._array

    def _run(self, kernel: Callable[..., Any], args: Any) -> Any:
        tracer = Tracer(self.tape)
        if kernel is step_pack:
            return self._step(tracer, *args)
        with contextlib.suppress(Exception):  # whatever is wrong with the arguments comes up again below
            result, changes = tracer.run(kernel, *args), tracer.restore_inputs()
            real = kernel(*args)
            pairs = list(zip(leaves(result), leaves(real), strict=True))
            if all(itertools.starmap(_agree, pairs + changes)):
                return self._with_real_values(result, pairs)
        tracer.roll_back()
        try:
            result = tracer.run_whole(kernel, *args)
        except Untraceable:
            self.watcher.object_to(f"it has more than {MAX_STEPS:,} steps, or a kernel that writes to several arrays")
            return kernel(*args)
        if not all(each is None or isinstance(each, np.ndarray) for each in leaves(result)):
            self.watcher.object_to(_READS_VALUE)
        return result

    def _with_real_values(self, result: Any, pairs: list[tuple[Any, Any]]) -> Any:
        """Makes a recorded call equal to an eager one down to the last bit."""
        for traced, real in pairs:
            if not isinstance(traced, np.ndarray):
                continue
            if not self.tape.find(traced) and not traced.any():
                self.tape.copy(self.tape.made(traced), self.tape.view(0, traced.dtype))  # cheaper than a constant
            elif traced.flags.writeable and not np.may_share_memory(traced, real):
                traced[...] = real
        return result

    def _step(self, tracer: Tracer, optimizer: Optimizer, group: Group, pack: Pack) -> None:
        """Traces the optimizer's own `descend`, a parameter at a time, with settings that can change later."""
        settings = np.array(optimizer._advance(group, pack.counts), float)
        self.tape.register(settings, Kind.PORT)
        self.optimizer_steps.append(OptimizerStep(optimizer, group, pack, self.tape.view(settings)))
        numbers = [Traced(tracer, settings[at, ...], weak=True) for at in range(len(settings))]
        update = type(optimizer).update
        try:
            for param in pack.params:
                scratch = np.empty(param._array.size, param._array.dtype)
                self.tape.made(scratch)
                buffers = {name: optimizer.state[param][name]._array.reshape(-1) for name in pack.buffers}
                block = Block([param._array], buffers, scratch, [scratch.reshape(param._array.shape)])
                tracer.run(descend, update, block, [param._grad._array], *numbers)  # type: ignore[union-attr]
        except Exception:
            tracer.roll_back()
            self.watcher.object_to(f"{type(optimizer).__name__}.update can't be traced")
            pack.step(update, tuple(settings.tolist()))
        pack.store_counts()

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
                self.watcher.object_to(f"it returns a {type(value).__name__}")
            return value
        is_spent = value._node and any(node.saved is None for node in nodes_below([value._node]))
        if value._grad is not None or (value.requires_grad and not is_spent):
            self.watcher.object_to("it returns a tensor that gradients flow through; compile the whole training step")
        return Result(self._port(value), value._node.op if value._node else None)

    def _conclude(self, returned: Any) -> None:
        tape = self.tape
        self.new_grads = {
            tensor: None if tensor._grad is None else self._port(tensor._grad)
            for tensor, old in self.old_grads.items()
            if tensor._grad is not old
        }
        self.results = tree_map(self._result, returned)
        self.versions = {each: each._counter[0] - old for each, old in self._old_versions.items()}
        self.used = {view.buffer for step in tape.steps for view in (*step.ins, *step.outs)}
        counters = [flat for step in self.optimizer_steps for flat in step.pack.counters.values()]
        for reason, happened in {
            "it writes to an argument": any(self.inputs[each].buffer in tape.written for each in self.arguments),
            "it leaves a graph in a .grad": any(getattr(each._grad, "requires_grad", False) for each in self.new_grads),
            "it uses a tensor from an earlier graph": state.grad_enabled
            and any(each._node and tape.view(each._array).buffer in self.used for each in self.old_grads),
            "it uses the optimizer's step count": any(tape.view(flat).buffer in self.used for flat in counters),
        }.items():
            if happened:
                self.watcher.object_to(reason)

    def signature(self) -> str:
        """Equal for two recordings only if they compute the same."""
        numbers: dict[Buffer, int] = {}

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
            return (
                numbers[buffer],
                buffer.kind is Kind.STATE and buffer.memory.ctypes.data,
                *value[1:4],
                value.dtype.char,
            )

        digest = hashlib.sha256()
        steps = [
            (
                step.op,
                step.outs,
                step.ins,
                step.op == "numpy" and (step.detail.name, step.detail.args, step.detail.kwargs),
            )
            for step in self.tape.steps
        ]
        had_grads = [grad is None for grad in self.old_grads.values()]
        effects = self.results, list(self.new_grads.items()), list(self.versions.values()), had_grads
        digest.update(repr([describe(leaf) for leaf in leaves((steps, effects))]).encode())
        return digest.hexdigest()
