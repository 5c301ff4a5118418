"""Calling a model in order to inspect it, without leaving a trace in it."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from .._tensor import Tensor
from ..core import is_tensor
from ..core.dtypes import NumpyDtype, from_numpy_dtype, get_default_dtype
from ..ops.creation import tensor
from ..random import Generator, default_generator

if TYPE_CHECKING:
    from ..nn import Module


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in any nesting of containers and other objects, in order. Modules and functions aren't entered."""
    found, stack, seen = [], [value], {}
    while stack:
        value = stack.pop()
        if is_tensor(value):
            found.append(value)
        elif id(value) not in seen:
            seen[id(value)] = value  # held, so that no other object gets its id
            stack += reversed(_parts(value))
    return found


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if callable(value) or isinstance(value, ModuleType):
        return []
    return [object.__getstate__(value)]  # its attributes, those in slots too


def float_dtype(model: Module) -> NumpyDtype:
    """The dtype that real inputs need: that of the first floating-point parameter."""
    return next((each.dtype for each in model.parameters() if each.is_floating_point()), get_default_dtype()).dtype


def arguments(inputs: Any, model: Module) -> tuple[list[Any], dict[str, Any]]:
    """A tuple is the positional arguments, a dict the keyword arguments, and anything else the only argument.

    Tensors are copied, since a layer may work in place. Arrays become tensors, of the model's dtype if they are real.
    """
    dtype = from_numpy_dtype(float_dtype(model))

    def copied(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return tensor(value, dtype=dtype if value.dtype.kind == "f" else None)
        return value.detach().clone().requires_grad_(value.requires_grad) if is_tensor(value) else value

    if isinstance(inputs, Mapping):
        return [], {name: copied(value) for name, value in inputs.items()}
    args = inputs if type(inputs) is tuple else (inputs,)  # a named tuple, such as a PackedSequence, is one argument
    if isinstance(inputs, tuple) and inputs and all(type(each) is int for each in inputs):
        raise TypeError(f"expected an example input, not its shape: pass a tensor such as zeros{tuple(inputs)}")
    return list(map(copied, args)), {}


@contextlib.contextmanager
def isolated(model: Module) -> Iterator[Callable[[], None]]:
    """Afterwards puts back the random state and the model's attributes, modes and buffers.

    It gives a function that goes back to the start in the meantime. The parameters stay the real ones.
    """
    before = {module: dict(vars(module)) for module in model.modules()}
    buffers = {each for each in model.buffers() if not each.requires_grad}
    generators = [each for held in before.values() for each in held.values() if isinstance(each, Generator)]
    random_states = {generator: generator.get_state() for generator in [default_generator, *generators]}

    def restore() -> None:
        for generator, random_state in random_states.items():
            generator.set_state(random_state)
        for module, attributes in before.items():
            vars(module).clear()
            vars(module).update(attributes)

    def rewind() -> None:
        restore()
        copies = {buffer: buffer.clone() for buffer in buffers}  # writes go here, so version counts stay too
        for module in before if copies else ():
            vars(module).update({name: copies.get(buffer, buffer) for name, buffer in module._buffers.items()})

    try:
        rewind()
        yield rewind
    finally:
        restore()
