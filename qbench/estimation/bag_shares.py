"""Match users' bag names to their shares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from qbench.base.arrow import as_pandas
from qbench.base.notices import InputError, listed, warn
from qbench.files.labels import label_key
from qbench.files.shares import check_shares


def numbered_bags(bag_ids: Any, shares: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """(each row's bag number, each bag's shares, the classes)."""
    ids = np.asarray(list(as_pandas(bag_ids)), dtype=object)
    codes, names = pd.factorize(ids, use_na_sentinel=False)
    keys = list(map(label_key, names))
    table = _rescaled(_as_table(_indexed(shares, keys)))
    check_shares(table, "bag")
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
        raise InputError(
            "All bags have the same shares, so nothing tells the classes apart. Add bags with "
            "other shares."
        )
    return bag_of_row, values / values.sum(axis=1, keepdims=True), list(table.columns)


def _indexed(shares: Any, bags: list[str]) -> Any:
    """A polars or Arrow table has no index, so one of its columns may name the bags."""
    table = as_pandas(shares)
    if table is shares or not isinstance(table, pd.DataFrame):
        return table
    for name, column in table.items():
        is_text = not pd.api.types.is_numeric_dtype(column)
        if is_text or (column.dtype.kind in "iu" and set(bags) <= set(map(label_key, column))):
            return table.set_index(name)
    return table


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
