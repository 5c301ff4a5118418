"""Seeing a model: drawings of its graph, a table of its layers, and a plot of its gradients."""

from .drawing import draw, make_dot
from .layers import Summary, summary

__all__ = ["Summary", "draw", "make_dot", "summary"]
