"""Methods on the mean distance, or the mean kernel, between a row and each class."""

from dataclasses import dataclass, replace

import numpy as np

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import Kdey, KernelDensities, of_used_rows
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.sampling.samples import Samples
from qbench.solvers.shares import checked, sample_means


@storable("edy")
@dataclass(frozen=True)
class EnergyDistances:
    centres: np.ndarray  # (rows, classes): the validation posteriors
    labels: np.ndarray
    weights: np.ndarray
    between: np.ndarray  # B

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Along one axis, the mean distance to a class is linear between its sorted values."""
        means = np.zeros(points.shape)
        for label in range(points.shape[1]):
            in_class = self.labels == label
            weights = self.weights[in_class] / self.weights[in_class].sum()
            for values, asked in zip(self.centres[in_class].T, points.T, strict=True):
                order = np.argsort(values)
                knots, mass = np.r_[-1, values[order], 2], np.r_[0, weights[order], 0]
                below = np.cumsum(mass * knots)
                at_knots = knots * (2 * np.cumsum(mass) - 1) + below[-1] - 2 * below
                means[:, label] += np.interp(asked, knots, at_knots)
        return means

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        from qbench.solvers import batching, least_squares

        # Shares sum to 1, so B may be centred, which makes the problem convex.
        centring = np.eye(len(self.between)) - 1 / len(self.between)
        gram = (-centring @ self.between @ centring).astype(np.float32)
        distances = of_used_rows(lambda at: self.distances(rows[at]), rows, samples)
        means = sample_means(distances, samples)
        targets = (self.between.mean(axis=0) - means) @ centring
        solved = batching.over_items(least_squares.minimise_quadratic, gram, targets)
        return checked("least-squares", *solved)


@storable("kdey-cs")
@dataclass(frozen=True)
class KernelOverlaps:
    kernels: KernelDensities
    between: np.ndarray  # B

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        from qbench.solvers import batching, matching

        overlaps = self.kernels.densities(rows, samples, is_relative=False)
        means = sample_means(overlaps, samples)
        scaled = means / means.max(axis=1, keepdims=True)
        solved = batching.over_items(matching.largest_overlap, self.between, scaled)
        return checked("Cauchy-Schwarz", *solved)

    def leave_one_out(self) -> "KernelOverlaps":
        return replace(self, kernels=self.kernels.leave_one_out())


class Edy(OnPosteriors):
    """p = argmin 2 p·a - p·Bp, with the mean Manhattan distances a from the sample to each class,
    and B between classes (Castaño and others 2024)."""

    name, about = "edy", "Energy distance of posteriors"

    def calibrate(self, validation: Validation) -> EnergyDistances:
        energy = EnergyDistances(
            validation.rows, validation.labels, validation.weights, np.zeros(0)
        )
        return replace(energy, between=validation.class_means(energy.distances(validation.rows)))


class KdeyCs(OnPosteriors):
    """p = argmax ln p·a - ln(p·Bp) / 2, with a and B the mean kernels exp(-d² / 4h²): the
    Cauchy-Schwarz divergence (Moreo, González and del Coz 2025).

    Args:
        bandwidth: h.
    """

    name, about = "kdey-cs", "Kernel densities, by Cauchy-Schwarz divergence"

    bandwidth: float = Kdey.same_setting("bandwidth")

    def calibrate(self, validation: Validation) -> KernelOverlaps:
        kernels = Kdey(bandwidth=self.bandwidth * 2**0.5).calibrate(validation)
        everything = Samples.of(np.arange(len(validation.labels)))
        overlaps = kernels.densities(validation.rows, everything, is_relative=False)
        return KernelOverlaps(kernels, validation.class_means(overlaps).astype(np.float32))
