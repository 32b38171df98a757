"""Regularised learning under label shift."""

from dataclasses import dataclass

import numpy as np

from qbench.base.storable import storable
from qbench.methods.aggregators.counting import Count
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples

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
