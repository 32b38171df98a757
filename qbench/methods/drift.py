"""Why did a sample's scores move: did the shares change, or the classes themselves (drift)?

A change of shares moves its mean feature vector only along the class means. Movement in any other
direction is drift.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import EmqBcts, PosteriorRatios
from qbench.methods.contracts import Rows, Shares, Validation
from qbench.sampling.samples import Samples
from qbench.solvers.means import sample_means

_ROWS_AT_ONCE = 2**14
_MOST_SCORE_FEATURES = 48
_USUAL_REPEATS = 5  # times those of the validation rows, which a change of shares could explain


class DriftEvidence(NamedTuple):
    """One value a sample."""

    drift: np.ndarray  # τ², less what chance gives; it may be negative
    sample_chance: np.ndarray  # what the sample's own rows add to it
    training_chance: np.ndarray  # and the class means
    movement: np.ndarray  # v
    size: np.ndarray


@storable("drift-gauge")
@dataclass(frozen=True)
class Gauge:
    ratios: PosteriorRatios
    whitening: np.ndarray  # (features, d), to unit variance within a class
    means: np.ndarray  # M: (classes, d)
    mean_variances: np.ndarray  # of each class's mean, along an average axis
    skill: float  # r²
    validation_rows: float
    repeats: float = 0.0  # what equal rows add to the chance term, in the validation rows

    @classmethod
    def of(cls, validation: Validation) -> "Gauge":
        labels, n_classes, count = validation.labels, validation.n_classes, len(validation.labels)
        ratios = EmqBcts().calibrate(plain := validation.without_sketch)
        misses = ratios.densities(plain.rows) * ratios.prior - np.eye(n_classes)[labels]
        brier = np.square(misses).sum(axis=1).mean()
        skill = float(np.clip(1 - brier / (1 - ratios.prior @ ratios.prior), 1e-3, 1 - 1e-3))
        features = _features(validation.rows, n_classes).astype(float)
        means = validation.class_means(features)
        within, spare = features - means[labels], max(1, count - n_classes)
        variances, axes = np.linalg.eigh(within.T @ within / spare + 1e-12 * np.eye(len(means.T)))
        kept = variances > 1e-6 * variances.max()
        # An estimated covariance has too large an inverse, by this factor on average.
        inflation = spare / max(spare - kept.sum() - 1, 1)
        whitening = axes[:, kept] / np.sqrt(variances[kept] * inflation)
        spreads = np.square(within @ whitening).mean(axis=1)
        of_means = np.bincount(labels, spreads) / np.square(validation.class_weights)
        kinds = np.unique(_hashed(validation.rows, n_classes), return_inverse=True)[1]
        repeats = (np.bincount(kinds)[kinds] - 1) @ spreads / count**2
        return cls(ratios, whitening, means @ whitening, of_means, skill, count, float(repeats))

    def tempered(self, rows: Rows, samples: Samples, strength: np.ndarray | float) -> Shares:
        return self.ratios.aggregate(rows[:, : len(self.means)], samples, strength)

    def evidence(self, rows: Rows, samples: Samples) -> DriftEvidence:
        prior, n_classes, sizes = self.ratios.prior, len(self.means), samples.sizes
        features = _features(rows, n_classes)
        trials = np.stack([self.tempered(rows, samples, each) for each in (0, 0.8, 1)])
        mean = sample_means(features, samples) @ self.whitening
        misses = np.square(mean - trials @ self.means).mean(axis=2)
        by_training = np.square(trials) @ self.mean_variances
        best = (misses - by_training).argmin(axis=0), np.arange(len(sizes))
        by_sample = (self._chance(rows, features, samples) - misses[0] / sizes).clip(0)
        spread = self.skill * (1 - self.skill) * (1 - prior @ prior)
        movement = np.square(trials[0] - prior).sum(axis=1) / spread
        drift = misses[best] - by_training[best] - by_sample
        return DriftEvidence(drift, by_sample, by_training[best], movement, sizes)

    def _chance(self, rows: Rows, features: np.ndarray, samples: Samples) -> np.ndarray:
        """The variance of each sample's mean, from its own rows, so that an outlier is no drift.

        Nor are copies of a row, as when samples are drawn from a small pool.
        """
        n_classes, (count, size) = len(self.means), samples.indices.shape
        used, places = np.unique(samples.indices, return_inverse=True)
        spreads, hashes = np.empty(len(used)), np.empty(len(used), np.uint64)
        for first in range(0, len(used), _ROWS_AT_ONCE):
            at = used[block := np.s_[first : first + _ROWS_AT_ONCE]]
            expected = (
                self.ratios.densities(rows[at, :n_classes]) * self.ratios.prior
            ) @ self.means
            spreads[block] = np.square(features[at] @ self.whitening - expected).mean(axis=1)
            hashes[block] = _hashed(rows[at], n_classes)
        _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
        entries = (samples.weights / samples.totals[:, None]).ravel(), kinds[places.ravel()]
        shares = sparse.csr_array((*entries, size * np.arange(count + 1)), (count, len(firsts)))
        independent = shares @ spreads[firsts] / samples.sizes
        shares.sum_duplicates()
        merged = shares.power(2) @ spreads[firsts] - _USUAL_REPEATS * self.repeats
        return np.maximum(independent, merged)


def _features(rows: Rows, n_classes: int) -> np.ndarray:
    """The sketch. A user's own scores come with none, and then their shape stands in for it."""
    if rows.shape[1] > n_classes:
        return rows[:, n_classes:]
    return np.hstack([rows, np.sqrt(rows), np.square(rows)])[:, :_MOST_SCORE_FEATURES]


def _hashed(rows: Rows, n_classes: int) -> np.ndarray:
    """A random linear form of the features' bits, modulo 2⁶⁴."""
    bits = _features(rows, n_classes).astype(np.float32, copy=False).view(np.uint32)
    return bits @ np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)
