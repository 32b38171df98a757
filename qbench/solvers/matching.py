"""Distribution matching: the mixture of class histograms or densities nearest to a sample's."""

import jax.numpy as jnp
from jax import Array

from qbench.solvers.likelihood import ascend


def hellinger(first: Array, second: Array) -> Array:
    """Return the Hellinger distance ||√p - √q|| between distributions on the last axis.

    It runs from 0 to √2. A small constant under the root keeps it above 0, as a divisor.
    """
    return jnp.sqrt(jnp.square(jnp.sqrt(first) - jnp.sqrt(second)).sum(axis=-1) + 1e-10)


def nearest_mixture(by_class: Array, observed: Array) -> tuple[Array, Array]:
    """Find the mixture of class histograms of least mean Hellinger distance, for HDy and DMy.

    Bounding each distance by its tangent and each √(mixture) by Jensen's inequality gives the
    monotone update p_c <- p_c g_c², which needs no gradient at bins that are empty in every class.

    Args:
        by_class: each class's histograms, (classes, channels, bins).
        observed: the sample's histograms, (channels, bins).

    Returns:
        The shares (classes,), and whether they converged.
    """
    flat = by_class.reshape(len(by_class), -1)

    def evaluate(shares: Array) -> tuple[Array, Array]:
        mixture = (shares @ flat).reshape(observed.shape)
        distances = hellinger(mixture, observed)
        pull = jnp.sqrt(observed / (mixture + 1e-20)) / distances[:, None]
        return -distances.mean(), jnp.square(flat @ pull.ravel()) + 1e-20

    return ascend(evaluate, jnp.full(len(by_class), 1 / len(by_class)))


def largest_overlap(between: Array, with_sample: Array) -> tuple[Array, Array]:
    """Maximise ln p·a - ln(p·Bp) / 2, and so minimise KDEy-CS's Cauchy-Schwarz divergence.

    Args:
        between: B, the mean kernel between each two classes, (classes, classes).
        with_sample: a, the mean kernel between each class and the sample, (classes,). Neither has a
            negative entry.

    Returns:
        The shares (classes,), and whether they converged.
    """

    def evaluate(shares: Array) -> tuple[Array, Array]:
        with_mixture = between @ shares
        objective = jnp.log(shares @ with_sample) - jnp.log(shares @ with_mixture) / 2
        return objective, with_sample / with_mixture + 1e-20

    return ascend(evaluate, jnp.full(len(between), 1 / len(between)))


def nearest_density(by_class: Array, observed: Array) -> tuple[Array, Array]:
    """Minimise the mean of (√(Fp) - √q)², which is KDEy-HD's squared Hellinger distance.

    The gradient's positive terms over its negative ones give a multiplicative update.

    Args:
        by_class: F, each class's density at the Monte Carlo points, (points, classes).
        observed: q, the sample's density there, (points,).

    Returns:
        The shares (classes,), and whether they converged.
    """
    masses = by_class.mean(axis=0)
    observed_roots = jnp.sqrt(observed)

    def evaluate(shares: Array) -> tuple[Array, Array]:
        mixture_roots = jnp.sqrt(by_class @ shares + 1e-20)
        pull = observed_roots / mixture_roots @ by_class / len(observed_roots)
        growth = (pull + shares @ masses) / (masses + shares @ pull)
        return -jnp.square(mixture_roots - observed_roots).mean(), jnp.square(growth)

    return ascend(evaluate, jnp.full(len(masses), 1 / len(masses)))
