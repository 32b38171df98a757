"""A file's bytes as text."""

import gzip
import io
from pathlib import Path
from typing import IO

import chardet

from qbench.base.notices import InputError, note

_BYTES_TO_JUDGE_BY = 2**28
# Rarer code pages are too like these to tell apart in a short file.
_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 cp1251 cp932 cp949 gb18030"
)


def open_text(path: Path, encoding: str | None = None) -> IO[str]:
    file = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
    if encoding is None:
        encoding = chardet.detect(
            file.read(_BYTES_TO_JUDGE_BY),
            max_bytes=_BYTES_TO_JUDGE_BY,
            include_encodings=_ENCODINGS.split(),
        )["encoding"]
        file.seek(0)
        if encoding is None:
            raise InputError(f"{path} is not a text file. Save it as CSV, or give --encoding.")
        if not encoding.lower().startswith(("ascii", "utf-8")):
            note(f"{path.name} is read as {encoding}; --encoding overrides that.")
    try:
        return io.TextIOWrapper(file, "utf-8" if encoding == "ascii" else encoding, newline="")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Name one such as cp1250.") from None
