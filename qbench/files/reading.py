"""From paths to labelled, bagged or described documents, whatever the format."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qbench.base.documents import Documents
from qbench.base.notices import InputError, listed, muted, note
from qbench.files import folders
from qbench.files.columns import Columns, find
from qbench.files.dates import possible_grouping
from qbench.files.label_doubts import check_doubtful_classes, check_empty_label_sets
from qbench.files.label_sets import NO_LABEL, are_labelled, label_sets
from qbench.files.labels import (
    MAX_CLASSES,
    in_order,
    label_key,
    one_label_a_row,
    warn_of_unlabelled,
)
from qbench.files.matrices import read_matrix
from qbench.files.options import Asked
from qbench.files.roles import assign_roles, classifier_roles, label_column
from qbench.files.screening import original_rows, with_form_letters, without_giveaways
from qbench.files.sources import (
    check_training_size,
    is_table,
    lequa_training,
    readable,
    split_file,
    task_folder,
)
from qbench.files.tables import Source, check_computed, column_key, table_chunks
from qbench.files.values import as_strings


class Read(NamedTuple):
    documents: Documents
    labels: ArrayLike
    groups: np.ndarray | None = None  # each row's, by name
    columns: Columns | None = None
    table: pd.DataFrame | None = None

    def without_copies(self, asked: Asked) -> "Read":
        """Leave out the labelled rows that are copies of others."""
        kept = original_rows(self.documents, self.labels, asked, self.columns, self.table)
        if len(kept) == self.documents.shape[0]:
            return self
        columns = self.columns and with_form_letters(self.columns, self.documents)
        return self.take(kept)._replace(columns=columns)

    def without_giveaways(self, asked: Asked, title: str) -> "Read":
        """Leave out the columns that give the label away."""
        if self.columns is None or self.table is None or asked.brings_classifier:
            return self
        columns = without_giveaways(self.columns, self.documents, self.labels, asked)
        return self.in_columns(columns, title)

    def in_columns(self, columns: Columns, title: str) -> "Read":
        """Read the table's documents again if `columns` leaves some out."""
        assert self.columns is not None and self.table is not None
        if columns.names == self.columns.names:
            return self._replace(columns=columns)
        columns = columns.fitted_to(self.table, title)
        return self._replace(documents=columns.documents(self.table, title), columns=columns)

    def take(self, rows: np.ndarray) -> "Read":
        """Return the rows at these places."""
        return Read(
            self.documents[rows],
            pd.Series(self.labels).iloc[rows],
            None if self.groups is None else self.groups[rows],
            self.columns,
            None if self.table is None else self.table.iloc[rows],
        )

    def possible_grouping(self) -> str | None:
        if self.columns is None or self.table is None:
            return None
        spare = [name for name, role in self.columns.roles.items() if role in ("date", "unused")]
        return possible_grouping(self.table[spare + self.columns.categories])


def read_labelled(paths: Sequence[Source], asked: Asked, like: Read | None = None) -> Read:
    """Documents and their labels as written. A test file is read `like` its training file."""
    paths = readable(paths)
    if len(paths) == 1 and isinstance(paths[0], Path) and (path := task_folder(paths[0])).is_dir():
        if lequa := lequa_training(path):
            read = read_labelled(lequa, asked)
            if lequa[0].parent == path:
                return read
            ranks = pd.Series(read.labels).map(label_key)
            return read._replace(
                labels=ranks.astype(pd.CategoricalDtype(in_order(list(set(ranks))), True))
            )
        if inner := split_file(path, "train"):
            return read_labelled([inner], asked)
        paths = folders.tables_in(path) or paths
    if len(paths) > 1 or is_table(paths[0]):
        return labelled_table(read_table(paths, asked), title_of(paths), asked, like)
    assert isinstance(paths[0], Path)
    if asked.needs_groups or asked.features or asked.ignore or asked.brings_classifier:
        raise InputError(f"Naming columns needs a table, but {paths[0]} is none.")
    if paths[0].is_dir():
        read = Read(*folders.read_class_folders(paths[0], asked.encoding))
    else:
        check_training_size(paths)
        documents, labels = read_matrix(paths[0], like.documents.shape[-1] if like else None)
        if labels is None:
            raise InputError(f"{paths[0]} has no labels. Save them beside the features, as y.")
        read = Read(documents, labels)
    return read if like else read.without_copies(asked)


