"""A damaged cache of embeddings costs only time."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from qbench.features import embeddings
from qbench.features.embeddings import cached_embeddings, key_of

VECTORS = np.random.default_rng(0).normal(size=(200, 40)).astype(np.float32)


def computed():
    """Ask for all vectors, check them, and count those that the cache did not give."""
    asked = []

    def embed(rows):
        asked.extend(rows)
        return VECTORS[rows]

    keys = [key_of(bytes([row])) for row in range(200)]
    found = cached_embeddings("encoder", keys, range(200), embed, 64, "rows")
    np.testing.assert_array_equal(found, VECTORS)
    return len(asked)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QBENCH_CACHE", str(tmp_path))
    assert computed() == 200
    assert computed() == 0
    return next(tmp_path.rglob("*.sqlite"))


@pytest.mark.parametrize(
    "damaged",
    [
        lambda content: b"garbage" * 999,
        lambda content: content[: len(content) // 2],
        lambda content: content[:4096] + b"\xff" * (len(content) - 4096),
        lambda content: content[:-8192] + bytes(8192),
        lambda content: content.replace(VECTORS[7].tobytes(), VECTORS[8].tobytes()),
    ],
    ids=["garbage", "cut short", "corrupt pages", "zeroed pages", "changed bytes"],
)
def test_a_damaged_file_is_mended(cache, damaged):
    cache.write_bytes(damaged(cache.read_bytes()))
    assert computed() > 0
    computed()  # a file that was started afresh gets what had been read from the damaged one
    assert computed() == 0


@pytest.mark.parametrize("value", ["substr(vector, 1, 7)", "substr(vector, 1, 80)", "NULL", "'a'"])
def test_damaged_vectors_are_computed_again(cache, value):
    with closing(sqlite3.connect(cache)) as database, database:
        database.execute(f"UPDATE vectors SET vector = {value}")
    assert computed() == 200
    assert computed() == 0


def test_a_cache_folder_that_cannot_be_made_is_done_without(monkeypatch):
    def refused(purpose):
        raise PermissionError

    monkeypatch.setattr(embeddings, "cache_folder", refused)
    assert computed() == 200
