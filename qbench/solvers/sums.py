"""Weighted sums over a sample's rows that stay accurate in float32, which is all that a TPU has."""

import math

import jax.numpy as jnp
from jax import Array

_ROWS_A_BLOCK = 1024


def long_dot(weights: Array, values: Array) -> Array:
    """Σ_i weights_i values_i, by blocks and then by blocks of those sums.

    One running sum would round each term to the precision of the total, and so lose small ones.
    """
    block = math.gcd(len(weights), _ROWS_A_BLOCK)
    if len(weights) <= 2 * _ROWS_A_BLOCK or block == 1:
        return weights @ values
    blocks = values.reshape(-1, block, *values.shape[1:])
    sums = jnp.einsum("bn,bn...->b...", weights.reshape(-1, block), blocks)
    return long_dot(jnp.ones(len(sums)), sums)
