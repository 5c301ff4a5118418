"""Whether a training step runs nothing but this library's own code."""

from __future__ import annotations

import functools
import types
from typing import Any

import numpy as np

from .. import nn
from .._tensor import Tensor
from ..core.overrides import is_ours
from ..optim import Optimizer
from .objective import Objective

_PACKAGE = __name__.partition(".")[0] + "."
_SCALARS = frozenset({type(None), bool, int, float, str, np.bool_, np.int32, np.int64, np.float32, np.float64})


def is_stock(model: nn.Module, objective: Objective, optimizer: Optimizer) -> bool:
    """True only for the library's own classes, with no hook, patched method or user function on any of them."""
    modules = [*model.modules(), *(objective.given.modules() if isinstance(objective.given, nn.Module) else ())]
    return (
        is_ours(type(objective))
        and not any(isinstance(each, nn.parallel.DistributedDataParallel) for each in modules)  # it talks to others
        and all(_is_stock_object(each, "__call__", "forward") for each in modules)
        and _is_stock_value([objective.given, objective.loss])
        and _is_stock_object(optimizer, "step", "zero_grad")
        and all(_is_stock_value(list(group.values())) for group in optimizer.param_groups)
    )


def _is_stock_object(owner: Any, *methods: str) -> bool:
    kind = type(owner)
    if not is_ours(kind) or not all(_is_stock_value(getattr(kind, name)) for name in methods):
        return False
    for name, value in vars(owner).items():
        if type(value) in _SCALARS:
            continue
        if isinstance(value, dict | set):  # bookkeeping, unless it is a table of hooks
            if value and name.endswith("hooks"):
                return False
        elif (callable(value) and hasattr(kind, name)) or not _is_stock_value(value):
            return False
    return True


def _is_stock_value(value: Any) -> bool:
    kind = type(value)
    if kind in _SCALARS:
        return True
    if kind is nn.Parameter or kind is Tensor:
        return not value._hooks and value._node is None and not any(map(callable, vars(value).values()))
    if kind is list or kind is tuple:
        return all(map(_is_stock_value, value))
    if kind is types.FunctionType:  # `functools.wraps` copies `__module__`, but not the globals
        return is_ours(value) and str(value.__globals__.get("__name__")).startswith(_PACKAGE)
    if kind is types.MethodType:
        return is_ours(type(value.__self__)) and _is_stock_value(value.__func__)
    if kind is functools.partial:
        return _is_stock_value([value.func, *value.args, *value.keywords.values()])
    return kind is dict or (is_ours(kind) and (isinstance(value, nn.Module) or not callable(value)))
