"""Labelled picks, read back and matched with the rows that they were picked from.

A label that is given to the wrong row makes a wrong estimate. So each pick is found by its id or
its place, its cells are compared with that row's, and a file that does not fit is refused.
"""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.audit.identities import id_keys
from qbench.audit.labellers import is_labellers_header, majority, without_unsure
from qbench.audit.new_classes import UnknownLabels, hint_at_class, judge_labels
from qbench.audit.pick_files import (
    BOOKKEEPING,
    LABEL,
    NO_FOCUS,
    PICKED,
    PICKED_BY,
    PICKED_FROM,
    ROW,
    Pick,
    pick_hashes,
    read_picks,
    rows_of,
    split_by,
)
from qbench.audit.population import Population
from qbench.audit.strata import Chances, chances_of
from qbench.base.notices import InputError, listed, note, warn
from qbench.files.columns import find
from qbench.files.dates import looks_like_dates
from qbench.files.labels import label_key, one_label_a_row
from qbench.files.sources import readable
from qbench.files.tables import Source, column_key
from qbench.files.values import as_numbers, as_strings
from qbench.model.fitted import Fitted
from qbench.model.several_labels import SeveralLabels
from qbench.model.trained import hashed

# A spreadsheet may cut a long text short, and its start is enough to know it by. Set by hand.
_CHARACTERS_COMPARED = 200
# Numbers are compared to the decimals that the picks show, and to no more than these.
_MOST_DECIMALS = 9

_PICKED = (
    r"(?is)(?P<sample_size>[1-9]\d*) of (?P<frame_size>[1-9]\d*)"
    r"(?:, rate (?P<rate>\d+(?:\.\d+)?) for (?P<focus>.+))?"
)
_PICKED_FROM = r"(?is)^\s*(?P<column>.+):(?P<id_hash>[0-9a-f]{12})/(?P<checksum>[0-9a-f]{12})\s*$"
_THOUSANDS_SEPARATOR = r"[\s,.'](?=\d{3})"


class Checked(NamedTuple):
    """The labelled rows that enter the estimates, each once.

    Attributes:
        rows: their places in the data, from 0 (n,).
        labels: as numbers (n,).
        chances: their design weights.
        new_classes: those that the model does not know. They are numbered after its own.
        posteriors: (n, the model's classes), from fits that did not see these rows, if the model
            was trained on them.
        may_be_chosen_by_class: whether the rows may be training rows, and no random sample.
    """

    rows: np.ndarray
    labels: np.ndarray
    chances: Chances
    new_classes: tuple[str, ...] = ()
    posteriors: np.ndarray | None = None
    may_be_chosen_by_class: bool = False


class Audit(NamedTuple):
    checked: Checked
    labels_by_row: pd.Series  # of all labelled picks, also those that the model was trained on


def read_audit(
    sources: list[Source], population: Population, counts_training: bool = False
) -> Audit:
    """Read files of labelled picks, and find their rows, labels and design weights.

    Args:
        sources: the files. Each may hold several rounds, and a row may stand in several files.
        population: the data.
        counts_training: whether rows that the model was trained on count as checked. They do for
            `pick`, which must not draw them again. They do not for an estimate, because the model
            looks better on them than it is.
    """
    files = [_PickFile(source, population) for source in readable(sources)]
    unknown = _unknown_labels(files, population.fitted)
    picks = [pick for number, file in enumerate(files) for pick in file.picks(number, unknown)]
    if unknown.new_classes:
        note(
            f"The picks have the new class {listed(unknown.new_classes)}. The model does not know "
            "it, so its share rests on the checked rows alone."
        )

    labels = _labels_by_row(picks)
    if not labels:
        paths = " and ".join(map(str, sources))
        raise InputError(f"No row of {paths} has a label yet. Fill in its column {LABEL!r}.")
    for pick in picks:
        pick.is_labelled = pick.row in labels

    seen: set[int] = set()
    is_training_row = None
    if not counts_training:
        seen, is_training_row = _seen_in_training(picks, population)
    if seen_and_labelled := len(seen & labels.keys()):
        warn(
            f"The model was trained on {seen_and_labelled:,} of the {len(labels):,} labelled "
            "picks, so those do not count as an audit of it."
        )
    rows_to_count = labels.keys() - seen
    for pick in picks:
        pick.is_counted = pick.row in rows_to_count
        rows_to_count.discard(pick.row)

    rows = rows_of(pick for pick in picks if pick.is_counted)
    labels_by_row = pd.Series(labels)
    chances = chances_of(picks, population, is_training_row)
    new_classes = tuple(unknown.new_classes)
    checked = Checked(rows, labels_by_row.loc[rows].to_numpy(), chances, new_classes)
    return Audit(checked, labels_by_row)


