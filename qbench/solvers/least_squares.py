"""Least squares on the simplex, solved exactly by an active-set method."""

import numpy as np

from qbench.solvers.shares import Solved, in_blocks

_RIDGE = 1e-6  # picks the most uniform answer where the data cannot tell classes apart
_LEAST_GAIN = 1e-7  # for which a class is freed; a smaller one may be the inputs' rounding


def minimise_quadratic(gram: np.ndarray, targets: np.ndarray) -> Solved:
    """Minimise p·Gp / 2 - b·p over the shares p on the simplex, for each sample's b.

    Each step solves the problem with only the sum constraint on the free classes, and walks
    towards that goal until a class reaches zero (Lawson and Hanson's scheme). Until the first goal
    that lies in the simplex, a step drops all its negative classes at once.

    Args:
        gram: G, positive semidefinite: (classes, classes), or one for each sample.
        targets: b, (samples, classes).
    """
    count, size = targets.shape
    grams = np.broadcast_to(gram, (count, size, size))
    return in_blocks(lambda some: _active_set(grams[some], targets[some]), count, size**2)


def unmix(columns: np.ndarray, observed: np.ndarray) -> Solved:
    """Minimise ||Mp - q|| over the shares p on the simplex, as ACC and PACC do.

    Args:
        columns: M, (d, classes), where column j is the mean of class j.
        observed: q, each sample's mean, (samples, d).
    """
    # Shares sum to 1, so the mean column can be taken off both sides. What is left is far better
    # conditioned.
    centre = columns.mean(axis=1, dtype=float)
    centred = columns - centre[:, None]
    return minimise_quadratic(centred.T @ centred, (observed - centre) @ centred)


def _active_set(grams: np.ndarray, targets: np.ndarray) -> Solved:
    """Take the steps for all samples together. Each leaves when it is at its minimum."""
    count, size = targets.shape
    scales = np.maximum(np.trace(grams, axis1=1, axis2=2, dtype=float) / size, 1e-8)
    grams = grams / scales[:, None, None] + _RIDGE * np.eye(size)
    targets = targets / scales[:, None]

    found = np.empty((count, size))
    is_optimal = np.zeros(count, bool)
    active: np.ndarray = np.arange(count)
    shares: np.ndarray = np.full((count, size), 1 / size)
    is_free: np.ndarray = np.ones((count, size), bool)  # the other classes are held at zero
    is_starting: np.ndarray = np.ones(count, bool)  # until a goal first lies in the simplex
    for _ in range(5 * size + 10):
        goals, multipliers = _goals(grams, targets, is_free)
        # How much of the way to the goal each class can go before it reaches zero.
        reach = np.divide(shares, shares - goals, out=np.ones_like(shares), where=goals < 0)
        is_blocked = reach.min(axis=1) < 1
        shares = np.maximum(shares + reach.min(axis=1, keepdims=True) * (goals - shares), 0)

        # The class that blocked is held at zero. If none did, the held one of most gain is freed.
        gains = ~is_free * (targets - (grams @ shares[:, :, None])[:, :, 0] - multipliers)
        changed_class = np.where(is_blocked, reach.argmin(axis=1), gains.argmax(axis=1))
        is_free[np.arange(len(active)), changed_class] = ~is_blocked

        is_starting &= is_blocked
        clipped_goals = np.maximum(goals[is_starting], 0)
        shares[is_starting] = clipped_goals / clipped_goals.sum(axis=1, keepdims=True)
        is_free[is_starting] = clipped_goals > 0

        found[active] = shares
        remains = is_blocked | (gains.max(axis=1) >= _LEAST_GAIN)
        is_optimal[active] = ~remains
        if not remains.any():
            break
        active, grams, targets, shares, is_free, is_starting = (
            each[remains] for each in (active, grams, targets, shares, is_free, is_starting)
        )
    return Solved(found, is_optimal)


def _goals(
    grams: np.ndarray, targets: np.ndarray, is_free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each minimum over the free classes, and the multiplier of their sum constraint."""
    count, size = targets.shape
    systems = np.zeros((count, size + 1, size + 1))
    systems[:, :-1, :-1] = np.where(is_free[:, :, None] & is_free[:, None], grams, np.eye(size))
    systems[:, :-1, -1] = is_free
    systems[:, -1, :-1] = is_free
    right_sides = np.hstack([targets * is_free, np.ones((count, 1))])
    solutions = np.linalg.solve(systems, right_sides[:, :, None])[:, :, 0]
    return solutions[:, :-1] * is_free, solutions[:, -1:]
