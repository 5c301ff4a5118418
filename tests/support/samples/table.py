"""How a row of the table is written, and how it becomes a callable with fresh inputs."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

import tinygrad_np as tg


class T:
    """A tensor in the dtype under test. Its values are spread over [low, high], shuffled and with no ties."""

    def __init__(self, *shape, low=-2.0, high=2.0, grad=True, values=None):
        self.shape, self.low, self.high, self.grad, self.values = shape, low, high, grad, values

    def array(self, rng, dtype):
        if self.values is not None:
            return np.array(self.values).astype(dtype)
        size = math.prod(self.shape)
        spread = (rng.permutation(size) + rng.uniform(0.1, 0.9, size)) / max(size, 1)
        values = (self.low + (self.high - self.low) * spread).reshape(self.shape)
        return np.array(values if "float" in dtype else np.ceil(values * 2).astype(int)).astype(dtype)


def positive(*shape, grad=True):
    return T(*shape, low=0.5, high=2.5, grad=grad)


def unit(*shape, grad=True):
    return T(*shape, low=0.1, high=0.9, grad=grad)


class Fixed:
    """A tensor that keeps its own dtype: indices, labels or a mask."""

    grad = False

    def __init__(self, values, dtype=None):
        self.values = np.array(values, dtype)

    def array(self, rng, dtype):
        return self.values.copy()


class Dtype(str):
    """Stands for the dtype of this name in the library under test."""


class Case(NamedTuple):
    function: Callable[..., Any]
    inputs: list[Any]
    parameters: list[Any]  # a layer's; `function` reads them by itself
    buffers: list[Any]
    layer: Any

    @property
    def tracked(self):
        return [tensor for tensor in self.inputs + self.parameters if tensor.requires_grad]


def _substitute(value, convert):
    if type(value) in (list, tuple):
        return type(value)(_substitute(item, convert) for item in value)
    if type(value) is dict:
        return {key: _substitute(item, convert) for key, item in value.items()}
    return convert(value)


def tensors_in(result):
    return list(result) if isinstance(result, tuple | list) else [result]


@dataclass
class Sample:
    name: str  # what it covers: "add", "Tensor.add_", "F.relu" or "nn.Linear"
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    call: Callable[..., Any] | None = None  # call(lib, *args, **kwargs), in place of the function that `name` names
    layer: Callable[..., Any] | None = None  # layer(nn, *settings) builds the module to call
    settings: tuple[Any, ...] = ()
    view: bool | None = False  # the result shares memory with an input; None where that depends on the dtype
    writes: tuple[int, ...] = ()  # the inputs that it changes on purpose
    random: bool = False  # seed the library before each call
    torch_stream: bool = True  # the same seed gives PyTorch's numbers
    torch_name: bool = True  # False where PyTorch's grad_fn is only the last step of an internal decomposition
    differentiable: bool = True
    smooth: bool = True  # False on a kink, where finite differences say nothing
    casts: bool = False  # the result's floating dtype doesn't follow the input's
    id: str = ""

    def __repr__(self):
        return self.id

    def build(self, lib, dtype="float64", *, requires_grad=True, transposed=False):
        """Fresh inputs, the same in every library. `transposed` lays them out column by column."""
        rng, inputs = np.random.default_rng(0), []

        def make(spec):
            if isinstance(spec, Dtype):
                return getattr(lib, spec)
            if not isinstance(spec, T | Fixed):
                return spec
            array = spec.array(rng, dtype)
            tensor = lib.from_numpy(array.copy(order="F") if transposed else array)
            return tensor.requires_grad_(requires_grad and spec.grad and "float" in dtype)

        def collect(spec):
            if isinstance(spec, T | Fixed):
                inputs.append(make(spec))

        _substitute((self.args, self.kwargs), collect)
        target, parameters, buffers = self._target(lib, dtype, make)

        def function(*tensors):
            given = iter(tensors)
            args, kwargs = _substitute(
                (self.args, self.kwargs), lambda spec: next(given) if isinstance(spec, T | Fixed) else make(spec)
            )
            return target(*args, **kwargs)

        return Case(function, inputs, parameters, buffers, self.layer and target)

    def new_layer(self, lib):
        """The module of a layer's sample, as its constructor leaves it."""
        rng = np.random.default_rng(0)

        def make(spec):
            return lib.from_numpy(spec.array(rng, "float32")) if isinstance(spec, T | Fixed) else spec

        return self.layer(lib.nn, *_substitute(self.settings, make))

    def _target(self, lib, dtype, make):
        if self.layer:
            module = self.new_layer(lib)
            module = module.to(getattr(lib, dtype)) if "float" in dtype else module
            with lib.no_grad():
                for parameter in module.parameters():
                    parameter.copy_(make(T(*parameter.shape, grad=False)))
            return module, list(module.parameters()), list(module.buffers())
        if self.call:
            return lambda *args, **kwargs: self.call(lib, *args, **kwargs), [], []
        owner, _, name = self.name.rpartition(".")
        if owner == "Tensor":
            return lambda x, *args, **kwargs: _call_method(x, name, args, kwargs), [], []
        return getattr(lib.nn.functional if owner == "F" else lib, name), [], []


def _call_method(x, name, args, kwargs):
    if name.startswith("__"):  # through the operator, as a user would
        bare = name.strip("_")
        if not hasattr(operator, name):
            return getattr(operator, f"__{bare[1:]}__")(args[0], x)
        return getattr(operator, name)(x.clone() if bare[0] == "i" and args else x, *args)
    member = getattr(x.clone() if name.endswith("_") else x, name)
    return member(*args, **kwargs) if callable(member) else member


_FLAGS = ("call", "view", "writes", "random", "torch_stream", "torch_name", "differentiable", "smooth", "casts")


def _flags(kwargs):
    return {name: kwargs.pop(name) for name in _FLAGS if name in kwargs}


def op(names, /, *args, **kwargs):
    """A sample for each of `names`. Keywords that are fields of Sample describe it; the others go to the call."""
    flags = _flags(kwargs)
    return [Sample(name, args, kwargs, **flags) for name in names.split()]


def both(names, /, *args, **kwargs):
    """`op` for functions and for the methods of the same names."""
    samples = op(names, *args, **kwargs)
    return samples + [replace(each, name=f"Tensor.{each.name}") for each in samples if hasattr(tg.Tensor, each.name)]


def layer(names, settings, /, *inputs, training=True, **kwargs):
    """A sample for each named module, built from `settings` and the keywords, and called on `inputs`."""
    flags = _flags(kwargs)

    def builder(name):
        return lambda nn, args, keywords: getattr(nn, name)(*args, **keywords).train(training)

    return [
        Sample(f"nn.{name}", inputs, layer=builder(name), settings=(settings, kwargs), **flags)
        for name in names.split()
    ]
