"""Least squares on the simplex, solved exactly by an active-set method."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

_RIDGE = 1e-6  # picks the most uniform answer where the data cannot tell classes apart


def minimise_quadratic(gram: Array, target: Array) -> tuple[Array, Array]:
    """argmin of p·Gp/2 - b·p on the simplex, and whether it was reached.

    Each step solves the problem with only the sum constraint on the free classes, and walks
    towards that answer until a class reaches zero (Lawson and Hanson's scheme). Until the first
    answer that lies in the simplex, a step drops all its negative classes at once.
    """
    size = len(target)
    scale = jnp.maximum(jnp.trace(gram) / size, 1e-8)
    gram, target = gram / scale + _RIDGE * jnp.eye(size), target / scale

    def step(carry: Any) -> Any:
        shares, free, _, count, hasty = carry
        inside = jnp.where(jnp.outer(free, free), gram, jnp.eye(size))
        border = free[:, None].astype(gram.dtype)
        system = jnp.block([[inside, border], [border.T, jnp.zeros((1, 1))]])
        solution = jnp.linalg.solve(system, jnp.append(target * free, 1))
        goal, multiplier = solution[:-1] * free, solution[-1]
        reach = jnp.where(free & (goal < 0), shares / (shares - goal), jnp.inf)
        blocked = reach.min() < 1
        shares = jnp.maximum(shares + jnp.minimum(reach.min(), 1) * (goal - shares), 0)
        gain = jnp.where(free, 0, target - gram @ shares - multiplier)
        optimal = ~blocked & (gain.max() < 1e-5)
        hasty &= blocked
        kept = jnp.maximum(goal, 0)
        one_changed = free.at[jnp.where(blocked, reach.argmin(), gain.argmax())].set(~blocked)
        shares, free = (
            jnp.where(hasty, kept / kept.sum(), shares),
            jnp.where(hasty, kept > 0, one_changed),
        )
        return shares, free, optimal, count + 1, hasty

    start: Any = (jnp.full(size, 1 / size), jnp.ones(size, bool), False, 0, True)
    shares, _, optimal, *_ = lax.while_loop(lambda c: ~c[2] & (c[3] < 5 * size + 10), step, start)
    return shares, optimal


def unmix(columns: Array, observed: Array) -> tuple[Array, Array]:
    """argmin of ||Mp - q|| on the simplex, where column j of M is class j's mean."""
    # Shares sum to 1, so the mean column can be taken off both sides. What is left is far better
    # conditioned, which matters in single precision.
    centre = columns.mean(axis=1)
    centred = columns - centre[:, None]
    return minimise_quadratic(centred.T @ centred, centred.T @ (observed - centre))


def solve_normal_equations(state: None, system: Array) -> tuple[Array, Array]:
    """From [AᵀA | Aᵀq]."""
    return minimise_quadratic(system[:, :-1], system[:, -1])
