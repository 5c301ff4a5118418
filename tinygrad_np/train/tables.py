"""Tables with named columns, from pandas, Arrow or polars, and the names that a model was trained on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import nn
from ..core.dtypes import Values
from .wrappers import uncompiled

_ATTRIBUTE = "_tinygrad_np_columns"  # on the model, so that copies and pickles of it know them too


class Columns(NamedTuple):
    """The names of the features and of the targets, in the model's order."""

    x: list[str] | None = None
    y: list[str] | None = None
    inputs: dict[str, list[str]] | None = None  # of each table among several inputs, under its key, as in "[0]"


def _attributes(model: nn.Module) -> dict[str, Any]:
    return vars(uncompiled(model))  # a compiled module shares its original's


def known_columns(model: nn.Module) -> Columns:
    known = Columns(*_attributes(model).get(_ATTRIBUTE, ()))
    if known.x is None and isinstance(model, nn.Sequential) and len(model):  # as in Sequential(trained, Softmax(1))
        return known._replace(x=known_columns(model[0]).x)
    return known


def remember_columns(model: nn.Module, columns: Columns) -> None:
    if any(columns):
        _attributes(model)[_ATTRIBUTE] = tuple(columns)


def _arrow_columns(table: Any) -> list[tuple[str, Any]] | None:
    """The names and columns of an Arrow table, but for the index of the DataFrame that it was made from."""
    if not (hasattr(type(table), "column_names") and hasattr(table, "schema")):
        return None
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    return [(name, column) for name, column in zip(table.column_names, table.columns) if name not in index]


def _unnested(data: Any) -> Any:
    """A polars or Arrow column of structs as the table of its fields, and anything else as it is."""
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(getattr(data, "dtype", None), "fields"):
        return data.struct.unnest()
    if library == "pyarrow" and hasattr(data, "type"):
        import pyarrow  # type: ignore[import-untyped, import-not-found, unused-ignore]

        if isinstance(data, pyarrow.Array | pyarrow.ChunkedArray) and pyarrow.types.is_struct(data.type):
            return pyarrow.table(data.flatten(), names=[field.name for field in data.type])
    return data


def headers(table: Any) -> list[Any] | None:
    table = _unnested(table)
    if (columns := _arrow_columns(table)) is not None:
        return [name for name, _ in columns]
    return list(table.columns) if hasattr(table, "shape") and hasattr(table, "columns") else None


def column_names(table: Any) -> list[str] | None:
    found = headers(table)
    return None if found is None else list(map(str, found))


def split_columns(table: Any) -> list[Any] | None:
    """The columns of an Arrow or polars table. Converted whole, such a table turns dates into plain numbers."""
    table = _unnested(table)
    if (columns := _arrow_columns(table)) is not None:
        return [column for _, column in columns]
    return table.get_columns() if hasattr(type(table), "get_columns") else None


def join_columns(columns: list[Values]) -> Values:
    if all(each.dtype.kind in "biuf" for each in columns):
        return np.stack(columns, 1)
    return np.stack([np.fromiter(each, object, len(each)) for each in columns], 1)


def _names_in_rows(rows: Any, name: str, columns: list[str]) -> list[str] | None:
    """The labels of a DataFrame's row, or of a list of such rows, if they are those of `columns`."""
    rows = rows if isinstance(rows, list | tuple) else [rows]
    if not (rows and hasattr(rows[0], "iloc")) or set(names := list(map(str, rows[0].keys()))) != set(columns):
        return None
    if not all(rows[0].keys().equals(getattr(row, "index", None)) for row in rows):
        raise ValueError(f"the rows of {name} differ in their labels or in the order of them; make them one DataFrame")
    return names


def column_order(table: Any, name: str, columns: list[str] | None) -> list[int] | None:
    """Where each of `columns` stands in `table`; None if they are in order, or have no names."""
    if columns is None:
        return None
    given = column_names(table) or _names_in_rows(table, name, columns)
    if given is None or given == columns:
        return None
    missing, extra = sorted(set(columns) - set(given)), sorted(set(given) - set(columns))
    if missing or extra:
        faults = [f"lacks the columns {missing}"] * bool(missing) + [f"has the new columns {extra}"] * bool(extra)
        raise ValueError(f"unlike in training, {name} {' and '.join(faults)}")
    position = {column: at for at, column in enumerate(given)}
    if not len(position) == len(given) == len(columns):
        raise ValueError(f"{name} repeats a column's name, so its order must be that of training: {columns}")
    return [position[column] for column in columns]
