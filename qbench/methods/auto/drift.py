"""Drift in new rows, and tempered EM whose strength comes from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import EmqBcts, PosteriorRatios
from qbench.methods.contracts import Choice, Drift, OnPosteriors, Rows, Shares, Validation
from qbench.methods.validation import HeldGroups
from qbench.sampling.samples import Batch, Samples, gathered
from qbench.solvers.shares import angle_of, sample_means

# Why did a sample's scores move: did the shares change, or the classes themselves (drift)?
# A change of shares moves its mean feature vector only along the class means. Movement in any other
# direction is drift.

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


# Tempered EM whose strength comes from the new rows' own drift.
# The more of it there is, the less a correction can be trusted. docs/real-shift.md has the
# formulas.

_WEIGHT_OF_DRIFT = 40  # scores drift more than the average direction does
_LARGEST_SHIFT = 2  # of |p - π|² / (1 - Σπ²); scores that imply more have moved for another reason
_BEYOND_CHANCE, _STANDS_OUT = 2, 10
_DOUBTED, _TRUSTED = 0.5, 0.8  # between these parts of a full correction, one answer fades to other
_WORTH_IN_GROUPS = 10
_HALF_A_VOTE = 50  # rows; tiny samples are mostly noise
_WEIGHT_OF_NOISE, _WEIGHT_OF_WITHHELD, _WEIGHT_OF_SIZE, _LARGEST_SIZE = 1.3, 0.2, 0.2, 0.05


class _Verdict(NamedTuple):
    evidence: DriftEvidence
    drift: np.ndarray  # τ², as far as it is sure
    strength: np.ndarray  # λ
    trust: np.ndarray  # the weight of the model's own aggregators


@storable("drift-tempering")
@dataclass(frozen=True)
class DriftTempering:
    """The mean of a model's answer and of tempered EM's, weighted by the drift that is seen."""

    gauge: Gauge
    # Where held-out groups chose the model's answer: its weight, the strength that they chose,
    # and the variance that `drift` gives them, which their errors therefore have in them.
    held_trust: float | None = None
    held_strength: float = 1.0
    held_variance: np.ndarray | None = None
    # Of a body of samples: their sure drift and movement, and the correction withheld from them.
    shared: tuple[float, float] = (0.0, 0.0)
    withheld: float | None = None

    @classmethod
    def beside(cls, groups: HeldGroups, strength: float, error: float) -> "DriftTempering":
        """Drift counts for some groups, and for fewer if on these it does worse than `error`."""
        alone, rows = cls(Gauge.of(groups.validation)), groups.validation.rows
        pooled = alone.pooled(rows, batches := groups.batches)
        variances = gathered(lambda samples: pooled._spread(rows, samples)[1], batches)
        by_drift = gathered(partial(pooled._tempered, rows), batches)
        worth = _WORTH_IN_GROUPS * min(1, error / (groups.error_of(by_drift) + 1e-12)) ** 2
        trust = len(variances) / (len(variances) + worth)
        return cls(alone.gauge, trust, strength, variances.mean(axis=0))

    def applied(self, rows: Rows, samples: Samples, answer: Callable[[Samples], Shares]) -> Shares:
        _, _, strength, trust = self._verdict(rows, samples)
        shares = np.zeros((len(trust), len(self.gauge.means)))
        if len(some := np.flatnonzero(trust > 0)):
            shares[some] += trust[some, None] * answer(samples.part(some))
        if len(some := np.flatnonzero(trust < 1)):
            doubted = self.gauge.tempered(rows, samples.part(some), strength[some])
            shares[some] += (1 - trust[some, None]) * doubted
        return shares

    def pooled(self, rows: Rows, batches: Sequence[Batch]) -> "DriftTempering":
        if sum(len(numbers) for numbers, _ in batches) == 1:
            return self
        each = [self.gauge.evidence(rows, samples) for _, samples in batches]
        whole = DriftEvidence(*np.hstack(each))
        votes = whole.size / (whole.size + _HALF_A_VOTE)
        votes = votes[:, None] / votes.sum()
        mean = DriftEvidence(*np.array(whole) @ votes)._replace(
            sample_chance=np.sqrt(np.square(whole.sample_chance) @ np.square(votes)),
            size=1 / ((1 / whole.size) @ votes),
        )
        drift, movement = self._sure(mean, _BEYOND_CHANCE)
        pooled = replace(self, shared=(drift.item(), movement.item()), withheld=0.0)
        gaps = [
            pooled._gaps(rows, samples, pooled._judged(evidence).strength)
            for evidence, (_, samples) in zip(each, batches, strict=True)
        ]
        return replace(pooled, withheld=float((votes.T @ np.concatenate(gaps)).mean()))

    def drift(self, rows: Rows, samples: Samples) -> Drift:
        (evidence, _, strength, trust), variance = self._spread(rows, samples)
        size, strength = (
            np.sqrt(evidence.drift.clip(0)),
            strength + trust * (self.held_strength - strength),
        )
        if self.held_variance is not None:
            variance = variance - trust[:, None] * np.minimum(variance, self.held_variance)
        return Drift(size, strength, trust, variance)

    def _tempered(self, rows: Rows, samples: Samples) -> Shares:
        return self.gauge.tempered(rows, samples, self._verdict(rows, samples).strength)

    def _spread(self, rows: Rows, samples: Samples) -> tuple[_Verdict, np.ndarray]:
        """With the variance of arcsin √share that the model's own errors leave out."""
        evidence, drift, strength, _ = verdict = self._verdict(rows, samples)
        doubt, gaps = 1 - self.gauge.skill, self._gaps(rows, samples, strength)
        gain = 1 / (1 - strength * doubt)
        noise = gain * doubt / 4 * (1 / evidence.size + gain / self.gauge.validation_rows)
        usual = gaps.mean(axis=1, keepdims=True) if self.withheld is None else self.withheld
        tempered = _WEIGHT_OF_NOISE * noise[:, None] + _WEIGHT_OF_WITHHELD * (gaps + usual) / 2
        unseen = _WEIGHT_OF_SIZE * doubt * drift.clip(max=_LARGEST_SIZE) / len(self.gauge.means)
        return verdict, (1 - self._trust(strength))[:, None] * tempered + unseen[:, None]

    def _gaps(self, rows: Rows, samples: Samples, strength: np.ndarray) -> np.ndarray:
        made, full = (angle_of(self.gauge.tempered(rows, samples, k)) for k in (strength, 1))
        return np.square(full - made)

    def _verdict(self, rows: Rows, samples: Samples) -> _Verdict:
        return self._judged(self.gauge.evidence(rows, samples))

    def _judged(self, evidence: DriftEvidence) -> _Verdict:
        """In a body of samples, one goes by its own movement only if that stands out."""
        skill, margin = self.gauge.skill, _BEYOND_CHANCE if self.withheld is None else _STANDS_OUT
        drift, movement = np.maximum(self._sure(evidence, margin), np.array(self.shared)[:, None])
        movement = movement / (1 + movement * (1 - skill) / (_LARGEST_SHIFT * skill))
        doubt = 2 / evidence.size + _WEIGHT_OF_DRIFT * drift
        strength = movement / (movement + doubt * skill)
        trust = self._trust(strength)
        if self.held_trust is not None:
            trust = np.full(len(drift), self.held_trust)
        return _Verdict(evidence, drift, strength, trust)

    def _sure(self, evidence: DriftEvidence, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """Drift and movement, less what chance could have made of them."""
        gauge, chance = self.gauge, evidence.sample_chance + evidence.training_chance
        drift = evidence.drift - _BEYOND_CHANCE * chance * np.sqrt(2 / gauge.means.shape[1])
        noise = (1 / evidence.size + 1 / gauge.validation_rows) / (1 - gauge.skill)
        return drift.clip(0), (evidence.movement - margin * noise).clip(0)

    def _trust(self, strength: np.ndarray) -> np.ndarray:
        part = strength * self.gauge.skill / (1 - strength * (1 - self.gauge.skill))
        return ((part - _DOUBTED) / (_TRUSTED - _DOUBTED)).clip(0, 1)


class DriftEmq(OnPosteriors):
    """Tempered EM (SLD) at λ = 1 / (1 + (2/n + 40 τ²) r² / v), for a sample of n rows.

    τ² = min over p of |m - pM|²/d is the drift of its mean m in d whitened features, whose class
    means are M. r² = 1 - Brier / (1 - Σπ²) is the classifier's skill, and v = |PCC - π|² /
    (r² (1 - r²) (1 - Σπ²)) the movement of its scores from the training shares π. Drift and
    movement count only beyond chance. Where nearly the full correction is made, it is `emq-bcts`.
    """

    name, about = "emq-drift", "EM that corrects less where the new rows have drifted"
    version, reads_sketch = 2, True

    def settled(self, validation: Validation, seed: int) -> Choice:
        return Choice([EmqBcts()], tempering=DriftTempering(Gauge.of(validation)))
