"""Tables in CSV, TSV, JSON Lines, Parquet or xlsx, read in chunks of bounded size."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from qbench.base.arrow import frame_of
from qbench.base.disk import DAMAGE
from qbench.base.notices import InputError, listed, muted, note, warn
from qbench.files.listing import partitions, suffix_of
from qbench.files.margins import (
    ROWS_TO_FIND_THE_HEADER,
    column_key,
    header_row,
    header_rows_among,
    without_total,
)
from qbench.files.text_files import (
    MAX_CELL_CHARACTERS,
    delimited_rows,
    json_records,
    open_text,
    separator_of,
)

TEXT_NAMES = (
    *("text", "review", "body", "content", "document", "message"),
    *("comment", "sentence", "title", "tweet"),
)
LABEL_NAMES = ("label", "class", "category", "target", "y", "sentiment", "topic")
UNREAD_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")

_ROWS_A_CHUNK = 32_768
_CELLS_A_CHUNK = 1_000_000
_MOST_BYTES_WITHOUT_ROWS = 16_384  # an empty workbook takes about 8 KB
_PARQUET_SUFFIXES = (".parquet", ".pq")


@dataclass(frozen=True, eq=False)
class Frame:
    """A DataFrame in the place of a table's path."""

    table: pd.DataFrame
    name: str

    def __str__(self) -> str:
        return self.name


Source = Path | Frame


class NoRows(InputError):
    """A table is empty, or has only its header."""


def table_chunks(
    path: Source, expected: Iterable[str] = (), encoding: str | None = None
) -> Iterator[pd.DataFrame]:
    """Yield chunks that are indexed by data row, from 1.

    Args:
        path: a file, a partitioned folder or a DataFrame.
        expected: the names of columns that will be used. They help to find the header.
        encoding: of a text file, if it is not to be guessed.
    """
    expected = list(expected)
    names = frozenset(map(column_key, (*TEXT_NAMES, *LABEL_NAMES, *expected)))
    if isinstance(path, Frame):
        chunks = _in_memory(path)
    elif path.is_dir():
        chunks = _partitioned(path, expected, encoding)
    elif (suffix := suffix_of(path)) in UNREAD_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read. Save it as xlsx or CSV.")
    elif suffix in _PARQUET_SUFFIXES:
        chunks = _parquet(path)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        chunks = _json(path, encoding)
    elif suffix in (".xlsx", ".xlsm"):
        chunks = _workbook(path, names, expected)
    else:
        chunks = _delimited(path, names, encoding)
    first = 1
    try:
        for chunk in chunks:
            if isinstance(path, Path):  # where the paths of its images start
                chunk.attrs["folder"] = str(path if path.is_dir() else path.parent)
            if len(chunk := without_total(chunk, first, str(path))):
                yield chunk.set_axis(pd.RangeIndex(first, first := first + len(chunk)))
    except UnicodeError as error:
        raise InputError(f"Cannot read {path}: {error}. Name the right --encoding.") from None
    except (*DAMAGE, csv.Error, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    if first == 1:
        raise NoRows(f"{path} has no rows of data.")


def has_no_rows(path: Path) -> bool:
    """Tell an empty part of a folder. A damaged one is not empty: reading it will say so."""
    size = path.stat().st_size
    try:
        if size and suffix_of(path) in _PARQUET_SUFFIXES:
            return pq.read_metadata(path).num_rows == 0
        if 0 < size <= _MOST_BYTES_WITHOUT_ROWS:
            with muted():
                next(table_chunks(path))
    except (InputError, OSError, pa.ArrowException) as error:
        return isinstance(error, NoRows)
    return size == 0


def check_computed(table: pd.DataFrame, used: Iterable[str]) -> None:
    """Refuse a workbook's table if a column that is `used` has formulas with no stored value."""
    refusals = table.attrs.get("uncomputed", {})
    for key in map(column_key, used):
        if key in refusals:
            raise InputError(refusals[key])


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
            yield frame_of(batch)


def _partitioned(folder: Path, expected: list[str], encoding: str | None) -> Iterator[pd.DataFrame]:
    """Yield the parts' rows, with a column for each name in folders like `month=2025-01`."""
    parts = {file: values for file, values in partitions(folder).items() if not has_no_rows(file)}
    spelling: dict[str, str] = {}
    for file, values in parts.items():
        for chunk in table_chunks(file, expected, encoding):
            stored = set(map(column_key, chunk))
            for name, value in values.items():
                if column_key(name) not in stored:
                    chunk[name] = pd.Series([value] * len(chunk), chunk.index, object)
            spelling = spelling or {column_key(name): name for name in chunk}
            if odd := spelling.keys() ^ set(map(column_key, chunk)):
                raise InputError(
                    f"{next(iter(parts))} and {file} differ in the columns {listed(sorted(odd))}. "
                    "Give all parts the same columns."
                )
            yield chunk.rename(columns=lambda name, known=spelling: known[column_key(name)])


def _json(path: Path, encoding: str | None) -> Iterator[pd.DataFrame]:
    # A whole JSON document may rightly stand on one line.
    with open_text(path, encoding, has_short_lines=suffix_of(path) != ".json") as file:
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


def _workbook(path: Path, names: frozenset[str], expected: list[str]) -> Iterator[pd.DataFrame]:
    from qbench.files.workbooks import sheet_rows  # openpyxl is slow to import

    refusals = {}

    def on_uncomputed(column: str, cell: str) -> None:
        cause = f"column {column!r} holds formulas with no stored value, as in cell {cell}"
        refusal = f"{path}: {cause}. Open it in a spreadsheet program, and save it."
        if column_key(column) in map(column_key, expected):
            raise InputError(refusal)
        refusals[column_key(column)] = refusal
        warn(f"{path.name}: {cause}. Those cells are read as empty.")

    for chunk in _under_header(path, sheet_rows(path, names, on_uncomputed), names):
        chunk.attrs["uncomputed"] = refusals
        yield chunk


def _under_header(
    path: Path, rows: Iterator[list[str]], names: frozenset[str]
) -> Iterator[pd.DataFrame]:
    # A table copied from a chat ends in a code fence.
    filled = (row for row in rows if any(map(str.strip, row)) and row != ["```"])
    start = list(islice(filled, ROWS_TO_FIND_THE_HEADER))
    if not start:
        return
    at = header_row(start, names)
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


def _chunk_rows(width: int) -> int:
    return max(1, min(_ROWS_A_CHUNK, _CELLS_A_CHUNK // max(1, width)))
