"""Threshold methods for two classes: Forman's T50, X, MAX, MS and MS2, and SORD.

A threshold t on the positive score makes a classifier with held-out rates tpr(t) and fpr(t), and so
an adjusted count (share of scores ≥ t - fpr) / (tpr - fpr). The methods differ in which thresholds
they keep, and each returns the median of the adjusted counts at those.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qbench.base.storable import storable
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.sampling.samples import Samples
from qbench.solvers.calibration import log_of
from qbench.solvers.shares import histograms

_VALUES_AT_ONCE = 2**22  # bounds the memory of a chunk of samples; set by hand
_SORD_BINS = 1024  # the resolution of SORD's integral; set by hand
_ROUNDING = 1e-9  # rates that differ by less are taken as equal


@storable("thresholds")
@dataclass(frozen=True)
class AdjustedCounts:
    """A fitted threshold method: the median over thresholds of the clipped adjusted count.

    Attributes:
        thresholds: ascending log odds of the positive class, (thresholds,).
        fpr: the held-out false positive rate at each threshold.
        tpr: the held-out true positive rate at each threshold.
        is_weighted: whether the median weighs each threshold by |tpr - fpr|, as SORD does.
    """

    thresholds: np.ndarray
    fpr: np.ndarray
    tpr: np.ndarray
    is_weighted: bool = False

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        # A row's rank is the number of thresholds that its score reaches.
        ranks = np.searchsorted(self.thresholds, _log_odds(rows), "right").astype(np.int32)
        bins = len(self.thresholds) + 1
        chunk_size = max(1, _VALUES_AT_ONCE // max(bins, samples.indices.shape[1]))
        medians = []
        for first in range(0, len(samples.indices), chunk_size):
            chunk = samples.part(np.s_[first : first + chunk_size])
            share_at_rank = histograms(ranks[:, None], bins, chunk)[:, 0]
            share_above = 1 - np.cumsum(share_at_rank[:, :-1], axis=1)
            adjusted = (share_above - self.fpr) / (self.tpr - self.fpr)
            medians.append(self._median(adjusted.clip(0, 1)))
        positive = np.concatenate(medians)
        return np.stack([1 - positive, positive], axis=1)

    def _median(self, estimates: np.ndarray) -> np.ndarray:
        """Reduce the adjusted counts (samples, thresholds) to one for each sample."""
        if not self.is_weighted:
            return np.median(estimates, axis=1)
        order = np.argsort(estimates, axis=1)
        cumulative = np.cumsum(np.abs(self.tpr - self.fpr)[order], axis=1)
        middle = (cumulative >= cumulative[:, -1:] / 2).argmax(axis=1)
        ascending = np.take_along_axis(estimates, order, axis=1)
        return ascending[np.arange(len(order)), middle]


class _OnThresholds(OnPosteriors):
    """Measures tpr and fpr at each candidate threshold. A subclass says which ones to keep."""

    binary_only = True
    weighs_thresholds: ClassVar[bool] = False

    def candidates(self, validation: Validation) -> np.ndarray:
        """Return the thresholds to try, as ascending log odds: every distinct held-out score."""
        return np.unique(_log_odds(validation.rows)[validation.weights > 0])

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        """Return the indices of the thresholds to keep, of those at which tpr and fpr differ."""
        return np.arange(len(fpr))

    def calibrate(self, validation: Validation) -> AdjustedCounts:
        thresholds = self.candidates(validation)
        ranks = np.searchsorted(thresholds, _log_odds(validation.rows), "right")

        def positive_rate(label: int) -> np.ndarray:
            weights = validation.weights * (validation.labels == label)
            weight_below = np.cumsum(np.bincount(ranks, weights, len(thresholds) + 1))[:-1]
            return 1 - weight_below / weights.sum()

        fpr = positive_rate(0)
        tpr = positive_rate(1)
        informative = np.flatnonzero(np.abs(tpr - fpr) > _ROUNDING)
        if not len(informative):  # no adjustment is defined, so classify and count
            return AdjustedCounts(thresholds=np.zeros(1), fpr=np.zeros(1), tpr=np.ones(1))
        kept = informative[self.kept(fpr[informative], tpr[informative])]
        return AdjustedCounts(thresholds[kept], fpr[kept], tpr[kept], self.weighs_thresholds)


class T50(_OnThresholds):
    """T50 (Forman 2008): the adjusted count at the threshold where tpr is nearest to 1/2."""

    name = "t50"
    about = "ACC at the threshold where half the positives pass"

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        return _first_minimum(np.abs(tpr - 0.5))


class Crossing(_OnThresholds):
    """X (Forman 2008): the adjusted count at the threshold where fpr crosses 1 - tpr."""

    name = "x"
    about = "ACC at the threshold where both error rates are equal"

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        return _first_minimum(np.abs(tpr + fpr - 1))


class Max(_OnThresholds):
    """MAX (Forman 2008): the adjusted count at the threshold of largest tpr - fpr."""

    name = "max"
    about = "ACC at the threshold that parts the classes best"

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        return _first_minimum(fpr - tpr)


class MedianSweep(_OnThresholds):
    """Median sweep (Forman 2008): the median of the adjusted counts at all thresholds."""

    name = "ms"
    about = "The median of ACC over all thresholds"


class MedianSweep2(_OnThresholds):
    """MS2 (Forman 2008): median sweep where tpr - fpr > 1/4, or everywhere if that never holds."""

    name = "ms2"
    about = "The same, over the thresholds that part the classes well"

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        well_separated = np.flatnonzero(tpr - fpr > 0.25 + _ROUNDING)
        return well_separated if len(well_separated) else np.arange(len(fpr))


class Sord(_OnThresholds):
    """SORD: the mixture of least earth mover's distance to the sample (Maletzke and others 2019).

    p = argmin ∫|p F₁ + (1 - p) F₀ - G|, for the distribution functions of the positive posterior in
    each class and in the sample. On an even grid of thresholds, the minimum is the median of the
    adjusted counts, weighted by |tpr - fpr|.
    """

    name = "sord"
    about = "Earth mover's distance of posteriors"
    weighs_thresholds = True

    def candidates(self, validation: Validation) -> np.ndarray:
        grid = (np.arange(_SORD_BINS - 1) + 0.5) / (_SORD_BINS - 1)
        return np.log(grid / (1 - grid))


def _log_odds(posteriors: Rows) -> np.ndarray:
    return log_of(posteriors[:, 1]) - log_of(posteriors[:, 0])


def _first_minimum(values: np.ndarray) -> np.ndarray:
    """Return the index of the least value, as an array of one. Ties within rounding go first."""
    return np.array([values.round(9).argmin()])
