"""Rows to label by hand: chosen at random, written for a spreadsheet, and read back."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.files.columns import find
from qbench.files.labels import label_key
from qbench.files.reading import read_table
from qbench.files.roles import Asked
from qbench.files.sources import readable
from qbench.files.tables import column_key
from qbench.files.values import BLANKS, as_strings
from qbench.inference.fitted import Fitted
from qbench.inference.groups import Encoded, NewData
from qbench.inference.prediction_powered import audited, wilson
from qbench.notices import InputError, listed, muted, warn
from qbench.sampling.draws import generator

ROW, PICKED, LABEL = "file_row", "picked", "label"
_OWN = set(map(column_key, (ROW, PICKED, LABEL)))
_CHARACTERS_COMPARED = 200


class Checked(NamedTuple):
    rows: np.ndarray  # places among the documents
    labels: np.ndarray
    stands_for: np.ndarray  # one over each row's chance of being picked


def picked_rows(
    fitted: Fitted, data: NewData, encoded: Encoded, count: int, seed: int
) -> pd.DataFrame:
    """In random order within each group. A larger count keeps a smaller one's rows."""
    key = generator(seed, "picks").random(len(encoded.group))
    chosen = np.concatenate([own[np.argsort(key[own])[:count]] for own in encoded.members])
    table = data.rows(fitted, chosen + 1).loc[chosen + 1].apply(as_strings)
    table.columns = [f"{name} in the file" if column_key(name) in _OWN else name for name in table]
    sizes = np.bincount(encoded.group)[encoded.group[chosen]]
    chances = [f"{min(count, size)} of {size}" for size in sizes]
    return table.assign(**{LABEL: "", ROW: chosen + 1, PICKED: chances})


def check_unlabelled(path: Path) -> None:
    """Only picks that nobody has worked on may be replaced."""
    if path.is_file() and path.stat().st_size:
        with muted():
            table = read_table([path], Asked())
        if not {ROW, LABEL} <= set(table) or as_strings(table[LABEL]).any():
            raise InputError(f"{path} exists, and may hold your labels. Choose another path.")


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
    mean = held.rows.mean(axis=0)
    bounds = [audited(held.labels[own], held.rows[own], mean, size).bounds(0.95) for own in trials]
    usual = np.ptp(bounds, axis=1).mean(axis=0).max() / 2
    return f"{said}; and ±{usual:.3f} if the rows are like the model's held-out ones."


def read_checked(path: Path, fitted: Fitted, data: NewData) -> Checked:
    table = read_table(readable([path]), Asked(features=(ROW, LABEL)))
    if missing := [own for own in (ROW, LABEL) if column_key(own) not in map(column_key, table)]:
        raise InputError(f"{path} lacks the column {listed(missing)}, which `qbench pick` writes.")
    written, answers = (as_strings(table[find(table, own, "--audit")]) for own in (ROW, LABEL))
    digits = written.map(label_key).str.replace(r"[\s,.'](?=\d{3})", "", regex=True)
    numbers = pd.to_numeric(digits, errors="coerce")

    def refuse(is_bad: np.ndarray, cause: str) -> None:
        if is_bad.any():
            at = is_bad.argmax()
            raise InputError(
                f"{path}, data row {table.index[at]} ({ROW} {written.iloc[at]}): {cause}"
            )

    theirs = data.rows(fitted, numbers.to_numpy())
    absent = f"this row is not in {data.paths[0]}. Give the file that it was picked from, unsorted."
    refuse(~numbers.isin(theirs.index).to_numpy(), absent)
    refuse(numbers.duplicated().to_numpy(), "this row stands twice. Keep one.")
    text = data.asked.text or (fitted.columns and fitted.columns.text)
    refuse(~_are_alike(table, theirs.loc[numbers], text or None), absent)
    keys, classes = answers.map(label_key), list(map(label_key, fitted.classes))
    # `pick` and spreadsheets put an apostrophe before text that looks like a formula.
    labels = pd.Index(classes).get_indexer(keys.where(keys.isin(classes), keys.str.lstrip("'")))
    strangers = (labels < 0) & ~keys.isin(BLANKS).to_numpy()
    stranger = answers.iloc[strangers.argmax()]
    refuse(
        strangers, f"the label {stranger!r} is none of the classes {listed(fitted.classes, 20)}."
    )
    if (blank := (labels < 0).sum()) == len(labels):
        raise InputError(f"No row of {path} has a label yet. Fill in its column {LABEL!r}.")
    if blank:
        warn(
            f"{blank:,} of {len(labels):,} picked rows have no label and are left out. If they "
            "are the hard ones, the estimates lean towards the easy ones."
        )
    kept = labels >= 0
    return Checked(numbers.to_numpy(int)[kept] - 1, labels[kept], _stands_for(table)[kept])


def _stands_for(table: pd.DataFrame) -> np.ndarray:
    """Groups at `predict` need not be those at `pick`, whose rows then had unequal chances."""
    column = next((table[name] for name in table if column_key(name) == PICKED), None)
    if column is None:
        return np.ones(len(table))
    parts = as_strings(column).str.extract(r"(?i)([1-9]\d*) of ([1-9]\d*)").astype(float)
    return (parts[1] / parts[0]).fillna(1).to_numpy()


def _are_alike(picks: pd.DataFrame, rows: pd.DataFrame, text: str | None) -> np.ndarray:
    """The text and most other cells agree, though a spreadsheet respells dates and numbers."""

    def gist(column: pd.Series) -> np.ndarray:
        keys = (re.sub("[^a-z1-9]", "", own.casefold()) for own in as_strings(column))
        return np.array([key[:_CHARACTERS_COMPARED] for key in keys], dtype=object)

    by_key = {column_key(name): name for name in rows}
    agree = {
        key: gist(picks[name]) == gist(rows[by_key[key]])
        for name in picks
        if (key := column_key(name)) in by_key and key not in _OWN
    }
    if text and column_key(text) in agree:
        return agree[column_key(text)]
    return 2 * sum(agree.values(), np.zeros(len(picks))) >= len(agree)
