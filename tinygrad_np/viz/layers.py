"""A table of a model's layers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._tensor import Tensor
from ..autograd.models import arguments, isolated
from ..autograd.table import format_table
from ..core.modes import no_grad
from ..nn import Module
from .calls import Call, following


class Layer(NamedTuple):
    name: str
    type: str
    depth: int
    output_shapes: list[tuple[int, ...]]
    params: int  # those that no earlier row has counted
    note: str  # "shared", "frozen", "not called" or nothing


@dataclass(repr=False)
class Summary:
    """What `summary` found. As a string, it is the table."""

    layers: list[Layer]
    total_params: int
    trainable_params: int
    param_bytes: int

    def __str__(self) -> str:
        rows = [("Layer", "Type", "Output shape", "Params", "")]
        for layer in self.layers:
            shapes = ", ".join(str(list(shape)) for shape in layer.output_shapes)
            name = "  " * layer.depth + (layer.name or "(model)")
            rows.append((name, layer.type, shapes, f"{layer.params:,}" if layer.params else "-", layer.note))
        size = f"{self.param_bytes / 1e6:,.1f} MB" if self.param_bytes >= 1e6 else f"{self.param_bytes / 1e3:.1f} kB"
        totals = [
            f"Total params: {self.total_params:,} ({size})",
            f"Trainable params: {self.trainable_params:,}",
            f"Non-trainable params: {self.total_params - self.trainable_params:,}",
        ]
        return format_table(rows, "<<<><", totals)

    __repr__ = __str__

    def _ipython_display_(self) -> None:
        """`summary` has printed the table, so a notebook cell that ends with it doesn't show it again."""


def _count(parameters: Iterable[Tensor]) -> int:
    return sum(parameter.numel() for parameter in parameters)


def summary(model: Module, example_input: Any, *, depth: int | None = None) -> Summary:
    """Prints each layer in the order of the calls, with its output shape and parameter count, and returns the table.

    A tuple is taken as several arguments and a dict as keyword arguments. `depth` limits how far down the table goes.
    The model runs once in evaluation mode, and is left as it was.
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary() expects a Module, got {type(model).__name__}")
    args, kwargs = arguments(example_input, model)
    with isolated(model), no_grad(), following(model) as (calls, _):
        model.eval()(*args, **kwargs)

    shown = [call for call in calls if depth is None or len(call.path) <= depth + 1]
    opened, called = {call.parent for call in shown}, {call.module for call in calls}
    counted: set[Tensor] = set()
    layers = []

    def add(call: Call, recurse: bool, note: str = "") -> None:
        own = set(call.module.parameters(recurse))
        note = note or ("shared" if own & counted else "frozen" if any(not p.requires_grad for p in own) else "")
        kind = type(call.module).__name__
        layers.append(Layer(call.name, kind, len(call.path) - 1, call.shapes, _count(own - counted), note))
        counted.update(own)

    for call in shown:
        add(call, recurse=call not in opened)
    for name, module in model.named_modules():
        if not counted.issuperset(module.parameters(recurse=False)):
            add(Call(module, name, calls[0]), recurse=False, note="" if module in called else "not called")
    trainable = _count(each for each in counted if each.requires_grad)
    table = Summary(layers, _count(counted), trainable, sum(each._array.nbytes for each in counted))
    print(table)
    return table
