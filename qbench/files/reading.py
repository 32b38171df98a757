"""From a path to documents, whatever the format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qbench.documents import Documents
from qbench.files import folders
from qbench.files.columns import Columns, document_columns, find, label_column, warn_of_giveaways
from qbench.files.groups import Grouping, possible_grouping
from qbench.files.matrices import is_matrix_file, read_matrix
from qbench.files.tables import column_key, table_chunks
from qbench.files.values import as_strings
from qbench.notices import InputError, note

MAX_TRAINING_BYTES = 8 * 2**30
_LEQUA_TRAINING = "training_data.txt"
_ROWS_A_CHUNK = 10_000


class Read(NamedTuple):
    documents: Documents
    labels: Any
    columns: Columns | None = None  # of a table
    label_column: str | None = None
    groups: np.ndarray | None = None  # each row's, by name
    possible_grouping: str | None = None  # where there are none


class Asked(NamedTuple):
    """The columns that the user named. The others are found."""

    text: str | None = None
    label: str | None = None
    grouping: Grouping | None = None
    needs_groups: bool = False  # or else a table without that column has no groups


def read_labelled(path: Path, asked: Asked, like: Read | None = None) -> Read:
    """Documents and their labels as written. A test file is read `like` its training file."""
    _check_exists(path)
    if path.is_dir():
        lequa = path / _LEQUA_TRAINING
        if inner := lequa if lequa.is_file() else split_file(path, "train"):
            return read_labelled(inner, asked)
    if asked.needs_groups and (path.is_dir() or is_matrix_file(path)):
        raise InputError(f"Groups need a table with a column that names them, but {path} is none.")
    if path.is_dir():
        return Read(*folders.read_class_folders(path))
    if path.stat().st_size > MAX_TRAINING_BYTES:
        raise InputError(f"{path} is over the 8 GiB that training reads. Train on a sample of it.")
    if is_matrix_file(path):
        documents, labels = read_matrix(path, like.documents.shape[-1] if like else None)
        if labels is None:
            raise InputError(f"{path} has no labels. Save them beside the features, as y.")
        return Read(documents, labels)
    text, label, grouping, needs_groups = asked
    table = pd.concat(
        table_chunks(path, filter(None, (text, label, grouping.column if grouping else None)))
    )
    groups, said = None, ""
    named = set(map(column_key, table)) - {column_key(text), column_key(label)}
    if grouping and (needs_groups or column_key(grouping.column) in named):
        grouped_by = find(table, grouping.column, "--group-column")
        if column_key(grouped_by) not in named:
            raise InputError(
                f"Column {grouped_by!r} cannot be both the group and the label or text."
            )
        # With no other column of labels, one that is merely called "group" holds them.
        if needs_groups or label or _has_labels(table.drop(columns=grouped_by), text):
            groups = grouping.of_rows(table.pop(grouped_by))
            said = f"; {len(set(groups)):,} groups from {grouped_by!r}"
    labelled_by = label_column(table, like.label_column if like else label, text)
    columns = like.columns if like and like.columns else document_columns(table, text, labelled_by)
    note(f"{path.name}: {len(table):,} rows; {columns}; labels from {labelled_by!r}{said}.")
    spare = (
        possible_grouping(table.drop(columns=[labelled_by, *columns.names], errors="ignore"))
        if groups is None
        else None
    )
    documents = columns.documents(table, str(path))
    if like is None:
        warn_of_giveaways(columns, documents, as_strings(table[labelled_by]))
    return Read(documents, table[labelled_by], columns, labelled_by, groups, spare)


def _has_labels(table: pd.DataFrame, text: str | None) -> bool:
    try:
        return bool(label_column(table, None, text))
    except InputError:
        return False


def read_bagged(path: Path, text: str | None, bag: str) -> Read:
    """Documents, with their bags' names in the place of labels."""
    _check_exists(path)
    if path.is_dir() or is_matrix_file(path):
        raise InputError(
            f"--bag-column needs a table, such as CSV or Parquet, but {path} is not one."
        )
    table = pd.concat(table_chunks(path, filter(None, (text, bag))))
    bagged_by = find(table, bag, "--bag-column")
    columns = document_columns(table, text, bagged_by)
    note(f"{path.name}: {len(table):,} rows; {columns}; bags from {bagged_by!r}.")
    return Read(columns.documents(table, str(path)), as_strings(table[bagged_by]), columns)


def unlabelled_chunks(
    path: Path,
    columns: Columns | None,
    shape: tuple[int, ...],
    by: str | None = None,
    insist: bool = False,
) -> Iterator[tuple[Documents, pd.Series | None]]:
    """Documents like the training's (each of `shape`), with the column `by`, a chunk at a time.

    A table without the training's text column may use another, unless told to `insist`.
    """
    _check_exists(path)
    if by is not None and (path.is_dir() or is_matrix_file(path)):
        raise InputError(f"--by needs a table with columns, but {path} is not one.")
    if path.is_dir():
        files = folders.files_under(path)
        for first in range(0, max(1, len(files)), _ROWS_A_CHUNK):
            yield folders.read_documents(files[first : first + _ROWS_A_CHUNK]), None
    elif is_matrix_file(path):
        documents = read_matrix(path, shape[0] if shape else None)[0]
        for first in range(0, documents.shape[0], _ROWS_A_CHUNK):
            yield documents[first : first + _ROWS_A_CHUNK], None
    else:
        for table in table_chunks(path, filter(None, [by, *(columns.names if columns else ())])):
            if table.index[0] == 1 and not insist:
                columns = _columns_for(table, columns, by, is_text=not shape)
            groups = None if by is None else as_strings(table[find(table, by, "--by")])
            yield columns.documents(table, str(path)) if columns else None, groups


def _columns_for(
    table: pd.DataFrame, trained: Columns | None, by: str | None, is_text: bool
) -> Columns:
    """The training's columns, or else this table's own, if it plainly has one text column."""
    present = set(map(column_key, table))
    if trained is not None and (trained.text is None or column_key(trained.text) in present):
        return trained
    own = document_columns(table, None, by and find(table, by, "--by"))
    if is_text and own.text is None:
        raise InputError("The model reads text, but no column looks like it. Use --text-column.")
    if own.text is not None and len(own.text.split()) > 3:
        raise InputError(
            f"The first row, {own.text[:40]!r}, looks like a document. Add a header row, or name "
            "the column with --text-column."
        )
    note(f"Reading {own}.")
    return own


def split_file(folder: Path, name: str) -> Path | None:
    if not folder.is_dir():
        return None
    found = [path for path in folders.entries(folder) if path.name.lower().split(".")[0] == name]
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    # One class of a folder per class may happen to be called "test" or "train".
    partner = {"train": "test", "test": "train"}[name]
    if found and found[0].is_dir() and not any(folder.glob(f"{partner}*")):
        return None
    return found[0] if found else None


def _check_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
