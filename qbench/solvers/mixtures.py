"""EM's fixed point, plain or tempered, by Newton's method: it takes a handful of passes."""

import numpy as np
from numpy.typing import ArrayLike

from qbench.base.threads import on_all_cores
from qbench.sampling.samples import Samples
from qbench.solvers.shares import checked

MAX_STEPS = 200
# Longer sums lose digits. For rows of five floats, OpenBLAS's AVX-512 kernel also computes on
# memory that it never wrote, and NumPy then reports an invalid value.
_SIZES_IN_SINGLE_PRECISION = range(9, 2049)
_VALUES_AT_ONCE = 2**21  # in smaller blocks, threads mostly wait for the interpreter
# These four are set by hand.
_TOLERANCE = 3e-5  # a sample has converged when Newton's step moves no share by more
_ROUNDING = 3e-7  # an EM step that is smaller is rounding, which Newton's would magnify
_LEAST_SHARE = 1e-12  # a share of exactly 0 could never grow again
_RIDGE = 1e-6  # leaves the shares where they are in directions that the rows say nothing of


def mixture_shares(
    densities: np.ndarray, prior: np.ndarray, samples: Samples, strength: ArrayLike = 1.0
) -> np.ndarray:
    """Find each sample's argmax of Σ_i w_i log Σ_c densities_ic π_c (p_c / π_c)^λ on the simplex.

    Args:
        densities: each class's density at each row, (pool, classes). A row's scale does not matter.
        prior: π, (classes,), which is also where the search starts.
        samples: the row numbers i and the weights w of each sample.
        strength: λ from 0 to 1, for all samples or for each. At 1 this is maximum likelihood.

    Returns:
        The shares p, (samples, classes).
    """
    count, size = samples.indices.shape
    strengths = np.broadcast_to(strength, count)[:, None]
    totals = samples.totals[:, None]
    block = max(1, _VALUES_AT_ONCE // (size * len(prior)))
    precision = np.float32 if size in _SIZES_IN_SINGLE_PRECISION else np.float64

    def of_block(first: int) -> tuple[np.ndarray, np.ndarray]:
        some = np.s_[first : first + block]
        gathered = densities.take(samples.indices[some], axis=0)
        by_class = gathered.swapaxes(1, 2).astype(precision, "C")
        weights = (samples.weights[some] / totals[some]).astype(precision)
        return _solved(by_class, weights, prior.astype(float), strengths[some])

    solved = on_all_cores(of_block, range(0, count, block))
    shares, converged = zip(*solved, strict=True)
    return checked("EM", np.concatenate(shares), np.concatenate(converged))


def _solved(
    densities: np.ndarray, weights: np.ndarray, prior: np.ndarray, strength: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve p = F(p), the mean posterior under p. Densities are (samples, classes, rows).

    With S those posteriors, a step p(1 + u) has (diag(p - λF) + λ SᵀWS) u = F - p. On the
    diagonal, F is capped at p: a class that EM would starve then goes to zero, and not past it
    (Coleman and Li 1996). A step that lowers the objective gives way to EM's, which cannot.
    """
    found = np.tile(prior, (len(weights), 1))
    converged = np.zeros(len(weights), bool)
    active: np.ndarray = np.arange(len(weights))  # the samples that have not converged
    step_length: np.ndarray = np.ones((len(weights), 1))
    roots = np.sqrt(weights)
    diagonal = np.eye(len(prior))

    def em_step(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the tempered shares, each row's mixture density, and the mean posterior F."""
        tempered = prior * (shares / prior) ** strength
        mixture = (tempered[:, None].astype(weights.dtype) @ densities)[:, 0] + 1e-25
        mean = tempered * (densities @ (weights / mixture)[:, :, None])[:, :, 0]
        return tempered, mixture, np.maximum(mean, _LEAST_SHARE)

    shares = found.copy()
    for _ in range(3 + len(prior) // 8):  # EM's passes cost less, the more classes there are
        _, _, shares = em_step(shares)
    fallback = shares
    last_objective = np.full(len(active), -np.inf)
    for _ in range(MAX_STEPS):
        tempered, mixture, mean = em_step(shares)
        objective = np.einsum("sn,sn->s", weights, np.log(mixture))
        is_worse = (objective < last_objective - 1e-6)[:, None]

        # Newton's step.
        scaled = densities * (roots / mixture)[:, None]
        curvature = scaled @ scaled.swapaxes(1, 2) * tempered[:, None] * tempered[:, :, None]
        slack = shares * (1 + _RIDGE) - strength * np.minimum(mean, shares)
        system = strength[:, :, None] * curvature + slack[:, None] * diagonal
        is_moving = np.abs(mean - shares).max(axis=1, keepdims=True) > _ROUNDING
        step = is_moving * shares * np.linalg.solve(system, (mean - shares)[:, :, None])[:, :, 0]

        # Go from EM's point towards Newton's, and less far after a step that failed.
        step_length = np.where(is_worse, step_length / 4, np.minimum(2 * step_length, 1))
        leap = np.maximum(mean + step_length * (shares + step - mean), mean / 10)
        leap = np.where(is_moving, leap, mean)
        # A tiny share can move little and still be growing.
        is_still = (np.abs(step) < _TOLERANCE) & (mean < shares * 1.001 + _LEAST_SHARE)
        shares = np.where(is_worse, fallback, leap / leap.sum(axis=1, keepdims=True))
        fallback = np.where(is_worse, fallback, mean)
        last_objective = np.where(is_worse[:, 0], -np.inf, objective)
        found[active] = shares
        converged[active] = (is_still & ~is_worse).all(axis=1)

        remains = ~converged[active]
        if not remains.any():
            break
        if not remains.all():
            active = active[remains]
            densities = densities[remains]
            weights = weights[remains]
            roots = roots[remains]
            strength = strength[remains]
            shares = shares[remains]
            fallback = fallback[remains]
            last_objective = last_objective[remains]
            step_length = step_length[remains]
    return found, converged
