"""An estimate as a value, and the functions that make one estimate from others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """Shares with their intervals. The first three fields are (groups, measures).

    The bounds are NaN where there is no interval. `draws` holds errors that the groups could have
    together, as (draws, groups, measures). They are scaled so that the root mean square of any
    weighted sum over the groups is half the width of that sum's interval. So an error that the
    groups share adds up in a total, and cancels in a change. Drawing them can take a second
    bootstrap, so `draws` is None unless they were asked for.
    """

    shares: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    draws: np.ndarray | None = None

    @property
    def has_intervals(self) -> bool:
        return not np.isnan(self.lower).any()

    def take(self, groups: np.ndarray) -> "Estimate":
        """Return the estimate of the groups with these numbers, in their order."""
        draws = None if self.draws is None else self.draws[:, groups]
        return Estimate(self.shares[groups], self.lower[groups], self.upper[groups], draws)

    def of_measure(self, measure: int) -> "Estimate":
        """Return the estimate of one measure, whose arrays keep an axis of length 1 for it."""
        kept = np.s_[..., [measure]]
        draws = None if self.draws is None else self.draws[kept]
        return Estimate(self.shares[kept], self.lower[kept], self.upper[kept], draws)


def half_width(draws: np.ndarray) -> np.ndarray:
    """Return the root mean square over the first axis, which is half an interval's width."""
    return np.sqrt(np.square(draws).mean(axis=0))


def combine(estimate: Estimate, weights: np.ndarray) -> Estimate:
    """Return weighted sums of the groups: totals or, with negative weights, changes.

    A bound goes no further than where all the groups stand at their own bounds together. So a
    total's lower bound, like each group's, is never below the rows that a person confirmed.

    Args:
        estimate: with draws.
        weights: (sums, groups).
    """
    assert estimate.draws is not None
    shares = weights @ estimate.shares
    draws = weights @ estimate.draws
    half = half_width(draws)
    added = weights.clip(min=0)
    subtracted = weights.clip(max=0)
    lower = np.maximum(shares - half, added @ estimate.lower + subtracted @ estimate.upper)
    upper = np.minimum(shares + half, added @ estimate.upper + subtracted @ estimate.lower)
    return Estimate(shares, lower, upper, draws)


def within_unit_interval(estimate: Estimate) -> Estimate:
    """Cut the bounds off at 0 and 1."""
    return estimate._replace(lower=estimate.lower.clip(0, 1), upper=estimate.upper.clip(0, 1))


def widen(
    estimate: Estimate, down: np.ndarray, up: np.ndarray, rng: np.random.Generator
) -> Estimate:
    """Move the bounds out by `down` and `up`, each (groups, measures), and add to the draws."""
    draws = estimate.draws
    reach = np.maximum(down, up)
    if draws is not None and reach.any():
        # The groups may all err alike or each in its own way, so both errors are drawn in full.
        # Then neither a total over the groups nor a change between two looks surer than it is.
        shared = rng.normal(size=(len(draws), 1, 1))
        own = rng.normal(size=draws.shape)
        draws = draws + reach * (shared + own)
    widened = Estimate(estimate.shares, estimate.lower - down, estimate.upper + up, draws)
    return within_unit_interval(widened)


def concatenate(estimates: Sequence[Estimate], axis: int) -> Estimate:
    """Join estimates of different groups (axis 0) or of different measures (axis 1)."""
    draws = [each.draws for each in estimates if each.draws is not None]
    n_draws = min(map(len, draws), default=0)
    return Estimate(
        np.concatenate([each.shares for each in estimates], axis),
        np.concatenate([each.lower for each in estimates], axis),
        np.concatenate([each.upper for each in estimates], axis),
        np.concatenate([each[:n_draws] for each in draws], axis + 1) if draws else None,
    )


def add_up(parts: Estimate, group: np.ndarray, weights: np.ndarray) -> Estimate:
    """Return each group's estimate from those of its parts, whose errors are independent.

    The parts' distances to a bound add in squares (the method of variance estimates recovery,
    MOVER). Unlike `combine`, that keeps a lopsided interval lopsided.

    Args:
        parts: an estimate with a row for each part.
        group: each part's group number (parts,), in rising order.
        weights: each part's share of its group (parts,).
    """
    first_parts = np.unique(group, return_index=True)[1]

    def summed(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, first_parts, axis=-2)

    weights = weights[:, None]
    shares = summed(weights * parts.shares)
    down = np.sqrt(summed(np.square(weights * (parts.shares - parts.lower))))
    up = np.sqrt(summed(np.square(weights * (parts.upper - parts.shares))))
    draws = None if parts.draws is None else summed(weights * parts.draws)
    return within_unit_interval(Estimate(shares, shares - down, shares + up, draws))
