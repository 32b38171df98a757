"""Methods for two classes that compare cumulative distributions of the positive score."""

from dataclasses import dataclass

import numpy as np

from qbench.base.storable import storable
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.sampling.samples import Samples
from qbench.solvers.calibration import log_of
from qbench.solvers.shares import histograms

_VALUES_AT_ONCE = 2**22
_SORD_STEPS = 1024


@storable("thresholds")
@dataclass(frozen=True)
class AdjustedCounts:
    """The median over thresholds t of clip((share of scores ≥ t - fpr) / (tpr - fpr))."""

    thresholds: np.ndarray  # ascending, as log odds
    fpr: np.ndarray
    tpr: np.ndarray
    is_weighted: bool = False  # by |tpr - fpr|

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        ranks = np.searchsorted(self.thresholds, _log_odds(rows), "right").astype(np.int32)
        bins = len(self.thresholds) + 1
        step, medians = max(1, _VALUES_AT_ONCE // max(bins, samples.indices.shape[1])), []
        for first in range(0, len(samples.indices), step):
            chunk = samples.part(np.s_[first : first + step])
            shares = histograms(ranks[:, None], bins, chunk)[:, 0]
            above = 1 - np.cumsum(shares[:, : len(self.thresholds)], axis=1)
            medians.append(self._median(((above - self.fpr) / (self.tpr - self.fpr)).clip(0, 1)))
        positive = np.concatenate(medians)
        return np.stack([1 - positive, positive], axis=1)

    def _median(self, estimates: np.ndarray) -> np.ndarray:
        if not self.is_weighted:
            return np.median(estimates, axis=1)
        order = np.argsort(estimates, axis=1)
        passed = np.cumsum(np.abs(self.tpr - self.fpr)[order], axis=1)
        middle = (passed >= passed[:, -1:] / 2).argmax(axis=1)
        return np.take_along_axis(estimates, order, 1)[np.arange(len(order)), middle]


class _OnThresholds(OnPosteriors):
    binary_only = True

    def candidates(self, validation: Validation) -> np.ndarray:
        return np.unique(_log_odds(validation.rows)[validation.weights > 0])

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        """Places among the thresholds that tell the classes apart."""
        return np.arange(len(fpr))

    def calibrate(self, validation: Validation) -> AdjustedCounts:
        thresholds = self.candidates(validation)
        ranks = np.searchsorted(thresholds, _log_odds(validation.rows), "right")
        fpr, tpr = (
            1 - np.cumsum(np.bincount(ranks, in_class, len(thresholds) + 1))[:-1] / in_class.sum()
            for in_class in (validation.weights * (validation.labels == c) for c in (0, 1))
        )
        if not len(useful := np.flatnonzero(np.abs(tpr - fpr) > 1e-9)):
            return AdjustedCounts(np.zeros(1), np.zeros(1), np.ones(1))  # a plain count
        kept = useful[self.kept(fpr[useful], tpr[useful])]
        return AdjustedCounts(thresholds[kept], fpr[kept], tpr[kept], isinstance(self, Sord))


class T50(_OnThresholds):
    """The adjusted count at the threshold of least |tpr - 1/2| (Forman 2008)."""

    name, about = "t50", "ACC at the threshold where half the positives pass"

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        return _least(np.abs(tpr - 0.5))


class Crossing(_OnThresholds):
    """The adjusted count at the threshold of least |tpr + fpr - 1| (Forman 2008)."""

    name, about = "x", "ACC at the threshold where both error rates are equal"

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        return _least(np.abs(tpr + fpr - 1))


class Max(_OnThresholds):
    """The adjusted count at the threshold of largest tpr - fpr (Forman 2008)."""

    name, about = "max", "ACC at the threshold that parts the classes best"

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        return _least(fpr - tpr)


class MedianSweep(_OnThresholds):
    """The median of the adjusted counts at all thresholds (Forman 2008)."""

    name, about = "ms", "The median of ACC over all thresholds"


class MedianSweep2(_OnThresholds):
    """The median of the adjusted counts where tpr - fpr > 1/4, or else of all (Forman 2008)."""

    name, about = "ms2", "The same, over the thresholds that part the classes well"

    def kept(self, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
        is_good = tpr - fpr > 0.25 + 1e-9
        return np.flatnonzero(is_good | ~is_good.any())


class Sord(_OnThresholds):
    """p = argmin ∫|p F₁ + (1 - p) F₀ - G| over the posterior's distribution functions (Maletzke
    and others 2019). On a fine grid, that is a weighted median of adjusted counts."""

    name, about = "sord", "Earth mover's distance of posteriors"

    def candidates(self, validation: Validation) -> np.ndarray:
        grid = (np.arange(_SORD_STEPS - 1) + 0.5) / (_SORD_STEPS - 1)
        return np.log(grid / (1 - grid))


def _log_odds(posteriors: Rows) -> np.ndarray:
    return log_of(posteriors[:, 1]) - log_of(posteriors[:, 0])


def _least(values: np.ndarray) -> np.ndarray:
    return np.array([values.round(9).argmin()])
