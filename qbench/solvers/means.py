"""Weighted means over each sample's rows. Closed forms need no compiler."""

import numpy as np
from scipy import sparse

from qbench.sampling.samples import Samples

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
