"""A group's shares from a few checked rows and a model's output on all (PPI++).

θ = mean_n(y - λf) + λ mean_N(f), where y marks the checked class and f is the posterior
(Angelopoulos, Duchi and Zrnic 2023). The model only lowers the variance, so drift cannot bias it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

# Added to both sums of squares, so that a few rows without a miss do not vouch for the model.
_DOUBT = 1.0


class Audited(NamedTuple):
    shares: np.ndarray
    labels_worth: np.ndarray  # by class: how many labels alone would be as precise
    correlation: np.ndarray  # of the classes' errors
    trust: float  # λ

    def bounds(self, level: float) -> np.ndarray:
        return wilson(self.shares, self.labels_worth, level)

    def draws(self, count: int, level: float, rng: np.random.Generator) -> np.ndarray:
        deviation = np.ptp(self.bounds(level), axis=0) / 2 / ndtri((1 + level) / 2)
        return deviation * rng.multivariate_normal(0 * deviation, self.correlation, count)


def audited(
    labels: np.ndarray,
    checked: np.ndarray,
    mean: np.ndarray,
    size: int,
    weights: np.ndarray | None = None,
) -> Audited:
    """`checked` has the posteriors of the checked rows, and `mean` is that of all `size` rows."""
    count, n_classes = checked.shape
    weights = np.ones(count) if weights is None else weights / weights.mean()
    truth = np.eye(n_classes)[labels]
    y_mean, f_mean = weights @ truth / count, weights @ checked / count
    y, f = (truth - y_mean) * weights[:, None], (checked - f_mean) * weights[:, None]
    trust = float(np.clip((y * f).sum() / (np.square(f).sum() + 1e-9), 0, 1))
    shares = (y_mean + trust * (mean - f_mean)).clip(0)
    residuals = y - trust * f
    squares = residuals.T @ residuals + _DOUBT * (np.eye(n_classes) * n_classes - 1) / (
        n_classes - 1
    )
    left = np.diag(squares) / (np.square(y).sum(axis=0) + _DOUBT)
    # A group is finite, so what has been checked is certain.
    unchecked = max((size - count) / max(size - 1, 1), 1e-18)
    worth = count**2 / np.square(weights).sum() / left / unchecked
    correlation = squares / np.sqrt(np.outer(np.diag(squares), np.diag(squares)))
    return Audited(shares / shares.sum(), worth, correlation, trust)


def wilson(shares: np.ndarray, labels: np.ndarray, level: float) -> np.ndarray:
    """Wilson's interval, which unlike the normal one holds near 0 and for few labels."""
    k = ndtri((1 + level) / 2) ** 2 / labels
    half = np.sqrt(k * shares * (1 - shares) + k**2 / 4)
    return np.stack([shares + k / 2 - half, shares + k / 2 + half]).clip(0) / (1 + k)
