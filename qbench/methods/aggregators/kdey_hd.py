"""KDEy by Hellinger distance, which is integrated over points drawn from the class densities."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import Kdey
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.draws import generator
from qbench.sampling.samples import Samples
from qbench.solvers.answers import checked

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
        from qbench.solvers.hellinger import nearest_density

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
