"""Labelled rows without what would flatter their validation: copies, and giveaway columns."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from qbench.base.documents import Documents, is_mixed, mixed
from qbench.base.notices import InputError, listed, muted, warn
from qbench.files.columns import Columns
from qbench.files.copies import rows_without_copies
from qbench.files.label_sets import label_names, marked
from qbench.files.labels import label_key
from qbench.files.roles import Asked, is_prose
from qbench.files.tables import LABEL_NAMES, column_key
from qbench.files.values import as_strings

# Columns that are the label under another name.
# Such a column is usually filled in when a row is labelled: a ticket's `status`, or the amount that
# was refunded. A model would learn nothing else. In new rows the column still has its starting
# value, so the model would be certain that all of them are of one class.

_MOST_ROWS_READ = 20_000
# A column of numbers with more values than this is a measurement, and not a code.
_MOST_CODES = 10
# By chance, a column agrees with ten rows of a class and ten of the rest once in 500,000 times.
_FEWEST_ROWS_A_SIDE = 10
# A value in fewer rows than this would seem to tell their class by chance.
_FEWEST_ROWS_A_VALUE = 5
# These three are shares of the errors that always guessing the commoner side makes. The strongest
# honest column in the published tables, a vote that tells the party, leaves 11% of them.
_ERRORS_OF_A_CODE = 0.05
_ERRORS_OF_A_MEASUREMENT = 0.02
_ERRORS_OF_A_RIVAL = 0.1
_SIGNIFICANCE = 0.001
# Shares are often rounded to two digits.
_ROUNDING_OF_A_SHARE = 0.011


class _Feature(NamedTuple):
    name: str
    values: np.ndarray  # (rows,), numbered in rising order; a gap comes last
    is_measurement: bool
    is_gap: np.ndarray


class Telling(NamedTuple):
    """The columns that alone tell the label."""

    giveaways: list[str]
    decisive: list[str]  # measurements that may be honest, and so are kept


def telling_the_label(columns: Columns, documents: Documents, labels: np.ndarray) -> Telling:
    """Find the columns that alone tell the label.

    A code or category is a giveaway if it tells any one class from the rest. So is a measurement
    whose gaps or commonest value, such as 0, do. A measurement that parts the classes by its size
    is a giveaway if the other columns say something of the class, but far less. It may be honest if
    another comes close, as an iris's petal width does to its petal length, or if the rest is noise.

    Args:
        columns: the names of the documents' features.
        documents: the n labelled rows.
        labels: class numbers (n,); or, with several labels a row, marks of 0 and 1 (n, labels).
    """
    # Shuffled, or rows that tie would stand in the file's order, which may be by class.
    rows = np.random.default_rng(0).permutation(len(labels))[:_MOST_ROWS_READ]
    features = list(_features(columns, documents[rows]))
    giveaways: set[str] = set()
    decisive: set[str] = set()
    for classes in labels[rows].reshape(len(rows), -1).T:
        giveaways.update(feature.name for feature in features if _marks_a_class(feature, classes))
        others = [feature for feature in features if feature.name not in giveaways]
        errors = {f.name: _errors_in_order(f.values, classes) for f in others if f.is_measurement}
        for name in (name for name in errors if errors[name] < _ERRORS_OF_A_MEASUREMENT):
            has_rival = sum(error < _ERRORS_OF_A_RIVAL for error in errors.values()) > 1
            rest = [feature for feature in others if feature.name != name]
            is_far_ahead = not has_rival and (columns.texts or _any_informative(rest, classes))
            (giveaways if is_far_ahead else decisive).add(name)
    names = [feature.name for feature in features]
    return Telling(
        [name for name in names if name in giveaways],
        [name for name in names if name in decisive - giveaways],
    )


def share_giveaways(
    columns: Columns, documents: Documents, bag_of_row: np.ndarray, shares: np.ndarray
) -> list[str]:
    """Return the columns that are named like a label, or whose values have each bag's shares.

    Args:
        columns: the names of the documents' features.
        documents: the n rows.
        bag_of_row: each row's bag number (n,).
        shares: the bags' class shares (bags, classes).
    """
    found = []
    bags_differ = np.ptp(shares, axis=0).any()
    for feature in _features(columns, documents):
        if feature.is_measurement:
            continue
        if column_key(feature.name) in LABEL_NAMES:
            found.append(feature.name)
        elif bags_differ and feature.values.max() + 1 == shares.shape[1]:
            of_values = _counts(bag_of_row, feature.values) / np.bincount(bag_of_row)[:, None]
            largest_gaps = np.abs(of_values[:, :, None] - shares[:, None, :]).max(axis=0)
            if (largest_gaps.min(axis=1) < _ROUNDING_OF_A_SHARE).all():
                found.append(feature.name)
    return found


def _features(columns: Columns, documents: Documents) -> Iterator[_Feature]:
    if not (columns.features or columns.categories):
        return
    blocks = [documents["numbers"], documents["categories"]] if is_mixed(documents) else [documents]
    cells = (column for block in blocks for column in block.T)
    for name, column in zip(columns.features + columns.categories, cells, strict=True):
        values, distinct = pd.factorize(column, sort=True, use_na_sentinel=False)
        is_measurement = name in columns.features and len(distinct) > _MOST_CODES
        yield _Feature(name, values, is_measurement, pd.isna(column))


def _marks_a_class(feature: _Feature, classes: np.ndarray) -> bool:
    """Tell whether some of the feature's values stand in one class's rows, and in no others."""
    values = feature.values
    if feature.is_measurement:
        values = np.where(feature.is_gap, 2, values == np.bincount(values).argmax())
    is_frequent = np.bincount(values)[values] >= _FEWEST_ROWS_A_VALUE
    in_class = _counts(np.where(is_frequent, values + 1, 0), classes)
    in_others = in_class.sum(axis=1, keepdims=True) - in_class
    errors = np.minimum(in_class, in_others).sum(axis=0)
    by_guessing = np.minimum(in_class.sum(axis=0), in_others.sum(axis=0))
    is_marked = (by_guessing >= _FEWEST_ROWS_A_SIDE) & (errors < _ERRORS_OF_A_CODE * by_guessing)
    return bool(is_marked.any())


def _errors_in_order(values: np.ndarray, classes: np.ndarray) -> float:
    """Return the errors of parting the classes by size, as a share of those of guessing."""
    sizes = np.bincount(classes)
    n_classes = np.count_nonzero(sizes)
    by_guessing = len(classes) - sizes.max()
    if by_guessing < _FEWEST_ROWS_A_SIDE * n_classes:
        return 1.0
    # In the column's order each class is one run of rows, and a stray row makes two runs more.
    runs = 1 + np.count_nonzero(np.diff(classes[values.argsort(kind="stable")]))
    return float((runs - n_classes) / 2 / by_guessing)


def _any_informative(features: list[_Feature], classes: np.ndarray) -> bool:
    """Tell whether some feature depends on the class, by Pearson's chi-squared test."""
    for feature in features:
        values = feature.values
        if feature.is_measurement:
            values = 4 * values // (values.max() + 1)
        observed = _counts(values, np.unique(classes, return_inverse=True)[1])
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / len(classes)
        statistic = (np.square(observed - expected) / expected).sum()
        freedom = (observed.shape[0] - 1) * (observed.shape[1] - 1)
        if freedom and chdtrc(freedom, statistic) < _SIGNIFICANCE / len(features):
            return True
    return False


def _counts(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the table of how often each pair of numbers occurs."""
    counts = np.zeros((rows.max() + 1, columns.max() + 1), int)
    np.add.at(counts, (rows, columns), 1)
    return counts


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
    kept = labelled[rows_without_copies(of_labelled, classes[labelled])]
    return np.union1d(kept, np.flatnonzero(classes < 0))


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
    return _leaving_out(replace(columns, decisive=telling.decisive), telling.giveaways, asked)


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
    if prose := [name for name in unused if is_prose(table[name])]:
        return np.array(table[prose].apply(as_strings).agg(" ".join, axis=1), object)
    # The last score follows from the others, and a column in which nothing repeats is an id.
    names = columns.categories + (columns.features[:-1] or columns.features)
    names += [name for name in unused if not as_strings(table[name]).is_unique]
    cells = [as_strings(table[name]).map(column_key).to_numpy(object) for name in names]
    return mixed(np.empty((len(table), 0)), cells, None)
