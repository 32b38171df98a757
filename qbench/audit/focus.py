"""Picks that serve one class, usually a rare one: `pick --focus`.

Even picks seldom meet a class of one row in 200. So each row gets a *rate* that rises with its
posterior of that class, and waits an exponential time at that rate. The first n rows to come are
picked (successive sampling, Rosén 1972). A row's chance is then 1 - exp(-t × rate), where t is the
time of the last pick.

The class's count is the rows that were confirmed, and 1/chance - 1 more for each (Horvitz and
Thompson 1952). That is right on average whatever the posteriors are. Its interval is a gamma
interval (Fay and Feuer 1997), whose upper bound trusts the posteriors to find most of the class.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaincinv, logit

# This part of the picks is spread evenly, so that every row has a chance. Set by hand.
_EVEN_PART = 0.2
# The upper bound takes this part of the unpicked members to lie anywhere, whatever their scores. It
# was set with `benchmarks.rare_classes` in view: more is safer, and widens every interval.
_UNFORESEEN_PART = 0.05
# The upper bound adds half a member that the picks missed, as Jeffreys's interval does.
_MISSED_MEMBERS = 0.5


class FocusedCount(NamedTuple):
    """The share of the class that a group's picks were drawn for. All are parts of the group."""

    number: int  # of the class
    confirmed: float  # the checked members
    inferred: float  # the unchecked members that those stand for
    variance: float  # of `inferred`
    missed: float  # what one more member among the picks would be expected to stand for

    @property
    def share(self) -> float:
        return self.confirmed + self.inferred

    def bounds(self, level: float) -> np.ndarray:
        """Return the lower and the upper bound."""
        tail = (1 - level) / 2
        lower = _gamma_quantile(self.inferred, self.variance, tail)
        mean = self.inferred + _MISSED_MEMBERS * self.missed
        variance = self.variance + _MISSED_MEMBERS * self.missed**2
        return self.confirmed + np.array([lower, _gamma_quantile(mean, variance, 1 - tail)])


def focused_count(
    number: int,
    is_member: np.ndarray,
    posteriors: np.ndarray,
    design_weights: np.ndarray,
    part_of_group: np.ndarray,
) -> FocusedCount:
    """Count one class in a group. Each array is (checked rows,).

    Args:
        number: of the class.
        is_member: whether the row's label is that class.
        posteriors: of that class.
        design_weights: one over the row's chance.
        part_of_group: the row's survey weight, over that of all the group's rows.
    """
    others = (design_weights - 1).clip(1e-12) * part_of_group
    unchecked = max(1 - part_of_group.sum(), 0)
    members = is_member @ design_weights + _MISSED_MEMBERS
    chances = at_share(posteriors, members / design_weights.sum(), design_weights)
    if_foreseen = np.average(others, weights=chances * others)
    # A group that was not picked from by itself may have a part that no pick stands for.
    anywhere = np.append(others, max(unchecked - others.sum(), 0))
    if_unforeseen = np.average(anywhere, weights=anywhere)
    return FocusedCount(
        number=number,
        confirmed=is_member @ part_of_group,
        inferred=min(is_member @ others, unchecked),
        variance=is_member @ (others * design_weights * part_of_group),
        missed=(1 - _UNFORESEEN_PART) * if_foreseen + _UNFORESEEN_PART * if_unforeseen,
    )


def at_share(posteriors: np.ndarray, share: float, weights: np.ndarray | None = None) -> np.ndarray:
    """Scale the odds of one class's posteriors (rows,) so that their mean is this share."""
    log_odds = logit(posteriors.astype(float).clip(1e-9, 1 - 1e-9))
    share = float(np.clip(share, 1e-9, 1 - 1e-9))

    def excess(shift: float) -> float:
        return np.average(expit(log_odds + shift), weights=weights) - share

    from scipy.optimize import brentq  # slow to import

    return expit(log_odds + brentq(excess, -50, 50))


def rates_of(posteriors: np.ndarray) -> np.ndarray:
    """Return the rates of one stratum's rows, with a mean of 1.

    The count's variance is Σ posterior / chance, less a constant. It is least where the chances
    follow the posteriors' roots.

    Args:
        posteriors: of the class, at its estimated share (rows,).
    """
    roots = np.sqrt(posteriors)
    return (1 - _EVEN_PART) * roots / roots.mean() + _EVEN_PART


def first_to_come(uniform: np.ndarray, rates: np.ndarray, count: int) -> np.ndarray:
    """Return the places of the picked rows, given each row's rate and a uniform random number."""
    return np.argsort(-np.log1p(-uniform) / rates)[:count]


def design_weights(rates: np.ndarray, is_labelled: np.ndarray, n_rows: float) -> np.ndarray:
    """Return the number of rows that each labelled pick of a stratum stands for.

    The time t is the one at which the picks stand for all rows. A blank pick's weight goes to the
    labelled ones of about its rate, since a labeller may well skip the doubtful rows most.

    Args:
        rates: of all the picks (picks,).
        is_labelled: (picks,), with at least one true.
        n_rows: the number of rows that they were drawn from.
    """

    def weights_at(log_time: float) -> np.ndarray:
        return -1 / np.expm1(-np.exp(log_time) * rates)

    weights = np.ones(len(rates))
    if n_rows > len(rates):
        from scipy.optimize import brentq  # slow to import

        weights = weights_at(brentq(lambda each: weights_at(each).sum() - n_rows, -50, 50))
    # The weights of one band are within a factor of two.
    bands = np.log2(weights).astype(int)
    labelled_bands = np.unique(bands[is_labelled])
    nearest = np.abs(bands[:, None] - labelled_bands).argmin(axis=1)
    response_rates = np.bincount(nearest, weights * is_labelled) / np.bincount(nearest, weights)
    return (weights / response_rates[nearest])[is_labelled]


def _gamma_quantile(mean: float, variance: float, probability: float) -> float:
    if mean <= 0:
        return 0.0
    return gammaincinv(mean**2 / variance, probability) * variance / mean
