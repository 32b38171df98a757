"""Rows to label by hand, chosen at random within each group."""

import numpy as np
import pandas as pd

from qbench.estimation.fitted import Fitted
from qbench.estimation.groups import Encoded, NewData
from qbench.estimation.prediction_powered import tallied, wilson
from qbench.files.tables import column_key
from qbench.sampling.draws import generator

LABEL, ROW, PICKED, PICKED_BY = "label", "file_row", "picked", "picked_by"
BOOKKEEPING = set(map(column_key, (LABEL, ROW, PICKED, PICKED_BY)))
BETWEEN_GROUPINGS = " / "


def picked_rows(
    fitted: Fitted, data: NewData, encoded: Encoded, count: int, seed: int
) -> pd.DataFrame:
    """In random order within each group. A larger count keeps a smaller one's rows."""
    key = generator(seed, "picks").random(len(encoded.group))
    chosen = np.concatenate([rows[np.argsort(key[rows])[:count]] for rows in encoded.members])
    table = data.rows(fitted, chosen + 1).loc[chosen + 1].reset_index(drop=True)
    table.columns = [
        f"{name} in the file" if column_key(name) in BOOKKEEPING else name for name in table
    ]
    sizes = np.bincount(encoded.group)[encoded.group[chosen]]
    chances = [f"{min(count, size)} of {size}" for size in sizes]
    strata = {PICKED_BY: BETWEEN_GROUPINGS.join(map(str, data.by))} if data.by else {}
    table.attrs, blank = {}, pd.Series("", table.index, object)
    return table.assign(**{LABEL: blank, ROW: chosen + 1, PICKED: chances}, **strata)


def expected_precision(fitted: Fitted, encoded: Encoded, count: int) -> str:
    sizes, held = np.bincount(encoded.group), fitted.model.validation
    size = int(np.sort(sizes)[len(sizes) // 2])
    if count >= sizes.max():
        return "That is every row, so the shares will be exact."
    size = size if size > count else int(sizes.max())
    labels = np.array(count * (size - 1) / (size - count))
    widest = np.ptp(wilson(np.array(0.5), labels, 0.95)) / 2
    said = f"With {count} labels of {size:,}, a 95% interval is at most ±{widest:.3f}"
    if held is None or not fitted.model.gives_posteriors:
        return f"{said}."
    trials = generator(fitted.seed, "trial picks").integers(len(held.labels), size=(100, count))
    mean = (held := held.without_sketch).rows.mean(axis=0)
    bounds = [
        tallied(held.labels[at], held.rows[at], mean, size).alone().bounds(0.95) for at in trials
    ]
    usual = np.ptp(bounds, axis=1).mean(axis=0).max() / 2
    return f"{said}; and ±{usual:.3f} if the rows are like the model's held-out ones."
