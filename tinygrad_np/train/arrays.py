"""Turns lists, arrays, tensors, tables and sparse matrices into arrays of numbers, or says which cell is wrong."""

from __future__ import annotations

import datetime
import decimal
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import is_tensor
from ..core.dtypes import Values
from .recovery import is_tame
from .tables import column_order, headers, join_columns, split_columns

Rows = Any  # an array, or a SciPy CSR matrix

_NUMBERS = numbers.Real, decimal.Decimal, np.bool_
_TIMES = np.timedelta64, np.datetime64, datetime.timedelta, datetime.date


def as_array(data: Any, name: str) -> Values:
    """`data` with its values as they are. A number next to text stays a number."""
    if is_tensor(data):
        data = data.numpy(force=True)
    elif isinstance(data, np.ma.MaskedArray) and data.mask.any():
        data = np.where(data.mask, np.array(None), data.data)
    elif hasattr(data, "toarray"):
        data = data.toarray()
    elif columns := split_columns(data):
        data = join_columns([as_array(each, name) for each in columns])
    elif hasattr(type(data), "to_pylist") and getattr(data, "null_count", False):
        data = data.to_pylist()  # NumPy would get a null among Arrow's categories as one of them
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


def is_sparse(data: Any) -> bool:
    return hasattr(type(data), "tocsr") and data.ndim == 2


def is_wide(rows: Values) -> bool:
    """Whether a row holds more than one value."""
    return rows.shape[1:] not in ((), (1,))


def row_taker(rows: Rows) -> Callable[[Values, int], Values]:
    """`rows.take`, which also makes the chosen rows of a sparse matrix dense."""
    return (lambda chosen, axis: rows[chosen].toarray()) if is_sparse(rows) else rows.take


def as_numbers(
    data: Any, name: str, dtype: np.dtype[Any], columns: list[str] | None = None, keep_integers: bool = False
) -> Rows:
    """Finite numbers of `dtype`, row by row in memory, and in the order of `columns` if `data` names its own.

    With `keep_integers`, integers become int64. A sparse matrix stays sparse.
    """
    order, matrix = column_order(data, name, columns), data.tocsr() if is_sparse(data) else None
    source = as_array(data, name) if matrix is None else matrix.data

    def refuse(at: Any, problem: str) -> ValueError:
        if matrix is None:
            index = np.unravel_index(at, source.shape)
        else:
            index = matrix.indptr.searchsorted(at, "right") - 1, matrix.indices[at]
        value, where = source.flat[at], f"row {index[0]}"
        if len(index) == 2:
            where += f", column {repr(names[index[1]]) if (names := headers(data)) else index[1]}"
        shown = repr(str(value)) if isinstance(value, str) else value
        return ValueError(f"{name} has {shown} in {where}, which {problem}")

    values = _checked(source, dtype, keep_integers, refuse)
    if matrix is not None:
        return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)
    return values if order is None else values.take(order, min(values.ndim - 1, 1))


def _checked(array: Values, dtype: np.dtype[Any], keep_integers: bool, refuse: Callable[..., Exception]) -> Values:
    if array.dtype.kind not in "biuf" and array.size:
        kinds = set(map(type, array.flat))
        if any(issubclass(kind, _TIMES) for kind in kinds):  # its number depends on a unit that the model can't know
            times = [at for at, value in enumerate(array.flat) if isinstance(value, _TIMES)]
            missing = (at for at in times if array.flat[at] != array.flat[at])
            remedy = 'convert dates and durations, as in durations / np.timedelta64(1, "s"), and fill in or drop NaT'
            raise refuse(next(missing, times[0]), f"is not a number; {remedy}")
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
    if not is_tame([array]) and not (finite := np.isfinite(array)).all():
        raise refuse(finite.argmin(), f"is not a finite {dtype}; fill in or drop NaN and infinite values")
    return array


def read_table(table: Any, name: str, width: int, columns: list[str] | None, dtype: np.dtype[Any]) -> Rows:
    """Rows of `width` numbers, in the order of `columns`. With a width of 1, they may be flat."""
    values = as_numbers(table, name, dtype, columns)
    if values.shape[1:] != (width,) and (values.ndim, width) != (1, 1):
        found = f"{values.shape[1]} columns" if values.ndim == 2 else f"shape {values.shape}"
        hint = "; for a single row, pass [row] or frame.iloc[[at]]" if values.shape == (width,) else ""
        raise ValueError(f"{name} has {found}, but the model needs rows of {width} columns{hint}")
    return values if values.ndim == 2 else values[:, None]


def _reads_as_number(value: Any) -> bool:
    return isinstance(value, str) and value.strip(" +-").replace(".", "", 1).isdigit()


def check_rows(x: Rows, y: Rows, prefix: str = "") -> None:
    if x.shape[0] != y.shape[0]:
        raise ValueError(f"{prefix}X has {x.shape[0]} rows, but {prefix}y has {y.shape[0]}")
    if not x.shape[0]:
        raise ValueError(f"{prefix}X has no rows")
