"""Text files as people save them: their encoding, delimited rows, and JSON's layouts of a table."""

import csv
import gzip
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, cast

import pandas as pd
from chardet import EncodingEra, detect

from qbench.base.notices import InputError, warn

# Room for three cells at their limit, of four bytes a character.
MAX_LINE_BYTES = 2**27
_BLOCK_BYTES, _BLOCKS_TO_JUDGE_BY = 4096, 64
_MOST_BYTES_TO_A_LINE_END = 2**16


class _ShortLines(io.BufferedIOBase):
    """A file that refuses a line past the limit, before the line fills the memory."""

    def __init__(self, file: io.BufferedIOBase, path: Path) -> None:
        self._file = file
        self._path = path
        self._line_bytes = 0

    def read(self, size: int | None = -1) -> bytes:
        block = self._file.read(size)
        has_line_end = b"\n" in block or b"\r" in block
        self._line_bytes = 0 if has_line_end else self._line_bytes + len(block)
        if self._line_bytes > MAX_LINE_BYTES:
            raise InputError(
                f"{self._path} has a line over the limit of {MAX_LINE_BYTES // 2**20} MiB. Put "
                "each row on a line of its own."
            )
        return block

    read1 = read

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._line_bytes = 0
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()


def open_text(path: Path, encoding: str | None = None, has_short_lines: bool = True) -> IO[str]:
    """Open a file, which may be gzipped, in the encoding that is given or else guessed."""
    file = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
    if encoding is None:
        # Plain ASCII reads alike in every code page, and would crowd out what does not.
        blocks = iter(lambda: _block(file), b"")
        telling = (block for block in blocks if not block.isascii() or b"\0" in block)
        sample = b"".join(islice(telling, _BLOCKS_TO_JUDGE_BY))
        encoding = detect(sample, encoding_era=EncodingEra.MODERN_WEB)["encoding"]
        file.seek(0)
        if encoding is None:
            raise InputError(f"{path} is not a text file. Save it as CSV, or give --encoding.")
        if not encoding.lower().startswith(("ascii", "utf")):
            line = min(sample.splitlines(), key=bytes.isascii).decode(encoding, "replace")[:80]
            warn(f"{path.name} is read as {encoding}. Is {line!r} right? If not, give --encoding.")
    try:
        source = _ShortLines(file, path) if has_short_lines else file
        return io.TextIOWrapper(cast(IO[bytes], source), encoding, newline="")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Name one such as cp1250.") from None


def _block(file: io.BufferedReader | gzip.GzipFile) -> bytes:
    """Read on to the end of the line or, if that is far, to the end of a UTF-8 character."""
    block = file.read(_BLOCK_BYTES) + file.readline(_MOST_BYTES_TO_A_LINE_END)
    for _ in range(0 if block.endswith(b"\n") else 3):
        if b"\x80" <= file.peek(1)[:1] < b"\xc0":
            block += file.read(1)
    return block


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


def json_records(file: IO[str], source: str) -> Iterator[dict]:
    def parsed(text: str, first_line: int) -> object:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            line = first_line + text[: error.pos].rstrip().count("\n")
            raise InputError(f"{source}, line {line}: not valid JSON ({error.msg}).") from None

    start = list(islice(filter(None, map(str.strip, file)), 2))
    file.seek(0)
    lines = (parsed(line, number) for number, line in enumerate(file, 1) if line.strip())
    is_lines = len(start) != 1 and all(line[0] + line[-1] == "{}" for line in start[:1])
    for record in lines if is_lines else _rows_of(parsed(file.read(), 1)):
        if not isinstance(record, dict):
            raise InputError(f'{source} must hold JSON objects, such as {{"text": "..."}}.')
        yield record


def _rows_of(whole: object) -> list:
    """Of an array; one under a key; or an object of columns, of numbered rows, or of one row."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    lists = [value for value in whole.values() if isinstance(value, list) and value]
    if len(wrapped := [rows for rows in lists if isinstance(rows[0], dict)]) == 1:
        return wrapped[0]
    if {"columns", "data"} <= whole.keys():
        return [dict(zip(whole["columns"], row, strict=False)) for row in whole["data"]]
    if not all(isinstance(value, list | dict) for value in whole.values()):
        return [whole]
    table = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in whole.items()})
    return (table.T if all(map(str.isdecimal, whole)) else table).to_dict("records")
