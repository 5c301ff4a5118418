"""The record of a training run, and its curves."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from ..compat.extras import require
from .arguments import resolve

Path = str | os.PathLike[str]


class History(dict[str, list[float]]):
    """A list for "loss", "lr" and each metric, with a value for each epoch. Validation's keys start with "val_"."""

    seconds = 0.0
    stopped: str | None = None  # why training ended early

    @property
    def epochs(self) -> int:
        return len(self.get("loss", ()))

    def plot(self, metric: str = "loss", path: Path | None = None, ax: Any = None) -> Any:
        """Draws the training and validation curves: into the file `path`, onto `ax`, or else in a window."""
        key = resolve("metric", metric, self).removeprefix("val_")
        with drawing(path, ax) as ax:
            for label, values in ("training", self.get(key)), ("validation", self.get(f"val_{key}")):
                if values:
                    ax.plot(range(self.epochs - len(values) + 1, self.epochs + 1), values, ".-", label=label)
            ax.set(xlabel="epoch", ylabel=key)
            ax.locator_params(axis="x", integer=True)
            ax.legend()
        return ax


@contextlib.contextmanager
def drawing(path: Path | None, ax: Any) -> Iterator[Any]:
    """Axes to draw on. They are saved to `path` afterwards, or shown if the caller gave neither."""
    matplotlib, plt = require("matplotlib"), require("matplotlib.pyplot")
    shows = path is None and ax is None
    with matplotlib.rc_context({"text.parse_math": False}):  # a label with dollar signs is no formula
        ax = ax or (plt.figure if shows else plt.Figure)(layout="constrained").subplots()
        yield ax
        if path is not None:
            ax.figure.savefig(path)
    if shows:
        plt.show()
