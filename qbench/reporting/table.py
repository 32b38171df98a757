"""A table of plain text, which each format escapes and draws in its own way."""

import re
import textwrap
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import pandas as pd
from rich.cells import cell_len

BEST, NO_BETTER_THAN_GUESSING, COLLAPSED, NOT_RUN = "*", "†", "‡", "not run"
TIED = "§"
_WIDEST_NAME = 30  # a longer row name is folded


@dataclass(frozen=True)
class Column:
    group: str
    name: str
    entries: list[str]  # one that ends in BEST is shown in bold


@dataclass(frozen=True)
class Table:
    title: str
    corner: str
    rows: list[str]
    columns: list[Column]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, title: str, texts: pd.DataFrame, *notes: str) -> "Table":
        """The index names the rows, and its name is the corner."""
        columns = [Column("", name, list(entries)) for name, entries in texts.items()]
        return cls(title, texts.index.name, list(texts.index), columns, list(notes))

    def groups(self) -> list[tuple[str, list[Column]]]:
        return [(name, list(run)) for name, run in groupby(self.columns, lambda c: c.group)]

    @property
    def name_width(self) -> int:
        return min(_WIDEST_NAME, max(map(cell_len, [self.corner, *self.rows])))

    def panels(self, width: int) -> list["Table"]:
        """Cut into tables at most `width` characters wide, between groups where possible."""
        room = width - self.name_width
        parts: list[list[Column]] = [[]]
        for _, columns in self.groups():
            for piece in [columns] if width_of(columns) <= room else [[c] for c in columns]:
                if parts[-1] and width_of(parts[-1] + piece) > room:
                    parts.append([])
                parts[-1] += piece
        return [self._cut(_filled(p), p, p is parts[0], p is parts[-1]) for p in parts]

    def pages(self, height: int) -> list["Table"]:
        """Cut into tables of at most `height` lines of folded names."""
        lines = np.cumsum([len(folded(row, self.name_width)) for row in self.rows])
        parts = np.split(np.arange(len(lines)), np.flatnonzero(np.diff((lines - 1) // height)) + 1)
        return [self._cut(p, self.columns, p is parts[0], p is parts[-1]) for p in parts]

    def _cut(self, rows: np.ndarray, columns: list[Column], first: bool, last: bool) -> "Table":
        """The first part has the title, and the last the notes."""
        names = [self.rows[i] for i in rows]
        kept = [replace(column, entries=[column.entries[i] for i in rows]) for column in columns]
        return Table(self.title if first else "", self.corner, names, kept, self.notes * last)


def _filled(columns: list[Column]) -> np.ndarray:
    rows = zip(*(column.entries for column in columns), strict=True)
    return np.flatnonzero([bool(set(entries) - {"", NOT_RUN}) for entries in rows])


def column_widths(columns: list[Column]) -> list[int]:
    """Of the columns of one group, the first widened if the group's name needs it."""
    widths = [max(map(cell_len, [column.name, *column.entries])) for column in columns]
    widths[0] += max(0, cell_len(columns[0].group) - sum(widths) - 2 * (len(widths) - 1))
    return widths


def width_of(columns: list[Column]) -> int:
    groups = Table("", "", [], columns).groups()
    return sum(width + 2 for _, group in groups for width in column_widths(group))


def figure(
    mean: float | None, spread: float | None = None, digits: int = 4, scale: float = 1
) -> str:
    """A mean, with its spread if it has one."""
    if mean is None or pd.isna(mean):
        return ""
    text = f"{mean * scale:.{digits}f}"
    return text if spread is None or pd.isna(spread) else f"{text}±{spread * scale:.{digits}f}"


def printable(text: str) -> str:
    """On one line, and without the control characters that could drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def folded(name: str, width: int) -> list[str]:
    lines = textwrap.wrap(printable(name), width, subsequent_indent=" ", break_on_hyphens=False)
    return lines or [""]
