"""The mixture of densities nearest to a sample's, at points drawn from a reference density."""

import jax.numpy as jnp
from jax import Array

from qbench.solvers.fixed_point import ascend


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
