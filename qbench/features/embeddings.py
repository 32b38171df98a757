"""Each document's embedding, computed once and kept on disk."""

import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from qbench.base.console import counting
from qbench.base.disk import cache_folder

T = TypeVar("T")

# A damaged page can also hold text that is not Unicode, or claim an enormous length.
_FAILURES = (OSError, sqlite3.Error, UnicodeError, MemoryError)


def key_of(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def cached_embeddings(
    identity: str,
    keys: Sequence[bytes],
    documents: Sequence[T],
    embed: Callable[[list[T]], np.ndarray],
    chunk: int,
    what: str,
) -> np.ndarray:
    """One row a document. Those not yet kept are embedded `chunk` at a time, and kept at once.

    Args:
        identity: of all that an embedding depends on but the document.
        keys: `key_of` each document's content.
        what: the documents' name in the progress bar.
    """
    with closing(_Cache(identity)) as kept:
        vectors = kept.read(set(keys))
        missing = [
            pair
            for pair in dict(zip(keys, documents, strict=True)).items()
            if pair[0] not in vectors
        ]
        with counting(f"Embedding {what}", len(missing)) as advance:
            for start in range(0, len(missing), chunk):
                new_keys, new = zip(*missing[start : start + chunk], strict=True)
                rows = embed(list(new)).astype(np.float32)
                fresh = dict(zip(new_keys, rows, strict=True))
                kept.write(fresh)
                vectors |= fresh
                advance(len(fresh))
    return np.stack([vectors[key] for key in keys])


class _Cache:
    """One encoder's embeddings. A cache that is damaged or cannot be written only costs time.

    SQLite does not notice changed bytes within a value, so each vector has a checksum.
    """

    def __init__(self, identity: str) -> None:
        self._identity = identity
        self._database: sqlite3.Connection | None = None

    def read(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        """Return the vectors that are kept and whole, and start afresh if the file is damaged."""
        vectors = {}
        try:
            self._database = self._connect()
            query = "SELECT vector, checksum FROM vectors WHERE key = ?"
            for key in keys:
                for content, checksum in self._database.execute(query, (key,)):
                    if isinstance(content, bytes) and checksum == self._checksum(key, content):
                        vectors[key] = np.frombuffer(content, np.float32)
        except _FAILURES as error:
            self._recover(error)
        return vectors

    def write(self, vectors: dict[bytes, np.ndarray]) -> None:
        """A vector of NaN marks a document that could not be read, which is tried again."""
        if self._database is None:
            return
        rows = [
            (key, vector.tobytes(), self._checksum(key, vector.tobytes()))
            for key, vector in vectors.items()
            if np.isfinite(vector).all()
        ]
        try:
            with self._database:
                self._database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        except _FAILURES as error:
            self._recover(error)

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _path(self) -> Path:
        return cache_folder("embeddings") / f"{self._identity}.sqlite"

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path(), timeout=60)
        try:
            database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum)"
            )
        except _FAILURES:
            database.close()
            raise
        return database

    def _recover(self, error: Exception) -> None:
        self.close()
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            with suppress(*_FAILURES):
                self._path().unlink()
                self._database = self._connect()

    def _checksum(self, key: bytes, content: bytes) -> int:
        return zlib.crc32(self._identity.encode() + key + content)
