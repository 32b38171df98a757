"""Tempered EM whose strength comes from the new rows' own drift.

The more of it there is, the less a correction can be trusted. docs/real-shift.md has the formulas.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import EmqBcts
from qbench.methods.contracts import Choice, Drift, OnPosteriors, Rows, Shares, Validation
from qbench.methods.drift import DriftEvidence, Gauge
from qbench.methods.held_groups import HeldGroups
from qbench.sampling.samples import Batch, Samples, gathered
from qbench.solvers.angles import angle_of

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
