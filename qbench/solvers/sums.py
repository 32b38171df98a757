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


def total(state: None, rows: Array, weights: Array) -> Array:
    return weights @ rows


def votes(state: None, posteriors: Array, weights: Array) -> Array:
    return jnp.zeros(posteriors.shape[1]).at[posteriors.argmax(axis=1)].add(weights)


def histograms(template: Array, binned: Array, weights: Array) -> Array:
    """One sample's bin numbers (n, channels) -> the weight in each bin, shaped like `template`."""
    channels, bins = template.shape
    entries = (binned.astype(jnp.int32) + jnp.arange(channels) * bins).ravel()
    counts = jnp.zeros(template.size).at[entries].add(jnp.repeat(weights, channels))
    return counts.reshape(template.shape)
