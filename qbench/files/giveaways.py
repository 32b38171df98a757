"""Columns that are the label under another name.

Such a column is usually filled in when a row is labelled: a ticket's `status`, or the amount that
was refunded. A model would learn nothing else. In new rows the column still has its starting value,
so the model would be certain that all of them are of one class.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from qbench.base.documents import Documents, is_mixed
from qbench.files.columns import Columns, Marker
from qbench.files.tables import LABEL_NAMES, column_key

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
# Classes that lie this many standard deviations apart are two values with noise. An iris's petal
# length, which parts its species as well as any honest measurement does, has 8.
_DISTANCE_OF_TWO_VALUES = 10
_SIGNIFICANCE = 0.001
# A marker is set in at least this share of its class, which holds this share of its marks.
_REACH_OF_A_MARKER = 0.25
_PURITY_OF_A_MARKER = 0.95
# Shares are often rounded to two digits.
_ROUNDING_OF_A_SHARE = 0.011


class _Feature(NamedTuple):
    name: str
    values: np.ndarray  # (rows,), numbered in rising order; a gap comes last
    is_measurement: bool
    cells: np.ndarray  # (rows,), as they were read


class Telling(NamedTuple):
    """The columns that alone tell the label."""

    giveaways: list[str]
    decisive: list[str]  # measurements that may be honest, and so are kept
    markers: list[Marker]  # columns that tell a part of one class, and are kept


def telling_the_label(columns: Columns, documents: Documents, labels: np.ndarray) -> Telling:
    """Find the columns that alone tell the label.

    A code or category is a giveaway if it tells any one class from the rest. So is a measurement
    whose gaps or commonest value, such as 0, do. A measurement that parts the classes by its size
    is a giveaway if they lie very far apart, and the other columns say something, but far less.

    Columns that come close to that are kept, and new rows are checked for their starting values.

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
    markers: dict[str, Marker] = {}
    for classes in labels[rows].reshape(len(rows), -1).T:
        giveaways.update(feature.name for feature in features if _marks_a_class(feature, classes))
        others = [feature for feature in features if feature.name not in giveaways]
        errors = {f.name: _errors_in_order(f.values, classes) for f in others if f.is_measurement}
        has_rival = sum(error < _ERRORS_OF_A_RIVAL for error in errors.values()) > 1
        for feature in others:
            if marker := _as_marker(feature, classes):
                markers[feature.name] = marker
            if errors.get(feature.name, 1) >= _ERRORS_OF_A_MEASUREMENT:
                continue
            rest = [other for other in others if other is not feature]
            stands_alone = not has_rival and (columns.texts or _any_informative(rest, classes))
            is_giveaway = stands_alone and _lie_far_apart(feature.cells, classes)
            (giveaways if is_giveaway else decisive).add(feature.name)
    names = [feature.name for feature in features]
    return Telling(
        [name for name in names if name in giveaways],
        [name for name in names if name in decisive - giveaways],
        [marker for name, marker in markers.items() if name not in giveaways],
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
        yield _Feature(name, values, is_measurement, column)


def _marks_a_class(feature: _Feature, classes: np.ndarray) -> bool:
    """Tell whether some of the feature's values stand in one class's rows, and in no others."""
    values = feature.values
    if feature.is_measurement:
        values = np.where(pd.isna(feature.cells), 2, values == np.bincount(values).argmax())
    is_frequent = np.bincount(values)[values] >= _FEWEST_ROWS_A_VALUE
    in_class = _counts(np.where(is_frequent, values + 1, 0), classes)
    in_others = in_class.sum(axis=1, keepdims=True) - in_class
    errors = np.minimum(in_class, in_others).sum(axis=0)
    by_guessing = np.minimum(in_class.sum(axis=0), in_others.sum(axis=0))
    is_marked = (by_guessing >= _FEWEST_ROWS_A_SIDE) & (errors < _ERRORS_OF_A_CODE * by_guessing)
    return bool(is_marked.any())


def _as_marker(feature: _Feature, classes: np.ndarray) -> Marker | None:
    """Describe a feature that has one value in nearly all rows but many of one class."""
    values = feature.values
    # The starting value is that of all the other classes, so it is one of the two commonest.
    for resting in np.argsort(-np.bincount(values), kind="stable")[:2]:
        is_set = values != resting
        set_in_class = np.bincount(classes, is_set)
        marked = set_in_class.argmax()
        is_in_class = classes == marked
        if (
            min(set_in_class[marked], (~is_in_class).sum()) >= _FEWEST_ROWS_A_SIDE
            and set_in_class[marked] >= _PURITY_OF_A_MARKER * is_set.sum()
            and set_in_class[marked] >= _REACH_OF_A_MARKER * is_in_class.sum()
            and is_set[~is_in_class].mean() <= 1 - _PURITY_OF_A_MARKER
        ):
            cell = feature.cells[np.argmax(~is_set)]
            return Marker(feature.name, None if pd.isna(cell) else cell, float(is_set.mean()))
    return None


def _lie_far_apart(cells: np.ndarray, classes: np.ndarray) -> bool:
    by_class = pd.Series(cells).groupby(classes)
    deviation = (cells - by_class.transform("mean")).std()
    return bool(np.diff(np.sort(by_class.mean())).min() > _DISTANCE_OF_TWO_VALUES * deviation)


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
