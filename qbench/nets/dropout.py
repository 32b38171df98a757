"""Dropout of features and of words, at rates rounded to 256ths."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from qbench.features.tokens import PADDING, UNKNOWN


def dropout_mask(key: Array | None, rate: float, shape: tuple[int, ...]) -> Array:
    if key is None or rate == 0:
        return jnp.ones(shape)
    return (_random_bytes(key, shape) >= _in_256ths(rate)) / (1 - _in_256ths(rate) / 256)


def drop_words(key: Array, rate: float, tokens: Array) -> Array:
    """Replace a share of the words by the unknown word."""
    if rate == 0:
        return tokens
    dropped = _random_bytes(key, tokens.shape) < _in_256ths(rate)
    return jnp.where(dropped & (tokens != PADDING), UNKNOWN, tokens)


def _in_256ths(rate: float) -> int:
    return min(255, round(256 * rate))


def _random_bytes(key: Array, shape: tuple[int, ...]) -> Array:
    """Four decisions from each random word: on a CPU, random bits cost more than a dense layer."""
    size = math.prod(shape)
    words = jax.random.bits(key, (-(-size // 4),), jnp.uint32)
    return jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[:size].reshape(shape)