def read_table(paths: Sequence[Source], asked: Asked) -> pd.DataFrame:
    """Files with the same columns, end to end."""
    tables: list[pd.DataFrame] = []
    check_training_size(paths)
    for path in paths:
        if not is_table(path):
            raise InputError(f"A table is needed, such as CSV or Parquet, but {path} is not one.")
        table = pd.concat(table_chunks(path, asked._replace(ignore=()).names, asked.encoding))
        spelling = {column_key(name): name for name in (tables or [table])[0]}
        if odd := spelling.keys() ^ set(map(column_key, table)):
            raise InputError(f"{paths[0]} and {path} differ in the columns {listed(sorted(odd))}.")
        respelled = {name: spelling[column_key(name)] for name in table}
        tables.append(table.rename(columns=respelled) if tables else table)
    return pd.concat(tables)


def labelled_table(table: pd.DataFrame, title: str, asked: Asked, like: Read | None) -> Read:
    asked, groups, taken = asked.matched_to(table), None, {}
    if asked.grouping and (grouped_by := _group_column(table, asked, asked.grouping.column)):
        groups = asked.grouping.of_rows(table[grouped_by])
        taken[grouped_by] = f"group ({len(set(groups)):,} of them)"
    columns = like.columns if like else None
    if columns:
        asked = asked._replace(
            label=next(n for n, role in columns.roles.items() if role == "label")
        )
    labelled_by = label_column(table.drop(columns=list(taken)), asked)
    check_computed(table, [labelled_by])
    if verdict := _verdict_column(table):
        taken[verdict] = "unused"
    labels, kept = labels_of(table, labelled_by, asked, like)
    if not kept.all():
        table = table[kept]
        groups = None if groups is None else groups[kept]
    if columns:
        note(f"{title}: {len(table):,} rows.")
        read = Read(columns.filled(columns.documents(table, title)), labels, groups, columns)
    else:
        taken[labelled_by] = "label"
        whole = _with_roles(table, title, asked, taken, labels)._replace(groups=groups)
        read = whole.without_copies(asked)
        if read is not whole:  # copies also hide which columns are ids or prose
            with muted():
                again = _with_roles(read.table, title, asked, taken, read.labels)
            assert again.columns is not None
            columns = with_form_letters(again.columns, whole.documents)
            read = again._replace(groups=read.groups, columns=columns)
        read = read.without_giveaways(asked, title)
        _describe(read, title)
    if asked.separator is None:
        check_doubtful_classes(read.documents, read.labels, asked.order)
    else:
        check_empty_label_sets(read.documents, read.labels, asked.separator)
    return read


def labels_of(
    table: pd.DataFrame, name: str, asked: Asked, like: Read | None
) -> tuple[pd.Series, np.ndarray]:
    """The labels of the rows to keep, and which rows those are.

    With one label a row, all are kept, and a row without a label has a missing value. With several,
    a missing value may mean "none of them", so the rows that nobody has labelled are dropped.
    """
    cells = table[name]
    is_accepted = np.ones(len(table), bool)
    if verdict := _verdict_column(table):
        refusals = ["ignore"] if verdict == name else ["ignore", "reject"]
        is_accepted = ~table[verdict].isin(refusals).to_numpy()
    trained_on = pd.Series(like.labels if like else [], dtype=object)
    if asked.separator is None:
        classes = [*asked.order, *trained_on.unique()]
        labels = one_label_a_row(cells if is_accepted.all() else cells.where(is_accepted), classes)
        return labels, np.ones(len(table), bool)
    earlier = label_sets(trained_on, asked.separator)
    writes_none = any(NO_LABEL in map(label_key, labels) for labels in earlier)
    kept = is_accepted & are_labelled(cells, asked.separator, writes_none)
    if not kept.any():
        raise InputError("No row has a label. Name the label column with --label-column.")
    warn_of_unlabelled(kept)
    return cells[kept], kept


def _verdict_column(table: pd.DataFrame) -> str | None:
    """Prodigy exports rejected and skipped rows too, and says which they are in `answer`."""
    if "answer" not in table or not {"_task_hash", "accept"} & set(table):
        return None
    is_verdict = as_strings(table["answer"]).isin(["accept", "reject", "ignore"])
    return "answer" if is_verdict.all() else None


