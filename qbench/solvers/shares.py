"""Closed forms on shares, in NumPy: means and histograms of samples, and the arcsine scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qbench.base.notices import warn
from qbench.base.threads import on_all_cores
from qbench.sampling.samples import Samples

_ROWS_A_PIECE = 2**16  # bounds the rows that `sample_means` copies at once; set by hand
_VALUES_A_BLOCK = 2**17  # of the samples that are solved together, to stay in the processor's cache


class Solved(NamedTuple):
    """A solver's answer for several samples."""

    shares: np.ndarray  # (samples, classes)
    converged: np.ndarray  # (samples,)


def in_blocks(solve: Callable[[slice], Solved], count: int, values_a_sample: int) -> Solved:
    """Solve `count` samples a block at a time, on all cores. `solve` gets a block's slice."""
    size = max(1, _VALUES_A_BLOCK // values_a_sample)
    blocks = [slice(first, first + size) for first in range(0, count, size)]
    shares, converged = zip(*on_all_cores(solve, blocks), strict=True)
    return Solved(np.concatenate(shares), np.concatenate(converged))


def angle_of(shares: np.ndarray) -> np.ndarray:
    """Return arcsin √share, the scale on which sampling variance is the same at every share."""
    return np.arcsin(np.sqrt(shares.clip(0, 1)))


def share_of(angles: np.ndarray) -> np.ndarray:
    """Invert `angle_of`. Angles outside [0, π/2] give shares of 0 or 1."""
    return np.square(np.sin(angles.clip(0, np.pi / 2)))


def checked(solver: str, shares: np.ndarray, converged: np.ndarray) -> np.ndarray:
    """Return a solver's shares normalised, and warn if any solve stopped at its limit of steps.

    Args:
        solver: what the warning calls it.
        shares: (samples, classes).
        converged: whether each solve converged, (samples,).
    """
    failed = int((~converged).sum())
    if failed:
        warn(
            f"The {solver} solver did not converge on {failed:,} of {converged.size:,} samples; "
            "their estimates are those of its last step."
        )
    return normalised(shares)


def normalised(shares: np.ndarray) -> np.ndarray:
    """Return the shares (..., classes) in double precision, clipped at 0 and summing to 1."""
    exact = np.maximum(shares.astype(np.float64), 0)
    return exact / exact.sum(axis=-1, keepdims=True)


def sample_means(rows: np.ndarray, samples: Samples) -> np.ndarray:
    """Return each sample's weighted mean row, summed in double precision: (samples, d).

    Args:
        rows: the pool that the samples index, (pool, d).
        samples: the row numbers and weights of each sample.
    """
    n_samples, sample_size = samples.indices.shape
    # The samples are summed a few positions at a time. A large pool's rows are copied, so there
    # all the samples together get one piece's worth.
    width = _ROWS_A_PIECE
    if len(rows) > _ROWS_A_PIECE:
        width = max(1, _ROWS_A_PIECE // max(1, n_samples))
    sums = np.zeros((n_samples, rows.shape[1]))
    for first in range(0, sample_size, width):
        piece = samples.part(np.s_[:, first : first + width])
        pool = rows
        places = piece.indices.ravel()
        if len(places) < len(rows):  # so that a large pool is never converted to float64 whole
            pool = rows[places]
            places = np.arange(len(places), dtype=np.int32)
        starts = np.arange(n_samples + 1) * piece.indices.shape[1]
        entries = (piece.weights.astype(float).ravel(), places, starts)
        sums += sparse.csr_array(entries, shape=(n_samples, len(pool))) @ pool
    return sums / samples.totals[:, None]


def histograms(binned: np.ndarray, bins: int, samples: Samples) -> np.ndarray:
    """Return each sample's weighted histograms, each summing to 1: (samples, channels, bins).

    Args:
        binned: each row's bin number in each of several histograms, (pool, channels).
        bins: the number of bins.
        samples: the row numbers and weights of each sample.
    """
    n_samples = len(samples.indices)
    weights = samples.weights.astype(float).ravel()
    # Each sample gets a range of bins of its own, so that one `bincount` serves them all.
    offsets = bins * np.arange(n_samples)[:, None]
    by_channel = [
        np.bincount((channel.take(samples.indices) + offsets).ravel(), weights, n_samples * bins)
        for channel in binned.T
    ]
    counts = np.stack(by_channel).reshape(-1, n_samples, bins).swapaxes(0, 1)
    return counts / samples.totals[:, None, None]
