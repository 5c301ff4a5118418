"""The picture of what a model of two features has learnt."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..train.arrays import as_array, check_rows
from ..train.history import Path, drawing
from .layers import widths
from .model import MultilayerPerceptron
from .tasks import Classification


def plot_decision_boundary(
    mlp: MultilayerPerceptron, X: Any, y: Any, path: Path | None = None, ax: Any = None, resolution: int = 300
) -> Any:
    """Colours the plane by the predicted class, under the points. A regression on one target gets its contours."""
    task = mlp._fitted()
    features = widths(mlp.layers)[0]
    if features != 2 or (not isinstance(task, Classification) and task.units > 1):
        raise ValueError(
            f"a decision boundary needs two features and one target, but the model has {features} features"
        )
    points = as_array(mlp._features(X, "X", mlp.columns), "X")
    check_rows(points, as_array(y, "y"))
    targets = task.encode(y, "y")
    low, high = points.min(0), points.max(0)
    margin = np.where(high > low, (high - low) / 10, 1)
    grid = np.meshgrid(*np.linspace(low - margin, high + margin, resolution).T)
    plane = np.stack(grid, -1).reshape(-1, 2)
    with drawing(path, ax) as ax:
        if isinstance(task, Classification):
            colours = [f"C{at}" for at in range(len(task.labels))]
            regions = mlp.predict_proba(plane).argmax(1).reshape(grid[0].shape)
            ax.contourf(*grid, regions, np.arange(len(colours) + 1) - 0.5, colors=colours, alpha=0.25)
            truth = targets.argmax(1) if targets.ndim > 1 else targets.round()
            dots = [ax.scatter(*points[truth == at].T, s=16, color=colour) for at, colour in enumerate(colours)]
            ax.legend(dots, map(str, task.labels))
        else:
            filled = ax.contourf(*grid, mlp.predict(plane).reshape(grid[0].shape), alpha=0.5)
            ax.scatter(*points.T, s=16, c=targets[:, 0], norm=filled.norm, edgecolors="white", linewidths=0.5)
            ax.figure.colorbar(filled)
        ax.set(**dict(zip(("xlabel", "ylabel"), mlp.columns or ("feature 0", "feature 1"))))
    return ax
