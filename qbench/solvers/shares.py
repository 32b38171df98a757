"""Closed forms on shares, which need no compiler: means over samples, and the arcsine scale."""

import numpy as np
from scipy import sparse

from qbench.base.notices import warn
from qbench.sampling.samples import Samples


def angle_of(shares: np.ndarray) -> np.ndarray:
    return np.arcsin(np.sqrt(shares.clip(0, 1)))


def share_of(angles: np.ndarray) -> np.ndarray:
    return np.square(np.sin(angles.clip(0, np.pi / 2)))


def checked(solver: str, shares: np.ndarray, converged: np.ndarray) -> np.ndarray:
    """The shares in double precision, with a warning for any solve that stopped early."""
    if failed := int((~converged).sum()):
        warn(
            f"The {solver} solver did not converge on {failed:,} of {converged.size:,} samples; "
            "their estimates are its last iterate."
        )
    return normalised(shares)


def normalised(shares: np.ndarray) -> np.ndarray:
    exact = np.maximum(shares.astype(np.float64), 0)
    return exact / exact.sum(axis=-1, keepdims=True)


_ROWS_A_PIECE = 2**16


def sample_means(rows: np.ndarray, samples: Samples) -> np.ndarray:
    """(pool, d) -> (samples, d), summed in double precision."""
    total = np.zeros((len(samples.indices), rows.shape[1]))
    # A large pool's rows are copied, so there all samples together get one piece's worth.
    sharing = len(total) if len(rows) > _ROWS_A_PIECE else 1
    width = max(1, _ROWS_A_PIECE // max(1, sharing))
    for first in range(0, samples.indices.shape[1], width):
        indices, weights = samples.part(np.s_[:, first : first + width])
        starts, places, pool = np.arange(len(indices) + 1) * indices.shape[1], indices.ravel(), rows
        if indices.size < len(rows):  # so that a large pool is never copied whole
            places, pool = np.arange(indices.size, dtype=np.int32), rows[places]
        entries = weights.astype(float).ravel(), places, starts
        total += sparse.csr_array(entries, shape=(len(indices), len(pool))) @ pool
    return total / samples.totals[:, None]


def histograms(binned: np.ndarray, bins: int, samples: Samples) -> np.ndarray:
    """Bin numbers (pool, channels) -> each sample's shares in them: (samples, channels, bins)."""
    count, weights = len(samples.indices), samples.weights.astype(float).ravel()
    offsets = bins * np.arange(count)[:, None]
    sums = [
        np.bincount((channel.take(samples.indices) + offsets).ravel(), weights, count * bins)
        for channel in binned.T
    ]
    return np.stack(sums).reshape(-1, count, bins).swapaxes(0, 1) / samples.totals[:, None, None]
