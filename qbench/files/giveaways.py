"""Columns that are the label under another name, which new data will not have."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from qbench.base.documents import Documents, is_mixed
from qbench.base.notices import warn
from qbench.files.columns import Columns
from qbench.files.tables import LABEL_NAMES, column_key

_FEWEST_ROWS_A_VALUE, _ROWS_TO_SORT = 20, 5000
_ERRORS_LEFT = 0.02  # of those that guessing the commonest class makes


def warn_of_label_copies(columns: Columns, documents: Documents, labels: np.ndarray) -> None:
    # Shuffled, or rows that tie would stand in the file's order, which may be by class.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels != ""))[:_ROWS_TO_SORT]
    classes = pd.factorize(labels[rows])[0]
    by_guessing = len(classes) - np.bincount(classes).max(initial=0)
    for name, values, is_few in _features(columns, documents[rows]) if by_guessing else ():
        if is_few:
            errors = len(classes) - _counts(values, classes).max(axis=1).sum()
        else:  # in the column's order each class is one run, and a stray row makes two more
            errors = (np.count_nonzero(np.diff(classes[values.argsort()])) - classes.max()) / 2
        if errors < _ERRORS_LEFT * by_guessing and (is_few or by_guessing >= _FEWEST_ROWS_A_VALUE):
            _warn(name)


def warn_of_share_copies(
    columns: Columns, documents: Documents, bag_of_row: np.ndarray, shares: np.ndarray
) -> None:
    for name, values, is_few in _features(columns, documents):
        if column_key(name) in LABEL_NAMES and is_few:
            warn(f"Column {name!r} is named like a label. Unless new data has it, --ignore it.")
        elif is_few and values.max() + 1 == shares.shape[1] and np.ptp(shares, axis=0).any():
            found = _counts(bag_of_row, values) / np.bincount(bag_of_row)[:, None]
            if (np.abs(found[:, :, None] - shares[:, None]).max(axis=0).min(axis=1) < 0.011).all():
                _warn(name)


def _features(columns: Columns, documents: Documents) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each one's name, its values numbered in order, and whether they are few."""
    blocks = [documents["numbers"], documents["categories"]] if is_mixed(documents) else [documents]
    features = (values for block in blocks for values in block.T)
    for name, values in zip(columns.features + columns.categories, features, strict=False):
        codes, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
        yield name, codes, len(distinct) * _FEWEST_ROWS_A_VALUE <= len(codes)


def _counts(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    shape = rows.max() + 1, columns.max() + 1
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)


def _warn(name: str) -> None:
    warn(f"Column {name!r} alone gives the label away. Unless new data has it, --ignore it.")
