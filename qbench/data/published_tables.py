"""The named data sets that are mixed tables. Their columns get roles as a user's do."""

import zipfile
from pathlib import Path

import pandas as pd

from qbench.base.notices import InputError
from qbench.data.catalogue import Entry
from qbench.data.dataset import Dataset, Named
from qbench.data.downloads import fetch, local_copy, read_with
from qbench.data.real import prepared_halves
from qbench.files.groups import Grouping
from qbench.files.reading import labelled_table, read_table
from qbench.files.roles import Asked

_ADULT_COLUMNS = """
    age workclass fnlwgt education education_num marital_status occupation relationship race sex
    capital_gain capital_loss hours_per_week native_country label
"""


def load_table(name: str, entry: Entry, asked: Asked) -> Dataset:
    splits = ("train", "test") if len(entry.rows) == 2 else ("data",)
    copies = [path for split in splits if (path := local_copy(f"{name}/{split}.parquet"))]
    if len(copies) == len(splits):
        tables = [read_table([path], Asked()) for path in copies]
    elif entry.draw:
        tables = prepared_halves(entry, entry.draw)
    elif entry.sources:
        tables = [read_with(globals()[entry.reader], fetch(source)) for source in entry.sources]
    else:
        files = " and ".join(f"{name}/{split}.parquet" for split in splits)
        raise InputError(
            f"{name} is not downloaded. Save it as {files}, with the columns label and "
            "group, in the folder that QBENCH_DATA names."
        )
    asked = asked._replace(
        label=asked.label or "label", grouping=asked.grouping or Grouping("group")
    )
    train = labelled_table(tables[0], name, asked, None)
    test = labelled_table(tables[1], f"{name}, test", asked, train) if tables[1:] else None
    is_published = tuple(map(len, tables)) == entry.rows
    note = None if is_published else "stand-in: its row count is not the published one"
    named = Named(*train[:3]), test and Named(*test[:3])
    return Dataset.of(name, *named, note, entry.order, asked.separator or entry.separator)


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
