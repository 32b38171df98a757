"""Each document's embedding, computed once and kept on disk."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import TypeVar

import numpy as np

from qbench.base.disk import cache_folder
from qbench.base.progress import counting

T = TypeVar("T")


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
    with closing(_opened(identity)) as kept:
        query = "SELECT * FROM embeddings WHERE text_hash = ?"
        vectors = dict(row for key in set(keys) for row in kept.execute(query, (key,)))
        missing = [
            pair
            for pair in dict(zip(keys, documents, strict=True)).items()
            if pair[0] not in vectors
        ]
        with counting(f"Embedding {what}", len(missing)) as advance:
            for start in range(0, len(missing), chunk):
                new_keys, new = zip(*missing[start : start + chunk], strict=True)
                rows = embed(list(new)).astype(np.float32)
                fresh = dict(zip(new_keys, map(np.ndarray.tobytes, rows), strict=True))
                with suppress(sqlite3.Error), kept:
                    kept.executemany(
                        "INSERT OR IGNORE INTO embeddings VALUES (?, ?)", fresh.items()
                    )
                vectors |= fresh
                advance(len(fresh))
    return np.stack([np.frombuffer(vectors[key], dtype=np.float32) for key in keys])


def _opened(identity: str) -> sqlite3.Connection:
    table = "CREATE TABLE IF NOT EXISTS embeddings (text_hash BLOB PRIMARY KEY, vector BLOB)"
    try:
        cache_folder("embeddings").mkdir(parents=True, exist_ok=True)
        kept = sqlite3.connect(cache_folder("embeddings") / f"{identity}.sqlite", timeout=60)
        kept.execute(table)
    except (OSError, sqlite3.Error):  # a read-only or damaged cache only costs time
        kept = sqlite3.connect(":memory:")
        kept.execute(table)
    return kept
