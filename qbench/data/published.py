"""Read each named data set from its publisher's format, or from a local copy."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qbench.data.catalogue import DATASETS, Entry
from qbench.data.dataset import Dataset
from qbench.data.downloads import fetch, local_copy
from qbench.disk import cache_folder
from qbench.documents import as_documents
from qbench.files.matrices import read_matrix
from qbench.notices import InputError, note

NamedRows = tuple[Any, Any]  # documents, and the names of their labels

_TOPICS = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
_SENTIMENTS = {"0": "neg", "1": "pos", "neg": "neg", "pos": "pos"}
_NEWSGROUPS_URL = "https://ndownloader.figshare.com/files/5975967"


def load_published(name: str) -> Dataset:
    return globals()[DATASETS[name].reader](name, DATASETS[name])


def agnews(name: str, entry: Entry) -> Dataset:
    def read(path: Path) -> NamedRows:
        rows = pd.read_csv(path, header=None, dtype=str, keep_default_na=False)
        return rows[1], rows[0].map(_TOPICS)

    return _texts(name, entry, _local_splits(name, "title") or _fetched(entry, read))


def polarity(name: str, entry: Entry) -> Dataset:
    def read(path: Path) -> NamedRows:
        rows = pd.read_parquet(path)
        return rows["text"], rows["label"].astype(str).map(_SENTIMENTS)

    return _texts(name, entry, _local_splits(name, "text") or _fetched(entry, read))


def newsgroups(name: str, entry: Entry) -> Dataset:
    splits = _local_splits(name, "text") or [_fetch_newsgroups(s) for s in ("train", "test")]
    # The header block ends at the first blank line, and it gives the group away.
    bodies = [([post.partition("\n\n")[2] for post in posts], groups) for posts, groups in splits]
    return _texts(name, entry, bodies)


def digits(name: str, entry: Entry) -> Dataset:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    bunch = load_digits()
    splits = train_test_split(
        np.arange(len(bunch.target)), test_size=0.4, stratify=bunch.target, random_state=0
    )
    train, test = ((bunch.images[rows], bunch.target[rows]) for rows in splits)
    return Dataset.of(name, train, test)


def matrix(name: str, entry: Entry) -> Dataset:
    path = fetch(entry.sources[0])
    is_published = (
        entry.sources[0].checksum == f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
    )
    difference = None if is_published else "local copy that differs from the published file"
    return Dataset.of(name, read_matrix(path), note=difference)


def _local_splits(name: str, column: str) -> list[NamedRows] | None:
    paths = [path for s in ("train", "test") if (path := local_copy(f"{name}/{s}.parquet"))]
    if len(paths) == 1:
        raise InputError(f"{paths[0].parent} needs both train.parquet and test.parquet.")

    def read(path: Path) -> NamedRows:
        rows = pd.read_parquet(path, columns=[column, "label"])
        return rows[column], rows["label"]

    return [_readable(read, path) for path in paths] or None


def _fetched(entry: Entry, read: Callable[[Path], NamedRows]) -> list[NamedRows]:
    splits = []
    for source, expected in zip(entry.sources, entry.rows, strict=True):
        path = fetch(source)
        splits.append(_readable(read, path))
        # Without a checksum, the row count is the only check on a download.
        if not source.checksum and not local_copy(source.path) and len(splits[-1][1]) != expected:
            raise InputError(
                f"{path} has {len(splits[-1][1]):,} rows where {expected:,} were published. "
                "Delete it and run again."
            )
    return splits


def _readable(read: Callable[[Path], NamedRows], path: Path) -> NamedRows:
    try:
        return read(path)
    except (OSError, ValueError, KeyError) as error:
        cause = str(error).splitlines()[0][:120]
        raise InputError(f"Cannot read {path} ({cause}). Replace or delete it.") from None


def _fetch_newsgroups(split: str) -> NamedRows:
    from sklearn.datasets import fetch_20newsgroups

    home = cache_folder("data") / "20news"
    if not any(home.glob("*.pkz")):
        note(f"Downloading {_NEWSGROUPS_URL} (14 MB)")
    try:
        bunch = fetch_20newsgroups(data_home=home, subset=split, shuffle=False, n_retries=1)
    except OSError as error:
        raise InputError(
            f"Cannot download {_NEWSGROUPS_URL} ({type(error).__name__}). Save the posts as "
            "20news/train.parquet and 20news/test.parquet, with the columns text and label, in the "
            "folder that QBENCH_DATA names."
        ) from None
    return bunch.data, np.array(bunch.target_names)[bunch.target]


def _texts(name: str, entry: Entry, splits: list[NamedRows]) -> Dataset:
    rows, difference = tuple(len(labels) for _, labels in splits), None
    if rows != entry.rows:
        # A copy with the published test set can only have left training rows out.
        kind = "subset" if rows[1] == entry.rows[1] and rows[0] < entry.rows[0] else "stand-in"
        difference = (
            f"{kind}: {rows[0]:,} training and {rows[1]:,} test rows, where the published set has "
            f"{entry.rows[0]:,} and {entry.rows[1]:,}"
        )
    train, test = ((as_documents(texts), labels) for texts, labels in splits)
    return Dataset.of(name, train, test, difference)
