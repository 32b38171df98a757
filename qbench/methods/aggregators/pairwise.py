"""EDy and KDEy-CS, which match a sample to the classes by means over pairs of rows.

Both need a vector a, the mean distance or kernel between the sample's posteriors and each class's,
and a matrix B, the same mean between each two classes.
"""

from dataclasses import dataclass, replace

import numpy as np

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import Kdey, KernelDensities, of_used_rows
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.sampling.samples import Samples
from qbench.solvers.least_squares import minimise_quadratic
from qbench.solvers.matching import largest_overlap
from qbench.solvers.shares import checked, sample_means


@storable("edy")
@dataclass(frozen=True)
class EnergyDistances:
    """A fitted EDy.

    Attributes:
        centres: the held-out posteriors, (rows, classes).
        labels: their class numbers, (rows,).
        weights: their weights, (rows,).
        between: B, the mean Manhattan distance between each two classes, (classes, classes).
    """

    centres: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    between: np.ndarray

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Return the mean Manhattan distance from each posterior to each class: (n, classes)."""
        means = np.zeros(points.shape)
        for label in range(points.shape[1]):
            in_class = self.labels == label
            weights = self.weights[in_class] / self.weights[in_class].sum()
            for centres, coordinates in zip(self.centres[in_class].T, points.T, strict=True):
                means[:, label] += _mean_absolute_differences(coordinates, centres, weights)
        return means

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        distances = of_used_rows(lambda numbers: self.distances(rows[numbers]), rows, samples)
        to_classes = sample_means(distances, samples)
        # Shares sum to 1, so B may be centred, which makes the problem convex.
        centring = np.eye(len(self.between)) - 1 / len(self.between)
        gram = (-centring @ self.between @ centring).astype(np.float32)
        targets = (self.between.mean(axis=0) - to_classes) @ centring
        shares, converged = minimise_quadratic(gram, targets)
        return checked("least-squares", shares, converged)


@storable("kdey-cs")
@dataclass(frozen=True)
class KernelOverlaps:
    """A fitted KDEy-CS.

    Attributes:
        kernels: the classes' kernel densities, at √2 times the bandwidth.
        between: B, the mean kernel between each two classes, (classes, classes).
    """

    kernels: KernelDensities
    between: np.ndarray

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        overlaps = self.kernels.densities(rows, samples, is_relative=False)
        with_classes = sample_means(overlaps, samples)
        # The scale of a does not move the optimum, and tiny values would underflow in float32.
        scaled = with_classes / with_classes.max(axis=1, keepdims=True)
        shares, converged = largest_overlap(self.between, scaled)
        return checked("Cauchy-Schwarz", shares, converged)

    def leave_one_out(self) -> "KernelOverlaps":
        """Return the aggregator for samples of the held-out rows themselves."""
        return replace(self, kernels=self.kernels.leave_one_out())


class Edy(OnPosteriors):
    """EDy: the mixture of least energy distance to the sample (Castaño and others 2024).

    p = argmin 2 p·a - p·Bp, where a and B hold mean Manhattan distances between posteriors.
    """

    name = "edy"
    about = "Energy distance of posteriors"

    def calibrate(self, validation: Validation) -> EnergyDistances:
        unfinished = EnergyDistances(
            validation.rows, validation.labels, validation.weights, between=np.zeros(0)
        )
        between = validation.class_means(unfinished.distances(validation.rows))
        return replace(unfinished, between=between)


class KdeyCs(OnPosteriors):
    """KDEy-CS: the mixture of least Cauchy-Schwarz divergence (Moreo, González and del Coz 2025).

    p = argmax ln p·a - ln(p·Bp) / 2, where a and B hold means of the kernel exp(-d² / 4h²) of the
    distance d between two posteriors.

    Args:
        bandwidth: h, the standard deviation of the densities' Gaussian kernel.
    """

    name = "kdey-cs"
    about = "Kernel densities, by Cauchy-Schwarz divergence"

    bandwidth: float = Kdey.same_setting("bandwidth")

    def calibrate(self, validation: Validation) -> KernelOverlaps:
        # The integral of the product of two Gaussians of width h is a Gaussian of width √2 h.
        kernels = Kdey(bandwidth=self.bandwidth * 2**0.5).calibrate(validation)
        everything = Samples.of(np.arange(len(validation.labels)))
        overlaps = kernels.densities(validation.rows, everything, is_relative=False)
        return KernelOverlaps(kernels, validation.class_means(overlaps).astype(np.float32))


def _mean_absolute_differences(
    points: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return Σ_i weights_i |x - values_i| for each x of `points`, without forming every pair.

    That sum is linear in x between the sorted values, so it is computed at them and interpolated.
    Points and values lie in [0, 1], and the weights sum to 1.
    """
    order = np.argsort(values)
    # Two knots of no weight, outside [0, 1], carry the lines beyond the first and the last value.
    knots = np.r_[-1, values[order], 2]
    mass = np.r_[0, weights[order], 0]
    moment_below = np.cumsum(mass * knots)
    at_knots = knots * (2 * np.cumsum(mass) - 1) + moment_below[-1] - 2 * moment_below
    return np.interp(points, knots, at_knots)
