"""Distribution matching: the mixture of class histograms or densities nearest to the sample's."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import Kdey
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples, generator
from qbench.solvers.shares import checked, histograms, normalised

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


_ROWS_A_BLOCK, _SAMPLES_AT_ONCE = 256, 1024


@storable("kdey-hd")
@dataclass(frozen=True)
class DensitiesAtPoints:
    points: np.ndarray  # (points, classes)
    offsets: np.ndarray  # a log factor on each point's kernels, so that none underflows
    bandwidth: float
    by_class: np.ndarray  # f_c / r: (points, classes)

    def densities(self, rows: Rows, weights: sparse.csc_array) -> np.ndarray:
        """Of sets with these weights (sets, rows): (sets, points). Each row is visited once."""
        scale, used = np.float32(self.bandwidth**-2), np.flatnonzero(np.diff(weights.indptr))
        constants = self.offsets - scale * np.square(self.points).sum(axis=1) / 2
        found = np.zeros((weights.shape[0], len(self.points)))
        for block in np.split(used, range(_ROWS_A_BLOCK, len(used), _ROWS_A_BLOCK)):
            exponents = scale * rows[block] @ self.points.T + constants
            exponents -= scale * np.square(rows[block]).sum(axis=1, keepdims=True) / 2
            kernels = np.exp(exponents.clip(-40, 40, out=exponents), out=exponents)
            found += weights[:, block].toarray().astype(np.float32) @ kernels
        return found

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        from qbench.solvers.batching import over_items
        from qbench.solvers.matching import nearest_density

        solved = []
        for first in range(0, len(samples.indices), _SAMPLES_AT_ONCE):
            some = samples.part(np.s_[first : first + _SAMPLES_AT_ONCE])
            sets = np.broadcast_to(np.arange(len(some.indices))[:, None], some.indices.shape)
            weights = _weights(sets, some.indices, some.weights / some.totals[:, None], len(rows))
            solved.append(over_items(nearest_density, self.by_class, self.densities(rows, weights)))
        return checked("Hellinger", *map(np.concatenate, zip(*solved, strict=True)))


class KdeyHd(OnPosteriors):
    """p = argmin of the mean of (√(Σ p_c f_c) - √q)² / r over points drawn from r, the mean of the
    classes' kernel densities f. q is the sample's (Moreo, González and del Coz 2025).

    Args:
        bandwidth: the standard deviation of the Gaussian kernel.
        kdey_points: how many points are drawn.
    """

    name, about = "kdey-hd", "Kernel densities, by Hellinger distance"

    bandwidth: float = Kdey.same_setting("bandwidth")
    kdey_points: int = setting(10_000, "Monte Carlo points of kdey-hd", 500, 100_000)

    def calibrate(self, validation: Validation) -> DensitiesAtPoints:
        labels, n_classes, rng = validation.labels, validation.n_classes, generator(0, "kdey-hd")
        in_class = validation.weights / validation.class_weights[labels]
        chosen = [
            rng.choice(len(labels), self.kdey_points // n_classes, p=in_class * (labels == c))
            for c in range(n_classes)
        ]
        centres = validation.rows[np.concatenate(chosen)]
        noise = rng.standard_normal(centres.shape, np.float32)
        points, offsets = centres + self.bandwidth * noise, np.square(noise).sum(axis=1) / 2
        drawn = DensitiesAtPoints(points, offsets, self.bandwidth, np.zeros(0))
        members = _weights(labels, np.arange(len(labels)), in_class, len(labels))
        by_class = drawn.densities(validation.rows, members).T
        mean = by_class.mean(axis=1)
        # With r in the offsets, a sample's densities come out as q / r too.
        offsets, ratios = (
            x.astype(np.float32) for x in (offsets - np.log(mean), by_class / mean[:, None])
        )
        return replace(drawn, offsets=offsets, by_class=ratios)


def _weights(sets: np.ndarray, rows: np.ndarray, values: np.ndarray, pool: int) -> sparse.csc_array:
    return sparse.csc_array((values.ravel(), (sets.ravel(), rows.ravel())), (sets.max() + 1, pool))
