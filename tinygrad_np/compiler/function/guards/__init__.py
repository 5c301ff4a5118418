"""Finds all the Python state that a call depends on, and checks that it is unchanged."""
