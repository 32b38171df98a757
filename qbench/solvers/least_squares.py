"""Least squares on the simplex, solved exactly by an active-set method."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

_RIDGE = 1e-6  # picks the most uniform answer where the data cannot tell classes apart


class _ActiveSetState(NamedTuple):
    """What `minimise_quadratic` carries from one step to the next."""

    shares: Array
    is_free: Array  # for each class; the others are held at zero
    is_optimal: Array
    is_starting: Array  # true until a step's goal first lies in the simplex
    steps: Array


def minimise_quadratic(gram: Array, target: Array) -> tuple[Array, Array]:
    """Minimise p·Gp / 2 - b·p over the shares p on the simplex.

    Each step solves the problem with only the sum constraint on the free classes, and walks
    towards that goal until a class reaches zero (Lawson and Hanson's scheme). Until the first goal
    that lies in the simplex, a step drops all its negative classes at once.

    Args:
        gram: G, positive semidefinite, (classes, classes).
        target: b, (classes,).

    Returns:
        The shares (classes,), and whether they are the minimum.
    """
    size = len(target)
    scale = jnp.maximum(jnp.trace(gram) / size, 1e-8)
    gram = gram / scale + _RIDGE * jnp.eye(size)
    target = target / scale

    def goal_of(is_free: Array) -> tuple[Array, Array]:
        """Return the minimum over the free classes, and the multiplier of their sum constraint."""
        inside = jnp.where(jnp.outer(is_free, is_free), gram, jnp.eye(size))
        border = is_free[:, None].astype(gram.dtype)
        system = jnp.block([[inside, border], [border.T, jnp.zeros((1, 1))]])
        solution = jnp.linalg.solve(system, jnp.append(target * is_free, 1))
        return solution[:-1] * is_free, solution[-1]

    def step(state: _ActiveSetState) -> _ActiveSetState:
        goal, multiplier = goal_of(state.is_free)
        # How much of the way to the goal each class can go before it reaches zero.
        reach = jnp.where(state.is_free & (goal < 0), state.shares / (state.shares - goal), jnp.inf)
        is_blocked = reach.min() < 1
        shares = jnp.maximum(state.shares + jnp.minimum(reach.min(), 1) * (goal - state.shares), 0)

        # The class that blocked is held at zero. If none did, the held one of most gain is freed.
        gain = jnp.where(state.is_free, 0, target - gram @ shares - multiplier)
        changed_class = jnp.where(is_blocked, reach.argmin(), gain.argmax())
        is_free = state.is_free.at[changed_class].set(~is_blocked)

        is_starting = state.is_starting & is_blocked
        clipped_goal = jnp.maximum(goal, 0)
        return _ActiveSetState(
            shares=jnp.where(is_starting, clipped_goal / clipped_goal.sum(), shares),
            is_free=jnp.where(is_starting, clipped_goal > 0, is_free),
            is_optimal=~is_blocked & (gain.max() < 1e-5),
            is_starting=is_starting,
            steps=state.steps + 1,
        )

    def goes_on(state: _ActiveSetState) -> Array:
        return ~state.is_optimal & (state.steps < 5 * size + 10)

    first = _ActiveSetState(
        shares=jnp.full(size, 1 / size),
        is_free=jnp.ones(size, bool),
        is_optimal=jnp.array(False),
        is_starting=jnp.array(True),
        steps=jnp.int32(0),
    )
    last = lax.while_loop(goes_on, step, first)
    return last.shares, last.is_optimal


def unmix(columns: Array, observed: Array) -> tuple[Array, Array]:
    """Minimise ||Mp - q|| over the shares p on the simplex, as ACC and PACC do.

    Args:
        columns: M, (d, classes), where column j is the mean of class j.
        observed: q, the sample's mean, (d,).

    Returns:
        The shares (classes,), and whether they are the minimum.
    """
    # Shares sum to 1, so the mean column can be taken off both sides. What is left is far better
    # conditioned, which matters in single precision.
    centre = columns.mean(axis=1)
    centred = columns - centre[:, None]
    return minimise_quadratic(centred.T @ centred, centred.T @ (observed - centre))


def solve_normal_equations(state: None, system: Array) -> tuple[Array, Array]:
    """Minimise ||Ap - q|| on the simplex, where each sample has its own A, as in ReadMe.

    Args:
        state: unused, since the samples share nothing.
        system: [AᵀA | Aᵀq], (classes, classes + 1).

    Returns:
        The shares (classes,), and whether they are the minimum.
    """
    return minimise_quadratic(system[:, :-1], system[:, -1])
