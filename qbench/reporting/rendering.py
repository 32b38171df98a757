"""The one walk over a table's cells. A format is the markup that it puts around each."""

from collections.abc import Callable
from typing import NamedTuple

from rich.cells import cell_len

from qbench.reporting.table import BEST, TIED, Table, column_widths, folded, printable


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
    widths, name_width = [width for _, group in groups for width in group], table.name_width

    def row(name: str, cells: list[str]) -> list[str]:
        """A long name takes several lines, and the last one has the cells."""
        parts = [name] if markup.indent is None else folded(name, name_width)
        starts = [markup.cell(markup.name, part, name_width) for part in parts]
        starts[1:] = [f"{markup.indent}{start}" for start in starts[1:]]
        return [start + markup.end for start in [*starts[:-1], starts[-1] + "".join(cells)]]

    spans = [markup.cell(markup.span, n, sum(w) + 2 * len(w) - 2, len(w)) for n, w in groups]
    header, body = [], []
    for column, width in zip(table.columns, widths, strict=True):
        name = column.name if markup.span else f"{column.group} {column.name}".strip()
        header.append(markup.cell(markup.entry, name, width))
    for name, *entries in zip(table.rows, *(c.entries for c in table.columns), strict=True):
        body += row(name, list(map(markup.marked, entries, widths)))
    has_spans = markup.span and any(name for name, _ in groups)
    return Lines(row("", spans) if has_spans else [], row(table.corner, header), body)


def in_bold(note: str) -> str:
    return note.replace(f"{BEST} best;", "Bold: best;")
