"""Likelihood methods: EMQ, EMQ with BCTS, and KDEy. They differ only in their class densities."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from qbench.methods.aggregators import Validation
from qbench.methods.task import Settings
from qbench.solvers.batching import checked, over_samples
from qbench.solvers.calibration import calibrated, fit_calibration, log_of
from qbench.solvers.likelihood import kernel_densities, mixture_weights
from qbench.storable import storable

_KERNELS_AT_ONCE = 2**20  # a block that stays in the processor's cache
_ROWS_AT_ONCE = 2**16


@storable("emq")
@dataclass(frozen=True)
class Emq:
    prior: np.ndarray
    sharpness: np.ndarray | None = None
    bias: np.ndarray | None = None

    def densities(self, posteriors: np.ndarray) -> np.ndarray:
        if self.sharpness is not None and self.bias is not None:
            posteriors = calibrated(log_of(posteriors)[:, None], self.sharpness, self.bias)
        return posteriors / self.prior

    def aggregate(self, posteriors: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return _most_likely(self.densities, _ROWS_AT_ONCE, self.prior, posteriors, indices)


@storable("kdey")
@dataclass(frozen=True)
class Kdey:
    centres: np.ndarray  # (rows, classes): the validation posteriors
    members: np.ndarray  # (rows, classes): each centre's weight in its class
    bandwidth: float

    def aggregate(self, posteriors: np.ndarray, indices: np.ndarray) -> np.ndarray:
        centres, members = jax.device_put((self.centres, self.members))
        block, n_classes = max(64, _KERNELS_AT_ONCE // len(centres)), centres.shape[1]

        def densities(points: np.ndarray) -> np.ndarray:
            padded = np.pad(points, ((0, block - len(points)), (0, 0)))
            return np.asarray(kernel_densities(padded, centres, members, self.bandwidth))[
                : len(points)
            ]

        start = np.full(n_classes, 1 / n_classes, dtype=np.float32)
        return _most_likely(densities, block, start, posteriors, indices)


def emq(validation: Validation, settings: Settings) -> Emq:
    own = validation.class_weights / validation.weights.sum()
    return Emq((own if validation.prior is None else validation.prior).astype(np.float32))


def emq_bcts(validation: Validation, settings: Settings) -> Emq:
    logs = log_of(validation.posteriors)[:, None]
    sharpness, bias = fit_calibration(logs, validation.labels, validation.weights)
    prior = np.average(calibrated(logs, sharpness, bias), axis=0, weights=validation.weights)
    return Emq(prior.astype(np.float32), sharpness, bias)


def kdey(validation: Validation, settings: Settings) -> Kdey:
    labels = validation.labels
    members = np.zeros_like(validation.posteriors)
    members[np.arange(len(labels)), labels] = validation.weights / validation.class_weights[labels]
    # Copies of a real centre, with no weight, round the shape up.
    filler = ((0, -len(labels) % 128), (0, 0))
    centres = np.pad(validation.posteriors, filler, mode="edge")
    return Kdey(centres, np.pad(members, filler), settings["bandwidth"])


def _most_likely(
    densities_of: Callable[[np.ndarray], np.ndarray],
    block: int,
    start: np.ndarray,
    posteriors: np.ndarray,
    indices: np.ndarray,
) -> np.ndarray:
    """Compute densities once for each row that some sample uses, then run EM on every sample."""
    is_used = np.zeros(len(posteriors), dtype=bool)
    is_used[indices] = True
    used, densities = np.flatnonzero(is_used), np.zeros(posteriors.shape, dtype=np.float32)
    for first in range(0, len(used), block):
        rows = used[first : first + block]
        densities[rows] = densities_of(posteriors.take(rows, axis=0))
    return checked("EM", *over_samples(mixture_weights, start, densities, indices))
