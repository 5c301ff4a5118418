"""Runs kernels on stand-in arrays, and puts their NumPy calls on a tape."""
