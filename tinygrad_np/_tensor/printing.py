"""A tensor as text, character for character as PyTorch prints it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import is_eager, run, wrap
from ..core.dtypes import bool_, get_default_dtype, int64
from ..core.overrides import is_ours
from ..ops.arguments import one_of

if TYPE_CHECKING:
    from . import Tensor

_DEFAULTS: dict[str, Any] = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80}
_PROFILES = {
    "default": _DEFAULTS,
    "short": {**_DEFAULTS, "precision": 2, "edgeitems": 2},
    "full": {**_DEFAULTS, "threshold": math.inf},
}
_options: dict[str, Any] = {**_DEFAULTS, "sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print. One with over `threshold` elements shows `edgeitems` at both ends of each dim.

    A `profile` ("default", "short" or "full") sets the first four at once. As in PyTorch, every call sets
    `sci_mode`, where None lets the values decide.
    """
    if profile is not None:
        _options.update(_PROFILES[one_of("profile", profile, _PROFILES)])
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    _options.update({name: value for name, value in given.items() if value is not None}, sci_mode=sci_mode)


def _float_format(sizes: Any) -> str:
    """One format for all elements, chosen from the sizes of the finite ones other than zero."""
    if sizes.size:
        least, greatest, scientific = sizes.min(), sizes.max(), _options["sci_mode"]
        if scientific or (scientific is None and (greatest / least > 1e3 or greatest > 1e8 or least < 1e-4)):
            return f".{_options['precision']}e"
    return "#.0f" if (sizes % 1 == 0).all() else f".{_options['precision']}f"


def _elements(array: Any, indent: int) -> str:
    """The nested brackets of an array that is not empty and starts at column `indent`."""
    edge = _options["edgeitems"]
    summarize = array.size > _options["threshold"]
    shortened = [summarize and size > 2 * edge for size in array.shape]
    if any(shortened):
        picks = (np.r_[:edge, -edge:0] if short else np.arange(size) for short, size in zip(shortened, array.shape))
        array = array[np.ix_(*picks)]

    spec, measured = "", array.ravel()
    if array.dtype.kind == "f":
        measured = measured[np.isfinite(measured) & (measured != 0)].astype(np.float64)
        spec = _float_format(abs(measured))
    width = max((len(format(value, spec)) for value in measured.tolist()), default=1)

    def nested(values: Any, dim: int) -> str:
        if dim == array.ndim:
            return format(values, spec).rjust(width)
        parts, dims_within = [nested(each, dim + 1) for each in values], array.ndim - dim - 1
        if shortened[dim]:
            parts.insert(edge, " ..." if edge and not dims_within else "...")
        if not dims_within:
            per_line = max(1, int((_options["linewidth"] - indent - dim) / (width + 2)))
            parts = [", ".join(parts[start : start + per_line]) for start in range(0, len(parts), per_line)]
        separator = "," + "\n" * max(1, dims_within) + " " * (indent + dim + 1)
        return f"[{separator.join(parts)}]"

    return nested(array.tolist(), 0)


def _suffixes(t: Tensor) -> list[str]:
    """What the elements alone don't tell."""
    empty, suffixes = t.numel() == 0, []
    hides_shape = t.ndim != 1 if empty else _options["edgeitems"] == 0
    if hides_shape:
        suffixes.append(f"size={tuple(t.shape)}")
    if t.dtype is not get_default_dtype() and (empty or t.dtype not in (int64, bool_)):
        suffixes.append(f"dtype={t.dtype}")
    if t.requires_grad:
        suffixes.append("requires_grad=True" if t.grad_fn is None else f"grad_fn=<{t.grad_fn.name()}>")
    return suffixes


def tensor_repr(t: Tensor) -> str:
    """The text of `repr(t)`. A user's subclass of Tensor shows its own name."""
    if not is_eager(t._array):
        return f"BatchedTensor(value={wrap(t._array.batch)!r})"  # type: ignore[attr-defined]
    text = "tensor(" if is_ours(type(t)) else f"{type(t).__name__}("
    indent = len(text)
    text += run(_elements, t._array, indent) if t.numel() else "[]"
    column = len(text.rpartition("\n")[2]) + 2  # PyTorch wraps this line two columns early
    for suffix in _suffixes(t):
        column += len(suffix) + 2
        if column <= _options["linewidth"]:
            text += f", {suffix}"
        else:
            text, column = f"{text},\n{' ' * indent}{suffix}", indent + len(suffix)
    return text + ")"
