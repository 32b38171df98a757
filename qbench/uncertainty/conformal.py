"""Intervals from the errors on held-out groups (split conformal prediction; Lei and others 2018).

The interval for a share that was estimated as p in a new group of n rows is made like this:

1. Estimate each of the k held-out groups, with an aggregator that was calibrated without it.
2. Measure each error as arcsin √estimate - arcsin √truth. On that scale, the "angle", an error is
   about as large for a rare class as for a common one.
3. Model the error's variance in a group of n rows as a + b/n: drift, which does not shrink, and the
   noise of the rows. A group's score is its absolute error over √(a + b/n).
4. Let q be the ⌈(k + 1) level⌉-th smallest score of the class. The interval is
   arcsin √p ± q √(a + b/n), turned back into shares.

If a new group is exchangeable with the held-out ones, its score is as likely to take any of the
k + 1 ranks, and so is at most q with the chance `level`. That is approximate here, since the same
groups also give a and b. With too few groups for that rank, Student's interval is used if wider.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from qbench import metrics
from qbench.base.notices import muted, warn
from qbench.methods.contracts import HeldBags, Shares
from qbench.methods.pipeline import Pipeline
from qbench.methods.validation import HeldGroups, cross_fit, folds_of
from qbench.sampling.samples import generator
from qbench.sampling.splits import fold_of_group
from qbench.solvers.shares import angle_of, share_of
from qbench.uncertainty.contracts import Uncertainty

# All are set by hand.
_FOLDS = 5
_JOINT_DRAWS = 500
_ROWS_PER_PART = 8  # fewer than any held-out group has, so that noise dominates a part's error
_MOST_PARTS_PER_GROUP = 20


class Conformal(Uncertainty):
    """arcsin √p ± q √(a + b/n), with q the ⌈(k + 1) level⌉-th least of the k held-out groups'
    scaled errors (Lei and others 2018). It needs held-out groups or bags."""

    name = "conformal"
    about = "The errors on held-out groups or bags"

    def errors(self, model: Pipeline, seed: int) -> "GroupErrors | None":
        if model.held_bags is not None:
            return GroupErrors.of_bags(model.held_bags)
        groups = HeldGroups.of(model.validation) if model.validation else None
        if groups is None:
            return None
        # `uncertainty.drift` allows for the tempering afterwards.
        return GroupErrors.of_groups(model.untempered, groups, seed)


@dataclass(frozen=True)
class GroupErrors:
    """The `Errors` of a model on held-out groups or bags.

    Attributes:
        held: their true shares, estimates and sizes.
        prior: the training shares, which a guess would give (classes,).
        drift_variance: a, the variance of an error that no size of group removes (classes,).
        noise_variance: b, the variance that falls as 1/n (classes,).
    """

    held: HeldBags
    prior: np.ndarray
    drift_variance: np.ndarray
    noise_variance: np.ndarray

    @classmethod
    def of_groups(cls, model: Pipeline, groups: HeldGroups, seed: int) -> "GroupErrors":
        """Estimate the held-out groups, and fit a + b/n.

        That is a line in 1/n. It is drawn through two points: the mean squared error of whole
        groups, and that of small random parts of them.
        """
        with muted():
            estimated = _cross_fitted_estimates(model, groups, seed)
            parts = _small_parts(groups, seed)
            in_parts = _mean_squared_error(_estimates(model, parts), parts.shares)
        in_groups = _mean_squared_error(estimated, groups.shares)
        inverse_size = np.mean(1 / groups.sizes)
        noise = ((in_parts - in_groups) / (1 / _ROWS_PER_PART - inverse_size)).clip(1e-6)
        # The line cannot rule drift out, so at least half of the usual variance never shrinks.
        drift = np.maximum(in_groups - noise * inverse_size, in_groups / 2)
        held = HeldBags(groups.shares, estimated, groups.sizes)
        return cls(held, groups.validation.prior, drift, noise)

    @classmethod
    def of_bags(cls, held: HeldBags) -> "GroupErrors":
        """No part of a bag has known shares, so drift and noise each get half of the variance."""
        half = _mean_squared_error(held.estimated, held.shares) / 2 + 1e-9
        prior = held.sizes @ held.shares / held.sizes.sum()
        return cls(held, prior, half, half / np.mean(1 / held.sizes))

    @property
    def caveat(self) -> str:
        return (
            f"intervals come from the errors on {self._count:,} held-out groups. They "
            "hold for new groups like those, and not for a change that none of them showed."
        )

    def expectation(self) -> str:
        error = metrics.mae(self.held.shares, self.held.estimated).mean()
        guessing = metrics.mae(self.held.shares, self.prior).mean()
        if self._count < _groups_needed(0.95):
            self._warn_of_few_groups(0.95)
        return (
            f"Expect a new group's share to be off by about {error:.3f} (the mean error on "
            f"{self._count:,} held-out groups; guessing the training shares gives {guessing:.3f})."
        )

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        half_width = self._critical_scores(level) * self._deviation(sizes)
        lower = share_of(angle_of(estimated) - half_width)
        upper = share_of(angle_of(estimated) + half_width)
        # Rounding must not leave an estimate outside its own interval.
        return np.stack([np.minimum(lower, estimated), np.maximum(upper, estimated)])

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Give each sample the signed error of a random held-out group, scaled to its size.

        The errors are not centred, so a bias that all groups have stays common to all samples.
        """
        rng = generator(0, "joint errors")
        chosen = rng.integers(self._count, size=(_JOINT_DRAWS, len(sizes)))
        angle_errors = self._standardised_errors()[chosen] * self._deviation(sizes)
        return estimated - share_of(angle_of(estimated) - angle_errors)

    def critical_value(self, level: float) -> float:
        """Return Student's quantile for k - 1 degrees of freedom, times √(k / (k - 1))."""
        count = self._count
        return float(stdtrit(count - 1, (1 + level) / 2) * math.sqrt(count / (count - 1)))

    @property
    def _count(self) -> int:
        """k, the number of held-out groups."""
        return len(self.held.sizes)

    def _critical_scores(self, level: float) -> np.ndarray:
        """Return q for each class: (classes,)."""
        count = self._count
        scores = np.abs(self._standardised_errors())
        rank = math.ceil((count + 1) * level - 1e-9)
        critical = np.sort(scores, axis=0)[min(rank, count) - 1]
        if count >= _groups_needed(level):
            return critical
        self._warn_of_few_groups(level)
        # Student's prediction interval; one degree of freedom went into the calibration.
        deviation = np.sqrt(np.square(scores).mean(axis=0) * (count + 1) / (count - 1))
        return np.maximum(critical, stdtrit(count - 1, (1 + level) / 2) * deviation)

    def _standardised_errors(self) -> np.ndarray:
        """Return each held-out group's signed error over its √(a + b/n): (groups, classes)."""
        held = self.held
        return (angle_of(held.estimated) - angle_of(held.shares)) / self._deviation(held.sizes)

    def _deviation(self, sizes: np.ndarray) -> np.ndarray:
        """Return √(a + b/n) for groups of these sizes: (groups, classes)."""
        return np.sqrt(self.drift_variance + self.noise_variance / sizes[:, None])

    def _warn_of_few_groups(self, level: float) -> None:
        count = self._count
        warn(
            f"{count} held-out groups are too few to show how large a rare error can be: they are "
            f"enough for {count / (count + 1):.0%} intervals, and {level:.0%} takes "
            f"{_groups_needed(level)}. So the intervals assume that errors follow a bell curve."
        )


