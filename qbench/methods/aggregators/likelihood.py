"""Likelihood methods: p = argmax Σ_x log Σ_c p_c f_c(x). They differ only in the densities f."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples
from qbench.solvers.calibration import calibrated, fit_calibration, log_of
from qbench.storable import storable

_KERNELS_AT_ONCE = 2**20  # a block that stays in the processor's cache
_ROWS_AT_ONCE = 2**16


@storable("emq")
@dataclass(frozen=True)
class PosteriorRatios:
    prior: np.ndarray
    sharpness: np.ndarray | None = None
    bias: np.ndarray | None = None

    def densities(self, posteriors: np.ndarray) -> np.ndarray:
        if self.sharpness is not None and self.bias is not None:
            posteriors = calibrated(log_of(posteriors)[:, None], self.sharpness, self.bias)
        return posteriors / self.prior

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        return _most_likely(self.densities, _ROWS_AT_ONCE, self.prior, rows, samples)


@storable("kdey")
@dataclass(frozen=True)
class KernelDensities:
    centres: np.ndarray  # (rows, classes): the validation posteriors
    members: np.ndarray  # (rows, classes): each centre's weight in its class
    bandwidth: float

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        import jax

        from qbench.solvers.likelihood import kernel_densities

        centres, members = jax.device_put((self.centres, self.members))
        block, n_classes = max(64, _KERNELS_AT_ONCE // len(centres)), centres.shape[1]

        def densities(points: np.ndarray) -> np.ndarray:
            padded = np.pad(points, ((0, block - len(points)), (0, 0)))
            found = kernel_densities(padded, centres, members, self.bandwidth)
            return np.asarray(found)[: len(points)]

        start = np.full(n_classes, 1 / n_classes, dtype=np.float32)
        return _most_likely(densities, block, start, rows, samples)


class Emq(OnPosteriors):
    """f_c = posterior_c / prior_c (Saerens, Latinne and Decaestecker 2002)."""

    name, about, calibrates, uses_prior = "emq", "Expectation maximisation", False, True

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        return PosteriorRatios(validation.prior.astype(np.float32))


class EmqBcts(OnPosteriors):
    """EMQ on softmax(log posterior / T + bias), fitted by log loss (Alexandari and others 2020)."""

    name, about = "emq-bcts", "The same, after calibration"

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        logs = log_of(validation.rows)[:, None]
        sharpness, bias = fit_calibration(logs, validation.labels, validation.weights)
        prior = np.average(calibrated(logs, sharpness, bias), axis=0, weights=validation.weights)
        return PosteriorRatios(prior.astype(np.float32), sharpness, bias)


class Kdey(OnPosteriors):
    """f_c = a kernel density of class c's posteriors (Moreo, González and del Coz 2025)."""

    name, about = "kdey", "Kernel densities of posteriors"

    bandwidth: float = setting(0.1, "Of KDEy's Gaussian kernel", 1e-3)

    def calibrate(self, validation: Validation) -> KernelDensities:
        labels, members = validation.labels, np.zeros_like(validation.rows)
        members[np.arange(len(labels)), labels] = (
            validation.weights / validation.class_weights[labels]
        )
        # Copies of a real centre, with no weight, round the shape up.
        filler = ((0, -len(labels) % 128), (0, 0))
        centres = np.pad(validation.rows, filler, mode="edge")
        return KernelDensities(centres, np.pad(members, filler), self.bandwidth)


def _most_likely(
    densities_of: Callable[[np.ndarray], np.ndarray],
    block: int,
    start: np.ndarray,
    rows: Rows,
    samples: Samples,
) -> Shares:
    """Compute densities once for each row that some sample uses, then run EM on every sample."""
    from qbench.solvers.batching import checked, over_samples
    from qbench.solvers.likelihood import mixture_weights

    is_used = np.zeros(len(rows), dtype=bool)
    is_used[samples.indices] = True
    used, densities = np.flatnonzero(is_used), np.zeros(rows.shape, dtype=np.float32)
    for first in range(0, len(used), block):
        own = used[first : first + block]
        densities[own] = densities_of(rows.take(own, axis=0))
    return checked("EM", *over_samples(mixture_weights, start, densities, samples))
