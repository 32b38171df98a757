"""How far new rows have drifted from the validation rows.

A sample's scores can move for two reasons: its class shares changed (prior shift), or the classes
themselves did (drift). A change of shares moves the sample's mean feature vector only among the
class means, so movement in any other direction is drift. `drift.py` has the symbols.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import EmqBcts, PosteriorRatios
from qbench.methods.contracts import EncodedRows, Rows, Shares, Validation
from qbench.sampling.samples import Samples
from qbench.solvers.shares import sample_means

# Both only bound the memory that is needed.
_ROWS_AT_ONCE = 2**14
_MOST_SCORE_FEATURES = 48


class Evidence(NamedTuple):
    """What the gauge measures. Each field has an entry, or a row of shares, for each sample."""

    drift: np.ndarray  # τ², less the next two; it may be negative
    sample_noise: np.ndarray  # what the sample's own rows add to τ² by chance
    training_noise: np.ndarray  # what the error of the class means adds to it
    size: np.ndarray  # in rows
    independent_size: np.ndarray  # smaller where rows are copies of each other
    uncorrected: Shares  # PCC's
    corrected: Shares  # full EM's


@storable("drift-gauge")
@dataclass(frozen=True)
class Gauge:
    """Measures how far samples have drifted from the validation rows.

    Attributes:
        ratios: calibrated EM.
        whitening: maps features to d axes of unit variance within a class (features, d).
        means: M, the class means on those axes (classes, d).
        mean_variances: the variance of each class's mean, along an average axis (classes,).
        skill: r².
        validation_rows: their number.
        repeats: what equal validation rows add to the variance of their mean.
    """

    ratios: PosteriorRatios
    whitening: np.ndarray
    means: np.ndarray
    mean_variances: np.ndarray
    skill: float
    validation_rows: float
    repeats: float = 0.0

    @classmethod
    def of(cls, validation: Validation) -> "Gauge":
        labels = validation.labels
        count = len(labels)
        ratios = EmqBcts().calibrate(validation)
        posteriors = ratios.densities(validation.rows) * ratios.prior
        brier = np.square(posteriors - np.eye(validation.n_classes)[labels]).sum(axis=1).mean()
        skill = float(np.clip(1 - brier / (1 - ratios.prior @ ratios.prior), 1e-3, 1 - 1e-3))

        features = _features(validation.encoded).astype(float)
        means = validation.class_means(features)
        residuals = features - means[labels]
        whitening = _whitening(residuals, max(1, count - validation.n_classes))
        row_variances = np.square(residuals @ whitening).mean(axis=1)
        mean_variances = np.bincount(labels, row_variances) / np.square(validation.class_weights)

        _, distinct_of_row = np.unique(_row_hashes(features), return_inverse=True)
        duplicates = np.bincount(distinct_of_row)[distinct_of_row] - 1
        repeats = float(duplicates @ row_variances / count**2)
        return cls(ratios, whitening, means @ whitening, mean_variances, skill, count, repeats)

    def measure(self, rows: EncodedRows, samples: Samples) -> Evidence:
        """Measure τ², from the nearest mix of the classes between PCC's shares and EM's."""
        sizes = samples.sizes
        features = _features(rows)
        uncorrected = self.ratios.aggregate(rows.posteriors, samples, 0)
        corrected = self.ratios.aggregate(rows.posteriors, samples, 1)

        mean = sample_means(features, samples) @ self.whitening
        offset = mean - uncorrected @ self.means
        direction = (corrected - uncorrected) @ self.means
        way = (offset * direction).sum(axis=1) / (np.square(direction).sum(axis=1) + 1e-12)
        nearest = uncorrected + way.clip(0, 1)[:, None] * (corrected - uncorrected)
        distance = np.square(mean - nearest @ self.means).mean(axis=1)

        mean_variance, independent_sizes = self._noise_of_means(rows.posteriors, features, samples)
        sample_noise = (mean_variance - np.square(offset).mean(axis=1) / sizes).clip(0)
        training_noise = np.square(nearest) @ self.mean_variances
        drift = distance - sample_noise - training_noise
        return Evidence(
            drift, sample_noise, training_noise, sizes, independent_sizes, uncorrected, corrected
        )

    def _noise_of_means(
        self, posteriors: np.ndarray, features: np.ndarray, samples: Samples
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance of each sample's mean features, and its independent rows (samples,).

        The variance is along an average axis. It is estimated from the sample's own rows, so that
        an outlier is not taken for drift. Nor are copies of a row, as when samples are drawn from a
        small pool: they count as one row of a larger weight.
        """
        used, places = np.unique(samples.indices, return_inverse=True)
        row_variances = np.empty(len(used))
        hashes = np.empty(len(used), np.uint64)
        for first in range(0, len(used), _ROWS_AT_ONCE):
            block = slice(first, first + _ROWS_AT_ONCE)
            some = features[used[block]]
            calibrated = self.ratios.densities(posteriors[used[block]]) * self.ratios.prior
            residuals = some @ self.whitening - calibrated @ self.means
            row_variances[block] = np.square(residuals).mean(axis=1)
            hashes[block] = _row_hashes(some)

        # Each distinct row's part of each sample's weight: (samples, distinct rows).
        _, distinct, distinct_of_used = np.unique(hashes, return_index=True, return_inverse=True)
        count, size = samples.indices.shape
        values = (samples.weights / samples.totals[:, None]).ravel()
        entries = values, distinct_of_used[places.ravel()], size * np.arange(count + 1)
        weights = sparse.csr_array(entries, (count, len(distinct)))

        if self._equal_rows_are_usual:
            return weights @ row_variances[distinct] / samples.sizes, samples.sizes
        weights.sum_duplicates()
        squares = weights.power(2)
        return squares @ row_variances[distinct], 1 / squares.sum(axis=1)

    @property
    def _equal_rows_are_usual(self) -> bool:
        """Whether the average validation row equals another, as with a few possible answers.

        Equal rows are then different documents, and no copies.
        """
        return self.repeats * self.validation_rows > 1


def score_features(posteriors: Rows) -> Rows:
    """Return powers of a user's own scores, which stand in for the features that they lack."""
    powers = np.hstack([posteriors, np.sqrt(posteriors), np.square(posteriors)])
    return powers[:, :_MOST_SCORE_FEATURES]


def _features(rows: EncodedRows) -> np.ndarray:
    if rows.sketch is not None and rows.sketch.shape[1]:
        return rows.sketch
    return score_features(rows.posteriors)


def _whitening(residuals: np.ndarray, degrees_of_freedom: int) -> np.ndarray:
    """Return the map (features, d) that gives residuals (rows, features) a unit covariance."""
    covariance = residuals.T @ residuals / degrees_of_freedom
    variances, axes = np.linalg.eigh(covariance + 1e-12 * np.eye(len(covariance)))
    kept = variances > 1e-6 * variances.max()
    # An estimated covariance has too large an inverse, by this factor on average.
    inflation = degrees_of_freedom / max(degrees_of_freedom - kept.sum() - 1, 1)
    return axes[:, kept] / np.sqrt(variances[kept] * inflation)


def _row_hashes(features: np.ndarray) -> np.ndarray:
    """Hash each row, as a random linear form of its bits modulo 2⁶⁴."""
    bits = features.astype(np.float32, copy=False).view(np.uint32)
    return bits @ np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)
