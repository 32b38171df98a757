"""Batched optimisation on the probability simplex, in pure JAX."""
