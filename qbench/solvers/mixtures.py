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
_TOLERANCE, _ROUNDING, _LEAST_SHARE = 3e-5, 3e-7, 1e-12
_RIDGE = 1e-6  # leaves the shares where they are in directions that the rows say nothing of


def mixture_shares(
    densities: np.ndarray, prior: np.ndarray, samples: Samples, strength: ArrayLike = 1.0
) -> np.ndarray:
    """Each sample's argmax of Σ_i w_i log Σ_c densities_ic π_c (p_c / π_c)^λ on the simplex.

    Args:
        densities: (pool, classes). A row's scale does not matter.
        prior: π, which is also where the search starts.
        strength: λ from 0 to 1, for all samples or for each. At 1 this is maximum likelihood.
    """
    count, size = samples.indices.shape
    strengths, totals = np.broadcast_to(strength, count)[:, None], samples.totals[:, None]
    block = max(1, _VALUES_AT_ONCE // (size * len(prior)))
    precision = np.float32 if size in _SIZES_IN_SINGLE_PRECISION else np.float64

    def of_block(first: int) -> tuple[np.ndarray, np.ndarray]:
        some = np.s_[first : first + block]
        gathered = densities.take(samples.indices[some], axis=0)
        by_class = gathered.swapaxes(1, 2).astype(precision, "C")
        weights = (samples.weights[some] / totals[some]).astype(precision)
        return _solved(by_class, weights, prior.astype(float), strengths[some])

    solved = on_all_cores(of_block, range(0, count, block))
    return checked("EM", *map(np.concatenate, zip(*solved, strict=True)))


def _solved(
    densities: np.ndarray, weights: np.ndarray, prior: np.ndarray, strength: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve p = F(p), the mean posterior under p. Densities are (samples, classes, rows).

    With S those posteriors, a step p(1 + u) has (diag(p - λF) + λ SᵀWS) u = F - p. On the
    diagonal, F is capped at p: a class that EM would starve then goes to zero, and not past it
    (Coleman and Li 1996). A step that lowers the objective gives way to EM's, which cannot.
    """
    found, converged = np.tile(prior, (len(weights), 1)), np.zeros(len(weights), bool)
    going: np.ndarray = np.arange(len(weights))
    reach: np.ndarray = np.ones((len(weights), 1))
    roots, diagonal = np.sqrt(weights), np.eye(len(prior))

    def at(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tempered = prior * (shares / prior) ** strength
        mixed = (tempered[:, None].astype(weights.dtype) @ densities)[:, 0] + 1e-25
        mean = tempered * (densities @ (weights / mixed)[:, :, None])[:, :, 0]
        return tempered, mixed, np.maximum(mean, _LEAST_SHARE)

    shares = found.copy()
    for _ in range(3 + len(prior) // 8):  # EM's passes cost less, the more classes there are
        shares = at(shares)[2]
    safe, best = shares, np.full(len(going), -np.inf)
    for _ in range(MAX_STEPS):
        tempered, mixed, mean = at(shares)
        objective = np.einsum("sn,sn->s", weights, np.log(mixed))
        is_worse = (objective < best - 1e-6)[:, None]
        scaled = densities * (roots / mixed)[:, None]
        curvature = scaled @ scaled.swapaxes(1, 2) * tempered[:, None] * tempered[:, :, None]
        slack = shares * (1 + _RIDGE) - strength * np.minimum(mean, shares)
        system = strength[:, :, None] * curvature + slack[:, None] * diagonal
        is_moved = np.abs(mean - shares).max(axis=1, keepdims=True) > _ROUNDING
        step = is_moved * shares * np.linalg.solve(system, (mean - shares)[:, :, None])[:, :, 0]
        reach = np.where(is_worse, reach / 4, np.minimum(2 * reach, 1))
        leap = np.maximum(mean + reach * (shares + step - mean), mean / 10)
        leap = np.where(is_moved, leap, mean)
        # A tiny share can move little and still be growing.
        is_still = (np.abs(step) < _TOLERANCE) & (mean < shares * 1.001 + _LEAST_SHARE)
        shares = np.where(is_worse, safe, leap / leap.sum(axis=1, keepdims=True))
        safe, best = np.where(is_worse, safe, mean), np.where(is_worse[:, 0], -np.inf, objective)
        found[going], converged[going] = shares, (is_still & ~is_worse).all(axis=1)
        if not (left := ~converged[going]).any():
            break
        if not left.all():
            going, densities, weights, roots, strength, shares, safe, best, reach = (
                each[left]
                for each in (going, densities, weights, roots, strength, shares, safe, best, reach)
            )
    return found, converged
