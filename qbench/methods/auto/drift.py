"""The drift rule: tempered EM whose strength comes from the drift that `Gauge` measures.

The more a sample's classes have drifted, the less a correction for prior shift can be trusted, and
the wider its interval must be. docs/intervals.md has the formulas, and these are its symbols:

    π   the training shares
    r²  the classifier's skill
    τ²  a sample's drift
    v   the movement of its mean posterior from π
    λ   the strength of tempered EM, from 0 (PCC) to 1 (EMQ)

The groups of one call are estimated in two steps: first all their rows as one sample, and then each
group's departure from that. So a small group leans on the call's own shares, and not on π.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import EmqBcts, of_used_rows
from qbench.methods.auto.gauge import Evidence, Gauge
from qbench.methods.contracts import (
    Choice,
    Drift,
    EncodedRows,
    OnPosteriors,
    Prediction,
    Rows,
    Shares,
    Validation,
)
from qbench.methods.validation import HeldGroups
from qbench.sampling.samples import Batch, Samples, joined
from qbench.solvers.mixtures import mixture_shares
from qbench.solvers.shares import angle_of, normalised


class Constants(NamedTuple):
    """The defaults are what `python -m benchmarks.drift_rule` fits on the real suite."""

    size_penalty: float = 2  # a, in λ
    drift_penalty: float = 30  # b, in λ
    # The variance of arcsin √share grows by these multiples of:
    withheld_weight: float = 0.3  # the squared correction that was withheld, on its own side
    spread_weight: float = 0.05  # the mean of that over the classes, on both sides
    drift_weight: float = 0.1  # (1 - r²) τ / classes
    departure_weight: float = 0.25  # those three again, for a group's departure from its call


# These two are set by hand.
_OUTLIER_MARGIN = 10  # a group goes by its own movement if that is this many times its noise
_PRIOR_GROUPS = 10  # the number of held-out groups that the rule's answer is worth


class DriftEmq(OnPosteriors):
    """Tempered EM (SLD) at λ = v / (v + (a/n + b τ²) r²), for a sample of n rows.

    τ² = min over p of |m - pM|²/d is the drift of its mean m in d whitened features, whose class
    means are M. r² = 1 - Brier / (1 - Σπ²) is the classifier's skill, and v = |PCC - π|² /
    (r² (1 - r²) (1 - Σπ²)) the movement of its scores from the training shares π. Drift and
    movement count only beyond chance, and v is capped softly at r² / (1 - r²), the most that a
    change of shares can make. Where nearly the full correction is made, it is `emq-bcts`.
    """

    name = "emq-drift"
    about = "EM that corrects less where the new rows have drifted"
    version = 3
    reads_sketch = True

    def settled(self, validation: Validation, seed: int) -> Choice:
        return Choice([EmqBcts()], tempering=DriftTempering(Gauge.of(validation)))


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
    """

    gauge: Gauge
    held_trust: float | None = None
    held_strength: float = 1.0

    @classmethod
    def beside(cls, groups: HeldGroups, strength: float, error: float) -> "DriftTempering":
        """Return the tempering for an answer that held-out groups chose.

        That answer weighs as much as the number of groups. The rule's weighs `_PRIOR_GROUPS`, or
        less if it does worse on these groups.

        Args:
            groups: the held-out groups.
            strength: of the chosen answer's correction.
            error: of the chosen answer on the groups.
        """
        gauge = Gauge.of(groups.validation)
        rows = groups.validation.encoded
        full_em = partial(gauge.ratios.aggregate, rows.posteriors)
        shares = cls(gauge).predict(rows, groups.batches, full_em, groups.sizes).shares
        worth = _PRIOR_GROUPS * min(1, error / (groups.error_of(shares) + 1e-12)) ** 2
        count = len(groups.sizes)
        return cls(gauge, count / (count + worth), strength)

    def predict(
        self,
        rows: EncodedRows,
        batches: Iterable[Batch],
        untempered: Callable[[Samples], Shares],
        totals: np.ndarray | None,
    ) -> Prediction:
        """Return the blended shares and the drift, as `Tempering.predict` describes."""
        constants = Constants()
        assessment = Rule(self, rows, untempered, constants).assess(batches, totals)
        return Prediction(assessment.shares, self.drift_of(assessment, constants))

    def calibrated(self, posteriors: Rows) -> np.ndarray:
        return self.gauge.ratios.densities(posteriors) * self.gauge.ratios.prior

    def drift_of(self, assessment: "Assessment", constants: Constants) -> Drift:
        """Weigh the terms of an assessment, for the user and for the intervals."""
        weights = [constants.withheld_weight, constants.spread_weight, constants.drift_weight]
        shared = np.tensordot(assessment.shared_terms, weights, 1)
        own = np.tensordot(assessment.own_terms, weights, 1) * constants.departure_weight
        return Drift(
            size=np.sqrt(assessment.drift.clip(0)),
            strength=assessment.strength,
            noise_sizes=assessment.noise_sizes,
            shared_variance=shared.swapaxes(0, 1),
            own_variance=own.swapaxes(0, 1),
            held_trust=self.held_trust or 0.0,
        )