def _unknown_labels(files: list["_PickFile"], fitted: Fitted) -> UnknownLabels:
    """Judge the labels that the model does not know, over all files and labellers together."""
    # With several labels a row, a pick that lacks a new one may not have been read for it.
    if isinstance(fitted, SeveralLabels):
        return UnknownLabels([], {})
    unknown: list[str] = []
    n_known = 0
    for file in files:
        for column in file.labellers:
            labels, is_unknown = file.numbered(column, fitted)
            unknown += file.single_labels(column)[is_unknown].tolist()
            n_known += int((labels >= 0).sum())
    return judge_labels(unknown, n_known, fitted.classes)


def _labels_by_row(picks: list[Pick]) -> dict[int, int]:
    """Return the label of each row that has any: the majority over all columns and files."""
    votes: dict[int, list[int]] = {}
    places: dict[int, str] = {}
    for pick in picks:
        if pick.votes:
            votes.setdefault(pick.row, []).extend(pick.votes)
            places.setdefault(pick.row, pick.place)
    return majority(votes, places.__getitem__)


def _seen_in_training(
    picks: list[Pick], population: Population
) -> tuple[set[int], np.ndarray | None]:
    """Find the rows that the model was trained on.

    Picks that were given to `fit` as a file are a random sample, so the other picks can stand for
    them. Rows that reached the training data in another way need not be random, so all such rows
    of the population are set apart.

    Returns:
        The picked rows that the model has seen; and a mask of the population's rows that are set
        apart, or None if there are none.
    """
    trained = population.fitted.trained
    if trained is None:
        return set(), None
    seen = {pick.row for pick in picks if pick.was_given_to_fit}
    others = [pick for pick in picks if pick.is_labelled and pick.row not in seen]
    by_file = split_by(others, lambda pick: (pick.file,))
    if not any(population.looks_trained_on(population.cells(rows_of(part))) for part in by_file):
        return seen, None
    is_training_row = trained.has(population.fingerprints())
    return seen | {pick.row for pick in picks if is_training_row[pick.row]}, is_training_row


