"""Numerical solvers for prevalences on the probability simplex.

A JAX solver takes `(state, one sample's data)` and returns `(shares, converged)`. `batching` maps
it over many samples, and `shares.checked` turns the result into estimates. `shares`, `calibration`
and `mixtures` use NumPy alone, so importing them does not load JAX.
"""
