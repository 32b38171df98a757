"""Labelled picks, read back and matched with the rows that they were picked from."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.audit.identities import Identities, id_keys
from qbench.audit.pick_files import (
    BOOKKEEPING,
    LABEL,
    PICKED,
    PICKED_BY,
    PICKED_FROM,
    ROW,
    pick_hashes,
    read_picks,
)
from qbench.audit.strata import Chances, chances_of
from qbench.base.notices import InputError, listed, muted, warn
from qbench.files.columns import find
from qbench.files.dates import looks_like_dates
from qbench.files.labels import label_key
from qbench.files.sources import readable
from qbench.files.tables import Frame, Source, column_key
from qbench.files.unlabelled import unlabelled_chunks
from qbench.files.values import as_numbers, as_strings
from qbench.model.fitted import Fitted
from qbench.model.new_data import DataFiles
from qbench.model.trained import fingerprints, hashed

_CHARACTERS_COMPARED = 200


class Checked(NamedTuple):
    rows: np.ndarray  # places among the documents
    labels: np.ndarray
    chances: Chances


class Audit(NamedTuple):
    checked: Checked  # the labelled picks that count towards the estimates
    labels_by_row: pd.Series  # of all labelled picks, also those that the model was trained on


def read_audit(
    sources: list[Source], fitted: Fitted, data: DataFiles, counts_training: bool = False
) -> Audit:
    """Each source is a round of picking, and a row may stand in several."""
    identities = cache(partial(Identities, fitted, data))
    rounds = [_round(source, fitted, data, identities) for source in readable(sources)]
    picks, cells = (pd.concat(part, ignore_index=True) for part in zip(*rounds, strict=True))
    picks["file"] = np.repeat(np.arange(len(rounds)), [len(part) for part, _ in rounds])
    labels = picks["label"].groupby(picks["row"]).transform("max")
    if (is_other := (picks["label"] >= 0) & (picks["label"] != labels)).any():
        both = picks[(picks["row"] == picks["row"][is_other.idxmax()]) & (picks["label"] >= 0)]
        raise InputError(
            f"One row has different labels in {' and '.join(both['place'])}. Keep one."
        )
    picks["is_labelled"] = labels >= 0
    if not picks["is_labelled"].any():
        paths = " and ".join(map(str, sources))
        raise InputError(f"No row of {paths} has a label yet. Fill in its column {LABEL!r}.")
    is_first = picks["is_labelled"] & ~picks["row"].duplicated()
    labels_by_row = labels[is_first].set_axis(picks["row"][is_first])
    is_known = None
    if fitted.trained and not counts_training:
        is_spent = picks["is_trained"].groupby(picks["row"]).transform("any")
        others = cells[picks["is_labelled"] & ~is_spent].groupby(picks["file"])
        if any(looks_trained_on(fitted, data, rows) for _, rows in others):
            # Training rows need not be random ones, so the other picks cannot stand for them.
            is_known = fitted.trained.has(_fingerprints(fitted, data, data.paths[0]))
            is_spent |= is_known[picks["row"]]
        if spent := (is_first & is_spent).sum():
            warn(
                f"The model was trained on {spent:,} of the {is_first.sum():,} labelled picks, so "
                "those do not count as an audit of it."
            )
        is_first &= ~is_spent
    chances = chances_of(picks.assign(counts=is_first), cells, fitted, data, identities, is_known)
    checked = Checked(picks["row"][is_first].to_numpy(), labels[is_first].to_numpy(), chances)
    return Audit(checked, labels_by_row)


def _round(
    path: Source, fitted: Fitted, data: DataFiles, identities: Callable[[str | None], Identities]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One file's picks, as `chances_of` takes them, and their rows of the data."""
    table = read_picks(path).rename(columns=column_key)
    if missing := [name for name in (ROW, LABEL, PICKED) if column_key(name) not in table]:
        raise InputError(f"{path} lacks the column {listed(missing)}, which `qbench pick` writes.")
    written, answers, picked, by, origins = (
        as_strings(table.get(column_key(name), pd.Series("", table.index)))
        for name in (ROW, LABEL, PICKED, PICKED_BY, PICKED_FROM)
    )
    places = [f"{path}, data row {place} ({ROW} {row})" for place, row in written.items()]

    def refuse(is_bad: pd.Series | np.ndarray, cause: str) -> None:
        if is_bad.any():
            raise InputError(f"{places[is_bad.argmax()]}: {cause}")

    marks = origins.str.extract(r"(?is)^\s*(.+):([0-9a-f]{12})/([0-9a-f]{12})\s*$").fillna("")
    refuse((marks[0] == "") & (origins != ""), f"{PICKED_FROM!r} is not as `pick` wrote it.")
    # The id column that each checksum is of, where "" stands for the rows' places.
    summed = marks[0].where(marks[0] != ROW, "")
    summed = summed.mask(summed != "", data.id_column or summed)
    digits = written.map(label_key).str.replace(r"[\s,.'](?=\d{3})", "", regex=True)
    numbers = pd.to_numeric(digits, errors="coerce")
    absent = (
        f"this row is not in {data.paths[0]}. Give the file that it was picked from, unsorted, or "
        "name a column of ids with --id-column."
    )
    if column := data.id_column or max(summed):
        absent = f"this row is not in {data.paths[0]}, by its {column!r}. Give its own file."
        # Spreadsheets round long ids, so the hash that `pick` wrote is surer than the cell.
        hashes = [int(mark or "0", 16) for mark in marks[1]]
        if (summed == "").any():
            of_cells = hashed(id_keys(table[find(table, column, "--id-column")]))
            hashes = np.where(summed == "", of_cells, np.array(hashes, np.uint64)).tolist()
        found = pd.Index(identities(column).hashes).get_indexer(np.array(hashes, np.uint64))
        numbers = pd.Series(found + 1, table.index)
    originals = data.rows(fitted, numbers.to_numpy()).rename(columns=column_key)
    refuse(~numbers.isin(originals.index), absent)
    refuse(numbers.duplicated(), "this row stands twice. Keep one.")
    originals = originals.loc[numbers]
    columns = fitted.columns and fitted.columns.with_text(data.asked.text)
    evidence = (columns.texts[:1] or columns.names) if columns else [data.asked.text]
    agreement = _agreement(table, originals, set(map(column_key, evidence)))
    if (is_edited := agreement.mean(axis=1) <= 0.5).any():
        cells = agreement.iloc[is_edited.argmax()]
        number = numbers.iloc[is_edited.argmax()]
        refuse(is_edited, _difference(list(cells.index[~cells]), int(number), data, column))
    is_doubtful = agreement.empty and not column
    if is_doubtful:
        warn(
            f"{path} has none of the data's columns, so nothing shows that these are its rows. "
            "Keep a column such as the text, or pick with --id-column."
        )
    counts = picked.str.extract(r"(?i)([1-9]\d*) of ([1-9]\d*)")
    refuse(counts[0].isna(), f"{PICKED!r} does not give its chance. Keep only rows from `pick`.")
    labels, strangers = fitted.numbered(answers)
    stranger = answers.iloc[strangers.argmax()]
    refuse(strangers, f"the label {stranger!r} is none of the classes {fitted.answers}.")
    picks = {
        "place": places,
        "row": numbers.astype(int) - 1,
        "label": labels,
        "count": counts[0].astype(int),
        "size": counts[1].astype(int),
        "by": by.str.lstrip("'"),
        "ids": summed,
        "checksum": marks[2],
        "is_doubtful": is_doubtful,
        "is_trained": _were_given_to_fit(fitted, table),
    }
    return pd.DataFrame(picks), originals


