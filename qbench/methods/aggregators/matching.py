"""Distribution matching: HDy, DMy and DyS on histograms, and KDEy-HD on kernel densities.

Each finds the mixture Σ_c p_c H_c of the classes' held-out distributions of posteriors that is
nearest to the sample's distribution H. A "channel" is one of several histograms of the same rows:
there is one for each posterior in DMy, and one for each number of bins in HDy.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import Kdey
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples, generator
from qbench.solvers.matching import nearest_density, nearest_mixture
from qbench.solvers.shares import checked, histograms, normalised

# HDy's numbers of bins, 10, 20, ..., 110, as in González-Castro and others 2013.
_HDY_BINS = np.arange(10, 111, 10)
# DyS's bisection ends within 2⁻²⁵ of the minimum, which is below single precision.
_DYS_BISECTIONS = 24
# These two bound KDEy-HD's memory. They are set by hand.
_ROWS_A_BLOCK = 256
_SAMPLES_AT_ONCE = 1024
# Its kernels' exponents are clipped to ± this, so that sums stay normal numbers in float32.
_LARGEST_EXPONENT = 40


@storable("dmy")
@dataclass(frozen=True)
class Histograms:
    """A fitted DMy, which holds each class's histogram of each posterior."""

    by_class: np.ndarray  # (classes, channels, bins)

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        bins = self.by_class.shape[2]
        observed = histograms(_dmy_bins(rows, bins), bins, samples)
        shares, converged = nearest_mixture(self.by_class, observed)
        return checked("Hellinger", shares, converged)


@storable("hdy")
@dataclass(frozen=True)
class HistogramsOfEachSize:
    """A fitted HDy, which holds both classes' histograms at each number of bins."""

    by_class: np.ndarray  # (2, 11, 110): one channel for each number of bins

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        observed = histograms(_hdy_bins(rows), self.by_class.shape[2], samples)
        estimates = []
        all_converged = np.ones(len(observed), dtype=bool)
        for channel in range(len(_HDY_BINS)):
            by_class = self.by_class[:, [channel]]
            shares, converged = nearest_mixture(by_class, observed[:, [channel]])
            estimates.append(normalised(shares))
            all_converged &= converged
        return checked("Hellinger", np.median(estimates, axis=0), all_converged)


@storable("dys")
@dataclass(frozen=True)
class TopsoeHistograms:
    """A fitted DyS, which holds both classes' histograms of the positive posterior."""

    by_class: np.ndarray  # (2, 1, bins)

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        bins = self.by_class.shape[2]
        binned = _bin_numbers(rows[:, 1:], np.float32(bins))
        observed = histograms(binned, bins, samples)[:, 0]
        negative, positive = self.by_class[:, 0].astype(float)
        # The distance is convex in the positive share, so bisect on the sign of its slope.
        share = np.full(len(observed), 0.5)
        step = 0.25
        for _ in range(_DYS_BISECTIONS):
            mixture = negative + share[:, None] * (positive - negative) + 1e-30
            slope = np.log(mixture / (mixture + observed)) @ (positive - negative)
            share -= np.sign(slope) * step
            step /= 2
        return np.stack([1 - share, share], axis=1)


class Hdy(OnPosteriors):
    """HDy: Hellinger distance matching for two classes (González-Castro and others 2013).

    For each number of bins, p = argmin ||√(Σ_c p_c H_c) - √H|| over histograms of the positive
    posterior. The estimate is the median of those.
    """

    name = "hdy"
    about = "Hellinger distance of histograms"
    binary_only = True

    def calibrate(self, validation: Validation) -> HistogramsOfEachSize:
        binned = _hdy_bins(validation.rows)
        return HistogramsOfEachSize(_held_out_histograms(binned, _HDY_BINS[-1], validation))


