"""Numerical solvers for prevalences on the probability simplex.

A solver takes many samples at once, and returns `(shares, converged)`, which `shares.checked` turns
into estimates. Only `credible` and `batching`, which maps a function over samples, load JAX.
"""
