"""Columns of group names or dates, as groups. An ambiguous date is asked about, never guessed."""

import calendar
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from unicodedata import normalize

import numpy as np
import pandas as pd
from dateutil import parser

from qbench.base.notices import InputError, muted, warn
from qbench.files.labels import in_order
from qbench.files.values import MISSING, as_strings

MISSING_GROUP = "(missing)"
PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "quarter": "", "year": "%Y"}

_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[-/]|[.年년] ?)(\d\d?)(?:(?:[-/]|[.月월] ?)(\d\d?))?(?:[.月월]?$|\.? |[T日일])"
    r"|((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)?(?:\.0)?$"
)
_MONTH_AND_YEAR = re.compile(r"(\d\d?(?=[-/])|\d\d)[-/.]((?:19|20)\d\d)$")
_QUARTER = re.compile(r"(?i)((?:19|20)\d\d)[- ]?Q([1-4])$")
_WEEK = re.compile(r"(\d{4}-\d\d-\d\d)/(\d{4}-\d\d-\d\d)$")  # as pandas writes one
_SERIAL_DAYS = re.compile(r"[2-5]\d{4}(?=$|[.,]\d+$)")  # a spreadsheet's, from 1954 to 2064
_UNIX_SECONDS = re.compile(r"1\d{9}(?=(\d{3})*(\.\d+)?$)")  # or their thousandths, 2001 to 2033
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d\d)(?:$|[ ,T])")
_YEAR_AT_EITHER_END = re.compile(r"\d\d\D(0?[1-9]|1[0-2])\D(0[1-9]|[12]\d|3[01])\D?")
_WEEKDAY = re.compile(rf"(?i)^({'|'.join(calendar.day_abbr)})[a-z]*\.?,?\s*")
_MONTH_IN_WORDS = re.compile(rf"(?i)(?=.*\d\d).*?(?<![a-z])({'|'.join(calendar.month_abbr[1:])})")
_SHORT_MONTH = re.compile(r"(?i)([a-z]{3})[a-z]{0,6}(?:-| ?')(\d\d)$")


def looks_like_dates(column: pd.Series) -> bool:
    filled = [_bare(value) for value in as_strings(column) if value.strip()]
    if filled and all(map(_UNIX_SECONDS.match, filled)):
        return True
    return 2 * sum(len(value) < 40 and _is_date(value) for value in filled) > len(filled)


def periods_of(
    values: list[str], period: str, day_first: bool | None, rounds_down: bool = False
) -> list[str]:
    """Name the period of each date, as written: time zones are not converted.

    Args:
        values: the dates.
        period: one of `PERIODS`.
        day_first: how to read 01/02/2024. With None, the dates must show it.
        rounds_down: whether a month or a year stands for its first day, where a day is needed.
    """
    values = list(map(_bare, values))
    if day_first is None:
        day_first = _is_day_first([match for v in values if (match := _YEAR_LAST.match(v))])
    months = [match for value in values if (match := _SHORT_MONTH.match(value))]
    if len({match[2] for match in months}) > len({match[1] for match in months}):
        raise InputError(f"{months[0][0]!r} could end in a day or a year. Write it like 2024-03.")
    needed = {"day": 3, "week": 3, "year": 1}.get(period, 2)

    def name(value: str) -> str:
        if value.casefold() in MISSING:
            return MISSING_GROUP
        if quarter := _QUARTER.match(value):
            if period not in ("quarter", "year"):
                raise InputError(f"{value!r} does not tell its {period}. Group by a longer period.")
            return quarter[1] if period == "year" else f"{quarter[1]}-Q{quarter[2]}"
        if week := _WEEK.match(value):
            if name(week[1]) != name(week[2]):
                raise InputError(
                    f"{value!r} lies in more than one {period}. Group by the column as it is."
                )
            return name(week[1])
        try:
            parts = _parts(value, day_first)
            day = date(*(*parts, 1, 1)[:3])
        except (ValueError, OverflowError):
            raise InputError(
                f"Cannot read {value[:40]!r} as a date. Write it like 2024-03-31."
            ) from None
        if len(parts) < needed and not rounds_down:
            raise InputError(f"{value!r} does not tell its {period}. Group by a longer period.")
        return day.strftime(PERIODS[period] or f"%Y-Q{(day.month + 2) // 3}")

    return [name(value) for value in values]


def _bare(value: str) -> str:
    return _WEEKDAY.sub("", value.strip())


def _is_date(value: str) -> bool:
    if _YEAR_FIRST.match(value):  # but 2024.03 is sooner a number, and 7310-05 a code
        return bool(re.match(r"(1[89]|20)\d\d(?!\.\d+$)", value))
    if _YEAR_LAST.match(value) or _MONTH_AND_YEAR.match(value):
        return True
    try:
        return bool(_MONTH_IN_WORDS.match(value) and _parts(value, True))
    except (ValueError, OverflowError):
        return False


def _is_day_first(dates: list[re.Match[str]]) -> bool:
    if dates and all(_YEAR_AT_EITHER_END.fullmatch(match[0]) for match in dates):
        firsts, lasts = (np.ptp([int(match[place]) for match in dates]) for place in (1, 4))
        # Days vary far more than years. Dashes are the mark of dates that start with the year.
        if firsts <= lasts + 5 or dates[0][2] == "-":
            raise InputError(
                f"In {dates[0].string!r} the year could come first or last. Write it with four "
                "digits; or, if it is last, give --day-first or --month-first."
            )
    if any(int(match[1]) > 12 for match in dates):
        return True
    if any(int(match[3]) > 12 for match in dates):
        return False
    if unclear := [match for match in dates if match[2] != "." and int(match[1]) != int(match[3])]:
        raise InputError(
            f"In {unclear[0].string!r} the day or the month could come first. "
            "Say which with --day-first or --month-first."
        )
    return True


def _parts(value: str, day_first: bool) -> list[int]:
    """The year, and then the month and the day as far as they are given."""
    if match := _YEAR_FIRST.match(value) or re.fullmatch(r"(\d{4})", value):
        return [int(part) for part in match.groups() if part]
    if match := _YEAR_LAST.match(value):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        year += 0 if year > 99 else 2000 if year < 69 else 1900
        return [year, second, first] if day_first else [year, first, second]
    if match := _MONTH_AND_YEAR.match(value):
        return [int(match[2]), int(match[1])]
    if match := _SERIAL_DAYS.match(value):
        return [*(date(1899, 12, 30) + timedelta(int(match[0]))).timetuple()[:3]]
    if match := _UNIX_SECONDS.match(value):
        return [*time.gmtime(int(match[0]))[:3]]
    if match := _SHORT_MONTH.match(value):
        return [*time.strptime(match[1] + match[2], "%b%y")[:2]]
    if _MONTH_IN_WORDS.match(value):
        # What the text leaves out comes from the default, and so differs between the two.
        one, other = (
            parser.parse(value, ignoretz=True, default=datetime(year, 1, day))
            for year, day in ((2000, 1), (2004, 2))
        )
        if one.year == other.year:
            return [one.year, one.month, one.day][: 3 if one.day == other.day else 2]
    raise ValueError(value)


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