def _groups_needed(level: float) -> int:
    """Return the least k for which the rank ⌈(k + 1) level⌉ is at most k: 19 for 95%."""
    return math.ceil(level / (1 - level) - 1e-9)


def _mean_squared_error(estimated: Shares, true: Shares) -> np.ndarray:
    """Return the mean over groups of the squared error in arcsin √share: (classes,)."""
    return np.square(angle_of(estimated) - angle_of(true)).mean(axis=0)


def _estimates(model: Pipeline, groups: HeldGroups) -> Shares:
    return model.predict(groups.validation.encoded, groups.batches).shares


def _cross_fitted_estimates(model: Pipeline, groups: HeldGroups, seed: int) -> Shares:
    """Estimate each group with an aggregator that was calibrated without that group's fold."""
    labels = groups.validation.labels
    group_of_row = groups.group_of_row
    fold = np.empty(len(groups.sizes), int)
    fold[group_of_row] = fold_of_group(group_of_row, _FOLDS, seed, "error folds")

    def estimate_fold(_: np.ndarray, held_groups: np.ndarray) -> tuple[None, Shares]:
        is_held = np.isin(group_of_row, held_groups)
        weights = np.ones(len(labels))
        weights[groups.rows[is_held]] = 0
        # A class that only this fold has must still be calibrated.
        weights[np.bincount(labels, weights)[labels] == 0] = 1
        renumbered = np.searchsorted(held_groups, group_of_row[is_held])
        held = HeldGroups(groups.validation, groups.rows[is_held], renumbered)
        return None, _estimates(model.recalibrated(weights) or model, held)

    _, estimated = cross_fit(folds_of(fold), estimate_fold)
    return estimated


def _small_parts(groups: HeldGroups, seed: int) -> HeldGroups:
    """Cut disjoint random parts of `_ROWS_PER_PART` rows from each group, as new groups."""
    sizes = groups.sizes
    random_keys = generator(seed, "parts").random(len(groups.rows))
    shuffled_within_groups = np.lexsort((random_keys, groups.group_of_row))
    place_in_group = np.arange(len(groups.rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows_used = np.minimum(sizes // _ROWS_PER_PART, _MOST_PARTS_PER_GROUP) * _ROWS_PER_PART
    rows = groups.rows[shuffled_within_groups[place_in_group < np.repeat(rows_used, sizes)]]
    return groups._replace(rows=rows, group_of_row=np.arange(len(rows)) // _ROWS_PER_PART)
