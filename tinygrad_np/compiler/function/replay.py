"""One compiled variant: its guard, its program, and the Python work before and after."""

from __future__ import annotations

import collections
import functools
import struct
from typing import Any

from ..._tensor import Tensor
from ..._tensor.lent_grads import ON_LOAN, own_grad
from ...core import alias
from ...core.trees import leaves
from ...optim.optimizer import advance, is_ready
from ..ir import Buffer
from ..passes.memory import Arena
from ..runtime.program import Program, compile_programs
from ..trace.tape import owner
from .call_capture import Recording
from .guards.guard import GRAD, Guard
from .results import Result, results_maker

MISS = object()


class Replay:
    def __init__(self, guard: Guard, recording: Recording, arena: Arena, earns: float) -> None:
        tape = recording.tape
        self.source, self.earns, self.calls, self._arena = guard, earns, 0, arena
        old = {each: port for each, port in recording.grad_ports.items() if port.buffer in recording.used}
        self._old_grads, self._argument_ports = old, recording.argument_ports
        self._old_grads_out = [each for each, view in old.items() if view.buffer in tape.written]
        self._steps, self._results = recording.optimizer_steps, recording.results

        # Gradients outlive a call, so their memory is not for other variants to use, unless for the same gradients.
        owners = collections.defaultdict[Buffer, tuple[int, ...]](tuple)
        for tensor, view in recording.new_grads.items():
            if view is not None:
                owners[view.buffer] += (id(tensor),)
        for buffer, purpose in owners.items():
            buffer.memory = arena.lasting(purpose, buffer.size)
        self.new_grads = [(each, view and alias(view.array(), ON_LOAN)) for each, view in recording.new_grads.items()]
        self._move_grads_in()
        self.program = Program(tape.instructions)
        compile_programs([self.program])
        ports = [*self._argument_ports, *old.values(), *(step.settings for step in self._steps)]
        ports += [each.view for each in leaves(self._results) if type(each) is Result and each.is_new]
        self.layout = self.program.layout + [{each: 0} for each in {view.buffer for view in ports} - owners.keys()]

        self.written = {
            id(owner(each._array)) for each in recording.old_grads if tape.view(each._array).buffer in tape.written
        }
        self.new_modes = list(recording.new_modes.items())
        self.versions = [(tensor._version_counter, writes) for tensor, writes in recording.versions.items() if writes]

        instructions = [inst for fusion in self.program.fusions for inst in fusion.instructions]
        slow = {each for inst in instructions if inst.op == "numpy" for each in inst.detail.generators}
        self.generators = list(slow)
        self.streams = list({inst.detail for inst in instructions if inst.op == "random" and self.program.may_fail})
        name = guard.constant
        self.guard = guard.compiled(
            *(
                f"{name(tensor)}.{GRAD} is {'' if grad is None else 'not '}None"
                for tensor, grad in recording.old_grads.items()
                if tensor._requires_grad or type(tensor) is not Tensor or grad is not None or guard.reads_grads
            ),
            *(f"{name(module)}.training is {mode}" for module, mode in recording.old_modes.items()),
            *(f"{name(functools.partial(is_ready, *step[:3]))}()" for step in recording.optimizer_steps),
        )

    def link(self) -> None:
        """Takes its memory from the arena."""
        self._arena.place(self.layout)
        self.program.link()
        self.inputs = [port.array() for port in self._argument_ports]
        # Gradients that were there before the call, and that it reads or adds to.
        self.grads_in = [(each, view.array()) for each, view in self._old_grads.items()]
        self.grads_out = [(each, self._old_grads[each].array()) for each in self._old_grads_out]
        self.optimizer_steps = [
            (optimizer, group, pack, struct.Struct(f"{settings.size}d").pack_into, settings.buffer.memory)
            for optimizer, group, pack, settings, _ in self._steps
        ]
        self.make_results = results_maker(self._results)

    def _move_grads_in(self) -> None:
        """Leaves the recorded call's gradients as a replay would, so that the arena can have their memory."""
        returned = {id(each.holder) for each in leaves(self._results) if type(each) is Result}
        for tensor, lent in self.new_grads:
            if lent is not None and id(tensor) not in returned:
                lent._array[...], tensor._grad = tensor._grad._array, lent  # type: ignore[union-attr]

    def __call__(self, args: Any, kwargs: Any) -> Any:
        """The function's result, or MISS with nothing changed."""
        tensors = self.guard(args, kwargs)
        if tensors is None:
            return MISS
        for port, tensor in zip(self.inputs, tensors):
            array = tensor._array
            if id(array if array.base is None else array.base) in self.written:  # a copy would miss those writes
                return MISS
            port[...] = array
        for tensor, port in self.grads_in:
            port[...] = tensor._grad._array  # type: ignore[union-attr]
        for tensor, _ in self.grads_out:  # a lent one may be where the new gradient goes
            own_grad(tensor)
        if not self._run():
            return MISS

        self.calls += 1
        for tensor, port in self.grads_out:
            tensor._grad._array[...] = port  # type: ignore[union-attr]
            tensor._grad._version_counter[0] += 1  # type: ignore[union-attr]
        for tensor, grad in self.new_grads:
            tensor._grad = grad
        for module, mode in self.new_modes:
            module.training = mode
        for counter, writes in self.versions:
            counter[0] += writes
        return self.make_results(tensors)

    def _run(self) -> bool:
        """Runs the program. If it stops, no step is counted and the random state goes back."""
        for optimizer, group, pack, write, memory in self.optimizer_steps:
            write(memory, 0, *advance(optimizer, group, pack))
        generators = self.generators and [each.snapshot() for each in self.generators]
        streams = self.streams and [each.state for each in self.streams]
        if self.program.run():
            for _, _, pack, _, _ in self.optimizer_steps:
                pack.store_counts()
            return True
        for generator, saved in zip(self.generators, generators):
            generator.restore(saved)
        for stream, saved in zip(self.streams, streams):
            stream.state = saved
        return False