class Dmy(OnPosteriors):
    """DMy: Hellinger distance matching for any number of classes (Firat 2016).

    Each class's posterior has a histogram, and p minimises the mean of ||√(Σ_c p_c H_c) - √H||
    over them.

    Args:
        bins: the number of equal bins on [0, 1] in each histogram.
    """

    name = "dmy"
    about = "The same, for any number of classes"

    bins: int = setting(8, "Of the histograms of DMy and DyS", 2, 255)

    def calibrate(self, validation: Validation) -> Histograms:
        binned = _dmy_bins(validation.rows, self.bins)
        return Histograms(_held_out_histograms(binned, self.bins, validation))


class Dys(OnPosteriors):
    """DyS with Topsøe's distance, for two classes (Maletzke and others 2019).

    p = argmin Σ a ln(2a / (a + b)) + b ln(2b / (a + b)), summed over the bins of the mixture's
    histogram a and the sample's histogram b.

    Args:
        bins: the number of equal bins on [0, 1] for the positive posterior.
    """

    name = "dys"
    about = "Topsøe distance of histograms"
    binary_only = True

    bins: int = Dmy.same_setting("bins")

    def calibrate(self, validation: Validation) -> TopsoeHistograms:
        binned = _bin_numbers(validation.rows[:, 1:], np.float32(self.bins))
        return TopsoeHistograms(_held_out_histograms(binned, self.bins, validation))


@storable("kdey-hd")
@dataclass(frozen=True)
class DensitiesAtPoints:
    """A fitted KDEy-HD: the classes' kernel densities f_c at Monte Carlo points drawn from r.

    Attributes:
        points: (points, classes), drawn from r, the mean of the classes' densities.
        offsets: (points,), added to the exponent of each point's kernels. They divide by r, which
            also keeps the kernels from underflowing.
        bandwidth: the kernel's standard deviation.
        by_class: f_c / r at each point, (points, classes).
    """

    points: np.ndarray
    offsets: np.ndarray
    bandwidth: float
    by_class: np.ndarray

    def densities(self, rows: Rows, weights: sparse.csc_array) -> np.ndarray:
        """Return the kernel density of several sets of rows at each point: (sets, points).

        Args:
            rows: the pool's posteriors, (pool, classes). Each row's kernels are computed once.
            weights: each row's weight in each set, (sets, pool).
        """
        precision = np.float32(self.bandwidth**-2)
        used = np.flatnonzero(np.diff(weights.indptr))
        # -||x - y||² / 2 is expanded to x·y - ||x||² / 2 - ||y||² / 2, for a matrix product.
        point_terms = self.offsets - precision * np.square(self.points).sum(axis=1) / 2
        densities = np.zeros((weights.shape[0], len(self.points)))
        for block in np.split(used, range(_ROWS_A_BLOCK, len(used), _ROWS_A_BLOCK)):
            exponents = precision * rows[block] @ self.points.T + point_terms
            exponents -= precision * np.square(rows[block]).sum(axis=1, keepdims=True) / 2
            exponents.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT, out=exponents)
            kernels = np.exp(exponents, out=exponents)
            densities += weights[:, block].toarray().astype(np.float32) @ kernels
        return densities

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        solved = []
        for first in range(0, len(samples.indices), _SAMPLES_AT_ONCE):
            chunk = samples.part(np.s_[first : first + _SAMPLES_AT_ONCE])
            sample_numbers = np.arange(len(chunk.indices))[:, None]
            sets = np.broadcast_to(sample_numbers, chunk.indices.shape)
            weight_in_sample = chunk.weights / chunk.totals[:, None]
            weights = _weight_matrix(sets, chunk.indices, weight_in_sample, len(rows))
            solved.append(nearest_density(self.by_class, self.densities(rows, weights)))
        shares, converged = zip(*solved, strict=True)
        return checked("Hellinger", np.concatenate(shares), np.concatenate(converged))


