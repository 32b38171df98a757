"""Distribution matching: the mixture of class histograms nearest to the sample's."""

from dataclasses import dataclass

import numpy as np

from qbench.base.storable import storable
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples
from qbench.solvers.answers import checked, normalised
from qbench.solvers.means import histograms

_HDY_BINS = np.arange(10, 111, 10)


@storable("dmy")
@dataclass(frozen=True)
class Histograms:
    by_class: np.ndarray  # (classes, channels, bins)

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        from qbench.solvers import batching, matching

        observed = histograms(_dmy_bins(rows, bins := self.by_class.shape[2]), bins, samples)
        solved = batching.over_items(matching.nearest_mixture, self.by_class, observed)
        return checked("Hellinger", *solved)


@storable("hdy")
@dataclass(frozen=True)
class HistogramsOfEachSize:
    by_class: np.ndarray  # (2, 11, 110): one channel for each number of bins

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        from qbench.solvers import batching, matching

        observed = histograms(_hdy_bins(rows), self.by_class.shape[2], samples)
        solved = [
            batching.over_items(matching.nearest_mixture, self.by_class[:, [c]], observed[:, [c]])
            for c in range(len(_HDY_BINS))
        ]
        shares, converged = map(np.stack, zip(*solved, strict=True))
        median = np.median(normalised(shares), axis=0)
        return checked("Hellinger", median, converged.min(axis=0))


@storable("dys")
@dataclass(frozen=True)
class TopsoeHistograms:
    by_class: np.ndarray  # (2, 1, bins)

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        binned = _binned(rows[:, 1:], np.float32(self.by_class.shape[2]))
        observed = histograms(binned, self.by_class.shape[2], samples)[:, 0]
        (negative, positive), share = self.by_class[:, 0].astype(float), np.full(len(observed), 0.5)
        for halving in range(2, 26):  # the distance is convex, so its slope tells the side
            mixture = negative + share[:, None] * (positive - negative) + 1e-30
            slope = np.log(mixture / (mixture + observed)) @ (positive - negative)
            share -= np.sign(slope) / 2**halving
        return np.stack([1 - share, share], axis=1)


class Hdy(OnPosteriors):
    """argmin ||√(Σ p_c H_c) - √H||, median over bin counts (González-Castro and others 2013)."""

    name, about, binary_only = "hdy", "Hellinger distance of histograms", True

    def calibrate(self, validation: Validation) -> HistogramsOfEachSize:
        binned = _hdy_bins(validation.rows)
        return HistogramsOfEachSize(_by_class(binned, _HDY_BINS[-1], validation))


class Dmy(OnPosteriors):
    """p = argmin of the mean over posteriors of ||√(Σ p_c H_c) - √H|| (Firat 2016).

    Args:
        bins: of H, the sample's histogram of a posterior, and of H_c, class c's.
    """

    name, about = "dmy", "The same, for any number of classes"

    bins: int = setting(8, "Of the histograms of DMy and DyS", 2, 255)

    def calibrate(self, validation: Validation) -> Histograms:
        return Histograms(_by_class(_dmy_bins(validation.rows, self.bins), self.bins, validation))


class Dys(OnPosteriors):
    """p = argmin Σ a ln(2a / (a + b)) + b ln(2b / (a + b)) over the bins of the mixture a and the
    sample b: Topsøe's distance (Maletzke and others 2019).

    Args:
        bins: of the histograms of the positive posterior.
    """

    name, about, binary_only = "dys", "Topsøe distance of histograms", True

    bins: int = Dmy.same_setting("bins")

    def calibrate(self, validation: Validation) -> TopsoeHistograms:
        binned = _binned(validation.rows[:, 1:], np.float32(self.bins))
        return TopsoeHistograms(_by_class(binned, self.bins, validation))


def class_histograms(
    binned: np.ndarray, bins: int, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Bin numbers (rows, channels) -> each class's distribution (classes, channels, bins)."""
    entries = (labels.max() + 1) * bins
    counts = np.stack(
        [np.bincount(labels * bins + b, weights, entries).reshape(-1, bins) for b in binned.T], 1
    )
    return (counts / counts.sum(axis=-1, keepdims=True)).astype(np.float32)


def _by_class(binned: np.ndarray, bins: int, validation: Validation) -> np.ndarray:
    return class_histograms(binned, bins, validation.labels, validation.weights)


def _dmy_bins(posteriors: np.ndarray, bins: int) -> np.ndarray:
    # With two classes the second column mirrors the first.
    return _binned(posteriors[:, :1] if posteriors.shape[1] == 2 else posteriors, np.float32(bins))


def _hdy_bins(posteriors: np.ndarray) -> np.ndarray:
    return _binned(posteriors[:, 1:], _HDY_BINS.astype(np.float32))


def _binned(values: np.ndarray, bins: np.ndarray | np.float32) -> np.ndarray:
    return np.minimum(values * bins, bins - 1).astype(np.uint8)
