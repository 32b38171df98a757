"""Intervals from the errors on held-out groups (split conformal prediction; Lei and others 2018).

An error is arcsin √estimate - arcsin √truth, which is about as large for a rare class as for a
common one. Its variance is a + b/n in a group of n rows: drift, and the noise of the rows.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from qbench import metrics
from qbench.base.notices import muted, warn
from qbench.methods.contracts import HeldBags
from qbench.methods.pipeline import Pipeline
from qbench.methods.validation import HeldGroups, cross_fit, folds_of
from qbench.sampling.samples import generator
from qbench.sampling.splits import fold_of_group
from qbench.solvers.shares import angle_of, share_of
from qbench.uncertainty.contracts import Uncertainty

_FOLDS, _DRAWS = 5, 500
_ROWS_A_PART, _MOST_PARTS_A_GROUP = 8, 20


@dataclass(frozen=True)
class GroupErrors:
    held: HeldBags
    prior: np.ndarray
    drift: np.ndarray  # a, by class
    noise: np.ndarray  # b

    @classmethod
    def of_bags(cls, held: HeldBags) -> "GroupErrors":
        """No part of a bag has known shares, so drift and noise are each given half."""
        half = np.square(angle_of(held.estimated) - angle_of(held.shares)).mean(axis=0) / 2 + 1e-9
        prior = held.sizes @ held.shares / held.sizes.sum()
        return cls(held, prior, half, half / np.mean(1 / held.sizes))

    @property
    def caveat(self) -> str:
        return (
            f"intervals come from the errors on {len(self.held.sizes):,} held-out groups. They "
            "hold for new groups like those, and not for a change that none of them showed."
        )

    def expectation(self) -> str:
        true, prior = self.held.shares, self.prior
        error, guessing = (
            metrics.mae(true, guess).mean() for guess in (self.held.estimated, prior)
        )
        self._warn_if_few(0.95)
        return (
            f"Expect a new group's share to be off by about {error:.3f} (MAE on {len(true):,} "
            f"held-out groups; guessing the training shares gives {guessing:.3f})."
        )

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        scores, count = np.abs(self._scaled_errors()), len(self.held.sizes)
        rank = math.ceil((count + 1) * level - 1e-9)
        reach = np.sort(scores, axis=0)[min(rank, count) - 1]
        if self._warn_if_few(level):
            # Student's prediction interval; one degree of freedom went into the calibration.
            spread = np.sqrt(np.square(scores).mean(axis=0) * (count + 1) / (count - 1))
            reach = np.maximum(reach, stdtrit(count - 1, (1 + level) / 2) * spread)
        half = np.multiply.outer([-1, 1], reach * self._scale(sizes))
        bounds = share_of(angle_of(estimated) + half)
        return np.stack([np.minimum(bounds[0], estimated), np.maximum(bounds[1], estimated)])

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Each sample gets the error of a random held-out group, so a common bias stays common."""
        errors = self._scaled_errors()
        chosen = generator(0, "joint errors").integers(len(errors), size=(_DRAWS, len(sizes)))
        moved = errors[chosen] * self._scale(sizes)
        return estimated - share_of(angle_of(estimated) - moved)

    def reach(self, level: float) -> float:
        count = len(self.held.estimated)
        return float(stdtrit(count - 1, (1 + level) / 2) * math.sqrt(count / (count - 1)))

    def _scaled_errors(self) -> np.ndarray:
        held = self.held
        return (angle_of(held.estimated) - angle_of(held.shares)) / self._scale(held.sizes)

    def _scale(self, sizes: np.ndarray) -> np.ndarray:
        return np.sqrt(self.drift + self.noise / sizes[:, None])

    def _warn_if_few(self, level: float) -> bool:
        count, needed = len(self.held.estimated), math.ceil(level / (1 - level) - 1e-9)
        if count < needed:
            warn(
                f"{count} held-out groups show the usual error, but not the rare one: they can "
                f"vouch for {count / (count + 1):.0%} intervals, and {level:.0%} takes {needed}. "
                "The intervals assume bell-shaped errors instead."
            )
        return count < needed


class Conformal(Uncertainty):
    """arcsin √p ± q √(a + b/n), with q the ⌈(k + 1) level⌉-th least of the k held-out groups'
    scaled errors (Lei and others 2018). It needs held-out groups or bags."""

    name, about = "conformal", "The errors on held-out groups or bags"

    def errors(self, model: Pipeline, seed: int) -> GroupErrors | None:
        if model.held_bags is not None:
            return GroupErrors.of_bags(model.held_bags)
        if not (groups := model.validation and HeldGroups.of(model.validation)):
            return None
        with muted():
            model = model.untempered
            estimated, parts = _cross_fitted(model, groups, seed), _small_parts(groups, seed)
            in_parts = np.square(angle_of(_estimates(model, parts)) - angle_of(parts.shares))
        in_whole = np.square(angle_of(estimated) - angle_of(groups.shares)).mean(axis=0)
        # The line in 1/n through the mean squared errors of whole groups and of their small parts.
        inverse = np.mean(1 / groups.sizes)
        noise = ((in_parts.mean(axis=0) - in_whole) / (1 / _ROWS_A_PART - inverse)).clip(1e-6)
        # It cannot rule drift out, so at least half of the usual variance never shrinks.
        drift = np.maximum(in_whole - noise * inverse, in_whole / 2)
        held = HeldBags(groups.shares, estimated, groups.sizes)
        return GroupErrors(held, groups.validation.prior, drift, noise)


def _estimates(model: Pipeline, groups: HeldGroups) -> np.ndarray:
    return model.predict(groups.validation.encoded, groups.batches).shares


def _cross_fitted(model: Pipeline, groups: HeldGroups, seed: int) -> np.ndarray:
    """Each group's estimate, from an aggregator that was calibrated without it."""
    labels, group = groups.validation.labels, groups.group_of_row
    fold = np.empty(len(groups.sizes), int)
    fold[group] = fold_of_group(group, _FOLDS, seed, "error folds")

    def estimated(_: np.ndarray, held: np.ndarray) -> tuple[None, np.ndarray]:
        weights, rows = np.ones(len(labels)), np.isin(group, held)
        weights[groups.rows[rows]] = 0
        weights[np.bincount(labels, weights)[labels] == 0] = 1  # a class that only this fold has
        some = HeldGroups(groups.validation, groups.rows[rows], np.searchsorted(held, group[rows]))
        return None, _estimates(model.recalibrated(weights) or model, some)

    return cross_fit(folds_of(fold), estimated)[1]


def _small_parts(groups: HeldGroups, seed: int) -> HeldGroups:
    """Disjoint random parts of each group."""
    order = np.lexsort((generator(seed, "parts").random(len(groups.rows)), groups.group_of_row))
    sizes = groups.sizes
    place = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    used = np.minimum(sizes // _ROWS_A_PART, _MOST_PARTS_A_GROUP) * _ROWS_A_PART
    rows = groups.rows[order[place < np.repeat(used, sizes)]]
    return groups._replace(rows=rows, group_of_row=np.arange(len(rows)) // _ROWS_A_PART)