class KdeyHd(OnPosteriors):
    """KDEy-HD: Hellinger distance between kernel densities (Moreo, González and del Coz 2025).

    With f_c the density of class c's posteriors and q the sample's, the distance is an integral. It
    is estimated by importance sampling from r, the mean of the f_c: p minimises the mean of
    (√(Σ_c p_c f_c) - √q)² / r over the points drawn.

    Args:
        bandwidth: the standard deviation of the Gaussian kernel.
        kdey_points: how many points are drawn, in equal numbers from each class.
    """

    name = "kdey-hd"
    about = "Kernel densities, by Hellinger distance"

    bandwidth: float = Kdey.same_setting("bandwidth")
    kdey_points: int = setting(10_000, "Monte Carlo points of kdey-hd", 500, 100_000)

    def calibrate(self, validation: Validation) -> DensitiesAtPoints:
        labels = validation.labels
        weight_in_class = validation.weights / validation.class_weights[labels]

        # A draw from a kernel density is one of its centres, plus Gaussian noise.
        rng = generator(0, "kdey-hd")
        points_a_class = self.kdey_points // validation.n_classes
        chosen = [
            rng.choice(len(labels), points_a_class, p=weight_in_class * (labels == label))
            for label in range(validation.n_classes)
        ]
        centres = validation.rows[np.concatenate(chosen)]
        noise = rng.standard_normal(centres.shape, np.float32)
        points = centres + self.bandwidth * noise
        # These offsets make each point's kernel at its own centre 1, so its r cannot underflow.
        offsets = np.square(noise).sum(axis=1) / 2
        drawn = DensitiesAtPoints(points, offsets, self.bandwidth, by_class=np.zeros(0))

        members = _weight_matrix(labels, np.arange(len(labels)), weight_in_class, len(labels))
        class_densities = drawn.densities(validation.rows, members).T
        reference = class_densities.mean(axis=1)
        # With r in the offsets, a sample's densities come out as q / r too.
        return replace(
            drawn,
            offsets=(offsets - np.log(reference)).astype(np.float32),
            by_class=(class_densities / reference[:, None]).astype(np.float32),
        )


def class_histograms(
    binned: np.ndarray, bins: int, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return each class's histograms, each summing to 1: (classes, channels, bins).

    Args:
        binned: each row's bin number in each channel, (rows, channels).
        bins: the number of bins.
        labels: each row's class number, (rows,).
        weights: each row's weight, (rows,), or None for equal weights.
    """
    cells = (labels.max() + 1) * bins
    by_channel = [
        np.bincount(labels * bins + channel, weights, cells).reshape(-1, bins)
        for channel in binned.T
    ]
    counts = np.stack(by_channel, axis=1)
    return (counts / counts.sum(axis=-1, keepdims=True)).astype(np.float32)


def _held_out_histograms(binned: np.ndarray, bins: int, validation: Validation) -> np.ndarray:
    return class_histograms(binned, bins, validation.labels, validation.weights)


def _dmy_bins(posteriors: np.ndarray, bins: int) -> np.ndarray:
    """Bin each posterior. With two classes the second mirrors the first, and is left out."""
    channels = posteriors[:, :1] if posteriors.shape[1] == 2 else posteriors
    return _bin_numbers(channels, np.float32(bins))


def _hdy_bins(posteriors: np.ndarray) -> np.ndarray:
    """Bin the positive posterior at each of HDy's numbers of bins: (rows, 11)."""
    return _bin_numbers(posteriors[:, 1:], _HDY_BINS.astype(np.float32))


def _bin_numbers(values: np.ndarray, bins: np.ndarray | np.float32) -> np.ndarray:
    """Return which of `bins` equal bins on [0, 1] each value is in. The last one includes 1."""
    return np.minimum(values * bins, bins - 1).astype(np.uint8)


def _weight_matrix(
    sets: np.ndarray, rows: np.ndarray, weights: np.ndarray, pool_size: int
) -> sparse.csc_array:
    """Return the matrix (sets, pool) that sums `weights` at the places (`sets`, `rows`)."""
    places = (sets.ravel(), rows.ravel())
    return sparse.csc_array((weights.ravel(), places), shape=(sets.max() + 1, pool_size))
