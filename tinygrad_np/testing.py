"""Assertions for tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .core import dtypes, is_tensor
from .ops.creation import tensor

__all__ = ["assert_close"]

_TOLERANCES = {dtypes.float16: (1e-3, 1e-5), dtypes.float32: (1.3e-6, 1e-5), dtypes.float64: (1e-7, 1e-7)}


def _difference(
    actual: Any, expected: Any, rtol: float | None, atol: float | None, equal_nan: bool, check_dtype: bool
) -> str | None:
    """What differs, in words."""
    both, settings = (actual, expected), (rtol, atol, equal_nan, check_dtype)
    if any(all(isinstance(x, kind) and not isinstance(x, str) for x in both) for kind in (Mapping, Sequence)):
        first, second = (x if isinstance(x, Mapping) else dict(enumerate(x)) for x in both)
        if first.keys() != second.keys():
            return f"The keys or lengths do not match: {list(first)} != {list(second)}."
        found = ((key, _difference(first[key], second[key], *settings)) for key in first)
        return next((f"{text}\nThe failure occurred for item [{key!r}]" for key, text in found if text), None)
    if actual is None and expected is None:
        return None
    if all(isinstance(x, int | float | np.number | np.bool_) for x in both):
        check_dtype = False
    elif not (all(map(is_tensor, both)) or all(isinstance(x, np.ndarray) for x in both)):
        raise TypeError(f"can't compare a {type(actual).__name__} with a {type(expected).__name__}")
    a, b = (x.detach() if is_tensor(x) else tensor(np.asarray(x)) for x in both)
    for name in ["shape", "dtype"] if check_dtype else ["shape"]:
        if getattr(a, name) != getattr(b, name):
            return f"The values for attribute {name!r} do not match: {getattr(a, name)} != {getattr(b, name)}."
    if rtol is None or atol is None:
        rtol, atol = map(max, zip(*(_TOLERANCES.get(x.dtype, (0, 0)) for x in (a, b))))
    wrong = ~a.double().isclose(b.double(), rtol, atol, equal_nan) if rtol or atol or equal_nan else a != b
    if not wrong.any():
        return None
    gaps = (a.double() - b.double()).abs().masked_fill(~wrong, 0)
    at = tuple(map(int, np.unravel_index(int(gaps.argmax()), a.shape)))
    return (
        f"Tensor-likes are not close!\n\nMismatched elements: {int(wrong.sum())} / {a.numel()}\n"
        f"Greatest absolute difference: {gaps[at].item()} at index {at} (atol={atol}, rtol={rtol})"
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Asserts |actual - expected| <= atol + rtol * |expected|, for tensors, arrays, numbers and containers of them."""
    if (rtol is None) != (atol is None):
        raise ValueError("Both 'rtol' and 'atol' must be either specified or omitted")
    if text := _difference(actual, expected, rtol, atol, equal_nan, check_dtype):
        raise AssertionError(text if msg is None else msg if isinstance(msg, str) else msg(text))
