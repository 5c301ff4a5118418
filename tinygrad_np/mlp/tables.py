"""Reads tables of features or targets, by column name where they have names."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..train.arrays import Values, as_numbers


def column_names(table: Any) -> list[str] | None:
    return [str(each) for each in table.columns] if hasattr(table, "columns") else None


def read_table(table: Any, name: str, width: int, columns: list[str] | None, dtype: np.dtype[Any]) -> Values:
    """Rows of `width` numbers, in the order of `columns`. With a width of 1, they may be flat."""
    given, order = column_names(table), None
    if given is not None and columns is not None and given != columns:
        position = {column: at for at, column in enumerate(given)}
        missing, extra = sorted(set(columns) - set(given)), sorted(set(given) - set(columns))
        if missing or extra:
            raise ValueError(f"{name} lacks the columns {missing} of training, and has the new ones {extra}")
        if not len(position) == len(given) == len(columns):
            raise ValueError(f"{name} repeats a column's name, so its order must be that of training: {columns}")
        order = [position[column] for column in columns]
    values = as_numbers(table, name, dtype)
    if values.shape[1:] != (width,) and (values.ndim, width) != (1, 1):
        found = f"{values.shape[1]} columns" if values.ndim == 2 else f"shape {values.shape}"
        raise ValueError(f"{name} has {found}, but the model needs rows of {width} columns")
    return values if order is None else values.take(order, 1)
