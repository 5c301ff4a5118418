"""X as the model takes it: one array, or a tuple or dict of them for a model with several inputs."""

from __future__ import annotations

import functools
import inspect
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import nn
from .._tensor import Tensor
from ..autograd.models import float_dtype
from ..core import wrap
from ..core.dtypes import Values
from ..core.overrides import is_ours
from .arrays import Rows, as_numbers, is_sparse, row_taker
from .tables import Columns
from .wrappers import uncompiled, unwrapped

_NEED_FLOATS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d, nn.LayerNorm
MOST_INPUTS = 16  # more parts of one shape are rows, as `X, y = zip(*pairs)` gives them
WILD_RATIO = 1000  # between the ranges of two columns; pixels of one image differ by up to 255


class FeatureScaleWarning(UserWarning):
    """Some columns of X vary so much more than others that the model will hardly learn from the rest."""


def each_input(function: Callable[..., Any], *xs: Any) -> Any:
    """`function` of each input, in the same kind of container. Several `xs` are gone through side by side."""
    if isinstance(xs[0], Mapping):
        return {key: each_input(function, *(x[key] for x in xs)) for key in xs[0]}
    if isinstance(xs[0], tuple | list):
        return getattr(xs[0], "_make", type(xs[0]))([each_input(function, *parts) for parts in zip(*xs)])
    return function(*xs)


def named_inputs(x: Any, name: str) -> dict[str, Any]:
    if not isinstance(x, tuple | Mapping):
        return {name: x}
    return {f"{name}[{key!r}]": each for key, each in (enumerate(x) if isinstance(x, tuple) else x.items())}


def row_count(x: Rows, name: str = "X") -> int:
    (first, count), *others = ((name, each.shape[0]) for name, each in named_inputs(x, name).items())
    for other, rows in others:
        if rows != count:
            raise ValueError(f"{first} has {count} rows, but {other} has {rows}")
    return int(count)


def batch_taker(x: Rows) -> Callable[[Values], Any]:
    """A function from row numbers to those rows, as tensors."""
    if isinstance(x, tuple | dict):
        takers = each_input(batch_taker, x)
        return lambda rows: each_input(lambda take: take(rows), takers)
    take = row_taker(x)
    return lambda rows: wrap(take(rows, 0))


def as_inputs(model: nn.Module, x: Any, name: str, columns: Columns) -> Rows:
    """Floats take the model's dtype. Integers may be indices, so they stay, unless the first layer needs floats."""
    first = next((each for each in model.modules() if not isinstance(each, nn.Sequential | nn.Flatten)), model)
    needs_floats, dtype = isinstance(first, _NEED_FLOATS), float_dtype(model)
    takes_one_array = needs_floats and is_ours(_forward(model)) and is_ours(_forward(first))
    if isinstance(x, tuple | list):
        x = list(x) if takes_one_array or _are_rows(x, _forward(model)) else tuple(x)
    if not isinstance(x, tuple | Mapping) or is_sparse(x):  # SciPy's DOK matrix is a dict
        return as_numbers(x, name, dtype, columns.x, keep_integers=not needs_floats)
    if not x or takes_one_array:
        raise ValueError(f"{name} is a dict of {len(x)} inputs, which the model can't take; pass an array or a table")
    known, named = columns.inputs or {}, named_inputs(x, "").items()
    parts = [as_numbers(each, name + key, dtype, known.get(key), keep_integers=True) for key, each in named]
    return tuple(parts) if isinstance(x, tuple) else dict(zip(x, parts))


def _are_rows(x: Sequence[Any], forward: Callable[..., Any]) -> bool:
    """Whether the parts of a tuple or list are the rows of one input, and not several inputs."""
    if not x or np.isscalar(x[0]):
        return True
    is_short = len(x) <= MOST_INPUTS
    if isinstance(x, list):
        return not is_short or _takes(forward, 1)
    shapes = {getattr(each, "shape", ()) for each in x}
    return not _takes(forward, len(x)) and len(shapes) == 1 and (shapes == {()} or not is_short)


@functools.lru_cache(64)
def _takes(forward: Callable[..., Any], count: int, names: tuple[str, ...] = ()) -> bool:
    try:
        inspect.signature(forward).bind("self", *range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _forward(model: nn.Module) -> Callable[..., Any]:
    """The `forward` whose signature counts: a wrapper's passes anything on."""
    return type(uncompiled(unwrapped(model))).forward


def call(model: nn.Module, x: Any) -> Any:
    """Spreads several inputs over the parameters of `forward`, unless it takes them as one."""
    if type(x) is Tensor or not isinstance(x, tuple | list | Mapping):
        return model(x)
    forward = _forward(model)
    if isinstance(x, Mapping):
        return model(**x) if _takes(forward, 0, tuple(x)) or not _takes(forward, 1) else model(x)
    is_spread = not _takes(forward, 1) or (type(x) is tuple and _takes(forward, len(x)))  # a DataLoader's is a list
    return model(*x) if is_spread else model(x)


def warn_of_scales(model: nn.Module, x: Rows, columns: Columns) -> None:
    """Only for a table that goes straight into a linear layer, since any other may scale it.

    One of several inputs is taken to go into the first layer of its width.
    """
    skipped = nn.Flatten, nn.Dropout, nn.Identity
    layers = [each for each in model.modules() if not (any(True for _ in each.children()) or isinstance(each, skipped))]
    for key, table in named_inputs(x, "").items():
        if isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind == "f":
            widths = (getattr(each, "in_features", getattr(each, "num_features", None)) for each in layers)
            first = next((each for each, width in zip(layers, widths) if not key or width == table.shape[1]), None)
            if isinstance(first, nn.Linear):
                _warn_of_ranges(table, key and f" of X{key}", (columns.inputs or {}).get(key) if key else columns.x)


def _warn_of_ranges(x: Values, where: str, columns: list[str] | None) -> None:
    ranges = x.max(0).astype(float) - x.min(0)
    order = [at for at in np.argsort(-ranges, kind="stable") if ranges[at]]
    if not order or ranges[order[0]] <= WILD_RATIO * ranges[order[-1]]:
        return

    def listed(chosen: list[int]) -> str:
        names = [f"{repr(columns[at]) if columns else f'column {at}'} ({ranges[at]:.3g})" for at in chosen[:5]]
        return ", ".join(names) + f" and {len(chosen) - 5} more" * (len(chosen) > 5)

    wide = [at for at in order if ranges[at] > WILD_RATIO * ranges[order[-1]]]
    narrow = [at for at in order[len(wide) :][::-1] if ranges[order[0]] > WILD_RATIO * ranges[at]]
    frame, level, package = inspect.currentframe(), 1, os.path.dirname(os.path.dirname(__file__)) + os.sep
    while frame and frame.f_code.co_filename.startswith(package):  # to point at the user's line
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"the features{where} are on very different scales: the ranges of {listed(wide)} dwarf those of "
        f"{listed(narrow)}. Standardise them, as in (X - X.mean(0)) / X.std(0), or start the model with a batch norm",
        FeatureScaleWarning,
        level,
    )
