"""Tempered EM whose strength comes from the new rows' own drift.

A change of prevalence moves a sample's mean feature vector only along the class means. Movement in
any other direction is drift, and the more of it there is, the less a correction can be trusted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qbench.base.storable import storable
from qbench.features.sketch import WIDTH
from qbench.methods.aggregators.likelihood import EmqBcts, PosteriorRatios
from qbench.methods.aggregators.tempering import tempered
from qbench.methods.contracts import Drift, OnPosteriors, Rows, Shares, Validation
from qbench.sampling.samples import Batch, Samples, gathered
from qbench.solvers.means import sample_means

_TRIAL_STRENGTHS = (0.5, 0.8, 1.0)
_WEIGHT_OF_DRIFT = 16  # scores drift more than the average direction does
_MOST_DRIFT_IN_AN_INTERVAL = 0.05


@storable("drift-tempered")
@dataclass(frozen=True)
class DriftTempered:
    ratios: PosteriorRatios
    whitening: np.ndarray  # (features, d), to unit variance within a class
    means: np.ndarray  # M: (classes, d)
    class_rows: np.ndarray
    skill: float  # r²
    shared: np.ndarray | None = None  # τ² and v over a body of samples, in place of each one's

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        evidence = self._evidence(rows, samples) if self.shared is None else self.shared[None]
        strengths = self._strengths(evidence, samples.sizes)
        shares = np.empty((len(strengths), len(self.means)))
        ratios = self.ratios.densities(rows[:, : len(self.means)])
        for strength in np.unique(strengths):
            alike = np.flatnonzero(strengths == strength)
            shares[alike] = tempered(self.ratios.prior, strength, ratios, samples.part(alike))
        return shares

    def pooled(self, rows: Rows, batches: Sequence[Batch]) -> "DriftTempered":
        evidence = gathered(lambda samples: self._evidence(rows, samples), batches)
        return replace(self, shared=evidence.mean(axis=0))

    def drift(self, rows: Rows, samples: Samples) -> Drift:
        seen = self._evidence(rows, samples)
        used = seen if self.shared is None else self.shared[None]
        size = np.maximum(seen[:, 0], used[:, 0]).clip(max=_MOST_DRIFT_IN_AN_INTERVAL)
        variance = (1 - self.skill) * size * 2 / len(self.means)
        return Drift(np.sqrt(seen[:, 0]), self._strengths(used, samples.sizes), variance)

    def _evidence(self, rows: Rows, samples: Samples) -> np.ndarray:
        """Each sample's drift τ² and movement v: (samples, 2)."""
        prior, n_classes = self.ratios.prior, len(self.means)
        ratios = self.ratios.densities(rows[:, :n_classes])
        values = np.hstack([ratios * prior, _features(rows, n_classes)], dtype=np.float32)
        counted, mean = np.hsplit(sample_means(values, samples), [n_classes])
        trials = np.stack(
            [counted, *(tempered(prior, k, ratios, samples) for k in _TRIAL_STRENGTHS)]
        )
        misses = np.square(mean @ self.whitening - trials @ self.means).mean(axis=2)
        by_chance = 1 / samples.sizes + np.square(trials) @ (1 / self.class_rows)
        spread = self.skill * (1 - self.skill) * (1 - prior @ prior)
        movement = np.square(counted - prior).sum(axis=1) / spread
        return np.column_stack([(misses - by_chance).min(axis=0).clip(0), movement])

    def _strengths(self, evidence: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Rounded, so that many samples are solved together."""
        drift, movement = evidence.T
        doubt = (2 / sizes + _WEIGHT_OF_DRIFT * drift) * self.skill
        return (movement / (movement + doubt)).round(2)


class DriftEmq(OnPosteriors):
    """Tempered EM (SLD) at λ = 1 / (1 + (2/n + 16 τ²) r² / v), for a sample of n rows.

    τ² = min over p of |m - pM|²/d - 1/n - Σ p_c²/n_c is the drift of its mean m in d whitened
    features, whose class means are M. r² = 1 - Brier / (1 - Σπ²) is the classifier's skill, and
    v = |PCC - π|² / (r² (1 - r²) (1 - Σπ²)) the movement of its scores from the training shares π.
    """

    name, about = "emq-drift", "EM that corrects less where the new rows have drifted"
    reads_sketch = True

    def calibrate(self, validation: Validation) -> DriftTempered:
        labels, weights, n_classes = validation.labels, validation.weights, validation.n_classes
        ratios = EmqBcts().calibrate(plain := validation.without_sketch)
        misses = ratios.densities(plain.rows) * ratios.prior - np.eye(n_classes)[labels]
        brier = np.average(np.square(misses).sum(axis=1), weights=weights)
        skill = float(np.clip(1 - brier / (1 - ratios.prior @ ratios.prior), 1e-3, 1 - 1e-3))
        features = _features(validation.rows, n_classes).astype(float)
        means = validation.class_means(features)
        within = features - means[labels]
        spare = max(1, weights.sum() - n_classes)
        variances, axes = np.linalg.eigh(
            within.T * weights @ within / spare + 1e-12 * np.eye(len(means.T))
        )
        kept = variances > 1e-6 * variances.max()
        # An estimated covariance has too large an inverse, by this factor on average.
        inflation = spare / max(spare - kept.sum() - 1, 1)
        whitening = axes[:, kept] / np.sqrt(variances[kept] * inflation)
        return DriftTempered(ratios, whitening, means @ whitening, validation.class_weights, skill)


def _features(rows: Rows, n_classes: int) -> np.ndarray:
    """The sketch. A user's own scores come with none, and then their shape stands in for it."""
    if rows.shape[1] > n_classes:
        return rows[:, n_classes:]
    return np.hstack([rows, np.sqrt(rows), np.square(rows)])[:, :WIDTH]
