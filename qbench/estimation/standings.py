"""Groups taken together, and ranked, from the same joint errors as their changes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.estimation.estimates import Estimates
from qbench.estimation.evidence import half_width


class Standings(NamedTuple):
    names: list[str]
    shares: np.ndarray  # (groups, measures)
    bounds: np.ndarray  # (2, groups, measures)
    margins: np.ndarray  # (draws, groups, measures)

    @classmethod
    def of(cls, estimates: Estimates, joined_as: list[str]) -> "Standings":
        """Groups that are `joined_as` one name are taken together, each by its weight."""
        codes, names = pd.factorize(pd.Series(joined_as))
        if len(names) == len(codes):
            return cls(list(names), estimates.shares, estimates.bounds, estimates.margins)
        weights = np.eye(len(names))[codes].T * estimates.encoded.totals
        weights /= weights.sum(axis=1, keepdims=True)
        shares, margins = weights @ estimates.shares, weights @ estimates.margins
        half = half_width(margins)
        return cls(list(names), shares, np.clip([shares - half, shares + half], 0, 1), margins)

    def ranks(self, measure: int) -> np.ndarray:
        """Each group's best and worst rank, where 1 has the largest share: (2, groups).

        It stands below the groups that are larger beyond their noise, and above the smaller.
        """
        shares, drawn = self.shares[:, measure], self.margins[..., measure]
        products = drawn.T @ drawn / len(drawn)
        squares = np.add.outer(np.diag(products), np.diag(products)) - 2 * products
        is_above = np.subtract.outer(shares, shares) > np.sqrt(squares.clip(0)) + 1e-9
        return np.stack([1 + is_above.sum(axis=0), len(shares) - is_above.sum(axis=1)])
