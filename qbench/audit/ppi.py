"""One group's shares from a few checked rows and a model's posteriors of all its rows.

This is prediction-powered inference, PPI++ (Angelopoulos, Duchi and Zrnic 2023). For a group of N
rows, of which a random n were checked,

    θ = mean_n(y) + λ (mean_N(f) - mean_n(f)),

where y marks a row's checked class and f is its posterior. With λ = 0 it is the checked rows' own
shares. With λ = 1 it is the model's mean posterior, less its error on the checked rows. Any fixed λ
gives an unbiased estimate, however wrong the model is, so drift costs only precision. A poor λ
would raise the variance, and `tuned_lambda` therefore takes the one that suits the checked rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from qbench.audit.focus import FocusedCount, focused_count

# Added to the sums of squares of both the residuals and the labels, as if one more row had been
# missed. Without it, a few rows that the model got right would make it look perfect.
PRIOR_SQUARES = 1.0
# The number of joint errors that are drawn, for totals and changes.
DRAWS = 500


class Confirmed(NamedTuple):
    """What the checked rows settle for certain, of one group or of several stacked on axis 0."""

    shares: np.ndarray  # (measures,): the part of the group that was checked and has each class
    unchecked: np.ndarray  # (1,): the part of the group that was not checked
    row: np.ndarray  # (1,): the part of the group that one row is, on average

    def nearest_shares(self, shares: np.ndarray) -> np.ndarray:
        """Return class shares that sum to 1, and give no class less than its confirmed rows."""
        rest = (shares - self.shares).clip(1e-12)
        return self.shares + self.unchecked * rest / rest.sum(axis=-1, keepdims=True)

    def possible_bounds(self, bounds: np.ndarray) -> np.ndarray:
        """Fit bounds (2, ...) to a group of whole rows, some of which are known.

        A true share moves in steps of one row, so each bound moves out by half a row (a continuity
        correction). But no class has fewer rows than were confirmed, or more than those and all
        the unchecked ones.
        """
        widened = np.stack([bounds[0] - self.row / 2, bounds[1] + self.row / 2])
        return widened.clip(self.shares, self.shares + self.unchecked)


class PpiEstimate(NamedTuple):
    """One group's estimate, which takes nothing from other groups."""

    shares: np.ndarray  # θ: (classes,)
    effective_labels: np.ndarray  # (classes,): how many labels alone would be as precise
    correlation: np.ndarray  # of the classes' errors: (classes, classes)
    lam: float  # λ
    confirmed: Confirmed
    focused: FocusedCount | None

    def bounds(self, level: float) -> np.ndarray:
        """Return the lower and upper bounds: (2, classes)."""
        bounds = wilson_interval(self.shares, self.effective_labels, level)
        if self.focused:
            bounds[:, self.focused.number] = self.focused.bounds(level)
            if len(self.shares) == 2:
                bounds[:, 1 - self.focused.number] = 1 - bounds[::-1, self.focused.number]
        return self.confirmed.possible_bounds(bounds)

    def draws(self, level: float, rng: np.random.Generator) -> np.ndarray:
        """Return errors (draws, classes) whose root mean square is half the interval's width."""
        half_widths = np.ptp(self.bounds(level), axis=0) / 2
        means = np.zeros_like(half_widths)
        return half_widths * rng.multivariate_normal(means, self.correlation, DRAWS)


class CheckedSample(NamedTuple):
    """The statistics of one group's checked rows, from `checked_sample`.

    `y` and `f` are centred and weighted, so that their sums of squares are those of a simple random
    sample of `effective_rows` rows.
    """

    y_mean: np.ndarray  # mean_n(y): (classes,)
    f_gap: np.ndarray  # mean_N(f) - mean_n(f): (classes,)
    y: np.ndarray  # (n, classes)
    f: np.ndarray  # (n, classes)
    effective_rows: float  # Kish's effective number of checked rows
    variance_factor: float  # Var(θ) over one residual's variance; 1/n - 1/N in the simplest design
    thin_share: float  # the share of the group that its most thinly checked rows stand for
    confirmed: Confirmed
    focused: FocusedCount | None  # of the class that the rows were picked for, if there is one
    trained_the_model: bool = False  # if so, f is from fits that did not see these rows

    def of_measures(self, weights: np.ndarray) -> "CheckedSample":
        """Return the same for weighted sums of the classes, given as (classes, measures)."""
        return self._replace(
            y_mean=self.y_mean @ weights,
            f_gap=self.f_gap @ weights,
            y=self.y @ weights,
            f=self.f @ weights,
            confirmed=self.confirmed._replace(shares=self.confirmed.shares @ weights),
            focused=None,
        )

    def of_measure(self, weights: np.ndarray) -> "CheckedSample":
        """Return one weighted sum of the classes (classes,) and its complement, as two classes."""
        return self.of_measures(np.column_stack([weights, 1 - weights]))

    def ppi(self) -> PpiEstimate:
        """Return the prediction-powered estimate, at the λ that suits these rows best."""
        n_classes = len(self.y_mean)
        lam = tuned_lambda([self])
        shares = self.confirmed.nearest_shares(self.y_mean + lam * self.f_gap)
        if self.focused:  # that class has its count, and the others share what is left
            others = shares - self.confirmed.shares + 1e-12
            others[self.focused.number] = 0
            others *= (self.confirmed.unchecked - self.focused.inferred) / others.sum()
            shares = self.confirmed.shares + others
            shares[self.focused.number] = self.focused.share
            shares = shares.clip(0, 1)

        residuals = self.y - lam * self.f
        # A missed row takes from one class what it gives to the others.
        prior = PRIOR_SQUARES * (np.eye(n_classes) * n_classes - 1) / (n_classes - 1)
        products = residuals.T @ residuals + prior
        residual_squares = np.diag(products)
        correlation = products / np.sqrt(np.outer(residual_squares, residual_squares))

        label_squares = self.effective_rows * self.y_mean * (1 - self.y_mean) + PRIOR_SQUARES
        # A class that the labels hardly show may lie wholly in the thinly checked part.
        unseen_squares = (1 / self.thin_share - 1) * PRIOR_SQUARES**2 / label_squares
        unexplained = (residual_squares + unseen_squares) / label_squares
        effective_labels = 1 / (self.variance_factor * unexplained)
        return PpiEstimate(shares, effective_labels, correlation, lam, self.confirmed, self.focused)


