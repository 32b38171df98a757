"""The columns that a model reads, matched by name in any table."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from qbench.base.documents import Documents, mixed
from qbench.base.notices import InputError, listed, unknown
from qbench.base.storable import storable
from qbench.files.dates import periods_of
from qbench.files.images import images_in
from qbench.files.labels import label_key
from qbench.files.scores import probabilities
from qbench.files.tables import column_key
from qbench.files.text_files import MAX_CELL_CHARACTERS
from qbench.files.values import BLANKS, as_numbers, as_strings, without_unit

# In a column with more values than this, new ones are to be expected.
_MOST_VALUES_WATCHED = 50
# The text's key in `gap_shares`, which stays when a new table calls the column otherwise.
TEXT_GAPS = "(text)"


@storable("marker")
@dataclass(frozen=True)
class Marker:
    """A column that is set in many rows of one class and hardly in any other, such as a refund."""

    name: str
    resting: str | float | None  # its value where it is not set; None for a gap
    share_set: float  # of the training rows


@storable("columns")
@dataclass(frozen=True)
class Columns:
    text: str | None
    features: list[str]  # numbers and booleans
    categories: list[str] = field(default_factory=list)
    more_text: list[str] = field(default_factory=list)  # joined to the text
    dates: list[str] = field(default_factory=list)  # those features that count days
    day_first: bool | None = None
    has_gaps: bool = False
    medians: np.ndarray | None = None  # for gaps in new rows, where training had none
    roles: dict[str, str] = field(default_factory=dict)  # of every column, in the table's order
    scores: list[str | None] = field(default_factory=list)  # the features, by class
    seen: dict[str, list[str]] = field(default_factory=dict)  # of categories with few values
    units: dict[str, str] = field(default_factory=dict)  # of features written like "12 kg"
    image: str | None = None  # then no other column is read
    gap_shares: dict[str, float] | None = None  # of the training rows; None in older models
    decisive: list[str] = field(default_factory=list)  # measurements that alone tell the label
    markers: list[Marker] = field(default_factory=list)
    form_letters: list[str] = field(default_factory=list)  # digests of texts that were much copied
    unlabelled_lead_share: float = 0.0  # of the training rows; see `leads_of_unlabelled_classes`

    @property
    def texts(self) -> list[str]:
        return [] if self.text is None else [self.text, *self.more_text]

    @property
    def names(self) -> list[str]:
        return [self.image] if self.image else self.texts + self.features + self.categories

    @property
    def is_mixed(self) -> bool:
        return bool(self.categories or self.has_gaps or (self.texts and self.features))

    @property
    def scores_unlabelled_classes(self) -> bool:
        """Whether the features end with scores of classes that had no labelled row."""
        return 0 < len(self.scores) < len(self.features)

    def leads_of_unlabelled_classes(self, table: pd.DataFrame, source: str) -> np.ndarray:
        """Return by how much those scores together exceed each row's best other score."""
        known, others = np.hsplit(self._numbers(table, source), [len(self.scores)])
        return others.sum(axis=1) - known.max(axis=1)

    def with_text(self, name: str | None) -> "Columns":
        """For a table that calls the text otherwise."""
        return replace(self, text=name) if name and self.text else self

    def missing_from(self, table: pd.DataFrame) -> list[str]:
        present = set(map(column_key, table))
        return [name for name in self.names if column_key(name) not in present]

    def plain_parts(self) -> list["Columns"]:
        """The text alone and the numbers alone, where they are less than the whole."""
        markers = [marker for marker in self.markers if marker.name in self.features]
        parts = (
            Columns(
                self.text,
                [],
                more_text=self.more_text,
                gap_shares=self.gap_shares,
                form_letters=self.form_letters,
            ),
            replace(self, text=None, more_text=[], categories=[], markers=markers, form_letters=[]),
        )
        return [part for part in parts if part.names not in ([], self.names)]

    def without(self, names: list[str], role: str) -> "Columns":
        """Give some features another role. The result must be fitted to its table again."""
        return replace(
            self,
            features=[name for name in self.features if name not in names],
            categories=[name for name in self.categories if name not in names],
            dates=[name for name in self.dates if name not in names],
            roles=self.roles | dict.fromkeys(names, role),
        )

    def fitted_to(self, table: pd.DataFrame, source: str) -> "Columns":
        """Record what the training rows hold: their categories, medians and gaps."""
        numbers = self._numbers(table, source)
        categories = self._categories(table)
        values = {name: sorted(set(keys)) for name, keys in categories.items()}
        gap_shares = dict(zip(self.features, np.isnan(numbers).mean(axis=0).tolist(), strict=True))
        gap_shares |= {name: float(np.mean(keys == "")) for name, keys in categories.items()}
        if self.texts:
            gap_shares[TEXT_GAPS] = float(np.mean(_texts(_named(table, self.texts), source) == ""))
        has_gaps = bool(np.isnan(numbers).any())
        return replace(
            self,
            has_gaps=has_gaps,
            medians=None if has_gaps else np.median(numbers, axis=0),
            seen={name: keys for name, keys in values.items() if len(keys) <= _MOST_VALUES_WATCHED},
            gap_shares=gap_shares,
        )

    def fitted_to_scores(self, table: pd.DataFrame, source: str) -> "Columns":
        """Record how often a classifier wrongly favours the classes that had no labelled row."""
        if not self.scores_unlabelled_classes:
            return self
        leads = self.leads_of_unlabelled_classes(table, source)
        return replace(self, unlabelled_lead_share=float(np.mean(leads > 0)))

    def documents(self, table: pd.DataFrame, source: str) -> Documents:
        """Read a table's rows. Missing numbers are NaN until they are `filled`."""
        if missing := self.missing_from(table):
            if missing == [self.text]:
                find(table, missing[0], "--text-column")
            if missing == [self.image]:
                find(table, missing[0], "--image-column")
            raise InputError(f"{source} lacks columns that training had: {listed(missing)}.")
        if self.image:
            cells = _named(table, self.names)[self.image]
            return images_in(cells, Path(table.attrs.get("folder", "")))
        texts = _texts(_named(table, self.texts), source) if self.texts else None
        if texts is not None and not self.is_mixed:
            return texts
        numbers = self._numbers(table, source)
        if self.scores:
            return probabilities(numbers, self.scores, table.index, source)
        if self.is_mixed:
            return mixed(numbers, list(self._categories(table).values()), texts)
        if self.medians is None:  # stored without them
            return as_numbers(_named(table, self.features), source)
        return numbers

    def filled(self, documents: Documents) -> Documents:
        """Put the training medians in the gaps of plain numbers. Mixed rows keep their gaps."""
        is_plain = isinstance(documents, np.ndarray) and documents.dtype.kind == "f"
        if self.medians is None or not is_plain or documents.shape[1:] != self.medians.shape:
            return documents
        return np.where(np.isnan(documents), self.medians, documents)

    def _categories(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        return {
            name: category_keys(cells) for name, cells in _named(table, self.categories).items()
        }

    def _numbers(self, table: pd.DataFrame, source: str) -> np.ndarray:
        features = _named(table, self.features)
        for name, durations in features.select_dtypes("timedelta").items():
            features[name] = durations.dt.total_seconds()
        for name in self.units.keys() & set(self.features):
            cells = as_strings(features[name])  # one in another unit stays, and so is refused
            split = zip(cells, map(without_unit, cells), strict=True)
            features[name] = [n if unit == self.units[name] else cell for cell, (n, unit) in split]
        for name in self.dates:
            codes, written = pd.factorize(as_strings(features[name]))
            days = periods_of(list(written), "day", self.day_first, rounds_down=True)
            since = pd.to_datetime(days, format="%Y-%m-%d", errors="coerce") - pd.Timestamp(0)
            features[name] = since.days.to_numpy(float)[codes]
        return as_numbers(features, source, gaps=True)

    def __str__(self) -> str:
        names: dict[str, list[str]] = {}
        for name, role in self.roles.items():
            # A column with no role may still serve --by, so "unused" would mislead.
            names.setdefault("not learned from" if role == "unused" else role, []).append(name)
        return "\n".join(f"  {role}: {listed(having, 12)}" for role, having in names.items())


def find(table: pd.DataFrame, name: str, flag: str) -> str:
    for column in [name] if name in table else table:
        if column_key(column) == column_key(name):
            return column
    raise unknown("column", name, map(str, table.columns), f"Name the right one with {flag}.")


def _named(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Order and letter case do not matter."""
    by_key = {column_key(name): name for name in table}
    as_written = [name if name in table else by_key[column_key(name)] for name in names]
    return table[as_written].set_axis(names, axis=1)


def _texts(table: pd.DataFrame, source: str) -> np.ndarray:
    rows = zip(*(as_strings(column) for _, column in table.items()), strict=True)
    texts = [" ".join(row).strip() for row in rows]
    if len(longest := max(texts, key=len)) > MAX_CELL_CHARACTERS:
        raise InputError(
            f"{source}, data row {table.index[texts.index(longest)]}: the text is over the limit "
            f"of {MAX_CELL_CHARACTERS:,} characters. Shorten it."
        )
    return np.array(texts, dtype=object)


def category_keys(column: pd.Series) -> np.ndarray:
    """Return what the spellings of each cell's category share, or "" for a blank."""
    codes, written = pd.factorize(as_strings(column))
    # "None" is often an answer, as in "previous loans".
    keys = ["" if key in BLANKS and key != "none" else key for key in map(label_key, written)]
    return np.array(keys, dtype=object)[codes]
