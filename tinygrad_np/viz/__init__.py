"""Seeing a model: drawings of its graph, a page that steps through it, a table of layers and a plot of gradients."""

from .drawing import draw, draw_model, explore, make_dot
from .explorer import Explorer
from .flow import plot_gradient_flow
from .layers import Summary, summary
from .render import Drawing
from .watching import named, watch

__all__ = [
    "Drawing",
    "Explorer",
    "Summary",
    "draw",
    "draw_model",
    "explore",
    "make_dot",
    "named",
    "plot_gradient_flow",
    "summary",
    "watch",
]
