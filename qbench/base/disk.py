"""Files that are written whole or not at all, and the cache folder."""

import os
import shutil
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from qbench.base.notices import note

# What reading raises for a file or an archive that is damaged or cut short.
DAMAGE = (OSError, EOFError, KeyError, zipfile.BadZipFile, zlib.error)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose content goes to `path` if the block succeeds.

    A link or a device is written through, and a file keeps its mode.
    """
    if path.exists() and not path.is_file():
        with tempfile.TemporaryDirectory() as folder:
            yield (partial := Path(folder, "partial"))
            path.write_bytes(partial.read_bytes())
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
    note(f"Wrote {path}")


def cache_folder(purpose: str) -> Path:
    """Where downloads, tokens, embeddings and compiled code are kept. It may not exist yet."""
    if chosen := os.environ.get("QBENCH_CACHE"):
        return Path(chosen) / purpose
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qbench" / purpose
