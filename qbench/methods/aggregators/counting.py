"""Counting methods: CC and PCC, their adjusted forms ACC and PACC, and RLLS."""

from dataclasses import dataclass

import numpy as np

from qbench.base.storable import storable
from qbench.methods.classifiers.trees import Forest
from qbench.methods.contracts import Aggregation, Learned, OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples
from qbench.solvers.shares import checked, histograms, normalised, sample_means


@storable("count")
@dataclass(frozen=True)
class Count:
    hard: bool
    confusion: np.ndarray | None  # column j is the mean prediction of class j; None: no adjustment

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        if self.hard:
            counts = histograms(rows.argmax(axis=1)[:, None], rows.shape[1], samples)[:, 0]
        else:
            counts = sample_means(rows, samples)
        if self.confusion is None:
            return normalised(counts)
        from qbench.solvers import batching, least_squares

        solved = batching.over_items(least_squares.unmix, self.confusion, counts)
        return checked("least-squares", *solved)


class Cc(OnPosteriors):
    """p_c = the share of documents whose largest posterior is c's (Forman 2005)."""

    name, about, calibrates = "cc", "Classify and count", False

    def fit(self, learned: Learned, seed: int) -> Count:
        return Count(hard=True, confusion=None)


class Pcc(OnPosteriors):
    """p = the mean posterior (Bella and others 2010)."""

    name, about, calibrates = "pcc", "Probabilistic CC: the mean posterior", False

    def calibrate(self, validation: Validation) -> Count:
        return Count(hard=False, confusion=None)


class Acc(OnPosteriors):
    """p = argmin ||Mp - q||, with q CC's estimate and M the confusion matrix (Forman 2005)."""

    name, about = "acc", "Counts, adjusted for prior shift by the confusion matrix"

    def calibrate(self, validation: Validation) -> Count:
        votes = np.eye(validation.n_classes, dtype=np.float32)[validation.rows.argmax(axis=1)]
        return Count(True, validation.class_means(votes).T.astype(np.float32))


class Pacc(OnPosteriors):
    """p = argmin ||Mp - q||, with q the sample's mean posterior and column j of M class j's
    (Bella and others 2010)."""

    name, about = "pacc", "Mean posterior, adjusted likewise"

    def calibrate(self, validation: Validation) -> Count:
        return Count(False, validation.class_means(validation.rows).T.astype(np.float32))


class BagCounting(Aggregation):
    """PCC of the sharp posteriors that the counts' likelihood gives, and CC of a forest's votes."""

    name = "bag counting"

    def fit(self, learned: Learned, seed: int) -> Count:
        return Count(hard=isinstance(learned.representation, Forest), confusion=None)


_DELTA = 0.05
_LOG_RIDGES = -25.0, 15.0  # from none to all, within rounding


@storable("rlls")
@dataclass(frozen=True)
class ImportanceWeights:
    joint: np.ndarray  # J
    penalty: float  # αρ

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        means = Count(hard=False, confusion=None).aggregate(rows, samples)
        shares = np.array(list(map(self._weights, means))) * self.joint.sum(axis=0)
        return shares / shares.sum(axis=1, keepdims=True)

    def _weights(self, mean: np.ndarray) -> np.ndarray:
        """1 + θ. It is a ridge regression's, at the ridge k where k ||θ|| = αρ ||the residual||."""
        from scipy.optimize import brentq, nnls

        ones = np.ones(len(mean))

        def regressed(log_ridge: float) -> np.ndarray:
            root = np.exp(log_ridge / 2) * ones
            return nnls(np.vstack([self.joint, np.diag(root)]), np.append(mean, root))[0]

        def excess(log_ridge: float) -> float:
            weights = regressed(log_ridge)
            size, residual = map(np.linalg.norm, (weights - 1, self.joint @ weights - mean))
            return float(np.exp(log_ridge) * size - self.penalty * residual)

        least, most = _LOG_RIDGES
        if excess(least) >= 0:
            return regressed(least)
        return ones if excess(most) <= 0 else regressed(brentq(excess, least, most, xtol=1e-5))


class Rlls(OnPosteriors):
    """p ∝ π (1 + θ), with θ = argmin ||Jθ - (μ - μ_held)|| + αρ ||θ|| over θ ≥ -1
    (Azizzadenesheli and others 2019).

    μ is the mean posterior, and J_ij its part i from class j among n held-out rows.
    ρ = 3 (2L / 3n + √(2L / n)), with L = ln(2C / 0.05).

    Args:
        rlls_alpha: α.
    """

    name, about = "rlls", "Importance weights, regularised towards no shift"

    rlls_alpha: float = setting(0.01, "Weight of RLLS's penalty")

    def calibrate(self, validation: Validation) -> ImportanceWeights:
        count, log = validation.weights.sum(), np.log(2 * validation.n_classes / _DELTA)
        joint = validation.class_means(validation.rows).T * validation.class_weights / count
        radius = 3 * (2 * log / (3 * count) + np.sqrt(2 * log / count))
        return ImportanceWeights(joint, float(self.rlls_alpha * radius))
