"""Delimited text as people save it: any common separator, quoting and line ending."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO

from qbench.base.notices import InputError

MAX_CELL_CHARACTERS = 10_000_000
_SEPARATORS, _NO_SEPARATOR = ",;\t|", "\x1f"
_SNIFFED_CHARACTERS = 30_000
# CleverCSV's patterns take time in the square of a cell's length, and only its ends tell anything.
_LONG_STRETCH = re.compile(r"""([^,;\t|"\r\n]{20})[^,;\t|"\r\n]+([^,;\t|"\r\n]{20})""")


def separator_of(file: IO[str], lone_headers: frozenset[str]) -> str:
    """A first line that is just one of `lone_headers` marks a file of one column."""
    import clevercsv  # slow, and no other format needs it

    lines = file.readlines(_SNIFFED_CHARACTERS) or [""]
    file.seek(0)
    is_lone = [line.strip(' "\r\n').casefold() in lone_headers for line in lines[:10]]
    if lines[0].lower().startswith("sep=") and len(lines[0].strip("\r\n")) == 5:
        return lines[0][4]
    sample = "".join(lines)[: 4 * _SNIFFED_CHARACTERS].replace("\0", "")
    dialect = clevercsv.Detector().detect(
        _LONG_STRETCH.sub(r"\1\2", sample), delimiters=_SEPARATORS
    )
    if is_lone[0]:
        return _NO_SEPARATOR

    def widths(mark: str) -> list[int]:
        return [len(row) for row in csv.reader(io.StringIO(sample, ""), delimiter=mark) if row]

    if not (dialect and dialect.delimiter):
        # A quoted cell of very many lines passes for a file of one column.
        counts = {mark: set(widths(mark)) for mark in _SEPARATORS}
        splitting = (mark for mark, found in counts.items() if len(found) == 1 and found != {1})
        return next(splitting, _NO_SEPARATOR)
    separator, rows = dialect.delimiter, widths(dialect.delimiter)
    split = sum(width > 1 for width in rows)
    for mark in _SEPARATORS:  # commas in every text can outvote the mark that splits the header too
        if (even := Counter(w for w in widths(mark) if w > 1)) and max(even.values()) > split:
            separator, split = mark, max(even.values())
    # Texts in one column hold commas too, but not in most rows.
    return separator if split / len(rows) >= (0.9 if any(is_lone) else 0.5) else _NO_SEPARATOR


def delimited_rows(file: IO[str], separator: str, source: str) -> Iterator[list[str]]:
    # Tabs and lone columns are often written with no quoting, where a quote is just a character.
    is_unquoted = separator in ("\t", _NO_SEPARATOR) and not _quotes_hold(file, separator)
    file.seek(0)
    reader = csv.reader(
        file,
        delimiter=separator,
        strict=True,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
    )
    line = 0
    try:
        for row in reader:
            if reader.line_num > line + 3 and _swallows_rows(row, separator):
                raise InputError(
                    f"{source}, line {line + 1}: a quote joins several rows into one cell. Remove "
                    "it; or, if those lines are one text, save the table as xlsx or Parquet."
                )
            if line or not separator.join(row).lower().startswith("sep="):
                yield row
            line = reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"{source}, line {line + 1}: a cell is over the limit of {MAX_CELL_CHARACTERS:,} "
                "characters. Shorten it, or close its opening quote."
            ) from None
        raise InputError(
            f'{source}, line {line + 1}: {error}. A quote inside a quoted cell is written "", '
            "and every opening quote needs its closing one."
        ) from None


def _quotes_hold(file: IO[str], separator: str) -> bool:
    rows = csv.reader(file, delimiter=separator, strict=True, skipinitialspace=True)
    try:
        return not any(_swallows_rows(row, separator) for row in rows)
    except csv.Error:
        return False


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Has each line of a cell just the separators that it would have as a row?"""
    between, last = re.escape(separator) + "(?! )", len(row) - 1
    return any(
        [len(re.findall(between, line)) for line in cell.split("\n")]
        == [last - place, *[last] * (cell.count("\n") - 1), place]
        for place, cell in enumerate(row)
        if separator in cell
    )
