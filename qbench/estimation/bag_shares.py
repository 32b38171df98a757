"""Match users' bag names to their shares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, warn
from qbench.files.labels import label_key
from qbench.files.shares import check_shares


def numbered_bags(bag_ids: Any, shares: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """(each row's bag number, each bag's shares, the classes)."""
    table = _rescaled(_as_table(shares))
    check_shares(table, "bag")
    codes, names = pd.factorize(np.asarray(list(bag_ids), dtype=object), use_na_sentinel=False)
    keys = list(map(label_key, names))
    if "" in keys:
        raise InputError(f"Row {np.argmax(codes == keys.index(''))} (counting from 0) has no bag.")
    place = table.index.map(label_key).get_indexer(keys)
    if (place < 0).any():
        raise InputError(
            f"There are no shares for bag {listed(names[place < 0])}. Add them, or drop those rows."
        )
    used, bag_of_row = np.unique(place[codes], return_inverse=True)
    if len(used) < len(table):
        warn(f"Bags with shares but no documents are ignored: {listed(table.index.delete(used))}.")
    values = table.to_numpy(dtype=float)[used]
    if not values.any(axis=0).all():
        raise InputError(
            f"Class {listed(table.columns[~values.any(axis=0)])} is in no bag. Drop it."
        )
    if np.ptp(values, axis=0).max() < 1e-9:
        warn("All bags have the same shares, so nothing tells the classes apart.")
    return bag_of_row, values / values.sum(axis=1, keepdims=True), list(table.columns)


def _rescaled(table: pd.DataFrame) -> pd.DataFrame:
    """Shares may be percentages, and rounded to two digits."""
    sums = table.sum(axis=1, skipna=False)
    slack = min(0.005 * table.shape[1], 0.05) + 1e-9
    whole = 100 if sums.median() > 50 else 1
    return table.div(sums.where((sums / whole - 1).abs() <= slack, whole), axis=0)


def _as_table(shares: Any) -> pd.DataFrame:
    """One row a bag. A single column is the share of the second of two classes."""
    try:
        if isinstance(shares, Mapping):
            table = pd.DataFrame(list(shares.values()), index=list(shares))
            if all(isinstance(row, Mapping) for row in shares.values()):
                table = table.fillna(0)
        else:
            table = pd.DataFrame(shares)
        table = table.astype(float)
    except (TypeError, ValueError):
        raise InputError(
            "Shares must be numbers: a mapping, table or array with one row a bag."
        ) from None
    if table.empty:
        raise InputError("No shares were given.")
    if table.shape[1] == 1:
        return pd.DataFrame({0: 1 - table.iloc[:, 0], 1: table.iloc[:, 0]})
    return table
