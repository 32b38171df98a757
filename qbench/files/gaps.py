"""What new rows lack: whole columns, or values that a model can read."""

import shlex
from collections.abc import Iterable
from difflib import SequenceMatcher

import numpy as np
import pandas as pd
from scipy import sparse

from qbench.base.documents import Documents, is_mixed, is_sparse, kind_of, text_of
from qbench.base.notices import InputError, listed, muted
from qbench.files.columns import TEXT_GAPS, Columns
from qbench.files.copies import text_digests
from qbench.files.roles import CATEGORY, NUMBER, TEXT, role_by_content
from qbench.files.tables import column_key

# Among fewer rows than this, a column may be empty, or have one value, by chance.
_FEWEST_ROWS = 10
_BY_CHANCE = 0.001
# Older models know only that a column had gaps in training, and not how many.
_UNKNOWN_GAP_SHARE = 0.5
# No value of a measurement fills this much of a class: an iris's commonest petal width fills 58%.
_SHARE_OF_A_PLACEHOLDER = 0.95

FORM_LETTERS = "(form letters)"


def gap_columns(columns: Columns | None) -> list[str]:
    """Return the names of the first columns of `gaps_in`."""
    if columns is None or columns.scores or columns.image:
        return []
    names = columns.features + columns.categories
    if columns.texts:
        names.append(TEXT_GAPS)
    if columns.form_letters:
        names.append(FORM_LETTERS)
    return names


def gaps_in(documents: Documents, columns: Columns | None) -> sparse.csr_array:
    """Mark what a model cannot vouch for in each row: (rows, `gap_columns` + markers).

    A gap column marks a blank cell, a category that training lacked, or a form letter. A column for
    each of `columns.markers` follows, and marks the rows in which it is set.
    """
    n_rows = documents.shape[0]
    names = gap_columns(columns)
    if columns is None or not names or is_sparse(documents):
        return sparse.csr_array((n_rows, len(names)), dtype=bool)
    blocks = []
    if is_mixed(documents):
        blocks.append(np.isnan(documents["numbers"]))
        for name, values in zip(columns.categories, documents["categories"].T, strict=True):
            is_unseen = name in columns.seen and ~pd.Series(values).isin(columns.seen[name])
            blocks.append(np.asarray((values == "") | is_unseen))
    elif kind_of(documents) == "numbers":
        blocks.append(np.isnan(documents))
    if kind_of(documents) == "text":
        blocks.append(np.array([not text.strip() for text in text_of(documents)]))
        if columns.form_letters:
            blocks.append(np.isin(text_digests(text_of(documents)), columns.form_letters))
    for marker in columns.markers:
        cells = _cells_of(marker.name, documents, columns)
        blocks.append(pd.notna(cells) if marker.resting is None else cells != marker.resting)
    return sparse.csr_array(np.column_stack(blocks))


def _cells_of(name: str, documents: Documents, columns: Columns) -> np.ndarray:
    if name in columns.categories:
        return documents["categories"][:, columns.categories.index(name)]
    numbers = documents["numbers"] if is_mixed(documents) else documents
    return numbers[:, columns.features.index(name)]


def usual_gap_shares(columns: Columns | None) -> np.ndarray:
    """Return the share of the training rows that had a gap in each of `gap_columns`."""
    if columns is None:
        return np.zeros(0)
    shares = columns.gap_shares
    if shares is None:
        had_gaps = columns.features * columns.has_gaps
        had_gaps += [name for name in columns.categories if "" in columns.seen.get(name, [""])]
        shares = dict.fromkeys(had_gaps, _UNKNOWN_GAP_SHARE)
    return np.array([shares.get(name, 0.0) for name in gap_columns(columns)])


def check_no_column_is_empty(gaps: sparse.csr_array, columns: Columns | None) -> None:
    """Refuse new data in which a column that training had filled holds nothing to read."""
    n_rows = gaps.shape[0]
    if columns is None or n_rows < _FEWEST_ROWS:
        return
    usual = usual_gap_shares(columns)
    is_empty = (gaps.sum(axis=0)[: len(usual)] == n_rows) & (usual**n_rows < _BY_CHANCE)
    names = [name for name, empty in zip(gap_columns(columns), is_empty, strict=True) if empty]
    if names := [
        str(columns.text) if name == TEXT_GAPS else name for name in names if name != FORM_LETTERS
    ]:
        unseen = ", or holds only values that training lacked" * (names[0] in columns.seen)
        raise InputError(
            f"In the new data, column {listed(names)} is empty{unseen}. Fill it as in training, or "
            "fit a model without it (--ignore)."
        )


def check_decisive_columns_vary(documents: Documents, columns: Columns | None) -> None:
    """Refuse a placeholder, such as 0, in a measurement on which the model rests alone."""
    if columns is None or not columns.decisive or documents.shape[0] < _FEWEST_ROWS:
        return
    for name in columns.decisive:
        if name not in columns.features:  # in a fit to fewer columns
            continue
        shares = pd.Series(_cells_of(name, documents, columns)).value_counts(normalize=True)
        if shares.max() >= _SHARE_OF_A_PLACEHOLDER:
            raise InputError(
                f"Column {name!r} alone told the label in training, and in the new data it is "
                f"nearly always {shares.idxmax():g}, as if it were not filled in yet. Fit a model "
                "without it (--ignore)."
            )


def check_not_renamed(columns: Columns, table: pd.DataFrame, spoken_for: Iterable[str]) -> None:
    """Refuse a table that lacks a column, but has a new one of the same kind.

    Args:
        columns: those of the training table.
        table: the first rows of the new data.
        spoken_for: the columns that the user has given another role.
    """
    known = set(map(column_key, [*columns.roles, *columns.names, *spoken_for]))
    with muted():
        new = {n: role_by_content(n, table[n]) for n in table if column_key(n) not in known}
    kinds = dict.fromkeys(columns.texts, TEXT) | dict.fromkeys(columns.categories, CATEGORY)
    kinds |= dict.fromkeys(columns.features, NUMBER) | dict.fromkeys(columns.dates, "date")
    for lost in columns.missing_from(table):
        # Texts that repeat pass for categories, and texts of one word for ids.
        alike = [name for name, role in new.items() if role == kinds.get(lost)]
        alike = alike or [name for name in new if _likeness(name, lost) > 0.7]
        if not alike:
            continue
        likeliest = max(alike, key=lambda name: _likeness(name, lost))
        flag = f"give --text-column {shlex.quote(likeliest)}"
        remedy = flag if lost == columns.text else "rename it"
        raise InputError(
            f"The new data lacks the column {lost!r}, but has {likeliest!r}, which training did "
            f"not. If that is the same column, {remedy}. If it is not, add {lost!r}, or fit a "
            "model without it (--ignore)."
        )


def check_not_another_text(columns: Columns, table: pd.DataFrame) -> None:
    """Refuse a table without the text whose only prose stood beside that text in training."""
    with muted():
        prose = [name for name in table if role_by_content(name, table[name]) == TEXT]
    if prose and set(map(column_key, prose)) <= set(map(column_key, columns.roles)):
        raise InputError(
            f"The new data lacks the column {columns.text!r}. The model did not learn from "
            f"{listed(prose)}. To read that in its place, name it with --text-column."
        )


def _likeness(name: str, other: str) -> float:
    return SequenceMatcher(None, column_key(name), column_key(other)).ratio()
