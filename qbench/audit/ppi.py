"""A group's shares from a few checked rows and a model's output on all (PPI++).

θ = mean_n(y - λf) + λ mean_N(f), where y marks the checked class and f is the posterior
(Angelopoulos, Duchi and Zrnic 2023). The model only lowers the variance, so drift cannot bias it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

# Added to both sums of squares, so that a few rows without a miss do not vouch for the model.
DOUBT = 1.0
DRAWS = 500  # of joint errors


class Audited(NamedTuple):
    shares: np.ndarray
    labels_worth: np.ndarray  # by class: how many labels alone would be as precise
    correlation: np.ndarray  # of the classes' errors
    trust: float  # λ

    def bounds(self, level: float) -> np.ndarray:
        return wilson(self.shares, self.labels_worth, level)

    def margins(self, level: float, rng: np.random.Generator) -> np.ndarray:
        """Errors whose root mean square is half the interval's width."""
        half = np.ptp(self.bounds(level), axis=0) / 2
        return half * rng.multivariate_normal(0 * half, self.correlation, DRAWS)


class Tally(NamedTuple):
    """What a group's checked rows show. `y` and `f` are centred and weighted: (rows, classes)."""

    y_mean: np.ndarray
    f_gap: np.ndarray  # the mean posterior of all rows, less that of the checked ones
    y: np.ndarray
    f: np.ndarray
    rows: float  # the effective number of checked rows
    variance: float  # of the estimate, over that of one residual
    thin_part: float  # of the group, that the most thinly checked rows stand for

    def of_columns(self, columns: np.ndarray) -> "Tally":
        """For weighted sums of the classes: (classes, sums)."""
        means = self.y_mean @ columns, self.f_gap @ columns
        return Tally(*means, self.y @ columns, self.f @ columns, *self[4:])

    def alone(self) -> Audited:
        """The estimate that takes nothing from other groups."""
        y_mean, f_gap, y, f, rows, variance, thin_part = self
        trust, n_classes = slope([self]), len(y_mean)
        shares = (y_mean + trust * f_gap).clip(0)
        residuals = y - trust * f
        doubt = DOUBT * (np.eye(n_classes) * n_classes - 1) / (n_classes - 1)
        squares = residuals.T @ residuals + doubt
        of_labels = rows * y_mean * (1 - y_mean) + DOUBT
        # A class that the labels hardly show may lie wholly in the thinly checked part.
        left = (np.diag(squares) + (1 / thin_part - 1) * DOUBT**2 / of_labels) / of_labels
        correlation = squares / np.sqrt(np.outer(np.diag(squares), np.diag(squares)))
        return Audited(shares / shares.sum(), 1 / (variance * left), correlation, trust)


def tallied(
    labels: np.ndarray,
    checked: np.ndarray,
    mean: np.ndarray,
    size: int,
    stands_for: np.ndarray | float = 1.0,
    weights: np.ndarray | float = 1.0,
    mean_square_weight: float = 1.0,
) -> Tally:
    """`checked` has the posteriors of the checked rows, and `mean` is that of all `size` rows.

    A checked row `stands_for` one over its chance. Survey `weights` have a mean of 1 over all rows.
    """
    count, n_classes = checked.shape
    in_estimate = np.broadcast_to(stands_for * weights, count)
    in_estimate, in_group = in_estimate / in_estimate.sum(), np.divide(weights, size)
    # The error is a sum over all rows of (part in the estimate - part in the group) × residual.
    # With even weights, its variance is the sum over strata of (N_h/N)² (1/n_h - 1/N_h).
    excess = np.square(in_estimate - in_group)
    unchecked = mean_square_weight / size - np.broadcast_to(in_group**2, count).sum()
    variance = max((excess.sum() + unchecked) * size / max(size - 1, 1), 1e-18)
    # Residuals are judged where they matter: a stratum that is checked in full has no error.
    telling = _to_effective_number(excess)
    truth = np.eye(n_classes)[labels]
    y_mean, f_mean = in_estimate @ truth, in_estimate @ checked
    y, f = (np.sqrt(telling)[:, None] * centred for centred in (truth - y_mean, checked - f_mean))
    stands_for = np.broadcast_to(stands_for, count)
    thin_part = _to_effective_number(stands_for * (stands_for - 1)) @ stands_for / stands_for.sum()
    return Tally(y_mean, mean - f_mean, y, f, telling.sum(), variance, thin_part)


def slope(tallies: Sequence[Tally]) -> float:
    """λ: the regression of the labels on the posteriors within groups, from 0 to 1."""
    products = sum((tally.y * tally.f).sum() for tally in tallies)
    squares = sum(np.square(tally.f).sum() for tally in tallies)
    return float(np.clip(products / (squares + 1e-9), 0, 1))


def _to_effective_number(weights: np.ndarray) -> np.ndarray:
    """Scaled to a sum of Kish's effective size."""
    weights = weights + 1e-30
    return weights * weights.sum() / np.square(weights).sum()


def wilson(shares: np.ndarray, labels: np.ndarray, level: float) -> np.ndarray:
    """Wilson's interval, which unlike the normal one holds near 0 and for few labels."""
    k = ndtri((1 + level) / 2) ** 2 / labels
    half = np.sqrt(k * shares * (1 - shares) + k**2 / 4)
    return np.stack([shares + k / 2 - half, shares + k / 2 + half]).clip(0) / (1 + k)
