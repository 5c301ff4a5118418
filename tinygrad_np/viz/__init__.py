"""Seeing a model: drawings of its graph, a table of its layers, and a plot of its gradients."""

from .drawing import draw, draw_model, make_dot
from .flow import plot_gradient_flow
from .layers import Summary, summary
from .render import Drawing
from .watching import named, watch

__all__ = ["Drawing", "Summary", "draw", "draw_model", "make_dot", "named", "plot_gradient_flow", "summary", "watch"]
