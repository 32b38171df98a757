"""Tables in CSV, TSV, JSON Lines, Parquet or xlsx, read in chunks of bounded size."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from qbench.base.disk import DAMAGE
from qbench.base.notices import InputError, listed, note, warn
from qbench.files.decoding import open_text
from qbench.files.delimited import MAX_CELL_CHARACTERS, delimited_rows, separator_of
from qbench.files.margins import header_rows_among, without_total
from qbench.files.records import json_records

TEXT_NAMES = (
    *("text", "review", "body", "content", "document", "message"),
    *("comment", "sentence", "title", "tweet"),
)
LABEL_NAMES = ("label", "class", "category", "target", "y", "sentiment", "topic")
TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx")

_ROWS_A_CHUNK = 32_768
_CELLS_A_CHUNK = 1_000_000
_ROWS_TO_FIND_THE_HEADER = 200
_MOST_TITLE_ROWS = 20


@dataclass(frozen=True, eq=False)
class Frame:
    """A DataFrame in the place of a table's path."""

    table: pd.DataFrame
    name: str

    def __str__(self) -> str:
        return self.name


Source = Path | Frame


def column_key(name: object) -> str:
    """What spellings of one header share."""
    words = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split()
    return " ".join(words)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def table_chunks(
    path: Source, expected: Iterable[str] = (), encoding: str | None = None
) -> Iterator[pd.DataFrame]:
    """Chunks indexed by data row, from 1. `expected` column names help to find the header."""
    names = frozenset(map(column_key, (*TEXT_NAMES, *LABEL_NAMES, *expected)))
    if isinstance(path, Frame):
        chunks = _in_memory(path)
    elif (suffix := suffix_of(path)) in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {suffix} files are not read. Save it as xlsx or CSV.")
    elif suffix in (".parquet", ".pq"):
        chunks = _parquet(path)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        chunks = _json(path, encoding)
    elif suffix in (".xlsx", ".xlsm"):
        chunks = _under_header(path, _sheet_rows(path, names), names)
    else:
        chunks = _delimited(path, names, encoding)
    first = 1
    try:
        for chunk in chunks:
            if isinstance(path, Path):  # where the paths of its images start
                chunk.attrs["folder"] = str(path.parent)
            if len(chunk := without_total(chunk, first, str(path))):
                yield chunk.set_axis(pd.RangeIndex(first, first := first + len(chunk)))
    except UnicodeError as error:
        raise InputError(f"Cannot read {path}: {error}. Name the right --encoding.") from None
    except (*DAMAGE, csv.Error, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    if first == 1:
        raise InputError(f"{path} has no rows of data.")


def _in_memory(frame: Frame) -> Iterator[pd.DataFrame]:
    """A named index counts as columns."""
    if frame.table.columns.nlevels > 1:
        raise InputError(f"{frame} has several levels of column names. Give each column one name.")
    named = [name for name in frame.table.index.names if name and name not in frame.table]
    table = frame.table.reset_index(named).rename(columns=str)
    _check_names(frame, table.columns)
    for first in range(0, len(table), size := _chunk_rows(table.shape[1])):
        yield table.iloc[first : first + size]


def _check_names(path: Source, columns: Iterable[str]) -> None:
    if repeated := [key for key, count in Counter(map(column_key, columns)).items() if count > 1]:
        raise InputError(
            f"{path} has more than one column called {listed(repeated)}. The first row must name "
            "each column once."
        )


def _parquet(path: Path) -> Iterator[pd.DataFrame]:
    with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        _check_names(path, file.schema_arrow.names)
        for batch in file.iter_batches(_chunk_rows(len(file.schema_arrow))):
            yield batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def _json(path: Path, encoding: str | None) -> Iterator[pd.DataFrame]:
    with open_text(path, encoding) as file:
        records = json_records(file, str(path))
        while batch := list(islice(records, _ROWS_A_CHUNK)):
            yield pd.DataFrame(batch, dtype=object)


def _delimited(path: Path, names: frozenset[str], encoding: str | None) -> Iterator[pd.DataFrame]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with open_text(path, encoding) as file:
        separator = separator_of(file, names)
        for chunk in _under_header(path, delimited_rows(file, separator, str(path)), names):
            chunk.attrs["separator"] = separator
            yield chunk


def _sheet_rows(path: Path, names: frozenset[str]) -> Iterator[list[str]]:
    """The first sheet with a known column name near its top, or else the first filled one."""
    from openpyxl import load_workbook

    def lacks_a_header(sheet: Any) -> bool:
        top = chain.from_iterable(islice(sheet.values, _MOST_TITLE_ROWS))
        return names.isdisjoint(map(column_key, top))

    with path.open("rb") as file:
        book = load_workbook(file, read_only=True, data_only=True)
        for sheet in book:
            sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
        filled = [s for s in book if s.sheet_state == "visible" and any(map(any, s.values))]
        filled.sort(key=lacks_a_header)
        if len(filled) > 1:
            warn(f"{path.name} has {len(filled)} sheets; only {filled[0].title!r} is read.")
        for row in filled[0].values if filled else ():
            yield ["" if value is None else str(value) for value in row]


def _under_header(path: Path, rows: Iterator[list[str]], names: frozenset[str]) -> Iterator[Any]:
    # A table copied from a chat ends in a code fence.
    filled = (row for row in rows if any(map(str.strip, row)) and row != ["```"])
    start = list(islice(filled, _ROWS_TO_FIND_THE_HEADER))
    if not start:
        return
    at = _header_row(start, names)
    if at:
        note(f"{path.name}: the header is in row {at + 1}; what stands above it is skipped.")
    header, width = start[at], len(start[at])
    columns = [name.strip() or f"unnamed {number}" for number, name in enumerate(header, 1)]
    _check_names(path, columns)
    if more := header_rows_among(start[at + 1 :]):
        warn(f"{path.name}: the header takes {more + 1} rows. The first names the columns.")

    def fitted(number: int, row: list[str]) -> list[str]:
        if any(map(str.strip, row[width:])):
            raise InputError(
                f"{path}, data row {number}: {len(row)} cells under a header of {width}. Put "
                "quotes around cells that contain the separator."
            )
        return (row + [""] * width)[:width]

    # Files joined end to end repeat their header.
    data = enumerate((row for row in chain(start[at + 1 + more :], filled) if row != header), 1)
    even = (row if len(row) == width else fitted(number, row) for number, row in data)
    while len(cells := np.fromiter(chain.from_iterable(islice(even, _chunk_rows(width))), object)):
        chunk = pd.DataFrame(cells.reshape(-1, width), columns=columns, dtype=object)
        chunk.attrs["is_text"] = True
        yield chunk


def _header_row(rows: list[list[str]], names: frozenset[str]) -> int:
    """The first row that fills the columns in use, unless a later one has a known column name."""
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    uses = Counter(column for columns in filled for column in columns)
    in_use = {column for column, count in uses.items() if 2 * count > len(rows)}
    # pandas leaves the header of its index, the first column, empty.
    needed = in_use - {0} if len(in_use) > 1 else in_use
    full = [i for i, columns in enumerate(filled[:_MOST_TITLE_ROWS]) if columns >= needed] or [0]
    cells = Counter(column_key(cell) for row in rows for cell in row if len(cell) < 100)

    def names_a_column(row: list[str]) -> bool:
        return any(key in names and cells[key] == 1 for key in map(column_key, row))

    if names & set(map(column_key, rows[full[0]])):
        return full[0]
    return next((i for i in full if names_a_column(rows[i])), full[0])


def _chunk_rows(width: int) -> int:
    return max(1, min(_ROWS_A_CHUNK, _CELLS_A_CHUNK // max(1, width)))
