"""Runs compiled code."""
