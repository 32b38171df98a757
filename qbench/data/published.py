"""Read each named data set from its publisher's format, or from a local copy."""

import csv
import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from qbench.data.catalogue import DATASETS, Entry
from qbench.data.dataset import Dataset, Named
from qbench.data.downloads import fetch, local_copy
from qbench.data.published_tables import load_table
from qbench.disk import cache_folder
from qbench.documents import as_documents
from qbench.files.matrices import read_matrix
from qbench.files.roles import Asked
from qbench.notices import InputError, note

_TOPICS = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
_SENTIMENTS = {"0": "neg", "1": "pos", "neg": "neg", "pos": "pos"}
_LAST_TRAINING_DAY, _FEWEST_IN_A_TEST_GROUP = "2015-02-19", 20
_NEWSGROUPS_URL = "https://ndownloader.figshare.com/files/5975967"


def load_published(name: str, asked: Asked) -> Dataset:
    entry = replace(DATASETS[name], order=asked.order or DATASETS[name].order)
    if entry.kind == "table":
        return load_table(name, entry, asked)
    if asked.brings_classifier:
        raise InputError(f"{name} holds no classifier's output. Name a file that does.")
    return globals()[entry.reader](name, entry)


def agnews(name: str, entry: Entry) -> Dataset:
    def read(path: Path) -> Named:
        rows = pd.read_csv(path, header=None, dtype=str, keep_default_na=False)
        return Named(rows[1], rows[0].map(_TOPICS))

    return _texts(name, entry, _local_splits(name, "title") or _fetched(entry, read))


def polarity(name: str, entry: Entry) -> Dataset:
    def read(path: Path) -> Named:
        rows = pd.read_parquet(path)
        return Named(rows["text"], rows["label"].astype(str).map(_SENTIMENTS))

    return _texts(name, entry, _local_splits(name, "text") or _fetched(entry, read))


def newsgroups(name: str, entry: Entry) -> Dataset:
    splits = _local_splits(name, "text") or [_fetch_newsgroups(s) for s in ("train", "test")]
    # The header block ends at the first blank line, and it gives the group away.
    bodies = [
        own._replace(documents=pd.Series([p.partition("\n\n")[2] for p in own.documents]))
        for own in splits
    ]
    return _texts(name, entry, bodies)


def semeval(name: str, entry: Entry) -> Dataset:
    """Training joins the task's train, dev and devtest files. Subtask D has two sentiments."""

    def read(path: Path) -> Named:
        names = {"names": ["id", "group", "label", "text"], "usecols": range(4), "dtype": str}
        rows = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, **names)
        return _tweets(
            rows[rows["label"].isin(["negative", "positive", "-2", "-1", "0", "1", "2"])]
        )

    if splits := _local_splits(name, "text", "group"):
        return _texts(name, entry, splits)
    *parts, test = (_readable(read, fetch(source)) for source in entry.sources)
    return _texts(name, entry, [Named(*map(np.concatenate, zip(*parts, strict=True))), test])


def airlines(name: str, entry: Entry) -> Dataset:
    """A group is an airline's day. The first four days train, and the later ones test."""

    def read(path: Path) -> Named:
        rows = pd.read_csv(path, dtype=str, keep_default_na=False).drop_duplicates("tweet_id")
        group = rows["airline"] + " " + rows["tweet_created"].str[:10]
        return _tweets(rows.assign(label=rows["airline_sentiment"], group=group))

    if splits := _local_splits(name, "text", "group"):
        return _texts(name, entry, splits)
    whole = _readable(read, fetch(entry.sources[0]))
    groups = pd.Series(whole.groups)
    is_early = groups.str[-10:] <= _LAST_TRAINING_DAY
    is_tested = ~is_early & (groups.map(groups.value_counts()) >= _FEWEST_IN_A_TEST_GROUP)
    return _texts(
        name,
        entry,
        [Named(*(np.asarray(part)[own] for part in whole)) for own in (is_early, is_tested)],
    )


def _tweets(rows: pd.DataFrame) -> Named:
    texts = rows["text"].str.replace(
        r"@\w+", "@user", regex=True
    )  # a handle can give the group away
    return Named(*(own.to_numpy(object) for own in (texts, rows["label"], rows["group"])))


def digits(name: str, entry: Entry) -> Dataset:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    bunch = load_digits()
    splits = train_test_split(
        np.arange(len(bunch.target)), test_size=0.4, stratify=bunch.target, random_state=0
    )
    train, test = (Named(bunch.images[rows], bunch.target[rows]) for rows in splits)
    return Dataset.of(name, train, test, order=entry.order)


def matrix(name: str, entry: Entry) -> Dataset:
    path = fetch(entry.sources[0])
    is_published = (
        entry.sources[0].checksum == f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
    )
    difference = None if is_published else "local copy that differs from the published file"
    return Dataset.of(name, Named(*read_matrix(path)), note=difference, order=entry.order)  # type: ignore[arg-type]


def _local_splits(name: str, text: str, *group: str) -> list[Named] | None:
    paths = [path for s in ("train", "test") if (path := local_copy(f"{name}/{s}.parquet"))]
    if len(paths) == 1:
        raise InputError(f"{paths[0].parent} needs both train.parquet and test.parquet.")

    def read(path: Path) -> Named:
        rows = pd.read_parquet(path, columns=[text, "label", *group])
        return Named(rows[text], rows["label"], *(rows[own].to_numpy(object) for own in group))

    return [_readable(read, path) for path in paths] or None


def _fetched(entry: Entry, read: Callable[[Path], Named]) -> list[Named]:
    splits = []
    for source, expected in zip(entry.sources, entry.rows, strict=True):
        path = fetch(source)
        splits.append(_readable(read, path))
        rows = len(splits[-1].documents)
        # Without a checksum, the row count is the only check on a download.
        if not source.checksum and not local_copy(source.path) and rows != expected:
            raise InputError(
                f"{path} has {rows:,} rows where {expected:,} were published. "
                "Delete it and run again."
            )
    return splits


def _readable(read: Callable[[Path], Named], path: Path) -> Named:
    try:
        return read(path)
    except (OSError, ValueError, KeyError) as error:
        cause = str(error).splitlines()[0][:120]
        raise InputError(f"Cannot read {path} ({cause}). Replace or delete it.") from None


def _fetch_newsgroups(split: str) -> Named:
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
    return Named(bunch.data, np.array(bunch.target_names)[bunch.target])


def _texts(name: str, entry: Entry, splits: list[Named]) -> Dataset:
    rows, difference = tuple(len(own.documents) for own in splits), None
    if rows != entry.rows:
        # A copy with the published test set can only have left training rows out.
        kind = "subset" if rows[1] == entry.rows[1] and rows[0] < entry.rows[0] else "stand-in"
        difference = (
            f"{kind}: {rows[0]:,} training and {rows[1]:,} test rows, where the published set has "
            f"{entry.rows[0]:,} and {entry.rows[1]:,}"
        )
    train, test = (own._replace(documents=as_documents(own.documents)) for own in splits)
    return Dataset.of(name, train, test, difference, entry.order)