def read_bagged(paths: Sequence[Source], asked: Asked, bag: str) -> Read:
    """Documents, with their bags' names in the place of labels."""
    table = read_table(readable(paths), asked._replace(label=bag))
    asked, bagged_by = asked.matched_to(table), find(table, bag, "--bag-column")
    title = title_of(paths)
    read = _with_roles(table, title, asked, {bagged_by: "bag"}, as_strings(table[bagged_by]))
    _describe(read, title)
    return read


def _with_roles(
    table: pd.DataFrame, title: str, asked: Asked, taken: dict[str, str], labels: pd.Series
) -> Read:
    if asked.brings_classifier:
        columns = classifier_roles(table, asked, taken, labels).fitted_to_scores(table, title)
    else:
        columns = assign_roles(table, asked, taken).fitted_to(table, title)
    check_computed(table, columns.names)
    return Read(columns.documents(table, title), labels, None, columns, table)


def _describe(read: Read, title: str) -> None:
    assert read.table is not None
    note(f"{title}: {len(read.table):,} rows of {read.table.shape[1]:,} columns.\n{read.columns}")


def _group_column(table: pd.DataFrame, asked: Asked, name: str) -> str | None:
    others = asked._replace(grouping=None).names
    is_spoken_for = column_key(name) in map(column_key, others)
    if asked.needs_groups:
        if is_spoken_for:
            raise InputError(f"Column {name!r} cannot be the group and have another role too.")
        return find(table, name, "--group-column")
    if is_spoken_for or column_key(name) not in map(column_key, table):
        return None
    try:
        label_column(table.drop(columns=(found := find(table, name, "--group-column"))), asked)
    except InputError:  # with no other column of labels, one merely called "group" holds them
        return None
    return found


def title_of(paths: Sequence[Source]) -> str:
    return paths[0].name + (f" and {len(paths) - 1:,} more" if paths[1:] else "")


def checked_descriptions(pairs: Sequence[tuple[object, str]]) -> dict[object, str]:
    """By class. One without a description is described by its name."""
    keys = [label_key(name) for name, _ in pairs]
    if not 2 <= len(keys) <= MAX_CLASSES or "" in keys:
        raise InputError(
            f"Name 2 to {MAX_CLASSES} classes, each with its own --class NAME=DESCRIPTION."
        )
    described = {name: text.strip() or str(name).replace("_", " ") for name, text in pairs}
    for what, values in {
        "name": keys,
        "description": [*map(label_key, described.values())],
    }.items():
        if repeated := [value for value in values if values.count(value) > 1]:
            raise InputError(f"Two classes have the {what} {repeated[0]!r}. Give each its own.")
    return described


def read_described(paths: Sequence[Source], asked: Asked, classes: Sequence[object]) -> Read:
    """The texts alone, with their class numbers as labels: -1 where there is none."""
    table, keys = read_table(readable(paths), asked), list(map(label_key, classes))
    asked = asked.matched_to(table)
    if (label := _label_column(table, asked, keys)) is None:
        table = table.assign(**{(label := "(none)"): ""})
    with muted():
        columns = assign_roles(table, asked, {label: "label"})
    if not columns.texts:
        raise InputError("--class needs texts, but no column looks like one. Use --text-column.")
    asked = asked._replace(label=label, text=columns.text, features=tuple(columns.texts))
    read = labelled_table(table, paths[0].name, asked._replace(order=tuple(keys)), None)
    written = as_strings(pd.Series(read.labels)).map(label_key)
    if strangers := sorted(set(written) - {"", *keys}):
        raise InputError(
            f"Column {label!r} has labels that no --class names: {listed(strangers)}. Name them "
            "too, or leave the column out with --ignore."
        )
    return read._replace(labels=np.asarray(pd.Index(keys).get_indexer(written)))


def _label_column(table: pd.DataFrame, asked: Asked, keys: list[str]) -> str | None:
    """Unasked, the one called "label", or else one that mostly holds the classes' names."""
    if asked.label is not None:
        return find(table, asked.label, "--label-column")
    free = [name for name in table if column_key(name) not in map(column_key, asked.names)]
    found = [name for name in free if column_key(name) == "label"]
    for name in () if found else free:
        cells = as_strings(table[name].dropna()).str.slice(0, 200).str.strip()
        with suppress(InputError):  # its lists or objects are not labels
            written = one_label_a_row(cells[cells != ""], keys).dropna()
            if written.head(200).map(label_key).isin(keys).mean() > 0.5:
                found.append(name)
    if found[1:]:
        raise InputError(f"The labels could be in {listed(found)}. Name one with --label-column.")
    return found[0] if found else None
