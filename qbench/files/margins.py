"""Rows of a table that are no data: titles, the header, and totals."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, warn
from qbench.files.values import MISSING, as_numbers

ROWS_TO_FIND_THE_HEADER = 200
MOST_TITLE_ROWS = 20

_SURVEY_HEADER = re.compile(r'\{"ImportId":|Open-Ended Response$')  # Qualtrics, SurveyMonkey
_TOTAL = re.compile(r"(?i)(.* |sub)?(total[es]?|sum(me)?|gesamt|итого|合[计計]|総計|합계):?\s*")
_MOST_ROWS_MORE, _FEWEST_ROWS_BELOW = 2, 10


def column_key(name: object) -> str:
    """What spellings of one header share."""
    words = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split()
    return " ".join(words)


def header_row(rows: list[list[str]], names: frozenset[str]) -> int:
    """The first row that fills the columns in use, unless a later one has a known column name."""
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    uses = Counter(column for columns in filled for column in columns)
    in_use = {column for column, count in uses.items() if 2 * count > len(rows)}
    # pandas leaves the header of its index, the first column, empty.
    needed = in_use - {0} if len(in_use) > 1 else in_use
    full = [i for i, columns in enumerate(filled[:MOST_TITLE_ROWS]) if columns >= needed] or [0]
    cells = Counter(column_key(cell) for row in rows for cell in row if len(cell) < 100)

    def names_a_column(row: list[str]) -> bool:
        return any(key in names and cells[key] == 1 for key in map(column_key, row))

    if names & set(map(column_key, rows[full[0]])):
        return full[0]
    return next((i for i in full if names_a_column(rows[i])), full[0])


def header_rows_among(rows: list[list[str]]) -> int:
    """How many rows under the names, as of questions or units, have words above figures."""
    top, below = rows[:_MOST_ROWS_MORE], rows[_MOST_ROWS_MORE:]
    if marked := [n for n, row in enumerate(top, 1) if any(map(_SURVEY_HEADER.match, row))]:
        return marked[-1]
    columns = enumerate(zip(*below, strict=False) if below[_FEWEST_ROWS_BELOW:] else ())
    figures = [i for i, cells in columns if all(re.match(r"\S{0,3}\d", cell) for cell in cells)]
    for count, row in enumerate(top):
        cells = [row[i].strip().casefold() for i in figures if row[i:]]
        words = sum(cell not in MISSING and not re.search(r"\d", cell) for cell in cells)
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
