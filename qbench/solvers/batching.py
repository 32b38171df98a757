"""Run a function of one sample over many samples, and sum over a sample's rows accurately."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qbench.base.runtime import platform, precise_jit
from qbench.sampling.samples import Samples

_VALUES_A_CALL = 2**22


def over_samples(
    function: Callable[..., Any], state: Any, rows: np.ndarray, samples: Samples
) -> Any:
    """Stack `function(state, rows of the sample (n, d), weights (n,))` over the samples."""
    indices, weights = samples.padded()

    def arguments(numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        return rows.take(indices[numbers], axis=0), weights[numbers]

    return _in_chunks(function, state, arguments, len(indices), indices.shape[1] * rows.shape[1])


def over_items(function: Callable[..., Any], state: Any, items: np.ndarray) -> Any:
    """Stack `function(state, item)` over the first axis of `items`."""
    single = items.astype(np.float32, copy=False)
    return _in_chunks(function, state, lambda chunk: (single[chunk],), len(items), items[0].size)


def _in_chunks(
    function: Callable[..., Any],
    state: Any,
    arguments: Callable[[np.ndarray], tuple[np.ndarray, ...]],
    count: int,
    values_an_item: int,
) -> Any:
    size = min(
        max(1, _VALUES_A_CALL // values_an_item), 64 if count > 16 else 16 if count > 2 else 1
    )
    results: list[Any] = []
    for numbers in np.arange(count + -count % size).clip(max=count - 1).reshape(-1, size):
        results.append(_mapped(function, platform() != "cpu", state, arguments(numbers)))
        # The next chunk is gathered while this one computes, but no more are kept waiting.
        jax.block_until_ready(results[-3:-2])
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


@partial(precise_jit, static=(0, 1))
def _mapped(function: Any, in_lockstep: bool, state: Any, items: tuple[Array, ...]) -> Any:
    def one(item: tuple[Array, ...]) -> Any:
        return function(state, *item)

    # Samples converge at different speeds, so a CPU does better taking them in turn.
    return jax.vmap(one)(items) if in_lockstep else jax.lax.map(one, items)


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
