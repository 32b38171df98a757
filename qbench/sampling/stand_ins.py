"""A finely stratified sample, in which one row of each stratum stands in for the others.

A stratum is a few rows that look alike. Its stand-in is drawn with a chance in proportion to its
weight. So if every row takes its stand-in's values, any weighted mean over the rows is right on
average, whatever the strata are. Good strata only make it less noisy.

One row cannot show its stratum's variance. So strata come in pairs of *mates*, which are the two
halves of a larger one, and the difference between their stand-ins measures it (collapsed strata).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class StandIns(NamedTuple):
    """The strata of n rows. A row that is read for its own sake is a stratum alone."""

    stratum: np.ndarray  # each row's (n,)
    rows: np.ndarray  # each stratum's stand-in (strata,)
    mates: np.ndarray  # each stratum's mate, or its own number if it has none (strata,)
    weights: np.ndarray  # each stratum's total weight (strata,)
    unread: np.ndarray  # the chance that two draws from a stratum are different rows (strata,)

    @classmethod
    def draw(
        cls, pairs: list[list[np.ndarray]], weights: np.ndarray, waits: np.ndarray
    ) -> "StandIns":
        """Choose each stratum's stand-in.

        Args:
            pairs: each has the rows of two mates, or of one stratum. Any other row stands alone.
            weights: of all rows (n,).
            waits: for each row, a random exponential time at the rate of its weight (n,). The
                first to come stands in. So it still does after its stratum has been split.
        """
        stratum = np.full(len(weights), -1, np.int32)
        chosen: list[int] = []
        mates: list[int] = []
        for pair in pairs:
            numbers = range(len(chosen), len(chosen) + len(pair))
            mates += reversed(numbers)
            for number, members in zip(numbers, pair, strict=True):
                stratum[members] = number
                chosen.append(members[waits[members].argmin()])
        alone = np.flatnonzero(stratum < 0)
        stratum[alone] = len(chosen) + np.arange(len(alone))
        totals = np.bincount(stratum, weights)
        unread = 1 - np.bincount(stratum, np.square(weights / totals.clip(1e-300)[stratum]))
        rows = np.append(chosen, alone).astype(int)
        return cls(stratum, rows, np.append(mates, stratum[alone]).astype(int), totals, unread)

    def variance_of_mean(self, values: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """Return the variance (d,) of the mean over some strata, given values for all of them."""
        parts = self.weights[strata] / self.weights[strata].sum()
        differences = values[strata] - values[self.mates[strata]]
        return np.square(parts) * self.unread[strata] @ np.square(differences) / 2

    def half_sample(self, rng: np.random.Generator) -> np.ndarray:
        """Let one stratum of each pair take its mate's stand-in, and return whose each has.

        An estimate from those differs from the sample's own as that one differs from the estimate
        of all rows. A stratum that is largely read keeps its own more often.
        """
        own = np.arange(len(self.rows))
        coins = rng.random(len(own)) < 0.5
        yields = coins[np.minimum(own, self.mates)] == (own < self.mates)
        return np.where(yields & (rng.random(len(own)) < self.unread), self.mates, own)

    def means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each stratum's weighted mean (strata, d) of the rows' values (n, d)."""
        parts = (weights / self.weights.clip(1e-300)[self.stratum]).astype(values.dtype)
        return sparse.csr_array((parts, (self.stratum, np.arange(len(parts))))) @ values


def split(rows: np.ndarray, count: int, points: np.ndarray, mass: np.ndarray) -> list[np.ndarray]:
    """Part some rows into `count` strata of about equal mass, or into single rows if they are few.

    Each cut goes across the coordinate in which the rows vary most, as in a k-d tree.

    Args:
        rows: their numbers.
        points: where all n rows lie (n, d).
        mass: of all n rows (n,), above 0. Where it is large, the strata have few rows.
    """
    if count == 1 or len(rows) == 1:
        return [rows]
    own = points[rows]
    rows = rows[np.argsort(own[:, own.var(axis=0).argmax()], kind="stable")]
    running = np.cumsum(mass[rows])
    first_count = count // 2
    cut = int(np.abs(running[:-1] - running[-1] * first_count / count).argmin()) + 1
    first = split(rows[:cut], first_count, points, mass)
    return first + split(rows[cut:], count - len(first), points, mass)
