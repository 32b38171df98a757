"""Delimited text as people save it: any common encoding, separator and line ending."""

import codecs
import csv
import gzip
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from qbench.notices import InputError, note

MAX_CELL_CHARACTERS = 10_000_000
_SEPARATORS = ("\t", ";", "|", ",")  # a tie goes to the first: commas are common inside cells
_NO_SEPARATOR = "\x1f"
_SNIFFED_LINES = 2000
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _open_bytes(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def encoding_of(path: Path) -> str:
    with _open_bytes(path) as file:
        start = file.read(4096)
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if start.startswith(mark):
                return encoding
        even, odd = start[::2].count(0), start[1::2].count(0)
        if max(even, odd) > len(start) / 8 and min(even, odd) < len(start) / 50:
            return "utf-16-be" if even > odd else "utf-16-le"
        if even + odd > len(start) / 100 or start.startswith((b"PK\x03\x04", b"%PDF")):
            raise InputError(
                f"{path} is not a text file. Give it its true extension, or save it as CSV."
            )
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            for block in chain([start], iter(lambda: file.read(2**22), b"")):
                decoder.decode(block)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            note(f"{path.name} is not UTF-8, so it is read as Windows-1252.")
            return "cp1252"
    return "utf-8"


def open_text(path: Path, encoding: str | None = None) -> IO[str]:
    return io.TextIOWrapper(_open_bytes(path), encoding or encoding_of(path), newline="")


def delimited_rows(path: Path, lone_headers: frozenset[str]) -> Iterator[list[str]]:
    """The file's rows. A line that is just one of `lone_headers` marks a file of one column."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    encoding = encoding_of(path)
    with open_text(path, encoding) as file:
        start = list(islice(file, _SNIFFED_LINES))
    declared = (
        bool(start) and start[0].lower().startswith("sep=") and len(start[0].strip("\r\n")) == 5
    )
    separator = start[0][4] if declared else _separator(start, lone_headers)
    options: dict[str, Any] = {"delimiter": separator, "strict": True, "skipinitialspace": True}
    if separator in ("\t", _NO_SEPARATOR):
        # These are often written with no quoting, where a quote is just a character.
        with open_text(path, encoding) as file:
            if not _parses(file, options):
                options["quoting"] = csv.QUOTE_NONE
    with open_text(path, encoding) as file:
        reader, line = csv.reader(islice(file, int(declared), None), **options), 0
        try:
            for row in reader:
                yield row
                line = reader.line_num
        except csv.Error as error:
            raise InputError(
                f'{path}, line {line + 1}: {error}. A quote inside a quoted cell is written "", '
                "and every opening quote needs its closing one."
            ) from None


def _parses(lines: Iterable[str], options: dict[str, Any]) -> bool:
    try:
        for _ in csv.reader(lines, **options):
            pass
    except csv.Error:
        return False
    return True


def _separator(lines: list[str], lone_headers: frozenset[str]) -> str:
    """The separator that gives most rows the same number of cells."""
    if any(line.strip(' "\r\n').casefold() in lone_headers for line in lines[:1]):
        return _NO_SEPARATOR

    def agreement(separator: str) -> float:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if "".join(row).strip())
        return max((n for width, n in widths.items() if width > 1), default=0) / (
            widths.total() or 1
        )

    best = max(_SEPARATORS, key=agreement)
    is_lone = any(line.strip(' "\r\n').casefold() in lone_headers for line in lines[:10])
    return best if agreement(best) >= (0.9 if is_lone else 0.5) else _NO_SEPARATOR
