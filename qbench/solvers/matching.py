"""Distribution matching: the mixture of class histograms or densities nearest to a sample's."""

import jax.numpy as jnp
from jax import Array

from qbench.solvers.likelihood import ascend


def hellinger(first: Array, second: Array) -> Array:
    """||√p - √q|| over the last axis, from 0 to √2."""
    return jnp.sqrt(jnp.square(jnp.sqrt(first) - jnp.sqrt(second)).sum(axis=-1) + 1e-10)


def nearest_mixture(by_class: Array, observed: Array) -> tuple[Array, Array]:
    """Minimise the mean Hellinger distance over channels, on the simplex.

    `by_class` is (classes, channels, bins) and `observed` (channels, bins). Bounding each
    distance by its tangent and each √(mixture) by Jensen's inequality gives the monotone update
    p_c <- p_c g_c², which needs no gradient at bins that are empty in every class.
    """
    flat = by_class.reshape(len(by_class), -1)

    def evaluate(shares: Array) -> tuple[Array, Array]:
        mixture = (shares @ flat).reshape(observed.shape)
        distances = hellinger(mixture, observed)
        pull = jnp.sqrt(observed / (mixture + 1e-20)) / distances[:, None]
        return -distances.mean(), jnp.square(flat @ pull.ravel()) + 1e-20

    return ascend(evaluate, jnp.full(len(by_class), 1 / len(by_class)))


def largest_overlap(between: Array, with_sample: Array) -> tuple[Array, Array]:
    """Maximise ln p·a - ln(p·Bp) / 2 on the simplex. Neither a nor B has a negative entry."""

    def evaluate(shares: Array) -> tuple[Array, Array]:
        with_mixture = between @ shares
        objective = jnp.log(shares @ with_sample) - jnp.log(shares @ with_mixture) / 2
        return objective, with_sample / with_mixture + 1e-20

    return ascend(evaluate, jnp.full(len(between), 1 / len(between)))


def nearest_density(by_class: Array, observed: Array) -> tuple[Array, Array]:
    """Minimise the mean of (√(Fp) - √q)² on the simplex, for F (points, classes) and q (points,).

    The gradient's positive terms over its negative ones give a multiplicative update.
    """
    masses, roots = by_class.mean(axis=0), jnp.sqrt(observed)

    def evaluate(shares: Array) -> tuple[Array, Array]:
        mixture = jnp.sqrt(by_class @ shares + 1e-20)
        pull = roots / mixture @ by_class / len(roots)
        growth = (pull + shares @ masses) / (masses + shares @ pull)
        return -jnp.square(mixture - roots).mean(), jnp.square(growth)

    return ascend(evaluate, jnp.full(len(masses), 1 / len(masses)))
