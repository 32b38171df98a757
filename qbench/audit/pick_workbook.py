"""The picks as an xlsx workbook that is made for typing in."""

import io
import re
from collections.abc import Sequence

import pandas as pd
from openpyxl import Workbook
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet

from qbench.audit.labellers import UNSURE
from qbench.audit.pick_files import LABEL
from qbench.base.notices import InputError

# The limits of the xlsx format. A cell's is in UTF-16 units.
_MOST_ROWS = 1_048_576
_MOST_COLUMNS = 16_384
_LONGEST_CELL = 32_767
# What XML cannot hold or would change, and an underscore that would pass for an escape.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
# In characters. Longer texts wrap, at about the width of a line of prose.
_WIDEST_COLUMN = 70
_MARGIN = 3
_SHEET_OF_CLASSES = "classes"


def pick_workbook(picks: pd.DataFrame, classes: Sequence[str], one_a_row: bool) -> bytes:
    """Return an xlsx file with a frozen header, readable widths and a dropdown of the classes.

    Args:
        picks: their cells, as texts or numbers.
        classes: the choices for the column `label`.
        one_a_row: whether to query a typed label that is not one of the choices.
    """
    if len(picks) >= _MOST_ROWS or picks.shape[1] > _MOST_COLUMNS:
        raise InputError(
            f"{len(picks):,} rows of {picks.shape[1]:,} columns do not fit in a workbook. Write a "
            "CSV file."
        )
    book = Workbook()
    sheet = book.active
    sheet.title = "picks"
    _fill(sheet, [list(picks.columns), *picks.itertuples(index=False)])
    sheet.freeze_panes = "A2"
    wrapped = Alignment(vertical="top", wrap_text=True)
    choices = list(dict.fromkeys([*classes, UNSURE]))
    for name, cells in zip(picks.columns, sheet.iter_cols(), strict=True):
        texts = [name, *choices] if name == LABEL else [str(cell.value) for cell in cells]
        width = min(max(map(len, texts)) + _MARGIN, _WIDEST_COLUMN)
        sheet.column_dimensions[cells[0].column_letter].width = width
        cells[0].font = Font(bold=True)
        for cell in cells:
            cell.alignment = wrapped
            if name == LABEL:
                cell.fill = PatternFill("solid", start_color="FFF2CC")

    # A list that is written into the dropdown itself holds no comma, and only 255 characters.
    listing = book.create_sheet(_SHEET_OF_CLASSES)
    listing.sheet_state = "hidden"
    _fill(listing, [[choice] for choice in choices])
    dropdown = DataValidation(
        type="list",
        formula1=f"{_SHEET_OF_CLASSES}!$A$1:$A${len(choices)}",
        allow_blank=True,
        showErrorMessage=one_a_row,
        errorStyle="warning",
        error="This is none of the classes.",
    )
    column = get_column_letter(list(picks.columns).index(LABEL) + 1)
    dropdown.add(f"{column}2:{column}{len(picks) + 1}")
    sheet.add_data_validation(dropdown)

    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _fill(sheet: Worksheet, rows: Sequence[Sequence[object]]) -> None:
    """Write rows whose texts are typed as text, so that none is a formula or loses its zeros."""
    for row in rows:
        sheet.append([_cell_text(value) if isinstance(value, str) else value for value in row])
    for cell in (cell for row in sheet.iter_rows() for cell in row if isinstance(cell.value, str)):
        cell.data_type = "s"
        cell.number_format = "@"


def _cell_text(text: str) -> str:
    """Escape a text as the xlsx format does, and cut it to the length that a cell holds."""
    escaped = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    return escaped.encode("utf-16-le")[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore")
