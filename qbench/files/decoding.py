"""A file's bytes as text."""

import gzip
import io
from itertools import islice
from pathlib import Path
from typing import IO, cast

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
