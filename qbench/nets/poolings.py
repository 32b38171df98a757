"""Poolings: one tuplet's document features (m, d) to one vector. All but `con` ignore order."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array


def concatenate(features: Array) -> Array:
    return features.ravel()


def mean_pool(features: Array) -> Array:
    return features.mean(axis=0)


def max_pool(features: Array) -> Array:
    return features.max(axis=0)


def median_pool(features: Array) -> Array:
    """The median of each column, as the mean of the values tied for the middle ranks.

    The middle is found without gradients, which spares the backward pass a sort.
    """
    size, fixed = len(features), jax.lax.stop_gradient(features)
    middles = (_ranked(fixed, rank) for rank in ((size - 1) // 2, size // 2))
    lower, upper = (features.mean(axis=0, where=fixed == middle) for middle in middles)
    return (lower + upper) / 2


def _ranked(values: Array, rank: int) -> Array:
    """Each column's value of the given rank, by bisection on its bits: XLA's CPU sort is slow."""
    bits = jax.lax.bitcast_convert_type(values, jnp.uint32)
    keys = jnp.where(bits >> 31 == 1, ~bits, bits | jnp.uint32(1 << 31))  # ordered like the floats

    def refine(step: Array, found: Array) -> Array:
        trial = found | (jnp.uint32(1 << 31) >> step.astype(jnp.uint32))
        below = jnp.ones(len(keys)) @ (keys < trial).astype(jnp.float32)
        return jnp.where(below <= rank, trial, found)

    found = jax.lax.fori_loop(0, 32, refine, jnp.zeros_like(keys[0]))
    return values.max(axis=0, where=keys == found, initial=-jnp.inf)


class DenseLayer(nnx.Module):
    """A dense layer of 256."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.width = 256
        self.dense = nnx.Linear(width, self.width, rngs=rngs)

    def __call__(self, features: Array, training: bool) -> Array:
        return nnx.relu(self.dense(features))


class Bins(nnx.Module):
    """Learned histogram bins, after HistNetQ (Pérez-Mon and others).

    With u = w - |sigmoid(x) - μ|, a document adds 1.01^u to the bin (μ, w) where u > 0.
    """

    BINS = 32

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.width, ones = self.BINS * width, jnp.ones((self.BINS, width))
        self.centres = nnx.Param(ones * (jnp.arange(self.BINS)[:, None] + 0.5) / self.BINS)
        self.half_widths = nnx.Param(ones * (0.5 / self.BINS + 0.001))

    def __call__(self, features: Array, training: bool) -> Array:
        squashed = nnx.sigmoid(features)[..., None, :]
        depth = self.half_widths[...] - jnp.abs(squashed - self.centres[...])
        members = jnp.where(depth > 0, jnp.exp(jnp.log(1.01) * depth), 0)
        return members.reshape(*features.shape[:-1], self.width)


class Gaussians(nnx.Module):
    """Batch-normalised densities of learned Gaussians in small sigmoid spaces, after GMNet."""

    DIMENSIONS, GAUSSIANS = 5, 100

    def __init__(self, width: int, rngs: nnx.Rngs, spaces: int = 4) -> None:
        self.spaces, shape = spaces, (spaces, self.DIMENSIONS, self.GAUSSIANS)
        self.project = nnx.Linear(width, spaces * self.DIMENSIONS, rngs=rngs)
        self.means = nnx.Param(jax.random.uniform(rngs.params(), shape))
        self.log_deviations = nnx.Param(jnp.full(shape, jnp.log(0.3)))
        self.width = spaces * self.GAUSSIANS
        self.normalise = nnx.BatchNorm(self.width, momentum=0.9, epsilon=1e-2, rngs=rngs)

    def __call__(self, features: Array, training: bool) -> Array:
        points = nnx.sigmoid(self.project(features)).reshape(-1, self.spaces, self.DIMENSIONS)
        means, log_deviations = self.means[...], self.log_deviations[...]
        precisions = jnp.exp(-2 * log_deviations)
        # The square is expanded, so that the distances are one matrix product.
        powers = jnp.concatenate([points**2, points], axis=-1)
        factors = jnp.concatenate([-precisions / 2, precisions * means], axis=1)
        constants = precisions * means**2 / 2 + log_deviations + jnp.log(2 * jnp.pi) / 2
        log_densities = jnp.einsum("mbd,bdg->mbg", powers, factors) - constants.sum(axis=1)
        densities = jnp.exp(log_densities).reshape(*features.shape[:-1], self.width)
        return self.normalise(densities, use_running_average=not training)


# A layer applied to each document, if any, and then the function that pools one tuplet.
POOLINGS: dict[str, tuple[Any, Callable[[Array], Array]]] = {
    "con": (None, concatenate),
    "avg": (None, mean_pool),
    "med": (None, median_pool),
    "max": (None, max_pool),
    "nn": (DenseLayer, mean_pool),
    "hist": (Bins, mean_pool),
    "gauss": (Gaussians, mean_pool),
}
