"""Writes each fusion as a function in LLVM's text form, for vectors of whatever width the target has."""
