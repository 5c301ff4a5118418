"""The part of Python that the runtime is written in means in LLVM what it means in Python."""

import ctypes
import importlib
import itertools

import numpy as np
import pytest

from tinygrad_np.compiler.llvm.words import atomic_load, atomic_swap, compare_swap, translate

pytest.importorskip("llvmlite")
jit = importlib.import_module("tinygrad_np.compiler.llvm.jit")
pytestmark = pytest.mark.extras

MASK = 0xFF


def native(function, *callees):
    kind = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * function.__code__.co_argcount)
    return kind(jit.compile_words((function, *callees))[function].address)


def fibonacci(count):
    """A docstring is passed over."""
    a, b = 0, 1
    for _ in range(count):
        a, b = b, a + b
    return a


def mixed(x, y):
    total = 0
    for at in range(x, y):
        total += (at * 3 ^ y) & MASK
    while total > 40 and not total & 1:
        total = total >> 1
    if x == y or (x < 0 and not y > 2):
        return fibonacci(y) - 1
    if x != 1:
        total -= x
    return total


def test_control_flow_arithmetic_and_calls():
    pairs, compiled = list(itertools.product(range(-3, 9), repeat=2)), native(mixed, fibonacci)
    assert [compiled(*pair) for pair in pairs] == [mixed(*pair) for pair in pairs]


def on_memory(words, callback):
    words[1] = atomic_swap(words, 7) + callback(atomic_load(words))
    words[2], words[3] = compare_swap(words, 6, 8), compare_swap(words, 7, 9)
    if words[2] and words[2][0]:  # the second would read address 0
        return 1
    return 2


def test_memory_atomics_and_c_functions():
    words, double = np.array([100, 0, 5, 5]), ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(lambda x: 2 * x)
    assert native(on_memory)(words.ctypes.data, ctypes.cast(double, ctypes.c_void_p).value) == 2
    assert words.tolist() == [9, 114, 0, 1]


def with_a_step(x):
    for at in range(0, x, 2):
        x[at] = 0


def with_a_float(x):
    return x * 0.5


def with_a_keyword(x):
    return fibonacci(count=x)


def with_a_break(x):
    while x:
        break


@pytest.mark.parametrize("function", [with_a_step, with_a_float, with_a_keyword, with_a_break])
def test_the_rest_of_python_is_refused(function):
    with pytest.raises(SyntaxError):
        translate(function)
