"""Chooses the code for each kernel, and writes the few kinds that are neither loops nor products."""

from __future__ import annotations

import ctypes

from ..ir import Kernel, Step
from .builder import Function
from .loops import lower_loop
from .products import lower_matmul, lower_transpose

# Runs the kernels of a table, each entry being a function, the entry's length and the function's arguments.
DRIVER = """(ptr %first, ptr %end) nounwind {
start:
  br label %next
next:
  %entry = phi ptr [%first, %start], [%following, %succeeded]
  %kernel = load ptr, ptr %entry
  %length.slot = getelementptr ptr, ptr %entry, i64 1
  %length = load i64, ptr %length.slot
  %args = getelementptr ptr, ptr %entry, i64 2
  %status = call i32 %kernel(ptr %args)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %stop, label %succeeded
succeeded:
  %following = getelementptr ptr, ptr %entry, i64 %length
  %done = icmp eq ptr %following, %end
  br i1 %done, label %stop, label %next
stop:
  ret i32 %status
}"""


def _check(step: Step) -> Function:
    f = Function(1)
    holds = f.value(f"load i8, ptr {f.argument(step.ins[0])}")
    f.status = f.value(f"zext i8 {f.value(f'xor i8 {holds}, 1')} to i32")
    return f


def _gather(step: Step) -> Function:
    """Copies a run of bytes from each offset, which earlier steps have checked."""
    (out,), (source, offsets), f = step.outs, step.ins, Function(1)
    length = out.size // offsets.size * out.dtype.itemsize
    with f.loop(offsets.size) as at:
        offset = f.value(f"load i64, ptr {f.address(f.argument(offsets), [at], [8])}")
        to, origin = f.address(f.argument(out), [at], [length]), f.address(f.argument(source), [offset], [1])
        f.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {to}, ptr {origin}, i64 {length}, i1 false)")
    return f


def _random(step: Step) -> Function:
    """Draws from NumPy's own generator, through the function pointer that it offers for this."""
    f, interface = Function(1), step.detail._fast.ctypes
    draw = f.argument(ctypes.cast(interface.next_uint64, ctypes.c_void_p).value or 0)
    with f.loop(step.outs[0].size) as at:
        word = f.value(f"call i64 {draw}(ptr {f.argument(interface.state_address)})")
        f.do(f"store i64 {word}, ptr {f.address(f.argument(step.outs[0]), [at], [8])}")
    return f


def lower(kernel: Kernel, vector_bytes: int, registers: int) -> Function:
    step = kernel.steps[0]
    if kernel.is_loop:
        return lower_loop(kernel, vector_bytes)
    if step.op == "matmul":
        return lower_matmul(step, vector_bytes, registers)
    if step.op == "transpose":
        return lower_transpose(step, vector_bytes)
    return {"check": _check, "gather": _gather, "random": _random}[step.op](step)
