"""Ops that move or pick elements, and compute nothing new."""
