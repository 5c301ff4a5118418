"""Turns lists, arrays, tensors and pandas objects into arrays of numbers, or says which cell is wrong."""

from __future__ import annotations

import decimal
import numbers
from typing import Any

import numpy as np

from ..core import is_tensor
from ..dtypes import Values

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
    if array.dtype == object and array.ndim == 1 and array.size and isinstance(array[0], list | np.ndarray):
        return as_array(array.tolist(), name)  # a column with a vector in each cell
    if array.dtype.kind in "SU" and isinstance(data, list | tuple):
        mixed = np.asarray(data, object)
        return array if set(map(type, mixed.flat)) <= {str, bytes, np.str_, np.bytes_} else mixed
    return array.astype(object) if array.dtype.kind == "T" else array


def column_names(table: Any) -> list[str] | None:
    return [str(each) for each in table.columns] if hasattr(table, "columns") else None


def _column_order(table: Any, name: str, columns: list[str] | None) -> list[int] | None:
    """Where each of `columns` stands in `table`; None if they are in order, or have no names."""
    given = column_names(table)
    if given is None or columns is None or given == columns:
        return None
    missing, extra = sorted(set(columns) - set(given)), sorted(set(given) - set(columns))
    if missing or extra:
        faults = [f"lacks the columns {missing}"] * bool(missing) + [f"has the new columns {extra}"] * bool(extra)
        raise ValueError(f"unlike in training, {name} {' and '.join(faults)}")
    position = {column: at for at, column in enumerate(given)}
    if not len(position) == len(given) == len(columns):
        raise ValueError(f"{name} repeats a column's name, so its order must be that of training: {columns}")
    return [position[column] for column in columns]


def as_numbers(
    data: Any, name: str, dtype: np.dtype[Any], columns: list[str] | None = None, keep_integers: bool = False
) -> Values:
    """Finite numbers of `dtype`, row by row in memory, and in the order of `columns` if `data` names its own.

    With `keep_integers`, integers become int64.
    """
    order = _column_order(data, name, columns)
    values = _checked(data, name, dtype, keep_integers)
    return values if order is None else values.take(order, 1)


def _checked(data: Any, name: str, dtype: np.dtype[Any], keep_integers: bool) -> Values:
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
        kinds = set(map(type, array.flat))
        if not all(issubclass(kind, _NUMBERS) for kind in kinds):
            odd = (at for at, value in enumerate(array.flat) if not isinstance(value, _NUMBERS))
            first = next(odd)
            if _reads_as_number(array.flat[first]):  # in a column of text, point at what made it text
                first = next((at for at in odd if not _reads_as_number(array.flat[at])), first)
            raise refuse(first, "is not a number; encode text, and fill in or drop missing values")
        if keep_integers and all(issubclass(kind, numbers.Integral) for kind in kinds):  # pandas' nullable integers
            return np.asarray(array, np.int64, order="C")
    elif keep_integers and array.dtype.kind in "biu":
        return np.asarray(array, bool if array.dtype == bool else np.int64, order="C")
    with np.errstate(over="ignore"):
        array = np.asarray(array, dtype, order="C")
    if not (finite := np.isfinite(array)).all():
        raise refuse(finite.argmin(), f"is not a finite {dtype}; fill in or drop NaN and infinite values")
    return array


def read_table(table: Any, name: str, width: int, columns: list[str] | None, dtype: np.dtype[Any]) -> Values:
    """Rows of `width` numbers, in the order of `columns`. With a width of 1, they may be flat."""
    values = as_numbers(table, name, dtype, columns)
    if values.shape[1:] != (width,) and (values.ndim, width) != (1, 1):
        found = f"{values.shape[1]} columns" if values.ndim == 2 else f"shape {values.shape}"
        hint = "; for a single row, pass [row] or frame.iloc[[at]]" if values.shape == (width,) else ""
        raise ValueError(f"{name} has {found}, but the model needs rows of {width} columns{hint}")
    return values.reshape(-1, width)


def _reads_as_number(value: Any) -> bool:
    return isinstance(value, str) and value.strip(" +-").replace(".", "", 1).isdigit()


def check_rows(x: Values, y: Values, prefix: str = "") -> None:
    if len(x) != len(y):
        raise ValueError(f"{prefix}X has {len(x)} rows, but {prefix}y has {len(y)}")
    if not len(x):
        raise ValueError(f"{prefix}X has no rows")
