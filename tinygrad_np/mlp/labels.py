"""Class labels of any kind: finding them in y, and numbering them."""

from __future__ import annotations

import contextlib

import numpy as np

from ..core.dtypes import Values


def holds_probabilities(y: Values) -> bool:
    return y.shape[1:] not in ((), (1,))


def distinct_labels(y: Values, name: str) -> Values:
    """The labels in `y`, sorted if they can be."""
    flat = y.reshape(-1)
    if y.dtype != object:
        labels, missing = np.unique(flat), np.flatnonzero(flat != flat).tolist()
    else:
        found = list(dict.fromkeys(flat))
        absent = {id(each) for each in found if each is None or str(each == each) != "True"}  # pandas' NA is no bool
        missing = [row for row, each in enumerate(flat) if id(each) in absent] if absent else []
        with contextlib.suppress(TypeError):
            found = sorted(found)
        labels = np.fromiter(found, object, len(found))
        if len(kinds := set(map(type, found))) == 1 and kinds <= {int, float, bool}:  # scikit-learn refuses objects
            labels = np.array(found)
    if missing:
        raise ValueError(f"{name} has no label in row {missing[0]}: it is {flat[missing[0]]}")
    return labels


def positions(y: Values, name: str, labels: Values) -> Values:
    """Where each row's label stands in `labels`."""
    distinct_labels(y, name)  # refuses a missing label, with a better message than the one below
    if y.dtype.kind == labels.dtype.kind and y.dtype.kind in "mM":  # one unit for both
        y, labels = (each.astype(np.result_type(y, labels)) for each in (y, labels))
    position = {label: at for at, label in enumerate(labels.tolist())}
    rows = y.reshape(-1).tolist()
    try:
        return np.fromiter(map(position.__getitem__, rows), np.int64, len(rows))
    except KeyError as error:
        label = error.args[0]
        raise ValueError(
            f"{name} has the label {label!r} in row {rows.index(label)}, which training has not seen: "
            f"the labels are {first_few(labels)}"
        ) from None


def first_few(labels: Values) -> str:
    return ", ".join(map(repr, labels[:10].tolist())) + ", ..." * (len(labels) > 10)
