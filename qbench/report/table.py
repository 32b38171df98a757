"""A table of plain text, which each format escapes and draws in its own way."""

from dataclasses import dataclass, field, replace
from typing import Any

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

    def groups(self) -> list[tuple[str, list[Column]]]:
        grouped: list[tuple[str, list[Column]]] = []
        for column in self.columns:
            if not grouped or grouped[-1][0] != column.group:
                grouped.append((column.group, []))
            grouped[-1][1].append(column)
        return grouped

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
        return [self._panel(part, part is parts[0], part is parts[-1]) for part in parts]

    def _panel(self, columns: list[Column], is_first: bool, is_last: bool) -> "Table":
        kept = [
            i
            for i in range(len(self.rows))
            if any(c.entries[i] not in ("", NOT_RUN) for c in columns)
        ]
        return Table(
            self.title if is_first else "",
            self.corner,
            [self.rows[i] for i in kept],
            [replace(column, entries=[column.entries[i] for i in kept]) for column in columns],
            self.notes if is_last else [],
        )

    def pages(self, height: int) -> list["Table"]:
        """Cut into tables of at most `height` rows."""
        return [
            Table(
                "" if start else self.title,
                self.corner,
                self.rows[start : start + height],
                [replace(c, entries=c.entries[start : start + height]) for c in self.columns],
                self.notes if start + height >= len(self.rows) else [],
            )
            for start in range(0, max(1, len(self.rows)), height)
        ]

    def transposed(self, corner: str) -> "Table":
        columns = [
            Column("", row, [c.entries[i] for c in self.columns]) for i, row in enumerate(self.rows)
        ]
        return Table(self.title, corner, [c.name for c in self.columns], columns, self.notes)


def column_widths(columns: list[Column]) -> list[int]:
    """Of the columns of one group, the first widened if the group's name needs it."""
    widths = [max(map(cell_len, [column.name, *column.entries])) for column in columns]
    widths[0] += max(0, cell_len(columns[0].group) - sum(widths) - 2 * (len(widths) - 1))
    return widths


def width_of(columns: list[Column]) -> int:
    groups = Table("", "", [], columns).groups()
    return sum(width + 2 for _, own in groups for width in column_widths(own))


def figure(mean: Any, spread: float | None = None, digits: int = 4, scale: float = 1) -> str:
    """A mean, with its spread if it has one."""
    if pd.isna(mean):
        return ""
    text = f"{mean * scale:.{digits}f}"
    return text if spread is None or pd.isna(spread) else f"{text}±{spread * scale:.{digits}f}"