def checked_sample(
    labels: np.ndarray,
    posteriors: np.ndarray,
    mean_posterior: np.ndarray,
    group_size: int,
    design_weights: np.ndarray | float = 1.0,
    survey_weights: np.ndarray | float = 1.0,
    mean_square_weight: float = 1.0,
    focus: int | None = None,
) -> CheckedSample:
    """Summarise the checked rows of one group.

    Args:
        labels: the checked rows' class numbers (n,).
        posteriors: f of the checked rows (n, classes).
        mean_posterior: the mean of f over all the group's rows (classes,).
        group_size: N.
        design_weights: one over each checked row's chance of being checked (n,). They differ where
            the group was picked from in several strata.
        survey_weights: the checked rows' (n,), scaled to a mean of 1 over the whole group.
        mean_square_weight: the mean square of those weights over the whole group.
        focus: the class that the rows were picked for (`focus.py`).
    """
    n_checked, n_classes = posteriors.shape
    design_weights = np.broadcast_to(design_weights, n_checked)
    part_of_estimate = design_weights * survey_weights
    part_of_estimate = part_of_estimate / part_of_estimate.sum()
    part_of_group = np.broadcast_to(np.divide(survey_weights, group_size), n_checked)

    # The error is a sum over all rows of (part of the estimate - part of the group) × residual.
    # With even weights, its variance is the sum over strata of (N_h/N)² (1/n_h - 1/N_h).
    of_checked = np.square(part_of_estimate - part_of_group)
    of_unchecked = mean_square_weight / group_size - np.square(part_of_group).sum()
    variance_factor = (of_checked.sum() + of_unchecked) * group_size / max(group_size - 1, 1)

    # Residuals are judged where they matter: a stratum that is checked in full has no error.
    residual_weights = _scaled_to_effective_size(of_checked)
    roots = np.sqrt(residual_weights)[:, None]
    marks = np.eye(n_classes)[labels]
    y_mean = part_of_estimate @ marks
    f_mean = part_of_estimate @ posteriors

    thinness = _scaled_to_effective_size(design_weights * (design_weights - 1))
    focused = None
    if focus is not None:
        of_class = posteriors[:, focus]
        focused = focused_count(focus, labels == focus, of_class, design_weights, part_of_group)
    return CheckedSample(
        y_mean=y_mean,
        f_gap=mean_posterior - f_mean,
        y=roots * (marks - y_mean),
        f=roots * (posteriors - f_mean),
        effective_rows=residual_weights.sum(),
        variance_factor=max(variance_factor, 1e-18),
        thin_share=thinness @ design_weights / design_weights.sum(),
        confirmed=Confirmed(
            shares=part_of_group @ marks,
            unchecked=(1 - part_of_group.sum(keepdims=True)).clip(0),
            row=np.array([1 / group_size]),
        ),
        focused=focused,
    )


def tuned_lambda(samples: Sequence[CheckedSample]) -> float:
    """Return the λ of least variance, from 0 to 1: the slope of y on f within the groups."""
    products = sum((sample.y * sample.f).sum() for sample in samples)
    squares = sum(np.square(sample.f).sum() for sample in samples)
    return float(np.clip(products / (squares + 1e-9), 0, 1))


def wilson_interval(
    shares: np.ndarray, n_labels: np.ndarray, level: float | np.ndarray
) -> np.ndarray:
    """Return Wilson's bounds (2, ...). Unlike the normal ones they hold near 0, and for few labels.

    Args:
        shares: the observed shares, of any shape.
        n_labels: the number of labels behind each, which need not be whole.
        level: the coverage aimed at, for all or for each.
    """
    k = ndtri((1 + level) / 2) ** 2 / n_labels
    centre = shares + k / 2
    half_width = np.sqrt(k * shares * (1 - shares) + k**2 / 4)
    return np.stack([centre - half_width, centre + half_width]).clip(0) / (1 + k)


def _scaled_to_effective_size(weights: np.ndarray) -> np.ndarray:
    """Scale weights so that they sum to Kish's effective size, (Σw)² / Σw²."""
    weights = weights + 1e-30
    return weights * weights.sum() / np.square(weights).sum()