def looks_trained_on(fitted: Fitted, data: DataFiles, rows: pd.DataFrame) -> bool:
    """Whether the model knows more of these rows of the data than chance explains."""
    if fitted.trained and len(rows):
        with suppress(InputError):  # reading all rows will say what is wrong
            marks = _fingerprints(fitted, data, Frame(rows, ""))
            return fitted.trained.has_more_than_by_chance(marks)
    return False


def _fingerprints(fitted: Fitted, data: DataFiles, source: Source) -> np.ndarray:
    reading = fitted.columns, fitted.document_shape, data.asked, data.beside
    with muted():
        return np.concatenate([fingerprints(d) for d, _ in unlabelled_chunks(source, *reading)])


def _were_given_to_fit(fitted: Fitted, picks: pd.DataFrame) -> np.ndarray:
    given = fitted.trained.picks if fitted.trained else None
    return np.isin(pick_hashes(picks), [] if given is None else given)


def _agreement(picks: pd.DataFrame, rows: pd.DataFrame, evidence: set[str]) -> pd.DataFrame:
    """Return which cells agree, of the columns that the model reads or else of the others."""
    shared = [name for name in picks if name in rows and name not in BOOKKEEPING]
    # Spreadsheets respell dates in too many ways to compare.
    shared = [name for name in shared if not looks_like_dates(rows[name])]
    compared = [name for name in shared if name in evidence] or shared
    agree = {name: _agree(picks[[name]], rows[[name]]) for name in compared}
    return pd.DataFrame(agree, range(len(picks)), dtype=bool)


def _difference(columns: list[str], number: int, data: DataFiles, id_column: str) -> str:
    """Return why a pick is not taken for the data row of this number, and what to do."""
    differs = f"{listed(columns)} {'differ' if columns[1:] else 'differs'}"
    if id_column:
        return (
            f"its {id_column!r} is in {data.paths[0]}, at data row {number:,}, but {differs} "
            "there. If a cell was edited, make it the same in both files. Otherwise give the file "
            "that the row was picked from."
        )
    return (
        f"this row is not in {data.paths[0]} as it stands: {differs} from data row {number:,}. If "
        "a cell was edited, make it the same in both files. Otherwise give the file that the row "
        "was picked from, unsorted, or name a column of ids with --id-column."
    )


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
