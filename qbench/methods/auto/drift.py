"""Drift in new rows, and tempered EM whose strength comes from it.

A sample's scores can move for two reasons: its class shares changed (prior shift), or the classes
themselves did (drift). A change of shares moves the sample's mean feature vector only among the
class means, so movement in any other direction is drift. The more there is, the less a correction
for prior shift can be trusted.

`Gauge` measures the drift, and `DriftTempering` turns it into the strength of the correction and a
wider interval. docs/real-shift.md has the formulas, and these are its symbols:

    π   the training shares
    r²  the classifier's skill
    τ²  a sample's drift
    v   the movement of its mean posterior from π
    λ   the strength of tempered EM, from 0 (PCC) to 1 (EMQ)
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import EmqBcts, PosteriorRatios
from qbench.methods.contracts import (
    Choice,
    Drift,
    EncodedRows,
    OnPosteriors,
    Prediction,
    Shares,
    Validation,
)
from qbench.methods.validation import HeldGroups
from qbench.sampling.samples import Batch, Samples
from qbench.solvers.shares import angle_of, sample_means

_ROWS_AT_ONCE = 2**14  # bounds the memory of one step

# All the constants below were set by hand.

# The measurement.
_TRIAL_STRENGTHS = (0, 0.8, 1)  # their estimates are the mixes from which drift is measured
_MOST_SCORE_FEATURES = 48  # that stand in for a missing sketch
_DUPLICATE_ALLOWANCE = 5  # times the validation rows' duplicates, which prior shift could explain

# The strength.
_DRIFT_PENALTY = 40  # scores drift more than the average direction does
_LARGEST_SHIFT = 2  # of |p - π|² / (1 - Σπ²); scores that imply more have moved for another reason
_NOISE_MARGIN = 2  # drift and movement count only beyond this multiple of their noise
_POOLED_NOISE_MARGIN = 10  # the same, for the own movement of a group that is pooled with others
_POOLING_HALF_SIZE = 50  # a group of n rows weighs n / (n + this) in the pool

# The blend of tempered EM with the model's own aggregators.
_NO_TRUST_BELOW = 0.5  # as parts of a full correction
_FULL_TRUST_ABOVE = 0.8
_PRIOR_GROUPS = 10  # the number of held-out groups that tempered EM's answer is worth

# The variance that is added to intervals.
_SAMPLING_VARIANCE_FACTOR = 1.3
_WITHHELD_VARIANCE_FACTOR = 0.2
_DRIFT_VARIANCE_FACTOR = 0.2
_LARGEST_COUNTED_DRIFT = 0.05


class DriftEmq(OnPosteriors):
    """Tempered EM (SLD) at λ = 1 / (1 + (2/n + 40 τ²) r² / v), for a sample of n rows.

    τ² = min over p of |m - pM|²/d is the drift of its mean m in d whitened features, whose class
    means are M. r² = 1 - Brier / (1 - Σπ²) is the classifier's skill, and v = |PCC - π|² /
    (r² (1 - r²) (1 - Σπ²)) the movement of its scores from the training shares π. Drift and
    movement count only beyond chance, and v is then capped softly: it is divided by
    1 + v (1 - r²) / (2 r²). Where nearly the full correction is made, it is `emq-bcts`.
    """

    name = "emq-drift"
    about = "EM that corrects less where the new rows have drifted"
    version = 2
    reads_sketch = True

    def settled(self, validation: Validation, seed: int) -> Choice:
        return Choice([EmqBcts()], tempering=DriftTempering(Gauge.of(validation)))


class DriftEvidence(NamedTuple):
    """What the gauge measures. Each field has the shape (samples,)."""

    drift: np.ndarray  # τ², less the next two; it may be negative
    sample_noise: np.ndarray  # what the sample's own rows add to τ² by chance
    training_noise: np.ndarray  # what the error of the class means adds to it
    movement: np.ndarray  # v
    size: np.ndarray  # in rows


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
        repeats: what duplicates among the validation rows add to the variance of their mean.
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

    def measure(self, rows: EncodedRows, samples: Samples) -> tuple[DriftEvidence, Shares]:
        """Return each sample's evidence, and its shares under a full correction."""
        prior = self.ratios.prior
        sizes = samples.sizes
        features = _features(rows)
        trials = np.stack(  # (trials, samples, classes)
            [self.ratios.aggregate(rows.posteriors, samples, each) for each in _TRIAL_STRENGTHS]
        )

        # The squared distance of each sample's mean from the mean that a trial's shares imply.
        mean = sample_means(features, samples) @ self.whitening
        distances = np.square(mean - trials @ self.means).mean(axis=2)
        training_noise = np.square(trials) @ self.mean_variances
        nearest_trial = (distances - training_noise).argmin(axis=0)
        nearest = (nearest_trial, np.arange(len(sizes)))  # picks one trial for each sample
        mean_variance = self._variance_of_means(rows.posteriors, features, samples)
        sample_noise = (mean_variance - distances[0] / sizes).clip(0)
        drift = distances[nearest] - training_noise[nearest] - sample_noise

        uncorrected = trials[0]
        scale = self.skill * (1 - self.skill) * (1 - prior @ prior)
        movement = np.square(uncorrected - prior).sum(axis=1) / scale
        evidence = DriftEvidence(drift, sample_noise, training_noise[nearest], movement, sizes)
        return evidence, trials[-1]

    def _variance_of_means(
        self, posteriors: np.ndarray, features: np.ndarray, samples: Samples
    ) -> np.ndarray:
        """Return the variance of each sample's mean features, along an average axis (samples,).

        It is estimated from the sample's own rows, so that an outlier is not taken for drift. Nor
        are copies of a row, as when samples are drawn from a small pool: they count as one row of
        a larger weight.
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

        if_independent = weights @ row_variances[distinct] / samples.sizes
        weights.sum_duplicates()
        with_copies = weights.power(2) @ row_variances[distinct]
        return np.maximum(if_independent, with_copies - _DUPLICATE_ALLOWANCE * self.repeats)


class _Signal(NamedTuple):
    """Drift (τ²) and movement (v), less what chance could have made of them."""

    drift: np.ndarray
    movement: np.ndarray


class _Assessment(NamedTuple):
    """What the rule makes of one batch of samples."""

    evidence: DriftEvidence
    drift: np.ndarray  # τ² beyond chance
    strength: np.ndarray  # λ
    shares: Shares  # of tempered EM at λ
    withheld: np.ndarray  # (arcsin √full - arcsin √shares)², the correction that was not made
    usual_withheld: np.ndarray | float  # its mean over the classes, and over any pooled groups


@storable("drift-tempering")
@dataclass(frozen=True)
class DriftTempering:
    """Blends a model's own answer with tempered EM's, by the drift that is seen.

    Attributes:
        gauge: measures the drift.
        held_trust: the fixed weight of the model's own answer, if held-out groups chose that
            answer. If None, each sample's weight follows from its λ, which is low both where the
            sample has drifted and where its scores have hardly moved.
        held_strength: the strength of the correction in the model's own answer.
        held_variance: the variance that this rule gives the held-out groups (classes,). Their
            errors already hold that much, so it is not added to intervals again.
    """

    gauge: Gauge
    held_trust: float | None = None
    held_strength: float = 1.0
    held_variance: np.ndarray | None = None

    @classmethod
    def beside(cls, groups: HeldGroups, strength: float, error: float) -> "DriftTempering":
        """Return the tempering for an answer that held-out groups chose.

        That answer weighs as much as the number of groups. Tempered EM weighs `_PRIOR_GROUPS`, or
        less if it does worse on these groups.

        Args:
            groups: the held-out groups.
            strength: of the chosen answer's correction.
            error: of the chosen answer on the groups.
        """
        alone = cls(Gauge.of(groups.validation))
        count = len(groups.sizes)
        shares = np.empty((count, groups.validation.n_classes))
        variances = np.empty_like(shares)
        assessed = alone._assessed(groups.validation.encoded, groups.batches, together=True)
        for (numbers, _), assessment in assessed:
            shares[numbers] = assessment.shares
            variances[numbers] = alone._added_variance(assessment)
        worth = _PRIOR_GROUPS * min(1, error / (groups.error_of(shares) + 1e-12)) ** 2
        return cls(alone.gauge, count / (count + worth), strength, variances.mean(axis=0))

    def predict(
        self,
        rows: EncodedRows,
        batches: Iterable[Batch],
        untempered: Callable[[Samples], Shares],
        together: bool,
    ) -> Prediction:
        """Return the blended shares and the drift, from one measurement of each sample."""
        numbers = []
        shares = []
        drifts = []
        for (own_numbers, samples), assessment in self._assessed(rows, batches, together):
            drift = self._drift(assessment)
            blend = (1 - drift.trust[:, None]) * assessment.shares
            trusted = np.flatnonzero(drift.trust > 0)
            if len(trusted):
                blend[trusted] += drift.trust[trusted, None] * untempered(samples.part(trusted))
            numbers.append(own_numbers)
            shares.append(blend)
            drifts.append(drift)
        order = np.argsort(np.concatenate(numbers))
        joined = (np.concatenate(values)[order] for values in zip(*drifts, strict=True))
        return Prediction(np.concatenate(shares)[order], Drift(*joined))

    def _assessed(
        self, rows: EncodedRows, batches: Iterable[Batch], together: bool
    ) -> Iterator[tuple[Batch, _Assessment]]:
        """Assess each batch. Samples that stand alone are never all in memory at once."""
        if together:
            batches = list(batches)
            if sum(len(numbers) for numbers, _ in batches) > 1:
                assessments = self._assess_pooled(rows, [samples for _, samples in batches])
                yield from zip(batches, assessments, strict=True)
                return
        for numbers, samples in batches:
            evidence, full = self.gauge.measure(rows, samples)
            signal = self._beyond_chance(evidence, _NOISE_MARGIN)
            yield (numbers, samples), self._assess(rows, samples, evidence, full, signal)

    def _assess_pooled(self, rows: EncodedRows, batches: list[Samples]) -> list[_Assessment]:
        """A group uses the pooled drift and movement, unless its own are larger beyond chance."""
        measured = [self.gauge.measure(rows, samples) for samples in batches]
        groups = DriftEvidence(*np.hstack([evidence for evidence, _ in measured]))
        weights = groups.size / (groups.size + _POOLING_HALF_SIZE)
        weights /= weights.sum()
        mean = DriftEvidence(
            drift=groups.drift @ weights,
            sample_noise=np.sqrt(np.square(groups.sample_noise) @ np.square(weights)),
            training_noise=groups.training_noise @ weights,
            movement=groups.movement @ weights,
            size=1 / ((1 / groups.size) @ weights),
        )
        pooled = self._beyond_chance(mean, _NOISE_MARGIN)

        assessments = []
        for samples, (evidence, full) in zip(batches, measured, strict=True):
            own = self._beyond_chance(evidence, _POOLED_NOISE_MARGIN)
            signal = _Signal(
                np.maximum(own.drift, pooled.drift), np.maximum(own.movement, pooled.movement)
            )
            assessments.append(self._assess(rows, samples, evidence, full, signal))
        withheld = np.concatenate([each.withheld for each in assessments])
        usual = float((weights @ withheld).mean())
        return [each._replace(usual_withheld=usual) for each in assessments]

    def _beyond_chance(self, evidence: DriftEvidence, movement_margin: float) -> _Signal:
        gauge = self.gauge
        # A mean of d squared normal errors has √(2/d) times its mean as its standard deviation.
        axes = gauge.means.shape[1]
        drift_noise = (evidence.sample_noise + evidence.training_noise) * np.sqrt(2 / axes)
        movement_noise = (1 / evidence.size + 1 / gauge.validation_rows) / (1 - gauge.skill)
        return _Signal(
            np.maximum(evidence.drift - _NOISE_MARGIN * drift_noise, 0),
            np.maximum(evidence.movement - movement_margin * movement_noise, 0),
        )

    def _assess(
        self,
        rows: EncodedRows,
        samples: Samples,
        evidence: DriftEvidence,
        full: Shares,
        signal: _Signal,
    ) -> _Assessment:
        """Compute λ, and run tempered EM at it. `full` holds the shares at λ = 1."""
        skill = self.gauge.skill
        movement = signal.movement / (1 + signal.movement * (1 - skill) / (_LARGEST_SHIFT * skill))
        noise = 2 / evidence.size + _DRIFT_PENALTY * signal.drift
        strength = movement / (movement + noise * skill)
        shares = self.gauge.ratios.aggregate(rows.posteriors, samples, strength)
        withheld = np.square(angle_of(full) - angle_of(shares))
        usual = withheld.mean(axis=1, keepdims=True)
        return _Assessment(evidence, signal.drift, strength, shares, withheld, usual)

    def _drift(self, assessment: _Assessment) -> Drift:
        """Describe the drift of the blended answer, for the user and for its interval."""
        strength = assessment.strength
        if self.held_trust is None:
            trust = self._trust(strength)
        else:
            trust = np.full(len(strength), self.held_trust)
        variance = self._added_variance(assessment)
        if self.held_variance is not None:
            variance = variance - trust[:, None] * np.minimum(variance, self.held_variance)
        return Drift(
            size=np.sqrt(assessment.evidence.drift.clip(0)),
            strength=strength + trust * (self.held_strength - strength),
            trust=trust,
            variance=variance,
        )

    def _added_variance(self, assessment: _Assessment) -> np.ndarray:
        """Return the variance of arcsin √share that held-out errors omit (samples, classes).

        It has two parts. Tempered EM's, which counts as far as its answer does, is the noise of the
        sample and of the validation rows, plus a part of the correction that was withheld. Drift's
        counts always, and grows with τ² and with what the classifier leaves unexplained.
        """
        gauge = self.gauge
        unexplained = 1 - gauge.skill
        gain = 1 / (1 - assessment.strength * unexplained)  # by which EM magnifies an error
        inverse_size = 1 / assessment.evidence.size + gain / gauge.validation_rows
        sampling = gain * unexplained / 4 * inverse_size
        withheld = (assessment.withheld + assessment.usual_withheld) / 2
        of_tempered_em = (
            _SAMPLING_VARIANCE_FACTOR * sampling[:, None] + _WITHHELD_VARIANCE_FACTOR * withheld
        )
        drift = assessment.drift.clip(max=_LARGEST_COUNTED_DRIFT)
        of_drift = _DRIFT_VARIANCE_FACTOR * unexplained * drift / len(gauge.means)
        return (1 - self._trust(assessment.strength))[:, None] * of_tempered_em + of_drift[:, None]

    def _trust(self, strength: np.ndarray) -> np.ndarray:
        """Return the weight of the model's own answer, which grows with the correction made.

        EM at λ moves an estimate away from PCC's by λ r² / (1 - λ (1 - r²)) of what full EM does.
        """
        skill = self.gauge.skill
        part_made = strength * skill / (1 - strength * (1 - skill))
        return ((part_made - _NO_TRUST_BELOW) / (_FULL_TRUST_ABOVE - _NO_TRUST_BELOW)).clip(0, 1)


def _features(rows: EncodedRows) -> np.ndarray:
    """Return the sketch. A user's own scores have none, so powers of them stand in for it."""
    if rows.sketch is not None and rows.sketch.shape[1]:
        return rows.sketch
    scores = rows.posteriors
    return np.hstack([scores, np.sqrt(scores), np.square(scores)])[:, :_MOST_SCORE_FEATURES]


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
