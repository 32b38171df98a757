"""Read each named data set from its publisher's format, or from a local copy."""

import csv
import hashlib
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from qbench.base.disk import cache_folder
from qbench.base.documents import as_documents
from qbench.base.notices import InputError, note
from qbench.data.catalogue import BLIND_SETS, DATASETS, REAL_SUITE, Entry
from qbench.data.dataset import Dataset, Named
from qbench.data.downloads import fetch, local_copy, read_with
from qbench.data.generated import blobs
from qbench.data.real import drawn, halves, prepared_halves
from qbench.files.dates import Grouping
from qbench.files.matrices import read_matrix
from qbench.files.options import Asked
from qbench.files.reading import labelled_table, read_table
from qbench.files.screening import original_rows

_ADULT_COLUMNS = """
    age workclass fnlwgt education education_num marital_status occupation relationship race sex
    capital_gain capital_loss hours_per_week native_country label
"""
_TOPICS = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
_SENTIMENTS = {"0": "neg", "1": "pos", "neg": "neg", "pos": "pos"}
# The split of the airline tweets, set by hand.
_LAST_TRAINING_DAY = "2015-02-19"
_FEWEST_IN_A_TEST_GROUP = 20
_NEWSGROUPS_URL = "https://ndownloader.figshare.com/files/5975967"


def load_published(name: str, asked: Asked) -> Dataset:
    """Load a data set of the catalogue. A copy under QBENCH_DATA comes before a download."""
    entry = replace(DATASETS[name], order=asked.order or DATASETS[name].order)
    if entry.kind == "table":
        return _table(name, entry, asked)
    if asked.brings_classifier:
        raise InputError(f"{name} holds no classifier's output. Name a file that does.")
    loaders = {"text": _texts, "images": _digits, "numbers": _matrix, "generated": blobs}
    dataset = loaders[entry.kind](name, entry)
    kept = original_rows(dataset.train.documents, dataset.train.labels, asked)
    is_whole = len(kept) == len(dataset.train.labels)
    return dataset if is_whole else replace(dataset, train=dataset.train.take(kept))


def lacks_local_copy(name: str) -> bool:
    """Whether a set of the catalogue cannot be downloaded, and is not under QBENCH_DATA either."""
    entry = DATASETS[name]
    if _prepared_copies(name, entry):
        return False
    if entry.part_of:
        return lacks_local_copy(entry.part_of)
    if entry.kind == "table" and not entry.sources:
        return True
    return any(source.recipe and not local_copy(source.path) for source in entry.sources)


def _prepared_files(name: str, entry: Entry) -> list[str]:
    splits = ("train", "test") if len(entry.rows) == 2 else ("data",)
    return [f"{name}/{split}.parquet" for split in splits]


def _prepared_copies(name: str, entry: Entry) -> list[Path]:
    """The files of all its splits under QBENCH_DATA, or none."""
    files = _prepared_files(name, entry)
    copies = [path for file in files if (path := local_copy(file))]
    return copies if len(copies) == len(files) else []


def _rows_of_table(name: str, entry: Entry) -> list[pd.DataFrame]:
    """The training rows and the test rows, or all rows of a table that has no split."""
    if copies := _prepared_copies(name, entry):
        return [read_table([path], Asked()) for path in copies]
    if entry.draw and entry.part_of:
        (whole,) = _rows_of_table(entry.part_of, DATASETS[entry.part_of])
        kept = whole.drop(columns=list(entry.dropped))
        return halves(drawn(kept, entry.draw), entry.draw.is_in_time)
    if entry.draw:
        return prepared_halves(entry, entry.draw)
    if entry.sources:
        return [read_with(TABLE_READERS[entry.reader], fetch(source)) for source in entry.sources]
    raise InputError(
        f"{name} is not downloaded. Save it as {' and '.join(_prepared_files(name, entry))}, with "
        "the columns label and group, in the folder that QBENCH_DATA names."
    )


def _table(name: str, entry: Entry, asked: Asked) -> Dataset:
    tables = _rows_of_table(name, entry)
    asked = asked._replace(
        label=asked.label or "label", grouping=asked.grouping or Grouping("group")
    )
    train = labelled_table(tables[0], name, asked, None)
    test = labelled_table(tables[1], f"{name}, test", asked, train) if tables[1:] else None
    is_published = tuple(map(len, tables)) == entry.rows
    difference = None if is_published else "stand-in: its row count is not the published one"
    named = Named(*train[:3]), test and Named(*test[:3])
    return Dataset.of(name, *named, difference, entry.order, asked.separator or entry.separator)


def _texts(name: str, entry: Entry) -> Dataset:
    tables = _local_splits(name) or _downloaded_splits(entry)
    if name == "20news":  # the headers end at the first blank line, and give the group away
        tables = [rows.assign(text=rows["text"].str.partition("\n\n")[2]) for rows in tables]
    rows = tuple(map(len, tables))
    difference = None
    if rows != entry.rows:
        # A copy with the published test set can only have left training rows out.
        kind = "subset" if rows[1] == entry.rows[1] and rows[0] < entry.rows[0] else "stand-in"
        difference = (
            f"{kind}: {rows[0]:,} training and {rows[1]:,} test rows, where the published set has "
            f"{entry.rows[0]:,} and {entry.rows[1]:,}"
        )
    train, test = map(_named, tables)
    return Dataset.of(name, train, test, difference, entry.order)


