"""Distribution matching on histograms of posteriors: HDy and DMy."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from qbench.methods.aggregators import Validation
from qbench.methods.task import Settings
from qbench.solvers.batching import checked, normalised, over_items, sample_means
from qbench.solvers.matching import nearest_mixture
from qbench.storable import storable

_HDY_BINS = np.arange(10, 111, 10)


@storable("dmy")
@dataclass(frozen=True)
class Dmy:
    by_class: np.ndarray  # (classes, channels, bins)

    def aggregate(self, posteriors: np.ndarray, indices: np.ndarray) -> np.ndarray:
        binned = _dmy_bins(posteriors, self.by_class.shape[2])
        observed = sample_means(histograms, self.by_class[0], binned, indices)
        return checked("Hellinger", *over_items(nearest_mixture, self.by_class, observed))


@storable("hdy")
@dataclass(frozen=True)
class Hdy:
    by_class: np.ndarray  # (2, 11, 110): one channel for each number of bins

    def aggregate(self, posteriors: np.ndarray, indices: np.ndarray) -> np.ndarray:
        observed = sample_means(histograms, self.by_class[0], _hdy_bins(posteriors), indices)
        solved = [
            over_items(nearest_mixture, self.by_class[:, [channel]], observed[:, [channel]])
            for channel in range(len(_HDY_BINS))
        ]
        shares, converged = map(np.stack, zip(*solved, strict=True))
        median = np.median(normalised(shares), axis=0)
        return checked("Hellinger", median, converged.min(axis=0))


def dmy(validation: Validation, settings: Settings) -> Dmy:
    binned = _dmy_bins(validation.posteriors, settings["bins"])
    return Dmy(class_histograms(binned, settings["bins"], validation.labels, validation.weights))


def hdy(validation: Validation, settings: Settings) -> Hdy:
    binned = _hdy_bins(validation.posteriors)
    return Hdy(class_histograms(binned, _HDY_BINS[-1], validation.labels, validation.weights))


def class_histograms(
    binned: np.ndarray, bins: int, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Bin numbers (rows, channels) -> each class's distribution (classes, channels, bins)."""
    entries = (labels.max() + 1) * bins
    counts = [np.bincount(labels * bins + b, weights, entries).reshape(-1, bins) for b in binned.T]
    return normalised(np.stack(counts, axis=1)).astype(np.float32)


def histograms(template: Array, binned: Array, weights: Array) -> Array:
    """One sample's bin numbers (n, channels) -> its distribution, shaped like `template`."""
    channels, bins = template.shape
    entries = (binned.astype(jnp.int32) + jnp.arange(channels) * bins).ravel()
    counts = jnp.zeros(template.size).at[entries].add(jnp.repeat(1.0 * (weights > 0), channels))
    return counts.reshape(template.shape) / (weights > 0).sum()


def _dmy_bins(posteriors: np.ndarray, bins: int) -> np.ndarray:
    # With two classes the second column mirrors the first.
    return _binned(posteriors[:, :1] if posteriors.shape[1] == 2 else posteriors, np.float32(bins))


def _hdy_bins(posteriors: np.ndarray) -> np.ndarray:
    return _binned(posteriors[:, 1:], _HDY_BINS.astype(np.float32))


def _binned(values: np.ndarray, bins: np.ndarray | np.float32) -> np.ndarray:
    return np.minimum(values * bins, bins - 1).astype(np.uint8)
