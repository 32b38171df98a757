"""Kernel densities, and the mixture weights of greatest penalised likelihood."""

import jax.numpy as jnp
from jax import Array

from qbench.base.runtime import precise_jit
from qbench.solvers.fixed_point import ascend
from qbench.solvers.sums import long_dot


@precise_jit
def kernel_densities(
    points: Array, centres: Array, members: Array, bandwidth: float, left_out: Array | None = None
) -> Array:
    """Each class's mean Gaussian kernel at each point, up to a factor for each point.

    `members` (centres, classes) holds each centre's weight in each class. The largest exponent
    is taken off first, so the nearest class never underflows.
    Each point skips its `left_out` centre.
    """
    exponents = (points @ centres.T - (centres * centres).sum(axis=1) / 2) / bandwidth**2
    exponents = _without(left_out, exponents)
    # Subnormal numbers are slow, and e^-60 is as good as nothing.
    kernels = jnp.exp(jnp.maximum(exponents - exponents.max(axis=1, keepdims=True), -60))
    densities = kernels @ members
    return densities / densities.max(axis=1, keepdims=True)


@precise_jit
def mean_kernels(
    points: Array, centres: Array, members: Array, bandwidth: float, left_out: Array | None = None
) -> Array:
    """As `kernel_densities`, with one factor for all points."""
    squares = (points * points).sum(axis=1)[:, None] + (centres * centres).sum(axis=1)
    exponents = (points @ centres.T - squares / 2) / bandwidth**2
    return jnp.exp(jnp.maximum(_without(left_out, exponents), -60)) @ members


def _without(left_out: Array | None, exponents: Array) -> Array:
    if left_out is None:
        return exponents
    return jnp.where(left_out[:, None] == jnp.arange(exponents.shape[1]), -jnp.inf, exponents)


def penalised_weights(
    state: tuple[Array, Array, Array], densities: Array, weights: Array
) -> tuple[Array, Array]:
    """Maximise the mean log likelihood - p·Qp / 2 + k Σ_c log p_c / n, for the state (start, Q, k).

    The gradient's positive terms over its negative ones give a multiplicative update.
    """
    start, penalty, rows = state
    extra, weights = rows / weights.sum(), weights / weights.sum()

    def evaluate(shares: Array) -> tuple[Array, Array]:
        mixed, cost = densities @ shares + 1e-30, shares @ penalty @ shares
        objective = long_dot(weights, jnp.log(mixed)) - cost / 2 + extra * jnp.log(shares).sum()
        # Both sides get |Q|p, which keeps them positive and damps the step.
        damping = jnp.abs(penalty) @ shares
        gain = long_dot(weights / mixed, densities) + extra / shares + cost - penalty @ shares
        return objective, (gain + damping) / (1 + extra * len(shares) + damping)

    return ascend(evaluate, start)
