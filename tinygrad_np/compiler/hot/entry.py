"""The way into native code, which is native itself: it finds a variant that fits the arguments, and runs it.

All of this holds the GIL and runs no Python, so nothing can change between a check and the use of what it checked.
`variant.py` writes a variant's words, which are its number of arguments and the addresses of its parts. Those that are
tables of rows begin with the address of their end.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ...core.modes import QUIET
from ..llvm import jit
from ..llvm.words import INT32, Word
from ..runtime import threads
from ..runtime.threads import c_function, run_table

# Where CPython and NumPy keep things, in bytes from the start of an object. Both count these as part of their ABI.
BODY: Word = object.__basicsize__  # a float's value, a sequence's length
TYPE, TUPLE_ITEMS, LIST_ITEMS = BODY - 8, tuple.__basicsize__, BODY + 8
DATA, NDIM, SHAPE, STRIDES, DTYPE, FLAGS = (BODY + 8 * at for at in (0, 1, 2, 3, 5, 6))

MASKED, SAME, EQUAL = range(3)  # how a check compares its word: with a number, with a register, or with an object
IN_REGISTER, NEW_TUPLE, NEW_LIST = range(3)  # the parts of a result
ARITY, REGISTERS, CHECKS, SPANS, OUTPUTS, RELOCATIONS, JOBS, RESULT = range(8)
ARGUMENTS = 1  # the register that points at them; register 0 holds 0

_incref, _decref, _equal, _lookup, _contents = map(
    c_function,
    "Py_IncRef Py_DecRef PyObject_RichCompareBool PyDict_GetItemWithError PyBytes_AsString".split(),
)
_new_tuple, _new_list, _stop_gc, _start_gc, _copy_context, _enter, _exit = map(
    c_function,
    "PyTuple_New PyList_New PyGC_Disable PyGC_Enable PyContext_Copy PyContext_Enter PyContext_Exit".split(),
)
_call, _clear_error = c_function("PyObject_Vectorcall"), c_function("PyErr_Clear")
_open = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p)
_numpy: Any = np
_new_array: Word = _open(c_function("PyCapsule_GetPointer"))(_numpy._core._multiarray_umath._ARRAY_API, None)[94]
_NDARRAY, _QUIET, _MISS, _PY_EQ = id(np.ndarray), id(QUIET), id(NotImplemented), 2


def fits(variant: Word, args: Word, count: Word) -> Word:
    """Each check loads the next register from an address that an earlier one holds, and compares it."""
    if count != variant[ARITY]:
        return False
    registers = variant[REGISTERS]
    registers[ARGUMENTS] = args
    end, check, register = variant[CHECKS][0], variant[CHECKS] + 8, registers + 16
    while check < end:
        word = (registers[check[0]] + check[1])[0]
        register[0] = word
        if check[2] == MASKED:
            if word & check[3] != check[4]:
                return False
        elif check[2] == SAME:
            if word != registers[check[4]]:
                return False
        elif word != check[4] and _equal(word, check[4], _PY_EQ) & INT32 != 1:
            return False
        check += 40
        register += 8
    return True


def overlap(spans: Word, registers: Word) -> Word:
    """Whether an input that is written to shares memory with another. Those come first, and are marked."""
    span = spans + 8
    while span < spans[0] and span[3]:
        other = span + 32
        while other < spans[0]:
            gap = registers[other[0]] - registers[span[0]]
            if span[1] < gap + other[2] and gap + other[1] < span[2]:
                return True
            other += 32
        span += 32
    return False


def build(cursor: Word, registers: Word) -> Word:
    """A new reference to the part of the result that `cursor[0]` points at, and which it moves past."""
    kind, number = cursor[0][0], cursor[0][1]
    cursor[0] += 16
    if kind == IN_REGISTER:
        _incref(registers[number])
        return registers[number]
    if kind == NEW_TUPLE:
        sequence = _new_tuple(number)
        items = sequence + TUPLE_ITEMS
    else:
        sequence = _new_list(number)
        items = (sequence + LIST_ITEMS)[0]
    for at in range(number):
        items[at] = build(cursor, registers)
    return sequence


def run_variant(variant: Word) -> Word:
    """A new reference to the result; 0 if a check failed or memory ran out, and then nothing has changed."""
    registers, outputs, relocations, result = variant[REGISTERS], variant[OUTPUTS], variant[RELOCATIONS], 0
    output, has_memory = outputs + 8, True
    while has_memory and output < outputs[0]:
        _incref(output[1])
        array = _new_array(_NDARRAY, output[1], output[2], output[3], output[4], 0, 0, 0)
        if array:
            registers[output[0]] = array
            registers[output[0] + 1] = (array + DATA)[0]
            output += 40
        else:
            has_memory = False
            _clear_error()  # NumPy will raise it again
    relocation = relocations + 8
    while relocation < relocations[0]:
        relocation[0][0] = registers[relocation[1]] + relocation[2]
        relocation += 24
    if has_memory and not run_table(variant[JOBS]):
        collects = _stop_gc() & INT32  # or making a tuple might run Python
        registers[ARGUMENTS] = variant[RESULT]
        result = build(registers + 8 * ARGUMENTS, registers)
        if collects:
            _start_gc()
    while output > outputs + 8:
        output -= 40
        _decref(registers[output[0]])
    return result


def attempt_natively(variants: Word, args: Word, count: Word) -> Word:
    """attempt(kernel, *args): the result, or NotImplemented. `variants` has their addresses, by kernel."""
    found = _lookup(variants, args[0])
    if found:
        entry = _contents(found)
        while entry[0]:
            if fits(entry[0], args + 8, count - 1) and not overlap(entry[0][SPANS], entry[0][REGISTERS]):
                result = run_variant(entry[0])
                if result:
                    return result
            entry += 8
    else:
        _clear_error()  # a user's kernel may have no hash
    _incref(_MISS)
    return _MISS


def run_kernel(variants: Word, args: Word, count: Word) -> Word:
    """run(kernel, *args): natively if it can, and otherwise as `core.run` does by default."""
    result = attempt_natively(variants, args, count)
    if result == _MISS:
        _decref(_MISS)
        context = _copy_context(_QUIET)
        _enter(context)
        result = _call(args[0], args + 8, count - 1, 0)
        _exit(context)
        _decref(context)
    return result


_FUNCTIONS = (*threads.RUNTIME, fits, overlap, build, run_variant, attempt_natively, run_kernel)
_FAST_CALL, _NAME = 0x80, ctypes.create_string_buffer(b"native")
_definitions: dict[Any, Any] = {}
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)


def prepare() -> None:
    for function, code in jit.compile_words(_FUNCTIONS).items():
        definition = np.array([ctypes.addressof(_NAME), code.address, _FAST_CALL, 0], np.int64)  # a PyMethodDef
        if _definitions.setdefault(function, definition) is definition:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((definition, code, _NAME)))  # builtins outlive modules


def as_builtin(function: Any, variants: dict[Any, bytes]) -> Any:
    """Python calls a builtin in a tenth of the time of a ctypes function."""
    return _new_builtin(c_function("PyCFunction_NewEx"))(_definitions[function].ctypes.data, variants, None)


def would_fit(variant: int, args: tuple[Any, ...]) -> bool:
    check = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 4)(jit.compile_words(_FUNCTIONS)[fits].address)
    return bool(check(variant, id(args) + TUPLE_ITEMS, len(args)))
