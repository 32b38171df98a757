"""A table's values to numbers, texts and periods. An ambiguous spelling is never guessed."""

import re
from datetime import date

import numpy as np
import pandas as pd

from qbench.notices import InputError

MISSING_GROUP = "(missing)"
PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "quarter": "", "year": "%Y"}

_NUMBER = r"[+\-−]?(\d[\d.,'\s]*|[.,]\d+)([eE][+-]?\d+)?%?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d*)?%?"
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})(?:[-/.](\d{1,2}))?(?:$|[ T])|(\d{4})(\d\d)(\d\d)$")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d\d)(?:$|[ ,T])")
_MONTH_IN_WORDS = re.compile(r"(?=.*[A-Za-z]{3})(?=.*\d{4})")


def as_strings(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), "").map(str).astype(object)


def share_of_numbers(column: pd.Series) -> float:
    """Among the filled values."""
    if pd.api.types.is_numeric_dtype(column):
        return 1.0
    values = as_strings(column).str.strip()
    values = values[~values.str.casefold().isin(["", "na", "nan", "n/a", "null", "none", "?", "-"])]
    is_number = values.str.fullmatch(_NUMBER) & ~values.str.fullmatch(r"\d{1,2}\.\d{1,2}\.\d{2,4}")
    return float(is_number.mean()) if len(values) else 0.0


def looks_like_dates(column: pd.Series) -> bool:
    values = [value for value in as_strings(column).str.strip() if value]
    dated = [len(c) < 40 and bool(_YEAR_FIRST.match(c) or _YEAR_LAST.match(c)) for c in values]
    return 2 * sum(dated) > len(values)


def as_numbers(table: pd.DataFrame, source: str) -> np.ndarray:
    """(rows, columns) of finite numbers, with decimal points or decimal commas."""
    try:
        numbers = table.to_numpy(dtype=np.float64)
    except (TypeError, ValueError):
        values = as_strings(pd.Series(table.to_numpy(dtype=object).ravel()))
        numbers = _spelled(values, source).reshape(table.shape)
    if not np.isfinite(numbers).all():
        row, column = np.argwhere(~np.isfinite(numbers))[0]
        raise InputError(
            f"{source}, data row {table.index[row]}, column {table.columns[column]!r}: "
            f"{str(table.iat[row, column])[:40]!r} is not a finite number. Fill or drop that row."
        )
    return numbers


def _spelled(values: pd.Series, source: str) -> np.ndarray:
    values = values.str.replace(r"[\s']", "", regex=True).str.replace("−", "-")
    numeric = values[values.str.fullmatch(_NUMBER)]
    # A mark that cannot be grouping thousands must be the decimal mark.
    decimal = {
        mark: numeric[
            numeric.str.contains(mark, regex=False)
            & ~numeric.str.fullmatch(_GROUPED.format(f"[{mark}]", f"[{other}]"))
        ]
        for mark, other in (",.", ".,")
    }
    with_comma = numeric[numeric.str.contains(",")]
    if len(with_comma) and bool(len(decimal[","])) == bool(len(decimal["."])):
        raise InputError(
            f"{source}: the comma in {with_comma.iloc[0]!r} could mark decimals or thousands. "
            "Save the numbers with one decimal mark and no thousands separator."
        )
    if len(decimal[","]):
        values = values.str.replace(".", "", regex=False).str.replace(",", ".")
    plain = pd.to_numeric(values.str.replace(",", "").str.removesuffix("%"), errors="coerce")
    return plain.to_numpy(dtype=np.float64) / np.where(values.str.endswith("%"), 100, 1)


def periods_of(values: list[str], period: str, day_first: bool | None) -> list[str]:
    """The period of each date, as written: time zones are not converted."""
    values = [value.strip() for value in values]
    if day_first is None:
        day_first = _is_day_first([match for v in values if (match := _YEAR_LAST.match(v))])

    def name(value: str) -> str:
        if not value:
            return MISSING_GROUP
        try:
            day = _date(value, day_first, needs_day=period in ("day", "week"))
        except ValueError:
            raise InputError(
                f"Cannot read {value[:40]!r} as a date. Write it like 2024-03-31."
            ) from None
        return day.strftime(PERIODS[period] or f"%Y-Q{(day.month + 2) // 3}")

    return [name(value) for value in values]


def _is_day_first(dates: list[re.Match[str]]) -> bool:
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


def _date(value: str, day_first: bool, needs_day: bool) -> date:
    if match := _YEAR_FIRST.match(value):
        year, month, *day = (int(part) for part in match.groups() if part)
        return date(year, month, day[0] if day else 0 if needs_day else 1)
    if match := _YEAR_LAST.match(value):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        year += 0 if year > 99 else 2000 if year < 69 else 1900
        return date(year, second, first) if day_first else date(year, first, second)
    if _MONTH_IN_WORDS.match(value):
        return pd.Timestamp(value).date()
    raise ValueError(value)