class _PickFile:
    """One file of picks, as it is matched with the data. Its arrays have an entry for each line."""

    def __init__(self, path: Source, population: Population) -> None:
        self.path = path
        self.population = population
        self.table = read_picks(path).rename(columns=column_key)
        data_columns = set(map(column_key, population.cells(np.zeros(1, int)))) - BOOKKEEPING
        self.added = [name for name in self.table if name not in data_columns]
        self.labellers = [name for name in self.added if is_labellers_header(name)]
        needed = (ROW, PICKED) if self.labellers else (ROW, LABEL, PICKED)
        missing = [name for name in needed if column_key(name) not in self.table]
        if missing:
            raise InputError(
                f"{path} lacks the column {listed(missing)}, which `qbench pick` writes."
            )
        self.places = [
            f"{path}, data row {line} ({ROW} {row})" for line, row in self._column(ROW).items()
        ]

    def picks(self, file_number: int, unknown: UnknownLabels) -> list[Pick]:
        """Return the file's picks, or refuse it and name the first line that is wrong."""
        origins = self._origins()
        id_column = self.population.files.id_column or max(origins["column"])
        rows = self._rows_by_id(id_column, origins) if id_column else self._rows_by_place()
        self._refuse(pd.Series(rows).duplicated(), "this row stands twice. Keep one.")
        has_data_columns = self._check_cells(rows, id_column)
        is_doubtful = not has_data_columns and not id_column
        if is_doubtful:
            warn(
                f"{self.path} has none of the data's columns, so nothing shows that these are its "
                "rows. Keep a column such as the text, or pick with --id-column."
            )
        sizes = self._sizes()
        labels = np.column_stack([self._labels(column, unknown) for column in self.labellers])
        self._warn_of_unread_labels()
        was_given_to_fit = _were_given_to_fit(self.population.fitted, self.table)
        groupings = self._column(PICKED_BY).str.lstrip("'").tolist()
        lines = enumerate(zip(origins.itertuples(), sizes.itertuples(), strict=True))
        return [
            Pick(
                file=file_number,
                place=self.places[line],
                row=int(rows[line]),
                votes=labels[line][labels[line] >= 0].tolist(),
                sample_size=int(size.sample_size),
                frame_size=int(size.frame_size),
                focus=int(size.focus),
                rate=float(size.rate),
                by=groupings[line],
                checksum=origin.checksum,
                id_column=origin.column,
                was_given_to_fit=bool(was_given_to_fit[line]),
                is_doubtful=is_doubtful,
            )
            for line, (origin, size) in lines
        ]

    def _column(self, name: str) -> pd.Series:
        """Return a column's cells as text, which are all empty if the file lacks it."""
        return as_strings(self.table.get(column_key(name), pd.Series("", self.table.index)))

    def _refuse(self, is_bad: pd.Series | np.ndarray, cause: str) -> None:
        if is_bad.any():
            raise InputError(f"{self.places[is_bad.argmax()]}: {cause}")

    def _origins(self) -> pd.DataFrame:
        """Split `picked_from` into `column`, `id_hash` and `checksum`, which are "" without it.

        `column` is "" too where the ids are the rows' places. Otherwise `--id-column` overrides
        it, since the column may have been renamed.
        """
        written = self._column(PICKED_FROM)
        origins = written.str.extract(_PICKED_FROM).fillna("")
        is_garbled = (origins["column"] == "") & (written != "")
        self._refuse(is_garbled, f"{PICKED_FROM!r} is not as `pick` wrote it.")
        renamed = self.population.files.id_column
        names = ["" if name in ("", ROW) else renamed or name for name in origins["column"]]
        return origins.assign(column=names)

    def _rows_by_place(self) -> np.ndarray:
        """Return each pick's row from `file_row`, which a spreadsheet may have spelled 1,234."""
        digits = self._column(ROW).map(label_key).str.replace(_THOUSANDS_SEPARATOR, "", regex=True)
        numbers = pd.to_numeric(digits, errors="coerce")
        self._refuse(
            ~(numbers.between(1, self.population.size) & (numbers % 1 == 0)),
            f"this row is not in {self.population.table.path}. Give the file that it was picked "
            "from, unsorted, or name a column of ids with --id-column.",
        )
        return numbers.to_numpy(int) - 1

    def _rows_by_id(self, id_column: str, origins: pd.DataFrame) -> np.ndarray:
        """Return each pick's row from its id."""
        # Spreadsheets round long ids, so the hash that `pick` wrote is surer than the cell.
        hashes = np.array([int(digits or "0", 16) for digits in origins["id_hash"]], np.uint64)
        lacks_hash = (origins["column"] == "").to_numpy()
        if lacks_hash.any():
            cells = self.table[find(self.table, id_column, "--id-column")]
            hashes[lacks_hash] = hashed(id_keys(cells))[lacks_hash]
        rows = pd.Index(self.population.identities(id_column).hashes).get_indexer(hashes)
        self._refuse(
            rows < 0,
            f"this row is not in {self.population.table.path}, by its {id_column!r}. Give its own "
            "file.",
        )
        return rows

    def _check_cells(self, rows: np.ndarray, id_column: str) -> bool:
        """Refuse a pick unless most of its compared cells agree with its row's.

        Returns:
            Whether the file has any column to compare.
        """
        originals = self.population.cells(rows).rename(columns=column_key)
        agreement = cell_agreement(self.table, originals, _telling_columns(self.population))
        is_edited = agreement.mean(axis=1) <= 0.5
        if is_edited.any():
            line = is_edited.argmax()
            differing = list(agreement.columns[~agreement.iloc[line]])
            data = self.population.table.path
            self._refuse(is_edited, _why_not_its_row(differing, rows[line] + 1, data, id_column))
        return not agreement.empty

    def _sizes(self) -> pd.DataFrame:
        """Split `picked` into `sample_size`, `frame_size`, `rate` and the number of `focus`."""
        written = self._column(PICKED)
        sizes = written.str.extract(_PICKED)
        rates = sizes["rate"].astype(float)
        self._refuse(
            sizes["sample_size"].isna() | (written.str.contains("rate") & ~(rates > 0)),
            f"{PICKED!r} does not give its chance. Keep only rows from `pick`.",
        )
        classes = pd.Index(map(label_key, self.population.fitted.classes))
        focus = classes.get_indexer(sizes["focus"].map(label_key))
        self._refuse(
            rates.notna() & (focus < 0), "it was picked for a class that this model does not have."
        )
        return sizes.assign(rate=rates.fillna(1), focus=np.where(rates.notna(), focus, NO_FOCUS))

    def numbered(self, column: str, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers of a column's labels, or -1; and which cells are not understood."""
        written = self._column(column)
        labels, is_unknown = fitted.numbered(written)
        is_unsure = without_unsure(written, fitted.classes).isna().to_numpy()
        return np.where(is_unsure, -1, labels), is_unknown & ~is_unsure

    def single_labels(self, column: str) -> pd.Series:
        """Return a column's labels as text, out of any list that a labelling tool put them in."""
        return as_strings(one_label_a_row(self._column(column), self.population.fitted.classes))

    def _labels(self, column: str, unknown: UnknownLabels) -> np.ndarray:
        """Return the numbers of one labeller's labels, which are negative where there is none."""
        fitted = self.population.fitted
        labels, is_unknown = self.numbered(column, fitted.with_classes(unknown.new_classes))
        if is_unknown.any():
            label = self._column(column).iloc[is_unknown.argmax()]
            where = "" if column == LABEL else f" under {column!r}"
            cause = f"the label {label!r}{where} is none of the classes {fitted.answers}."
            advice = unknown.advice.get(label_key(label), "")
            if isinstance(fitted, SeveralLabels):
                advice = hint_at_class(label_key(label), fitted.classes)
            self._refuse(is_unknown, f"{cause} {advice}".strip())
        return labels

    def _warn_of_unread_labels(self) -> None:
        """Name the added columns that hold only classes, and are not named like a labeller's."""
        unread = []
        for column in self.added:
            if column in {*BOOKKEEPING, *self.labellers} or column.endswith(" in the file"):
                continue
            with suppress(InputError):
                labels, is_unknown = self.numbered(column, self.population.fitted)
                if (labels >= 0).any() and not is_unknown.any():
                    unread.append(column)
        if unread:
            warn(
                f"{self.path}: the classes under {listed(unread)} are not read. To count a "
                f"labeller's column, name it like 'label_{unread[0]}'."
            )


def _were_given_to_fit(fitted: Fitted, table: pd.DataFrame) -> np.ndarray:
    given = fitted.trained.picks if fitted.trained else None
    return np.isin(pick_hashes(table), [] if given is None else given)


def _why_not_its_row(differing: list[str], number: int, data: Source, id_column: str) -> str:
    """Return why a pick is not taken for the data row of this number, and what to do."""
    differs = f"{listed(differing)} {'differ' if len(differing) > 1 else 'differs'}"
    if id_column:
        return (
            f"its {id_column!r} is in {data}, at data row {number:,}, but {differs} there. If a "
            "cell was edited, make it the same in both files. Otherwise give the file that the row "
            "was picked from."
        )
    return (
        f"this row is not in {data} as it stands: {differs} from data row {number:,}. If a cell "
        "was edited, make it the same in both files. Otherwise give the file that the row was "
        "picked from, unsorted, or name a column of ids with --id-column."
    )


def _telling_columns(population: Population) -> set[str]:
    """Return the keys of the columns that best tell a row: its text, or what the model reads."""
    text = population.files.asked.text
    if population.fitted.columns is None:
        return {column_key(text)}
    columns = population.fitted.columns.with_text(text)
    return set(map(column_key, columns.texts[:1] or columns.names))


def cell_agreement(picks: pd.DataFrame, rows: pd.DataFrame, telling: set[str]) -> pd.DataFrame:
    """Compare picks with their rows of the data, allowing for what a spreadsheet does on saving.

    Args:
        picks, rows: a line for each pick, with columns named by `column_key`.
        telling: the columns to compare. If the picks have none, all shared columns are compared.

    Returns:
        (picks, compared columns): whether the two cells agree.
    """
    shared = [name for name in picks if name in rows and name not in BOOKKEEPING]
    # Spreadsheets respell dates in too many ways to compare.
    shared = [name for name in shared if not looks_like_dates(rows[name])]
    compared = [name for name in shared if name in telling] or shared
    agreement = {name: _column_agreement(picks[[name]], rows[[name]]) for name in compared}
    return pd.DataFrame(agreement, range(len(picks)), dtype=bool)


def _column_agreement(saved: pd.DataFrame, original: pd.DataFrame) -> np.ndarray:
    """Compare two tables of one column: as numbers if both hold numbers, and otherwise as text."""
    with suppress(InputError):
        rounded = as_numbers(saved, "", gaps=True)[:, 0]
        exact = as_numbers(original, "", gaps=True)[:, 0]
        half_a_last_digit = 0.51 * 10.0 ** -_decimals_shown(rounded)
        return np.isclose(rounded, exact, rtol=1e-5, atol=half_a_last_digit, equal_nan=True)
    saved_texts = as_strings(saved.iloc[:, 0])
    original_texts = as_strings(original.iloc[:, 0])
    return np.array(list(map(_is_same_text, saved_texts, original_texts)))


def _decimals_shown(numbers: np.ndarray) -> int:
    for decimals in range(_MOST_DECIMALS):
        if np.allclose(numbers, numbers.round(decimals), rtol=0, atol=1e-10, equal_nan=True):
            return decimals
    return _MOST_DECIMALS


def _is_same_text(saved: str, original: str) -> bool:
    saved = _without_case_and_spaces(saved)
    original = _without_case_and_spaces(original)
    # A narrow code page loses accents and emoji, and leaves Latin letters and digits. Where those
    # are most of the text, they alone are compared.
    latin = re.sub("[^a-z0-9]", "", original)
    if 2 * len(latin) > len(original):
        saved = re.sub("[^a-z0-9]", "", saved)
        original = latin
    return saved[:_CHARACTERS_COMPARED] == original[:_CHARACTERS_COMPARED]


def _without_case_and_spaces(text: str) -> str:
    return re.sub(r"[\s'\x00-\x1f]", "", unicodedata.normalize("NFKC", text).casefold())
