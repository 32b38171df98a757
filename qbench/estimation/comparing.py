"""Whether groups differ: the intervals of their differences, and their ranks.

A group's rows are usually a sample, as one day's reviews are of what customers think. Two samples
at one underlying rate have different shares, so a difference between rates has two errors: that of
the estimates, and sampling noise. And among many differences some look real by chance, so their
intervals are widened to control the false discovery rate. A census needs neither allowance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from qbench.estimation.estimate import Estimate, combine, half_width
from qbench.estimation.measures import Measures


class Comparer(NamedTuple):
    """Compares the groups of an estimate that has draws.

    Attributes:
        measures: those of the estimate.
        level: that of its intervals. One less this is the false discovery rate.
        is_census: whether the rows at hand are compared, in place of the rates behind them.
    """

    measures: Measures
    level: float
    is_census: bool

    def differences(
        self, estimate: Estimate, sizes: np.ndarray, weights: np.ndarray, is_distinct: np.ndarray
    ) -> Estimate:
        """Return differences between groups. One is real if its interval leaves out 0.

        Args:
            sizes: each group's effective number of rows (groups,).
            weights: of the groups in each difference (differences, groups).
            is_distinct: (differences, measures), false for one that only mirrors another.
        """
        found = combine(estimate, weights)
        assert found.draws is not None
        noise = np.square(weights) @ sampling_variance(estimate, sizes, self.measures)
        margins = self._margins(found.shares, half_width(found.draws), noise, is_distinct)
        return Estimate(found.shares, found.shares - margins, found.shares + margins)

    def rank_ranges(self, estimate: Estimate, sizes: np.ndarray, measure: int) -> np.ndarray:
        """Return each group's best and worst rank (2, groups), where 1 has the largest share.

        A group ranks below those that are really larger, and above those that are really smaller.
        """
        assert estimate.draws is not None
        shares = estimate.shares[:, measure]
        differences = np.subtract.outer(shares, shares)

        # The draws of all pairs would not fit in memory, but their mean squares do.
        draws = estimate.draws[..., measure]
        products = draws.T @ draws / len(draws)
        mean_squares = np.add.outer(np.diag(products), np.diag(products)) - 2 * products
        variances = sampling_variance(estimate, sizes, self.measures)[:, measure]
        noise = np.add.outer(variances, variances)
        each_pair_once = np.tri(len(shares), k=-1, dtype=bool)
        margins = self._margins(differences, np.sqrt(mean_squares.clip(0)), noise, each_pair_once)

        is_above = differences > margins + 1e-9
        return np.stack([1 + is_above.sum(axis=0), len(shares) - is_above.sum(axis=1)])

    def _margins(
        self,
        differences: np.ndarray,
        error_margins: np.ndarray,
        noise: np.ndarray,
        is_distinct: np.ndarray,
    ) -> np.ndarray:
        """Return half the width of each difference's interval. All arguments have one shape.

        Args:
            error_margins: those half widths for the estimates' errors alone.
            noise: the variance that sampling adds.
        """
        if self.is_census:
            return error_margins
        error_deviations = error_margins / ndtri((1 + self.level) / 2)
        deviations = np.sqrt(np.square(error_deviations) + noise)
        z_scores = (differences / deviations)[is_distinct]
        return deviations * critical_value_for_table(z_scores, 1 - self.level)


def sampling_variance(estimate: Estimate, sizes: np.ndarray, measures: Measures) -> np.ndarray:
    """Return the variance of each group's own share about its rate: (groups, measures).

    For a class it is p(1 - p) / n. Each group gets two more rows, one at 0 and one at 1 (Agresti
    and Caffo 2000), or a small group with a share of 0 would seem to have no noise.
    """
    class_shares = estimate.shares[:, : measures.n_classes]
    rows = sizes[:, None]
    mean = (rows * (class_shares @ measures.weights) + 1) / (rows + 2)
    mean_square = (rows * (class_shares @ np.square(measures.weights)) + 1) / (rows + 2)
    return (mean_square - np.square(mean)) / (rows + 2)


def critical_value_for_table(z_scores: np.ndarray, false_discovery_rate: float) -> float:
    """Return the |z| beyond which a test is a discovery (Benjamini and Hochberg 1995).

    Of m tests, the R smallest p-values are discoveries, where R is the largest number whose p-value
    is at most qR/m for the rate q. Intervals at the level 1 - qR/m leave out 0 for just those, and
    on average at most a share q of these intervals miss (Benjamini and Yekutieli 2005).
    """
    p_values = np.sort(2 * ndtr(-np.abs(z_scores)))
    thresholds = false_discovery_rate * np.arange(1, len(p_values) + 1) / len(p_values)
    threshold = thresholds[p_values <= thresholds].max(initial=thresholds[0])
    return float(-ndtri(threshold / 2))
