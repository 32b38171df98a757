"""Groups in time. A *series* is the groups that differ only in their period, as a shop's months."""

import re
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.files.dates import MISSING_GROUP

_IN_A_YEAR = {"month": 12, "quarter": 4}


class Calendar(NamedTuple):
    """Where each group lies in time.

    Attributes:
        unit: "day", "week", "month", "quarter" or "year".
        periods: each group's period, by name (groups,).
        times: the same as a count of periods, so that one with no rows leaves a gap. It is NaN for
            the rows that have no date.
        series: each series' groups in the order of time, by the series' name.
    """

    unit: str
    periods: np.ndarray
    times: np.ndarray
    series: dict[str, np.ndarray]

    @classmethod
    def of(cls, group_keys: pd.DataFrame, period: int | None) -> "Calendar | None":
        """Return None unless the groups lie in several periods. The arguments are `NewData`'s."""
        if period is None:
            return None
        unit = str(group_keys.columns[period]).rpartition(":")[2]
        periods = group_keys.iloc[:, period].to_numpy(object)
        if len(set(periods) - {MISSING_GROUP}) < 2:
            return None
        times = np.array([_time_of(name, unit) for name in periods])
        names = series_names(group_keys, period)
        series: dict[str, list[int]] = {}
        for group in _dated_in_order(times):
            series.setdefault(names[group], []).append(group)
        return cls(unit, periods, times, {name: np.array(own) for name, own in series.items()})

    @property
    def in_order(self) -> np.ndarray:
        """The groups that have a date, in the order of time."""
        return _dated_in_order(self.times)

    @property
    def places(self) -> np.ndarray:
        """Each group's place on an axis from 0 (groups,).

        No gap takes more room than all periods with rows, or one mistyped year would fill the axis.
        """
        distinct = np.unique(self.times[self.in_order])
        gaps = np.diff(distinct).clip(max=len(distinct))
        return np.interp(self.times, distinct, np.r_[0, np.cumsum(gaps)])


def series_names(group_keys: pd.DataFrame, period: int | None) -> list[str]:
    """Return each group's name without its period."""
    others = group_keys if period is None else group_keys.drop(columns=group_keys.columns[period])
    return [" / ".join(names) for names in others.to_numpy()]


def _dated_in_order(times: np.ndarray) -> np.ndarray:
    return np.argsort(times, kind="stable")[: np.isfinite(times).sum()]


def _time_of(name: str, unit: str) -> float:
    """Number a period that `files/dates.py` has named, such as 2024-W07 or 2024-Q1."""
    if name == MISSING_GROUP:
        return np.nan
    year, *parts = map(int, re.findall(r"\d+", name))
    if unit == "day":
        return float(date(year, *parts).toordinal())
    if unit == "week":
        return float(date.fromisocalendar(year, parts[0], 1).toordinal() // 7)
    return float(year if unit == "year" else year * _IN_A_YEAR[unit] + parts[0])
