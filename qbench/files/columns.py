"""Which columns of a table are the text, the features and the label."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qbench.documents import Documents
from qbench.files.dates import looks_like_dates
from qbench.files.labels import MAX_CLASSES, label_key
from qbench.files.tables import LABEL_NAMES, TEXT_NAMES, column_key
from qbench.files.values import as_numbers, as_strings, share_of_numbers
from qbench.notices import InputError, listed, note, unknown, warn
from qbench.storable import storable

_ROWS_TO_JUDGE_BY, _FEWEST_ROWS_TO_JUDGE = 2000, 20


@storable("columns")
@dataclass(frozen=True)
class Columns:
    """Where the documents stand: in one text column, or in columns of numbers."""

    text: str | None
    features: list[str]

    @property
    def names(self) -> list[str]:
        return self.features if self.text is None else [self.text]

    def documents(self, table: pd.DataFrame, source: str) -> Documents:
        """Columns are matched by name, so their order and case do not matter."""
        if self.text is not None:
            texts = as_strings(table[find(table, self.text, "--text-column")])
            return np.array([text.strip() for text in texts], dtype=object)
        by_key = {column_key(name): name for name in table}
        if missing := [name for name in self.features if column_key(name) not in by_key]:
            raise InputError(f"{source} lacks columns that training had: {listed(missing)}.")
        return as_numbers(table[[by_key[column_key(name)] for name in self.features]], source)

    def __str__(self) -> str:
        if self.text is not None:
            return f"text from {self.text!r}"
        return f"{len(self.features):,} features from {listed(self.features, 4)}"


def find(table: pd.DataFrame, name: str, flag: str) -> str:
    for column in table:
        if column_key(column) == column_key(name):
            return column
    raise unknown("column", name, map(str, table.columns), f"Name the right one with {flag}.")


def label_column(table: pd.DataFrame, wanted: str | None, text: str | None) -> str:
    if wanted is not None:
        chosen = find(table, wanted, "--label-column")
    else:
        others = [name for name in table if column_key(name) != column_key(text)]
        candidates = _called(others, LABEL_NAMES) or [
            n for n in others if _has_few_values(table[n])
        ]
        chosen = _only(candidates, table, "label", "--label-column")
    if label_key(chosen) in set(map(label_key, table[chosen].head(_ROWS_TO_JUDGE_BY))) and (
        wanted is None and column_key(chosen) not in LABEL_NAMES
    ):
        raise InputError("The first row looks like data. Add a header row that names the columns.")
    return chosen


def document_columns(table: pd.DataFrame, text: str | None, taken: str | None) -> Columns:
    """`taken` is the label or bag column, which is never a feature."""
    if text is not None:
        if (chosen := find(table, text, "--text-column")) == taken:
            raise InputError(f"Column {chosen!r} cannot be both the text and the label.")
        return Columns(chosen, [])
    some = table.iloc[:: max(1, len(table) // _ROWS_TO_JUDGE_BY)]
    others = [name for name in table if name != taken and not _is_identifier(name, table[name])]
    others = [name for name in others if not looks_like_dates(some[name].head(20))]
    numeric = [name for name in others if share_of_numbers(some[name].head(200)) > 0.5]
    is_numeric = set(numeric)
    wordy = [name for name in others if name not in is_numeric]
    texts = [name for name in wordy if _is_text(some[name])]
    named = _called(wordy, TEXT_NAMES)
    if named or texts or not numeric:
        if numeric:
            warn(f"Only the text is used, and not the columns of numbers: {listed(numeric)}.")
        is_plain = named and (column_key(named[0]) == "text" or set(texts) <= set(named))
        return Columns(
            _only(
                named if is_plain else list(dict.fromkeys(named + texts)),
                table,
                "text",
                "--text-column",
            ),
            [],
        )
    # In a file of bags, a stray label column must not become a feature.
    numeric = [name for name in numeric if column_key(name) != "label"]
    if wordy:
        warn(f"Columns that do not hold plain numbers are not used as features: {listed(wordy)}.")
    accounted_for = {taken, *numeric, *wordy}
    if unused := [name for name in table if name not in accounted_for]:
        note(f"Not used as features: {listed(unused)}.")
    return Columns(None, numeric)


def _called(columns: list[str], names: tuple[str, ...]) -> list[str]:
    """The column with the first of the names, else all that have one of them."""
    first = [column for column in columns if column_key(column) == names[0]]
    return first or [column for column in columns if column_key(column) in names]


def _only(candidates: list[str], table: pd.DataFrame, role: str, flag: str) -> str:
    if len(candidates) == 1:
        return candidates[0]
    problem = (
        f"More than one column could be the {role}"
        if candidates
        else f"No column looks like the {role}"
    )
    raise InputError(f"{problem}: {listed(candidates or table.columns)}. Name it with {flag}.")


def _is_identifier(name: str, column: pd.Series) -> bool:
    """By its name, or by whole numbers that never repeat and either count rows or are so named."""
    key = column_key(re.sub("(?<=[a-z])(?=I[Dd]$)", " ", name))
    if (
        key in ("id", "index", "row", "#")
        or key.endswith(" id")
        or key.startswith(("unnamed", "index level"))
    ):
        return True
    if len(column) < _FEWEST_ROWS_TO_JUDGE or not all(
        str(v).isdecimal() for v in column.head(_FEWEST_ROWS_TO_JUDGE)
    ):
        return False
    numbers = pd.to_numeric(column, errors="coerce")
    is_named = key.rstrip(".").rpartition(" ")[2] in ("no", "nr", "number", "record", "key")
    return numbers.is_unique and (is_named or numbers.max() - numbers.min() < 2 * len(numbers))


def warn_of_giveaways(columns: Columns, documents: Documents, labels: pd.Series) -> None:
    """A column with one value for each class is the label under another name."""
    classes = pd.factorize(labels, use_na_sentinel=False)[0]
    if len(classes) < _FEWEST_ROWS_TO_JUDGE * (classes.max() + 1):
        return
    firsts = np.unique(classes, return_index=True)[1]
    for name, values in zip(columns.features, documents.T, strict=False):
        if np.ptp(values[firsts]) and (values == values[firsts][classes]).all():
            warn(f"Column {name!r} alone gives the label away. Remove it, unless new data has it.")


def _has_few_values(column: pd.Series) -> bool:
    values = as_strings(column).nunique()
    return 2 <= values <= min(MAX_CLASSES, len(column) / 3) and not looks_like_dates(
        column.head(200)
    )


def _is_text(column: pd.Series) -> bool:
    values = as_strings(column)
    is_prose = values.str.contains(r"\S\s+\S|[^\x00-\x7f]").mean() > 0.5
    return is_prose and values.nunique() > len(values) / 5 and not looks_like_dates(column)
