"""A file's bytes as text."""

import gzip
import io
from itertools import islice
from pathlib import Path
from typing import IO

from chardet import EncodingEra, detect

from qbench.base.notices import InputError, warn

_BLOCK_BYTES, _BLOCKS_TO_JUDGE_BY = 4096, 64


def open_text(path: Path, encoding: str | None = None) -> IO[str]:
    file = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
    if encoding is None:
        # Plain ASCII reads alike in every code page, and would crowd out what does not.
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(), b"")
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
        return io.TextIOWrapper(file, encoding, newline="")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Name one such as cp1250.") from None
