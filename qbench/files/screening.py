"""Labelled rows without what would flatter their validation: copies, and giveaway columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qbench.base.documents import Documents, kind_of, mixed, text_of
from qbench.base.notices import InputError, listed, muted, warn
from qbench.files.columns import Columns
from qbench.files.copies import FEWEST_DOCUMENTS, disagreement, form_letters, rows_without_copies
from qbench.files.giveaways import share_giveaways, telling_the_label
from qbench.files.label_sets import label_names, label_sets, marked
from qbench.files.labels import label_key
from qbench.files.options import Asked
from qbench.files.roles import is_prose
from qbench.files.tables import column_key
from qbench.files.values import as_strings

GIVEAWAY = "left out, as it gives the label away"


def original_rows(
    documents: Documents,
    labels: ArrayLike,
    asked: Asked,
    columns: Columns | None = None,
    table: pd.DataFrame | None = None,
) -> np.ndarray:
    """Return the rows to keep: all but the labelled ones that are copies of others."""
    every_row = np.arange(documents.shape[0])
    if asked.keep_copies:
        return every_row
    if asked.brings_classifier and columns is not None and table is not None:
        documents = _behind_the_classifier(columns, table)
    classes = _class_numbers(labels, asked)
    labelled = np.flatnonzero(classes >= 0)
    if not len(labelled):
        return every_row
    of_labelled = documents if len(labelled) == len(classes) else documents[labelled]
    if asked.separator is not None:
        _check_not_a_row_a_label(documents, labels, classes, asked.separator)
    kept = labelled[rows_without_copies(of_labelled, classes[labelled])]
    return np.union1d(kept, np.flatnonzero(classes < 0))


def with_form_letters(columns: Columns, documents: Documents) -> Columns:
    """Record the texts that stood in the training rows many times before copies were left out."""
    if kind_of(documents) != "text":
        return columns
    return replace(columns, form_letters=form_letters(text_of(documents)))


def without_giveaways(
    columns: Columns, documents: Documents, labels: ArrayLike, asked: Asked
) -> Columns:
    """Leave out the columns that alone tell the label, unless the user has named the features."""
    classes = _class_numbers(labels, asked)
    labelled = np.flatnonzero(classes >= 0)
    if not len(labelled) or not (columns.features or columns.categories):
        return columns
    if asked.separator is not None:
        with muted():
            names = label_names(pd.Series(labels), asked.separator)
        classes = marked(pd.Series(labels), names, asked.separator)
    telling = telling_the_label(columns, documents[labelled], classes[labelled])
    markers = [] if asked.features else telling.markers
    columns = replace(columns, decisive=telling.decisive, markers=markers)
    return _leaving_out(columns, telling.giveaways, asked)


def without_share_giveaways(
    columns: Columns, documents: Documents, bag_of_row: np.ndarray, shares: np.ndarray, asked: Asked
) -> Columns:
    """Leave out the columns that hold the labels from which the bags' shares were counted."""
    return _leaving_out(columns, share_giveaways(columns, documents, bag_of_row, shares), asked)


def _leaving_out(columns: Columns, giveaways: list[str], asked: Asked) -> Columns:
    if not giveaways or asked.features:
        return columns
    remaining = columns.without(giveaways, GIVEAWAY)
    said = f"Column {listed(giveaways)} alone gives the label away"
    remedy = "If new rows have its final values too, name the columns with --features."
    if not remaining.names:
        raise InputError(f"{said}, and there is no other column to learn from. {remedy}")
    warn(f"{said}, so it is left out. {remedy}")
    return remaining


def _check_not_a_row_a_label(
    documents: Documents, labels: ArrayLike, classes: np.ndarray, separator: str
) -> None:
    """Refuse a table that repeats a text for each of its labels: all but one would be lost."""
    if kind_of(documents) != "text" or any(
        row[1:] for row in label_sets(pd.Series(labels), separator)
    ):
        return
    if disagreement(text_of(documents), classes) > 0.5:
        raise InputError(
            "No row has several labels, but texts are repeated with different ones. Give each text "
            f"one row, with {separator!r} between its labels."
        )


def _class_numbers(labels: ArrayLike, asked: Asked) -> np.ndarray:
    """Number the labels as written. With one label a row, a row that has none gets -1."""
    codes, written = pd.factorize(as_strings(pd.Series(labels)))
    is_blank_a_label = asked.separator is not None
    keys = [key if key or is_blank_a_label else None for key in map(label_key, written)]
    return pd.factorize(np.array(keys, object))[0][codes]


def _behind_the_classifier(columns: Columns, table: pd.DataFrame) -> Documents:
    """Return what tells rows apart where a model reads only a classifier's output.

    Answers and rounded scores tie all the time, so the table's other columns are evidence too.
    """
    unused = [name for name, role in columns.roles.items() if role == "unused"]
    varied = [name for name in unused if as_strings(table[name]).nunique() >= FEWEST_DOCUMENTS]
    if prose := [name for name in varied if is_prose(as_strings(table[name]).drop_duplicates())]:
        return np.array(table[prose].apply(as_strings).agg(" ".join, axis=1), object)
    # The last score follows from the others, and a column in which nothing repeats is an id.
    names = columns.categories + (columns.features[:-1] or columns.features)
    names += [name for name in unused if not as_strings(table[name]).is_unique]
    cells = [as_strings(table[name]).map(column_key).to_numpy(object) for name in names]
    return mixed(np.empty((len(table), 0)), cells, None)
