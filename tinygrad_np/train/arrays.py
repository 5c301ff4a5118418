"""Turns lists, arrays, tensors and pandas objects into arrays of numbers, or says which cell is wrong."""

from __future__ import annotations

import decimal
import numbers
from typing import Any

import numpy as np

from ..core import is_tensor

Values = np.ndarray[Any, np.dtype[Any]]
_NUMBERS = numbers.Real, decimal.Decimal, np.bool_


def as_array(data: Any, name: str) -> Values:
    """`data` with its values as they are. A number next to text stays a number."""
    if is_tensor(data):
        data = data.numpy(force=True)
    elif isinstance(data, np.ma.MaskedArray) and data.mask.any():
        data = np.where(data.mask, np.array(None), data.data)
    elif hasattr(data, "toarray"):
        data = data.toarray()
    try:
        array = np.asarray(data)
    except ValueError:
        shapes = [np.asarray(row, object).shape for row in data]
        odd = next((row for row, shape in enumerate(shapes) if shape != shapes[0]), None)
        if odd is None:
            raise
        raise ValueError(f"row {odd} of {name} has shape {shapes[odd]}, but row 0 has {shapes[0]}") from None
    if not array.ndim:
        raise TypeError(f"{name} must be an array, a list or a table with a row for each sample, got {type(data)}")
    if array.dtype.kind in "SU" and isinstance(data, list | tuple):
        mixed = np.asarray(data, object)
        return array if all(isinstance(each, str | bytes) for each in mixed.flat) else mixed
    return array


def as_numbers(data: Any, name: str, dtype: np.dtype[Any], keep_integers: bool = False) -> Values:
    """Finite numbers of `dtype`, row by row in memory. With `keep_integers`, integers become int64."""
    columns = getattr(data, "columns", None)
    array = source = as_array(data, name)

    def refuse(position: Any, problem: str) -> ValueError:
        index = np.unravel_index(position, source.shape)
        value, where = source[index], f"row {index[0]}"
        if len(index) == 2:
            where += f", column {index[1] if columns is None else repr(list(columns)[index[1]])}"
        shown = repr(str(value)) if isinstance(value, str) else value
        return ValueError(f"{name} has {shown} in {where}, which {problem}")

    if array.dtype.kind not in "biuf" and array.size:
        if not all(issubclass(kind, _NUMBERS) for kind in set(map(type, array.flat))):
            odd = (at for at, value in enumerate(array.flat) if not isinstance(value, _NUMBERS))
            first = next(odd)
            if _reads_as_number(array.flat[first]):  # in a column of text, point at what made it text
                first = next((at for at in odd if not _reads_as_number(array.flat[at])), first)
            raise refuse(first, "is not a number; encode text, and fill in or drop missing values")
    elif keep_integers and array.dtype.kind in "biu":
        return np.asarray(array, bool if array.dtype == bool else np.int64, order="C")
    with np.errstate(over="ignore"):
        array = np.asarray(array, dtype, order="C")
    if not (finite := np.isfinite(array)).all():
        raise refuse(finite.argmin(), f"is not a finite {dtype}; fill in or drop NaN and infinite values")
    return array


def _reads_as_number(value: Any) -> bool:
    return isinstance(value, str) and value.strip(" +-").replace(".", "", 1).isdigit()


def check_rows(x: Values, y: Values, prefix: str = "") -> None:
    if len(x) != len(y):
        raise ValueError(f"{prefix}X has {len(x)} rows, but {prefix}y has {len(y)}")
    if not len(x):
        raise ValueError(f"{prefix}X has no rows")
