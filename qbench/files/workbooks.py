"""The table in an xlsx workbook, as a spreadsheet program shows it.

openpyxl streams the cells' values. What it leaves out when streaming, the merged ranges and the
formulas that have no value, comes from a first pass over the sheet's XML.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import iterparse

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._read_only import ReadOnlyWorksheet
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from qbench.base.notices import InputError, listed, warn
from qbench.files.margins import MOST_TITLE_ROWS, ROWS_TO_FIND_THE_HEADER, column_key, header_row

_ROW, _FORMULA, _VALUE, _MERGE, _STRING = (
    f"{{{SHEET_MAIN_NS}}}{name}" for name in ("row", "f", "v", "mergeCell", "si")
)
_MOST_ROWS = 1_048_576  # of a sheet, by the format


class _Row(NamedTuple):
    number: int  # in the sheet, from 1
    cells: list[str]  # a merged range's value stands in its first column, on each of its rows
    spans: list[range]  # the columns of each range that is merged across
    continued: set[int]  # the columns whose cell is merged with the one above


@dataclass
class _Layout:
    merges: list[CellRange]
    uncomputed: dict[int, set[int]]  # by column from 0, the rows of formulas with no stored value


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """Keep the escapes whole. openpyxl drops the one that marks `_x000D_` as literal text."""
        if (part := self.package.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(part.PartName[1:]) as source:
            for _, node in iterparse(source):
                if node.tag == _STRING:
                    self.shared_strings.append(Text.from_tree(node).content)
                    node.clear()

    def awaits_calculation(self) -> bool:
        """Tell whether the writer asks for all formulas to be computed on opening."""
        settings = self.archive.read(self.parser.workbook_part_name)
        return re.search(rb'fullCalcOnLoad="(1|true)"', settings) is not None


def sheet_rows(
    path: Path, names: frozenset[str], on_uncomputed: Callable[[str, str], None]
) -> Iterator[list[str]]:
    """Yield the filled rows of the workbook's table, with a header of one row.

    Args:
        path: the workbook.
        names: keys of known column names, by which the sheet and its header are found.
        on_uncomputed: called before any row is yielded, for each column that has formulas with no
            stored value, with its name and its first such cell. Those cells are read as empty.
    """
    with path.open("rb") as file:
        try:
            reader = _Reader(file, read_only=True, data_only=True, keep_links=False)
            reader.read()
            if (sheet := _data_sheet(path, reader.wb.worksheets, names)) is not None:
                layout = _layout_of(sheet, reader.awaits_calculation())
                yield from _table(path, _rows(sheet, layout), layout, names, on_uncomputed)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # openpyxl raises any type for a part that is malformed
            cause = str(error).partition("\n")[0][:100] or type(error).__name__
            raise InputError(
                f"Cannot read {path}: it is damaged, has a password or is no xlsx workbook "
                f"({cause}). Open it in a spreadsheet program, and save it again as xlsx or CSV."
            ) from None


def _data_sheet(
    path: Path, sheets: list[ReadOnlyWorksheet], names: frozenset[str]
) -> ReadOnlyWorksheet | None:
    """Choose the first sheet with a known column name at its top, or else the first filled."""
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    tops = {}
    for sheet in visible:
        sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
        rows = _rows(sheet, _Layout([], {}))
        if top := [row.cells for row in islice(rows, ROWS_TO_FIND_THE_HEADER)]:
            tops[sheet] = top
    if len(tops) < 2:
        return next(iter(tops or visible), None)

    def lacks_known_names(sheet: ReadOnlyWorksheet) -> bool:
        return names.isdisjoint(map(column_key, chain(*tops[sheet][:MOST_TITLE_ROWS])))

    def columns_of(sheet: ReadOnlyWorksheet) -> set[str]:
        top = tops[sheet]
        return set(map(column_key, top[header_row(top, names)])) - {""}

    chosen = min(tops, key=lacks_known_names)
    alike = [sheet for sheet in tops if tops[sheet][1:] and columns_of(sheet) == columns_of(chosen)]
    if len(alike) > 1:
        raise InputError(
            f"{path} has the same columns on the sheets {listed(sheet.title for sheet in alike)}, "
            "which could be parts of the data or versions of it. Put all rows on one sheet, or "
            "hide the sheets that are not to be read."
        )
    chosen = alike[0] if alike else chosen
    warn(f"{path.name} has {len(tops)} sheets; only {chosen.title!r} is read.")
    return chosen


def _layout_of(sheet: ReadOnlyWorksheet, awaits_calculation: bool) -> _Layout:
    """Find the merged ranges, and the formulas that no spreadsheet program has computed.

    Some libraries store no value for a formula. Others store 0 for each, and ask for a calculation.
    """
    merges = []
    empty: dict[int, set[int]] = {}
    zero: dict[int, set[int]] = {}
    has_results = not awaits_calculation
    row = 0
    with sheet._get_source() as source:
        for _, node in iterparse(source):
            if node.tag == _MERGE:
                merges.append(CellRange(node.get("ref")))
            if node.tag != _ROW:
                continue
            row = int(float(node.get("r", row + 1)))
            if row > _MOST_ROWS:
                raise ValueError(f"a row is numbered {row}")
            column = 0
            for cell in node if node.find(f"*/{_FORMULA}") is not None else ():
                place = cell.get("r")
                column = coordinate_to_tuple(place)[1] if place else column + 1
                if cell.find(_FORMULA) is None:
                    continue
                value = cell.findtext(_VALUE)
                is_text = cell.get("t") in ("str", "inlineStr")  # whose result may well be ""
                if not value and not (is_text and len(cell) > 1):
                    empty.setdefault(column - 1, set()).add(row)
                elif value == "0" and not has_results:
                    zero.setdefault(column - 1, set()).add(row)
                else:
                    has_results = True
            node.clear()
    for column, rows in () if has_results else zero.items():
        empty.setdefault(column, set()).update(rows)
    return _Layout(merges, empty)


def _rows(sheet: ReadOnlyWorksheet, layout: _Layout) -> Iterator[_Row]:
    """Yield the rows that hold something of their own, besides what is merged down into them."""
    starting: dict[int, list[CellRange]] = {}
    for merge in layout.merges:
        starting.setdefault(merge.min_row, []).append(merge)
    ongoing: list[tuple[CellRange, str]] = []
    for number, values in enumerate(islice(sheet.values, _MOST_ROWS), 1):
        cells = list(map(_text, values))
        for column, rows in layout.uncomputed.items():
            if number in rows and column < len(cells):
                cells[column] = ""
        ongoing = [(merge, value) for merge, value in ongoing if merge.max_row >= number]
        for merge in starting.get(number, ()):
            ongoing.append((merge, "".join(cells[merge.min_col - 1 : merge.min_col])))
        row = _Row(number, cells, [], set())
        for merge, _ in ongoing:  # covered cells may keep values that nobody sees
            columns = range(merge.min_col - 1, merge.max_col)
            cells.extend([""] * (columns.stop - len(cells)))
            for column in columns[1:] if merge.min_row == number else columns:
                cells[column] = ""
            if len(columns) > 1:
                row.spans.append(columns)
            if merge.min_row < number:
                row.continued.update(columns)
        if any(map(str.strip, cells)):
            for merge, value in ongoing:
                cells[merge.min_col - 1] = value
            yield row


def _text(value: object) -> str:
    text = "" if value is None else str(value)
    if "_x" not in text:
        return text
    # An emoji is escaped as two halves, which UTF-16 joins.
    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _table(
    path: Path,
    rows: Iterator[_Row],
    layout: _Layout,
    names: frozenset[str],
    on_uncomputed: Callable[[str, str], None],
) -> Iterator[list[str]]:
    start = list(islice(rows, ROWS_TO_FIND_THE_HEADER))
    if not start:
        if layout.uncomputed:
            raise InputError(
                f"{path} holds only formulas with no stored value. Open it in a spreadsheet "
                "program, and save it."
            )
        return
    at = header_row(list(map(_as_header, start)), names)
    titles = [row.cells for row in start[:at]]
    header = start[at]
    while at + 1 < len(start) and _names_parts_of(header, start[at + 1]):
        at += 1
        header = _joined(header, start[at])
    named = [column for column, name in enumerate(header.cells) if name.strip()]
    columns = [name.strip() or f"unnamed {n}" for n, name in enumerate(header.cells, 1)]
    for column, numbers in sorted(layout.uncomputed.items()):
        if column < len(columns) and (below := [n for n in numbers if n >= header.number]):
            on_uncomputed(columns[column], f"{get_column_letter(column + 1)}{min(below)}")
    yield from titles
    yield columns if header.spans else header.cells
    headings = []
    for row in chain(start[at + 1 :], rows):
        if named[1:] and any(named[0] in span and named[-1] in span for span in row.spans):
            headings.append(max(row.cells, key=len))
            continue
        for span in row.spans:  # a column with no name is only there to widen its neighbour
            for column in set(span).intersection(named):
                row.cells[column] = row.cells[span.start]
        yield row.cells
    if headings:
        warn(f"{path.name}: rows merged across the whole table are left out: {listed(headings)}.")


def _as_header(row: _Row) -> list[str]:
    """Let a name fill all the columns that it is merged across, unless it is a lone title."""
    cells = list(row.cells)
    if sum(bool(cell.strip()) for cell in cells) > 1:
        for span in row.spans:
            cells[span.start : span.stop] = [cells[span.start]] * len(span)
    return cells


def _names_parts_of(header: _Row, row: _Row) -> bool:
    """Tell whether `row` holds a name under each column of the header's merged headings."""
    under = {column for span in header.spans for column in span} - row.continued
    own = {column for column, cell in enumerate(row.cells) if cell.strip()} - row.continued
    named = {column for column, cell in enumerate(header.cells) if cell.strip()}
    if not under or not own or (own & named) - under:
        return False
    if row.continued:  # the other names are merged down to this row
        return True
    spanned = {column for span in row.spans if span not in header.spans for column in span}
    are_words = not any(re.fullmatch(r"[-+\d.,:e ]+", row.cells[column]) for column in own)
    return under <= own | spanned and are_words


def _joined(upper: _Row, lower: _Row) -> _Row:
    """Name each column by its lower cell, and by the heading above too where that one repeats."""
    width = max(len(upper.cells), len(lower.cells))
    headings = upper.cells + [""] * (width - len(upper.cells))
    names = lower.cells + [""] * (width - len(lower.cells))
    names = [name.strip() or heading for name, heading in zip(names, headings, strict=True)]
    for span in upper.spans:
        headings[span.start : span.stop] = [headings[span.start]] * len(span)
    counts = Counter(map(column_key, names))
    cells = [
        f"{heading} {name}" if name and counts[column_key(name)] > 1 else name
        for heading, name in zip(headings, names, strict=True)
    ]
    return lower._replace(cells=cells)
