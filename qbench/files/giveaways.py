"""Columns that are the label under another name, which new data will not have."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from qbench.base.documents import Documents, is_mixed
from qbench.base.notices import warn
from qbench.files.columns import Columns
from qbench.files.tables import LABEL_NAMES, column_key

_FEWEST_ROWS_A_VALUE = 20
_ERRORS_LEFT = 0.02  # of those that guessing the commonest class makes


def warn_of_label_copies(columns: Columns, documents: Documents, labels: np.ndarray) -> None:
    classes = pd.factorize(labels)[0]
    by_guessing = len(classes) - np.bincount(classes).max()
    for name, values in _few_valued(columns, documents):
        if len(classes) - _counts(values, classes).max(axis=1).sum() < _ERRORS_LEFT * by_guessing:
            _warn(name)


def warn_of_share_copies(
    columns: Columns, documents: Documents, bag_of_row: np.ndarray, shares: np.ndarray
) -> None:
    for name, values in _few_valued(columns, documents):
        if column_key(name) in LABEL_NAMES:
            warn(f"Column {name!r} is named like a label. Unless new data has it, --ignore it.")
        elif values.max() + 1 == shares.shape[1] and np.ptp(shares, axis=0).any():
            found = _counts(bag_of_row, values) / np.bincount(bag_of_row)[:, None]
            if (np.abs(found[:, :, None] - shares[:, None]).max(axis=0).min(axis=1) < 0.011).all():
                _warn(name)


def _few_valued(columns: Columns, documents: Documents) -> Iterator[tuple[str, np.ndarray]]:
    """Each such feature's name, and its values numbered."""
    blocks = [documents["numbers"], documents["categories"]] if is_mixed(documents) else [documents]
    features = (values for block in blocks for values in block.T)
    for name, values in zip(columns.features + columns.categories, features, strict=False):
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        if len(distinct) * _FEWEST_ROWS_A_VALUE <= len(codes):
            yield name, codes


def _counts(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    shape = rows.max() + 1, columns.max() + 1
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)


def _warn(name: str) -> None:
    warn(f"Column {name!r} alone gives the label away. Unless new data has it, --ignore it.")
