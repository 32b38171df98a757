"""Rows of a table that are no data: more of the header, and totals."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, warn
from qbench.files.values import BLANKS, as_numbers

_SURVEY_HEADER = re.compile(r'\{"ImportId":|Open-Ended Response$')  # Qualtrics, SurveyMonkey
_TOTAL = re.compile(r"(?i)(.* |sub)?(total[es]?|sum(me)?|gesamt|итого|合[计計]|総計|합계):?\s*")
_MOST_ROWS_MORE, _FEWEST_ROWS_BELOW = 2, 10


def header_rows_among(rows: list[list[str]]) -> int:
    """How many rows under the names, as of questions or units, have words above figures."""
    top, below = rows[:_MOST_ROWS_MORE], rows[_MOST_ROWS_MORE:]
    if marked := [n for n, row in enumerate(top, 1) if any(map(_SURVEY_HEADER.match, row))]:
        return marked[-1]
    columns = enumerate(zip(*below, strict=False) if below[_FEWEST_ROWS_BELOW:] else ())
    figures = [i for i, cells in columns if all(re.match(r"\S{0,3}\d", cell) for cell in cells)]
    for count, row in enumerate(top):
        cells = [row[i].strip().casefold() for i in figures if row[i:]]
        words = sum(cell not in BLANKS and not re.search(r"\d", cell) for cell in cells)
        if words < 2 or 2 * words <= len(cells):
            return count
    return len(top)


def without_total(table: pd.DataFrame, first: int, source: str) -> pd.DataFrame:
    """A total is called so in one of its first two cells, and dwarfs the rest of some column."""
    starts = table.iloc[:, :2].to_numpy(object)
    if not any(map(_is_called_total, [*starts[:1], *starts[-5:]])):
        return table
    is_called = list(map(_is_called_total, starts))
    for name in table:
        with suppress(InputError):
            sizes = np.nan_to_num(np.abs(as_numbers(table[[name]], "", gaps=True)[:, 0]))
            if is_called[at := sizes.argmax()] and (1.5 * sizes >= sizes[at]).sum() == 1:
                break
    else:
        return table
    if sum(is_called) > 1:
        raise InputError(f"{source}, data row {first + at} is one of several totals. Delete them.")
    warn(f"{source}, data row {first + at} is a total, so it is left out.")
    return table[np.arange(len(table)) != at]


def _is_called_total(cells: np.ndarray) -> bool:
    return any(len(cell) < 40 and _TOTAL.fullmatch(cell) for cell in map(str, cells))
