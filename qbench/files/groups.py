"""A column of group names or of dates, as groups."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, muted, warn
from qbench.files.dates import MISSING_GROUP, PERIODS, looks_like_dates, periods_of
from qbench.files.labels import in_order
from qbench.files.values import as_strings

_GROUPS_WORTH_NAMING, _ROWS_A_GROUP = 5, 10
_ROWS_TO_JUDGE_BY = 5000


@dataclass(frozen=True)
class Grouping:
    column: str
    period: str | None = None
    day_first: bool | None = None

    @classmethod
    def parse(cls, by: str, day_first: bool | None) -> "Grouping":
        column, _, period = by.rpartition(":")
        is_period = column and period.lower() in PERIODS
        return cls(column, period.lower(), day_first) if is_period else cls(by)

    def __str__(self) -> str:
        return ":".join(filter(None, [self.column, self.period]))

    def numbered(
        self, written: list[str], order: Sequence[object] = ()
    ) -> tuple[list[str], np.ndarray]:
        """The groups, sorted or in the `order` given, and the group of each value."""
        if self.period:
            written = periods_of(written, self.period, self.day_first)
        # Unlike labels, 7 and 7.0 stay apart: they may be codes or versions.
        keys = [normalize("NFC", value).strip().casefold() or MISSING_GROUP for value in written]
        typed = dict.fromkeys(zip(keys, map(str.strip, written), strict=True))
        spelling = {key: value or key for key, value in reversed(typed)}
        merged = [f"{v!r} = {spelling[key]!r}" for key, v in typed if v not in ("", spelling[key])]
        if pairs := "; ".join(merged[:8]):
            warn(f"Groups that differ only in case were merged: {pairs}.")
        ordered = in_order([key for key in spelling if key != MISSING_GROUP])
        place = {str(name).strip(): number for number, name in enumerate(order)}
        ordered.sort(key=lambda key: place.get(spelling[key], len(place)))
        ordered += [MISSING_GROUP] * (MISSING_GROUP in spelling)
        return [spelling[key] for key in ordered], pd.Index(ordered).get_indexer(keys)

    def of_rows(self, column: pd.Series) -> np.ndarray:
        """Each row's group, by name."""
        codes, written = pd.factorize(as_strings(column))
        names, numbers = self.numbered(list(written))
        return np.array(names, dtype=object)[numbers[codes]]


def possible_grouping(table: pd.DataFrame) -> str | None:
    """A value for --group-column that gives several groups of some size, dates first."""
    table = table.iloc[:: 1 + len(table) // _ROWS_TO_JUDGE_BY]
    dated = [name for name in table if looks_like_dates(table[name].head(200))]
    trials = [f"{name}:{period}" for name in dated for period in ("month", "week", "day")]
    for by in trials + [name for name in table if name not in dated]:
        grouping = Grouping.parse(by, day_first=True)
        with suppress(InputError), muted():
            count = len(set(grouping.of_rows(table[grouping.column])))
            if _GROUPS_WORTH_NAMING <= count <= len(table) / _ROWS_A_GROUP:
                return by
    return None
