"""Labelled picks, read back and matched with the rows that they were picked from."""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, warn
from qbench.estimation.fitted import Fitted
from qbench.estimation.groups import NewData
from qbench.estimation.picks import BOOKKEEPING, LABEL, PICKED, PICKED_BY, ROW
from qbench.estimation.strata import Chances, chances_of
from qbench.files.dates import looks_like_dates
from qbench.files.labels import label_key
from qbench.files.reading import read_table
from qbench.files.roles import Asked
from qbench.files.sources import readable
from qbench.files.tables import Source, column_key
from qbench.files.values import BLANKS, as_numbers, as_strings

_CHARACTERS_COMPARED = 200


class Checked(NamedTuple):
    rows: np.ndarray  # places among the documents
    labels: np.ndarray
    chances: Chances


def read_checked(sources: list[Source], fitted: Fitted, data: NewData) -> Checked:
    path = " and ".join(map(str, sources))
    table = read_table(readable(sources), Asked(features=(ROW, LABEL))).rename(columns=column_key)
    if missing := [name for name in (ROW, LABEL, PICKED) if column_key(name) not in table]:
        raise InputError(f"{path} lacks the column {listed(missing)}, which `qbench pick` writes.")
    written, answers, picked = (as_strings(table[column_key(n)]) for n in (ROW, LABEL, PICKED))
    digits = written.map(label_key).str.replace(r"[\s,.'](?=\d{3})", "", regex=True)
    numbers = pd.to_numeric(digits, errors="coerce")

    def refuse(is_bad: pd.Series | np.ndarray, cause: str) -> None:
        if is_bad.any():
            at = is_bad.argmax()
            raise InputError(
                f"{path}, data row {table.index[at]} ({ROW} {written.iloc[at]}): {cause}"
            )

    originals = data.rows(fitted, numbers.to_numpy()).rename(columns=column_key)
    absent = f"this row is not in {data.paths[0]}. Give the file that it was picked from, unsorted."
    refuse(~numbers.isin(originals.index), absent)
    refuse(numbers.duplicated(), "this row stands twice. Keep one.")
    columns = fitted.columns and fitted.columns.with_text(data.asked.text)
    evidence = (columns.texts[:1] or columns.names) if columns else [data.asked.text]
    refuse(~_are_alike(table, originals.loc[numbers], set(map(column_key, evidence))), absent)
    counts = picked.str.extract(r"(?i)([1-9]\d*) of ([1-9]\d*)")
    refuse(counts[0].isna(), f"{PICKED!r} does not give its chance. Keep only rows from `pick`.")
    keys, classes = answers.map(label_key), list(map(label_key, fitted.classes))
    # `pick` and spreadsheets put an apostrophe before text that looks like a formula.
    labels = pd.Index(classes).get_indexer(keys.where(keys.isin(classes), keys.str.lstrip("'")))
    strangers = (labels < 0) & ~keys.isin(BLANKS).to_numpy()
    stranger = answers.iloc[strangers.argmax()]
    refuse(
        strangers, f"the label {stranger!r} is none of the classes {listed(fitted.classes, 20)}."
    )
    if not (kept := labels >= 0).any():
        raise InputError(f"No row of {path} has a label yet. Fill in its column {LABEL!r}.")
    by = table.get(column_key(PICKED_BY), pd.Series("", table.index))
    picks = pd.DataFrame(
        {
            "row": numbers.astype(int) - 1,
            "count": counts[0].astype(int),
            "size": counts[1].astype(int),
            "by": as_strings(by).str.lstrip("'"),
            "is_labelled": kept,
        }
    ).reset_index(drop=True)
    chances = chances_of(picks, originals.loc[numbers], fitted, data)
    return Checked(picks["row"].to_numpy()[kept], labels[kept], chances)


def _are_alike(picks: pd.DataFrame, rows: pd.DataFrame, evidence: set[str]) -> np.ndarray:
    """Most of the cells that the model reads agree, or else most of the others."""
    shared = [name for name in picks if name in rows and name not in BOOKKEEPING]
    # Spreadsheets respell dates in too many ways to compare.
    shared = [name for name in shared if not looks_like_dates(rows[name])]
    if not (compared := [name for name in shared if name in evidence] or shared):
        warn("The picks have none of the data's columns, so nothing shows that they are its rows.")
        return np.ones(len(picks), bool)
    return np.mean([_agree(picks[[name]], rows[[name]]) for name in compared], axis=0) > 0.5


def _agree(saved: pd.DataFrame, original: pd.DataFrame) -> np.ndarray:
    """Cell by cell, allowing for what a spreadsheet does on saving."""
    cells = (as_strings(column.iloc[:, 0]) for column in (saved, original))
    agree = np.array(list(map(_same_text, *cells)))
    with suppress(InputError):
        rounded, exact = (as_numbers(column, "", gaps=True)[:, 0] for column in (saved, original))
        shown = next(
            (n for n in range(9) if np.allclose(rounded, rounded.round(n), 0, 1e-10, True)), 9
        )
        return np.isclose(rounded, exact, 1e-5, 0.51 * 10.0**-shown, equal_nan=True)
    return agree


def _same_text(saved: str, original: str) -> bool:
    whole = [unicodedata.normalize("NFKC", text).casefold() for text in (saved, original)]
    whole = [re.sub(r"[\s'\x00-\x1f]", "", text) for text in whole]
    # A narrow code page loses accents and emoji, and leaves Latin letters and digits.
    latin = [re.sub("[^a-z0-9]", "", text) for text in whole]
    first, second = latin if 2 * len(latin[1]) > len(whole[1]) else whole
    return first[:_CHARACTERS_COMPARED] == second[:_CHARACTERS_COMPARED]
