"""Chooses the code for each fusion, and writes the few kinds that are neither loops nor products."""

from __future__ import annotations

import ctypes

from ..ir import Fusion, Instruction
from .builder import Accumulator, Function, Source, scalar_type
from .loops import lower_loop
from .matmul import lower_matmul


def _check(inst: Instruction) -> Function:
    f = Function(1)
    holds = f.value(f"load i8, ptr {f.argument(inst.ins[0])}")
    f.status = f.value(f"zext i8 {f.value(f'xor i8 {holds}, 1')} to i32")
    return f


def _gather(inst: Instruction) -> Function:
    """Copies a run of bytes from each offset, which earlier instructions have checked."""
    (out,), (source, offsets), f = inst.outs, inst.ins, Function(1)
    length = out.size // offsets.size * out.dtype.itemsize
    with f.loop(offsets.size) as at:
        offset = f.value(f"load i64, ptr {f.address(f.argument(offsets), [at], [8])}")
        to, origin = f.address(f.argument(out), [at], [length]), f.address(f.argument(source), [offset], [1])
        f.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {to}, ptr {origin}, i64 {length}, i1 false)")
    return f


def _scatter_add(inst: Instruction) -> Function:
    """Adds a run of elements at each offset, one run after another, since offsets may repeat."""
    (out,), (_, values, offsets), size = inst.outs, inst.ins, inst.outs[0].dtype.itemsize
    width = values.size // offsets.size
    f = Function(min(16, 1 << (width - 1).bit_length()))
    with f.loop(offsets.size) as at:
        offset = f.value(f"load i64, ptr {f.address(f.argument(offsets), [at], [8])}")
        to, origin = f.address(f.argument(out), [offset], [1]), f.address(f.argument(values), [at], [width * size])
        for index, count in f.vectors(width):
            old, new = (f.load(f.address(row, [index], [size]), out.dtype, size, count) for row in (to, origin))
            f.store(old + new, f.address(to, [index], [size]), size, count)
    return f


def _cumsum(inst: Instruction) -> Function:
    """Along the first dim."""
    (out,), (source,) = (
        tuple(each.unsqueezed(-1) if len(each.shape) == 1 else each for each in views)
        for views in (inst.outs, inst.ins)
    )
    (length, *others, width), (along, *strides), (out_along, *out_strides) = out.shape, source.strides, out.strides
    f = Function(min(8, 1 << (width - 1).bit_length()) if strides[-1] == source.dtype.itemsize else 1)
    with f.loops(others) as indices:
        for index, count in f.vectors(width):
            origin = f.address(f.argument(source), [*indices, index], strides)
            to, total = (
                f.address(f.argument(out), [*indices, index], out_strides),
                Accumulator(f.constant(0, out.dtype)),
            )
            with f.loop(length) as at:
                term = f.load(f.address(origin, [at], [along]), source.dtype, strides[-1], count)
                total.set(total.get() + term.astype(out.dtype))
                f.store(total.get(), f.address(to, [at], [out_along]), out_strides[-1], count)
    return f


def _random(inst: Instruction) -> Function:
    """Draws from NumPy's own generator, through the function pointers that it offers for this."""
    (out,), f, interface = inst.outs, Function(1), inst.detail.ctypes
    word, size = scalar_type(out.dtype), out.dtype.itemsize
    draw = f.argument(ctypes.cast(getattr(interface, f"next_{out.dtype}"), ctypes.c_void_p).value or 0)
    with f.loop(out.size) as at:
        drawn = f.value(f"call {word} {draw}(ptr {f.argument(interface.state_address)})")
        f.do(f"store {word} {drawn}, ptr {f.address(f.argument(out), [at], [size])}")
    return f


_OTHERS = {"check": _check, "gather": _gather, "scatter_add": _scatter_add, "cumsum": _cumsum, "random": _random}


def lower(fusion: Fusion, vector_bytes: int, registers: int) -> Source:
    inst = fusion.instructions[0]
    if fusion.is_loop:
        return lower_loop(fusion, vector_bytes).finish()
    return (lower_matmul(inst, vector_bytes, registers) if inst.op == "matmul" else _OTHERS[inst.op](inst)).finish()