class Assessment(NamedTuple):
    """What the rule makes of samples. The first axis of every field is the samples'.

    The terms of the variance are (samples, 2, classes, 3): below and above each share, for each of
    the three weights in `Constants`.
    """

    shares: Shares
    drift: np.ndarray  # τ², as measured
    strength: np.ndarray  # λ, blended with that of the model's own answer
    noise_sizes: np.ndarray  # as in `Drift`
    shared_terms: np.ndarray  # of a sample alone, or of the call that a group is in
    own_terms: np.ndarray  # of a group's departure from its call


class Rule(NamedTuple):
    """The rule at work on one pool of rows. `untempered` gives the model's own answer."""

    tempering: DriftTempering
    rows: EncodedRows
    untempered: Callable[[Samples], Shares]
    constants: Constants

    def assess(self, batches: Iterable[Batch], totals: np.ndarray | None) -> Assessment:
        """Assess the samples. Those that stand alone are never all in memory at once."""
        if totals is not None and len(totals) > 1:
            return self._of_groups(list(batches), totals)
        numbers = []
        assessments = []
        for own_numbers, samples in batches:
            numbers.append(own_numbers)
            evidence = self.tempering.gauge.measure(self.rows, samples)
            assessments.append(self._of_lone_samples(samples, evidence))
        return Assessment(*_in_order(assessments, numbers))

    def _of_lone_samples(self, samples: Samples, evidence: Evidence) -> Assessment:
        gauge = self.tempering.gauge
        drift, strength = self._drift_and_strength(evidence)
        tempered = gauge.ratios.aggregate(self.rows.posteriors, samples, strength)
        shares = self._blended(tempered, samples, strength)
        terms = self._terms(angle_of(evidence.corrected) - angle_of(shares), drift)
        shown_strength = self._blended_strength(strength)
        sizes = evidence.independent_size
        return Assessment(shares, evidence.drift, shown_strength, sizes, terms, 0 * terms)

    def _drift_and_strength(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Return τ² beyond chance, and λ, for samples that are compared with the training data."""
        gauge = self.tempering.gauge
        noise = evidence.sample_noise + evidence.training_noise
        drift = self._drift_beyond_chance(evidence.drift, noise)
        movement = self._movement(evidence.uncorrected - gauge.ratios.prior)
        movement_noise = (1 / evidence.size + 1 / gauge.validation_rows) / (1 - gauge.skill)
        return drift, self._strength((movement - movement_noise).clip(0), drift, evidence.size)

    def _of_groups(self, batches: list[Batch], totals: np.ndarray) -> Assessment:
        """Estimate all rows as one sample, and then how each group departs from that."""
        gauge = self.tempering.gauge
        all_rows = joined(batches, totals)
        of_call = gauge.measure(self.rows, all_rows)
        call = self._of_lone_samples(all_rows, of_call)
        _, call_strength = self._drift_and_strength(of_call)

        numbers = [own_numbers for own_numbers, _ in batches]
        measured = [gauge.measure(self.rows, samples) for _, samples in batches]
        groups = Evidence(*_in_order(measured, numbers))
        drift, strength = self._departures(groups, of_call)

        # EM starts from the call's shares, on posteriors that have the call's own correction. One
        # validation row's worth is added, since a share of 0 could not grow in any group.
        anchor = normalised(call.shares[0] + 1 / gauge.validation_rows)
        reweighting = (anchor / gauge.ratios.prior) ** (call_strength[0] - 1)
        posteriors = self.rows.posteriors
        densities = of_used_rows(
            lambda used: gauge.ratios.densities(posteriors[used]) * reweighting,
            posteriors,
            all_rows,
        )
        ranked = np.sort(np.concatenate(numbers))
        shares = np.empty_like(groups.corrected)
        for own_numbers, samples in batches:
            places = np.searchsorted(ranked, own_numbers)
            tempered = mixture_shares(densities, anchor, samples, strength[places])
            shares[places] = self._blended(tempered, samples, strength[places])
        # Every group moves by the same step, so that together they give the call's shares.
        shares = normalised(shares + call.shares - totals @ shares / totals.sum())

        withheld = angle_of(groups.corrected) - angle_of(shares)
        withheld_in_call = angle_of(of_call.corrected) - angle_of(call.shares)
        own_terms = self._terms(withheld - withheld_in_call, drift)
        shared_terms = np.broadcast_to(call.shared_terms, own_terms.shape)
        sizes = groups.independent_size
        if self.tempering.held_trust is None:
            # Leaning on the call removes up to 1 - r² of full EM's variance. A few groups cannot
            # show how alike groups are, so they are credited with less of that (Morris 1983).
            removed = 1 - gauge.skill / (1 - strength * (1 - gauge.skill))
            sizes = sizes / (1 - removed * max(0, 1 - 3 / len(sizes)))
        shown_strength = self._blended_strength(strength)
        return Assessment(shares, groups.drift, shown_strength, sizes, shared_terms, own_terms)

    def _departures(self, groups: Evidence, call: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Return τ² and λ for the groups' departures from their call: (groups,) each.

        A group uses the mean drift and movement of all groups, unless its own are larger beyond
        chance. The mean weighs groups by the roots of their sizes: a tiny group's evidence is
        mostly noise, but a huge one is still one group.
        """
        weights = np.sqrt(groups.size) / np.sqrt(groups.size).sum()
        own_drift = self._drift_beyond_chance(
            groups.drift, groups.sample_noise + groups.training_noise
        )
        pooled_noise = np.linalg.norm(weights * groups.sample_noise)
        pooled_noise += weights @ groups.training_noise
        pooled_drift = self._drift_beyond_chance(weights @ groups.drift, pooled_noise)
        drift = np.maximum(own_drift, pooled_drift)

        movement = self._movement(groups.uncorrected - call.uncorrected)
        noise = (1 / groups.size - 1 / call.size).clip(0) / (1 - self.tempering.gauge.skill)
        pooled_movement = max(weights @ (movement - noise), 0)
        movement = np.maximum(movement - _OUTLIER_MARGIN * noise, pooled_movement)
        return drift, self._strength(movement, drift, groups.size)

    def _drift_beyond_chance(self, drift: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        """Subtract one standard deviation, which for a mean of d squares is √(2/d) of its mean."""
        axes = self.tempering.gauge.means.shape[1]
        return np.maximum(drift - noise * np.sqrt(2 / axes), 0)

    def _movement(self, moved: np.ndarray) -> np.ndarray:
        """Return v (samples,), for these changes of the mean posterior (samples, classes)."""
        gauge = self.tempering.gauge
        prior = gauge.ratios.prior
        scale = gauge.skill * (1 - gauge.skill) * (1 - prior @ prior)
        return np.square(moved).sum(axis=1) / scale

    def _strength(self, movement: np.ndarray, drift: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Return λ. Scores that move further than any shares could take them have drifted."""
        skill = self.tempering.gauge.skill
        capped = movement / (1 + movement * (1 - skill) / skill)
        noise = self.constants.size_penalty / size + self.constants.drift_penalty * drift
        return capped / (capped + noise * skill)

    def _trust(self, strength: np.ndarray) -> np.ndarray:
        """Return the weight of the model's own answer.

        EM at λ moves an estimate away from PCC's by λ r² / (1 - λ (1 - r²)) of what full EM does.
        The weight rises from 0 to 1 over the second half of that way.
        """
        if self.tempering.held_trust is not None:
            return np.full(len(strength), self.tempering.held_trust)
        skill = self.tempering.gauge.skill
        part_made = strength * skill / (1 - strength * (1 - skill))
        return (2 * part_made - 1).clip(0, 1)

    def _blended(self, tempered: Shares, samples: Samples, strength: np.ndarray) -> Shares:
        trust = self._trust(strength)
        shares = (1 - trust[:, None]) * tempered
        trusted = np.flatnonzero(trust)
        if len(trusted):
            shares[trusted] += trust[trusted, None] * self.untempered(samples.part(trusted))
        return shares

    def _blended_strength(self, strength: np.ndarray) -> np.ndarray:
        return strength + self._trust(strength) * (self.tempering.held_strength - strength)

    def _terms(self, withheld: np.ndarray, drift: np.ndarray) -> np.ndarray:
        """Return the terms of the variance, as `Assessment` describes them.

        Args:
            withheld: full EM's arcsin √share less the estimate's (samples, classes). If the rule
                was too cautious, the truth lies on that side.
            drift: τ² (samples,).
        """
        squares = np.square(withheld)
        on_its_side = np.stack([squares * (withheld < 0), squares * (withheld > 0)], axis=1)
        spread = squares.mean(axis=1)
        of_drift = (1 - self.tempering.gauge.skill) * np.sqrt(drift) / withheld.shape[1]
        terms = on_its_side, spread[:, None, None], of_drift[:, None, None]
        return np.stack(np.broadcast_arrays(*terms), axis=-1)


def _in_order(
    batches: Iterable[tuple[np.ndarray, ...]], numbers: list[np.ndarray]
) -> list[np.ndarray]:
    """Join the fields of each batch's tuple, in the order of the samples' numbers."""
    order = np.argsort(np.concatenate(numbers))
    return [np.concatenate(field)[order] for field in zip(*batches, strict=True)]