def _named(rows: pd.DataFrame) -> Named:
    groups = rows["group"].to_numpy(object) if "group" in rows else None
    return Named(as_documents(rows.iloc[:, 0]), rows["label"], groups)


def _local_splits(name: str) -> list[pd.DataFrame]:
    paths = [path for s in ("train", "test") if (path := local_copy(f"{name}/{s}.parquet"))]
    if len(paths) == 1:
        raise InputError(f"{paths[0].parent} needs both train.parquet and test.parquet.")
    columns = ["title" if name == "agnews" else "text", "label"]
    if name in REAL_SUITE or name in BLIND_SETS:
        columns.append("group")
    return [read_with(partial(pd.read_parquet, columns=columns), path) for path in paths]


def _downloaded_splits(entry: Entry) -> list[pd.DataFrame]:
    """Columns of texts, labels and perhaps groups. The last part tests, and the others train."""
    if entry.draw:
        return prepared_halves(entry, entry.draw)
    if not entry.sources:
        return [_newsgroups("train"), _newsgroups("test")]
    parts: list[pd.DataFrame] = []
    for source in entry.sources:
        path = fetch(source)
        parts += read_with(TEXT_READERS[entry.reader], path)
        # Without a checksum, the row count is the only check on a download.
        is_checked = source.checksum or local_copy(source.path)
        if not is_checked and (rows := len(parts[-1])) != (expected := entry.rows[len(parts) - 1]):
            raise InputError(
                f"{path} has {rows:,} rows where {expected:,} were published. Delete it."
            )
    return [pd.concat(parts[:-1]), parts[-1]]


def _digits(name: str, entry: Entry) -> Dataset:
    from sklearn.datasets import load_digits

    bunch = load_digits()
    return Dataset.stratified(name, bunch.images, bunch.target, 0.6, entry.order)


def _matrix(name: str, entry: Entry) -> Dataset:
    path = fetch(entry.sources[0])
    is_published = entry.sources[0].checksum == hashlib.sha256(path.read_bytes()).hexdigest()
    difference = None if is_published else "local copy that differs from the published file"
    return Dataset.of(name, Named(*read_matrix(path)), note=difference, order=entry.order)  # type: ignore[arg-type]


def adult(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path, names=_ADULT_COLUMNS.split(), skipinitialspace=True, comment="|")
    return rows.assign(label=rows["label"].str.rstrip("."))


def bank(path: Path) -> pd.DataFrame:
    """The rows are in order of time from May 2008, but name only their month."""
    with zipfile.ZipFile(path) as archive:
        name = min((file for file in archive.namelist() if file.endswith("-full.csv")), key=len)
        rows = pd.read_csv(archive.open(name), sep=";", na_values="unknown")
    month = pd.to_datetime(rows["month"], format="%b").dt.month
    year = 2008 + (month.diff() < 0).cumsum()
    group = year.astype(str) + month.map("-{:02}".format)
    return rows.rename(columns={"y": "label"}).assign(group=group)


def agnews(path: Path) -> list[pd.DataFrame]:
    rows = pd.read_csv(path, header=None, dtype=str, keep_default_na=False)
    return [pd.DataFrame({"text": rows[1], "label": rows[0].map(_TOPICS)})]


def polarity(path: Path) -> list[pd.DataFrame]:
    rows = pd.read_parquet(path, columns=["text", "label"])
    return [rows.assign(label=rows["label"].astype(str).map(_SENTIMENTS))]


def semeval(path: Path) -> list[pd.DataFrame]:
    """Subtask D has two sentiments."""
    names = {"names": ["id", "group", "label", "text"], "usecols": range(4), "dtype": str}
    rows = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, **names)
    return [_tweets(rows[rows["label"].isin(["negative", "positive", "-2", "-1", "0", "1", "2"])])]


def airlines(path: Path) -> list[pd.DataFrame]:
    """A group is an airline's day. The first four days train, and the later ones test."""
    rows = pd.read_csv(path, dtype=str, keep_default_na=False).drop_duplicates("tweet_id")
    day = rows["tweet_created"].str[:10]
    group = rows["airline"] + " " + day
    tweets = _tweets(rows.assign(label=rows["airline_sentiment"], group=group))
    is_large = group.map(group.value_counts()) >= _FEWEST_IN_A_TEST_GROUP
    return [tweets[day <= _LAST_TRAINING_DAY], tweets[(day > _LAST_TRAINING_DAY) & is_large]]


def _tweets(rows: pd.DataFrame) -> pd.DataFrame:
    """A handle can give the group away."""
    texts = rows["text"].str.replace(r"@\w+", "@user", regex=True)
    return rows.assign(text=texts)[["text", "label", "group"]]


def _newsgroups(split: str) -> pd.DataFrame:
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
    return pd.DataFrame({"text": bunch.data, "label": np.array(bunch.target_names)[bunch.target]})


# By their names in the catalogue. Each takes one file. A reader of tables returns its rows, with a
# column `label`. A reader of texts returns the splits in that file, with `text` and `label`.
TABLE_READERS = {"adult": adult, "bank": bank}
TEXT_READERS = {"agnews": agnews, "polarity": polarity, "semeval": semeval, "airlines": airlines}
