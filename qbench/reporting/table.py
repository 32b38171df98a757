"""A table of plain text, and the one walk over its cells that each format puts markup around."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
from rich.cells import cell_len

BEST = "*"
NO_BETTER_THAN_GUESSING = "†"
COLLAPSED = "‡"
NOT_RUN = "not run"
TIED = "§"
OWN = "> "  # starts the name of a row that the user ran, among published ones
_WIDEST_NAME = 30  # a longer row name is folded
_WIDEST_HEADING = 14


@dataclass(frozen=True)
class Column:
    group: str
    name: str
    entries: list[str]  # one that ends in BEST is shown in bold
    folds: bool = False  # whether its name may take several lines, to keep the column narrow

    @property
    def heading(self) -> list[str]:
        """Its name's lines: two at most, or three if that would make the column too wide."""
        if not self.folds:
            return [self.name]
        name = printable(self.name)
        narrowest = max([1, *map(cell_len, self.entries)])
        for width in range(narrowest, _WIDEST_HEADING):
            lines = textwrap.wrap(
                name, width, break_long_words=False, break_on_hyphens=" " not in name
            )
            if len(lines) <= 2 and all(len(line) <= width for line in lines):
                return lines or [""]
        return textwrap.wrap(name, max(narrowest, _WIDEST_HEADING), max_lines=3, placeholder="…")


@dataclass(frozen=True)
class Table:
    title: str
    corner: str
    rows: list[str]
    columns: list[Column]
    notes: list[str] = field(default_factory=list)
    conclusion: list[str] = field(default_factory=list)  # what the table shows, in sentences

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

    def with_digits_in_line(self) -> "Table":
        """In a column that has marks, put a space in the place of one after each other entry."""
        marks = (BEST, NO_BETTER_THAN_GUESSING, COLLAPSED)

        def lined_up(column: Column) -> Column:
            if not any(entry.endswith(marks) for entry in column.entries):
                return column
            widest = max(map(len, column.entries))
            has_room = (0 < len(e) < widest and not e.endswith(marks) for e in column.entries)
            pairs = zip(column.entries, has_room, strict=True)
            return replace(column, entries=[entry + " " * is_padded for entry, is_padded in pairs])

        return replace(self, columns=list(map(lined_up, self.columns)))

    def pages(self, height: int) -> list["Table"]:
        """Cut into tables of at most `height` lines of folded names."""
        lines = np.cumsum([len(folded(row, self.name_width)) for row in self.rows])
        parts = np.split(np.arange(len(lines)), np.flatnonzero(np.diff((lines - 1) // height)) + 1)
        return [self._cut(p, self.columns, p is parts[0], p is parts[-1]) for p in parts]

    def _cut(self, rows: np.ndarray, columns: list[Column], first: bool, last: bool) -> "Table":
        """The first part has the title, and the last the notes."""
        names = [self.rows[i] for i in rows]
        kept = [replace(column, entries=[column.entries[i] for i in rows]) for column in columns]
        title = self.title if first else ""
        return Table(title, self.corner, names, kept, self.notes * last, self.conclusion * last)


def _filled(columns: list[Column]) -> np.ndarray:
    rows = zip(*(column.entries for column in columns), strict=True)
    return np.flatnonzero([bool(set(entries) - {"", NOT_RUN}) for entries in rows])


def column_widths(columns: list[Column]) -> list[int]:
    """Of the columns of one group, the first widened if the group's name needs it."""
    widths = [max(map(cell_len, [*column.heading, *column.entries])) for column in columns]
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


class Markup(NamedTuple):
    """Templates of `{text}`, which is escaped, and `{gap}`, the spaces that fill its column."""

    escaped: Callable[[str], str]
    name: str  # starts a line
    entry: str
    best: str  # an entry without its mark
    tied: str = ""  # likewise; by default the mark stays
    span: str = ""  # over the `{count}` columns of a group; by default their names take it
    end: str = ""
    indent: str | None = None  # of a folded name's later lines; None keeps names whole

    def text(self, plain: str) -> str:
        return self.escaped(printable(plain))

    def cell(self, template: str, plain: str, width: int, count: int = 1) -> str:
        gap = " " * (width - cell_len(printable(plain)))
        return template.format(text=self.text(plain), gap=gap, count=count)

    def marked(self, entry: str, width: int) -> str:
        if template := {BEST: self.best, TIED: self.tied}.get(entry[-1:]):
            return self.cell(template, entry[:-1], width - 1)
        return self.cell(self.entry, entry, width)


class Lines(NamedTuple):
    spans: list[str]  # none where the columns have no groups
    header: list[str]
    body: list[str]


def lines_of(table: Table, markup: Markup) -> Lines:
    groups = [(name, column_widths(columns)) for name, columns in table.groups()]
    widths = [width for _, group in groups for width in group]
    name_width = table.name_width

    def row(name: str, cells: list[str]) -> list[str]:
        """A long name takes several lines, and the last one has the cells."""
        parts = [name] if markup.indent is None else folded(name, name_width)
        starts = [markup.cell(markup.name, part, name_width) for part in parts]
        starts[1:] = [f"{markup.indent}{start}" for start in starts[1:]]
        return [start + markup.end for start in [*starts[:-1], starts[-1] + "".join(cells)]]

    spans = [markup.cell(markup.span, n, sum(w) + 2 * len(w) - 2, len(w)) for n, w in groups]
    headings = [column.heading for column in table.columns]
    if not markup.span:
        headings = [[f"{column.group} {column.name}".strip()] for column in table.columns]
    depth = max(map(len, headings), default=1)
    header = []
    for line in range(-depth, 0):  # headings stand on the last line
        texts = [heading[line] if len(heading) >= -line else "" for heading in headings]
        cells = [markup.cell(markup.entry, *pair) for pair in zip(texts, widths, strict=True)]
        header += row(table.corner if line == -1 else "", cells)
    body = []
    for name, *entries in zip(table.rows, *(c.entries for c in table.columns), strict=True):
        body += row(name, list(map(markup.marked, entries, widths)))
    has_spans = markup.span and any(name for name, _ in groups)
    return Lines(row("", spans) if has_spans else [], header, body)


def in_bold(note: str) -> str:
    return re.sub(rf"{re.escape(BEST)} best(?=[;.])", "Bold: best", note)
