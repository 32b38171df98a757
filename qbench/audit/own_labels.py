"""A table whose label column is partly filled: which rows have a label, and what the rest hold."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.audit.labellers import is_labellers_header, majority, without_unsure
from qbench.base.notices import InputError, listed, muted, note
from qbench.files.classifier_output import answers_in, lacks_labels
from qbench.files.columns import category_keys, find
from qbench.files.labels import FEWEST_ROWS, label_key
from qbench.files.options import Asked
from qbench.files.reading import labels_of
from qbench.files.roles import has_few_values, label_column, role_by_content
from qbench.files.tables import check_computed, column_key
from qbench.files.values import as_strings, is_blank

# A column marks the labelled rows if they are this share of the rows where it is set. Set by hand.
_PURITY_OF_A_MARK = 0.9
# A rare label this like a common one is taken for a slip. It lets "maternal" stand by "external".
_LIKENESS_OF_A_SLIP = 0.8


class OwnLabels(NamedTuple):
    """A partly labelled table."""

    table: pd.DataFrame  # with one label, or none, in each cell of `asked.label`
    asked: Asked  # which names the label column, and ignores the columns that no model may read
    rows: np.ndarray  # the places of the labelled rows
    guides: list[str]  # the columns by which those may have been chosen, the likeliest first

    @property
    def cells(self) -> pd.Series:
        """The labels, as written."""
        return self.table[self.asked.label].iloc[self.rows]

    @property
    def keys(self) -> pd.Series:
        return self.cells.map(str if self.asked.separator else label_key)

    @property
    def is_too_rare(self) -> np.ndarray:
        """Mark the labels of the classes that have too few to train on: (n,)."""
        if self.asked.separator:
            return np.zeros(len(self.rows), bool)
        return self.keys.map(self.keys.value_counts()).to_numpy() < FEWEST_ROWS


def own_labels(table: pd.DataFrame, title: str, asked: Asked, beside: Sequence[str]) -> OwnLabels:
    """Find a table's labels.

    Args:
        title: the table's name, for messages.
        asked: the user's column options.
        beside: the columns that have another role: the groups', the weights' and the ids'.
    """
    asked = asked.matched_to(table)
    spoken_for = set(map(column_key, [*asked.names, *beside]))
    free = [name for name in table if column_key(name) not in spoken_for]
    label = _label_column(table, asked, free, beside)
    if label not in table:
        table = table.assign(**{label: None})
    check_computed(table, [label])
    free = [name for name in free if name != label]
    if asked.separator is None:
        table = _with_majority(table, title, label, free, asked)
    with muted():
        cells, is_kept = labels_of(table, label, asked, None)
    if asked.separator is None:
        table = table.assign(**{label: cells})
        rows = np.flatnonzero(cells.notna())
    else:  # `fit` may read a blank as "none of the labels", but here most rows are blank
        rows = np.flatnonzero(is_kept & (as_strings(table[label]).str.strip() != ""))

    free = [name for name in free if name in table]
    marks = [name for name in free if _marks_the_labelled(table[name], rows)]
    if marks:
        note(f"Column {listed(marks)} only marks the labelled rows, so it is not used.")
    with muted():  # a few rows may not show that a column holds ids
        ids = [name for name in free if role_by_content(name, table[name]) == "id"]
    outputs = [*asked.scores, *filter(None, [asked.prediction])]
    first = [name for name in table if column_key(name) in map(column_key, outputs)]
    guides = first + [name for name in table if name not in (label, *first, *marks, *ids)]
    asked = asked._replace(label=label, ignore=(*asked.ignore, *marks, *ids))
    return OwnLabels(table, asked, rows, guides)


def _label_column(table: pd.DataFrame, asked: Asked, free: list[str], beside: Sequence[str]) -> str:
    """Return the column called "label", or else the one of few values that is mostly empty."""
    if asked.label is not None:
        return find(table, asked.label, "--label-column")
    if named := [name for name in free if column_key(name) == "label"]:
        return named[0]
    sparse = [name for name in free if is_blank(table[name]).mean() > 0.5]
    sparse = [name for name in sparse if has_few_values(table[name][~is_blank(table[name])])]
    if sparse[1:] and not all(map(is_labellers_header, sparse)):
        raise InputError(f"The labels could be in {listed(sparse)}. Name one with --label-column.")
    if sparse:
        return sparse[0]
    asked = asked._replace(ignore=(*asked.ignore, *beside))
    if asked.brings_classifier and lacks_labels(table, asked):
        return "(no labels)"
    return label_column(table, asked)


def _with_majority(
    table: pd.DataFrame, title: str, label: str, free: list[str], asked: Asked
) -> pd.DataFrame:
    """Blank "unsure", and merge other labellers' columns, such as `label_2`, into the first."""
    first = without_unsure(table[label], asked.order)
    classes = set(category_keys(first)) - {""}
    others = []
    for name in filter(is_labellers_header, free):
        keys = category_keys(table[name])
        # A column that is filled much further holds a model's answers.
        is_as_sparse = np.mean(keys != "") <= max(0.5, np.mean(~is_blank(first)))
        if is_as_sparse and classes & set(keys):
            others.append(name)
    if not others:
        return table.assign(**{label: first})

    votes: dict[int, list[str]] = {}
    written: dict[str, object] = {}
    for name in (label, *others):
        cells = without_unsure(labels_of(table, name, asked, None)[0], asked.order).dropna()
        for row, cell in zip(cells.index, cells, strict=True):
            votes.setdefault(row, []).append(label_key(cell))
            written.setdefault(label_key(cell), cell)
    chosen = majority(votes, lambda row: f"{title}, data row {row}")
    merged = pd.Series({row: written[key] for row, key in chosen.items()}, table.index, object)
    return table.drop(columns=others).assign(**{label: merged})


def _marks_the_labelled(column: pd.Series, rows: np.ndarray) -> bool:
    """Return whether a column was filled in with the labels, as `reviewed` or `notes` would be."""
    values = pd.factorize(category_keys(column))[0]
    sizes = np.bincount(values)
    if not 0 < len(rows) < len(column) / 2 or sizes.max() < len(column) / 2:
        return False
    # Such a column has one value, often a blank, in the other rows.
    is_set = values != sizes.argmax()
    n_both = is_set[rows].sum()
    return bool(n_both > 0 and n_both >= _PURITY_OF_A_MARK * is_set.sum())


def check_no_slips(own: OwnLabels, title: str) -> None:
    """Refuse a rare label that misspells a common one, since it would take that class's rows."""
    keys = own.keys
    common = list(keys[~own.is_too_rare].unique())
    answered = set(answers_in(own.table, own.asked)) if own.asked.brings_classifier else set()
    for row, key in keys[own.is_too_rare].items():
        alike = get_close_matches(key, common, 1, _LIKENESS_OF_A_SLIP)
        alike += [name for name in common if sorted(name) == sorted(key) or name.startswith(key)]
        if alike and key not in answered and not key.isdecimal():
            raise InputError(
                f"{title}, data row {row}: the label {key!r} is rare, and much like {alike[0]!r}. "
                "Correct it or, if it is a class of its own, give it a name unlike that."
            )
