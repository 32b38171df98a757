"""Totals, changes and ranks of groups. Their errors are drawn together, so shared ones cancel."""

import calendar
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, note
from qbench.estimation.estimate import Estimates
from qbench.estimation.evidence import half_width
from qbench.estimation.measures import MEAN
from qbench.files.dates import MISSING_GROUP
from qbench.model.new_data import NewData

MAX_COMPARED_GROUPS = 1000
NOTHING_TO_COMPARE = "--changes needs two groups or periods to compare. Make them with --by."
_MONTH = rf"(?i)0?[1-9]|1[0-2]|({'|'.join(calendar.month_abbr[1:])})[a-z]*"


def changes_table(estimates: Estimates) -> pd.DataFrame:
    """Each period against the one before it; with no period, each group against the rest."""
    names = estimates.encoded.names
    if len(names) > MAX_COMPARED_GROUPS:
        raise InputError(f"--changes compares up to {MAX_COMPARED_GROUPS:,} groups. Use fewer.")
    if not (compared := list(comparisons(estimates.encoded))):
        raise InputError(NOTHING_TO_COMPARE)
    groups, against, others = zip(*compared, strict=True)
    contrasts = np.eye(len(names))[list(groups)] - others
    classes, columns, values = estimates.measures
    units = np.ones(columns.shape[1])
    if values is not None:
        classes, units[-1] = [*classes, MEAN], np.ptp(values)
    if np.isnan(estimates.margins).any():
        raise InputError("--changes needs a model with intervals, or checked rows in each group.")
    change = (contrasts @ estimates.shares * units).ravel()
    half = half_width(contrasts @ estimates.margins * units).ravel()
    changed = np.abs(change) > half + 1e-9
    # With two classes, one's rise is the other's fall.
    told = changed[:: len(classes)] if estimates.fitted.is_binary else changed
    note(f"{told.sum():,} of {len(told):,} changes are beyond their noise.")
    _offer_time_order(estimates.encoded.parts)
    return pd.DataFrame(
        {
            "group": np.repeat(np.array(names)[list(groups)], len(classes)),
            "against": np.repeat(against, len(classes)),
            "class": np.tile(classes, len(groups)),
            "change": change,
            "lower": change - half,
            "upper": change + half,
            "changed": changed,
        }
    )


def _offer_time_order(parts: pd.DataFrame) -> None:
    """Years and months in columns of their own are not set against the month before."""
    years = [by for by in parts if parts[by].str.fullmatch(r"(19|20)\d\d").all()]
    months = [by for by in parts if parts[by].str.fullmatch(_MONTH).all()]
    if years and months:
        note(
            f"To set each month against the one before it, join {years[0].removesuffix(':year')!r} "
            f"and {months[0]!r} in one column, like 2024-01, and give --by COLUMN:month."
        )
    elif years and not any(":" in by for by in parts):
        note(f"To set each year against the one before it, give --by {years[0]}:year.")


def comparisons(encoded: NewData) -> Iterator[tuple[int, str, np.ndarray]]:
    """A group, what it is set against, and each group's weight in that."""
    names, totals, period = encoded.names, encoded.totals, encoded.period
    latest: dict[tuple[str, ...], int] = {}
    for group, parts in enumerate(map(list, encoded.parts.to_numpy())):
        if period is None:
            rest = np.where(np.arange(len(names)) == group, 0, totals)
            if rest.any():
                yield group, "the rest", rest / rest.sum()
        elif parts.pop(period) != MISSING_GROUP:
            if (before := latest.get(tuple(parts))) is not None:
                yield group, names[before], 1.0 * (np.arange(len(names)) == before)
            latest[tuple(parts)] = group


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
