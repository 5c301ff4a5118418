"""A plot of gradient size by layer."""

from __future__ import annotations

import math
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..compat.extras import require
from ..nn import Module
from .statistics import COLOURS, measure, pooled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_TICKS = 40
_MARKERS = {"NaN": "X", "exploding": "^", "dead": "s", "vanishing": "v"}


def plot_gradient_flow(model: Module, path: str | PathLike[str] | None = None) -> Figure:
    """Plots the size of each layer's `.grad`, after a backward pass, on a log scale. With `path` it saves the plot."""
    pyplot = require("matplotlib.pyplot")
    if not isinstance(model, Module):
        raise TypeError(f"plot_gradient_flow() expects a Module, got {type(model).__name__}")
    layers = {
        name or type(module).__name__: pooled(grads)
        for name, module in model.named_modules()
        if (grads := [measure(each._grad) for each in module.parameters(recurse=False) if each._grad is not None])
    }
    if not layers:
        raise RuntimeError("no parameter has a gradient yet: plot after backward() and before zero_grad()")

    figure: Figure = pyplot.figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    peaks = [each.peak if 0 < each.peak < math.inf else math.nan for each in layers.values()]
    typical = [each.norm / math.sqrt(each.size) if 0 < each.peak < math.inf else math.nan for each in layers.values()]
    axes.plot(peaks, ".--", color="#98a2b0", linewidth=1, label="largest element")
    axes.plot(typical, "o-", color="#1f4e8c", markersize=4, label="root mean square")
    if all(map(math.isnan, peaks)):
        axes.set_ylim(1e-8, 1)
    axes.set_yscale("log")
    for fault, colour in COLOURS.items():  # along the edge, since a log scale has no place for 0, inf or NaN
        if places := [at for at, each in enumerate(layers.values()) if each.fault == fault]:
            heights = [0.97 if fault in ("NaN", "exploding") else 0.03] * len(places)
            axes.plot(places, heights, _MARKERS[fault], color=colour, label=fault, transform=axes.get_xaxis_transform())
    ticks = range(0, len(layers), math.ceil(len(layers) / _MAX_TICKS))
    names = list(layers)[:: ticks.step]
    axes.set_xticks(ticks, names, rotation=90 if max(map(len, names)) > 3 else 0, parse_math=False)
    axes.set(xlabel="layer", ylabel="gradient", title="Gradient flow", xlim=(-0.5, len(layers) - 0.5))
    axes.margins(y=0.1)
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    if path is not None:
        pyplot.close(figure)  # so that a plot for each epoch doesn't pile up
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)
    return figure
