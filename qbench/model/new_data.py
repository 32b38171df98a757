"""A user's files, read and encoded a chunk at a time, and dealt into groups."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from qbench.base.documents import Documents
from qbench.base.notices import InputError, muted, warn
from qbench.features.blanks import counted_together
from qbench.files.columns import find
from qbench.files.dates import MISSING_GROUP, Grouping
from qbench.files.gaps import check_no_column_is_empty
from qbench.files.labels import order_of
from qbench.files.roles import Asked
from qbench.files.tables import Source, column_key, table_chunks
from qbench.files.unlabelled import tables_of, unlabelled_chunks
from qbench.files.values import as_numbers, as_strings
from qbench.methods.contracts import EncodedRows
from qbench.model.fitted import Fitted

MAX_GROUPS = 10_000


@dataclass(frozen=True)
class DataFiles:
    paths: list[Source]
    asked: Asked
    by: Sequence[Grouping] = ()  # without any, each path is a group
    weight: str | None = None
    id_column: str | None = None

    def __post_init__(self) -> None:
        if len({(column_key(grouping.column), grouping.period) for grouping in self.by}) < len(
            self.by
        ):
            raise InputError("--by names one column twice. Give it once.")

    @property
    def beside(self) -> list[str]:
        return [
            *(grouping.column for grouping in self.by),
            *filter(None, [self.weight, self.id_column]),
        ]

    @property
    def period(self) -> int | None:
        """Which of `by` runs in time."""
        return next((place for place, grouping in enumerate(self.by) if grouping.period), None)

    def tables(self, fitted: Fitted) -> Iterator[pd.DataFrame]:
        """Of the first path, with the rows numbered from 1 throughout."""
        names = [*self.beside, *self.asked.names, *(fitted.columns.names if fitted.columns else ())]
        first = 1
        for file in tables_of(self.paths[0]):
            for table in table_chunks(file, names, self.asked.encoding):
                yield table.set_axis(pd.RangeIndex(first, first := first + len(table)))

    def rows(self, fitted: Fitted, numbers: np.ndarray) -> pd.DataFrame:
        return self.cut(fitted, lambda table: table[table.index.isin(numbers)])

    def cut(self, fitted: Fitted, part: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        """Some rows or columns of the whole table."""
        with muted():
            found = list(map(part, self.tables(fitted)))
        if len(self.paths) > 1 or not found:
            raise InputError("Checking rows needs the new data as one table, such as a CSV file.")
        return pd.concat(found)

    def grouped(self, fitted: Fitted, by: Sequence[Grouping]) -> np.ndarray:
        """Each row's group under other groupings than the user's."""
        values, count = list(map(_Values, by)), 0
        with muted():
            for table in self.tables(fitted):
                count += len(table)
                for each in values:
                    each.add(table)
            return _groups(values)[1] if by else np.zeros(count, int)

    def served_by(self, fitted: Fitted) -> Fitted:
        if fitted.columns is None:
            return fitted
        with muted():
            start = next(self.tables(fitted), None)
        return fitted.serving(start, self.asked.text, self.beside)


@dataclass
class NewData:
    """One entry a document, over all files."""

    rows: EncodedRows
    binned: np.ndarray  # for the check of drift; no columns if the model makes none
    gaps: sparse.csr_array  # the cells that the model cannot read
    group: np.ndarray
    parts: pd.DataFrame  # each group's name under each of `by`
    files: list[tuple[str, int]]  # each file's name and number of documents
    weights: np.ndarray | None
    period: int | None = None  # which of the parts runs in time

    @property
    def names(self) -> list[str]:
        return [" / ".join(parts) for parts in self.parts.to_numpy()]

    @property
    def members(self) -> list[np.ndarray]:
        ends = np.cumsum(np.bincount(self.group))
        return np.split(np.argsort(self.group, kind="stable"), ends[:-1])

    @property
    def totals(self) -> np.ndarray:
        return np.bincount(self.group, self.weights)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.group)) if self.weights is None else self.weights


@dataclass
class _Values:
    """A column's values as numbers, so that its text is not kept."""

    grouping: Grouping
    code_of: dict[str, int] = field(default_factory=dict)
    codes: list[np.ndarray] = field(default_factory=list)
    order: Sequence[object] = ()  # an ordered Categorical's

    def add(self, table: pd.DataFrame) -> None:
        column = table[find(table, self.grouping.column, "--by")]
        self.order = order_of(column)
        codes = [self.code_of.setdefault(value, len(self.code_of)) for value in as_strings(column)]
        self.codes.append(np.array(codes, np.int32))
        _check_group_count(0 if self.grouping.period else len(self.code_of), [self.grouping])

    def numbered(self) -> tuple[list[str], np.ndarray]:
        names, numbers = self.grouping.numbered(list(self.code_of), self.order)
        codes = np.concatenate(self.codes)
        if MISSING_GROUP in names:
            lacking = f"{(numbers[codes] == names.index(MISSING_GROUP)).sum():,} of {len(codes):,}"
            warn(f"{lacking} rows have no {self.grouping.column!r}; see {MISSING_GROUP}.")
        return names, numbers[codes]


def encode_files(
    fitted: Fitted,
    data: DataFiles,
    on_chunk: Callable[[Documents, EncodedRows, pd.DataFrame | None], None] | None = None,
) -> NewData:
    """`on_chunk` is shown each chunk: its documents, their encoding, and their table if any."""
    rows: list[EncodedRows] = []
    binned, gaps, sizes, weights = [], [], [], []
    values = list(map(_Values, data.by))
    for path in data.paths:
        first = len(rows)
        name = path.name if len({p.name for p in data.paths}) == len(data.paths) else str(path)
        shape = fitted.document_shape
        with counted_together():
            for documents, table in unlabelled_chunks(
                path, fitted.columns, shape, data.asked, data.beside
            ):
                rows.append(fitted.encode(documents))
                gaps.append(fitted.gaps(documents))
                binned.append(fitted.binned(documents, rows[-1]))
                if on_chunk:
                    on_chunk(documents, rows[-1], table)
                if table is None:
                    continue
                for each in values:
                    each.add(table)
                if data.weight:
                    weights.append(_weights(table, data.weight, path))
        sizes.append((name, sum(len(chunk.posteriors) for chunk in rows[first:])))
    parts, group = _groups(values) if data.by else _files_as_groups(sizes)
    weighed = np.concatenate(weights) if weights else None
    whole = _joined(rows), np.concatenate(binned), sparse.vstack(gaps, "csr")
    check_no_column_is_empty(whole[2], fitted.columns)
    encoded = NewData(*whole, group, parts, sizes, weighed, data.period)
    if not encoded.totals.all():
        raise InputError(f"All weights of group {encoded.names[encoded.totals.argmin()]!r} are 0.")
    return encoded


def _groups(values: list[_Values]) -> tuple[pd.DataFrame, np.ndarray]:
    """The combinations that occur, in order, and each row's."""
    numbered = {str(each.grouping): each.numbered() for each in values}
    group = np.zeros(1, int)
    for names, numbers in numbered.values():
        _, firsts, group = np.unique(group * len(names) + numbers, True, True)
    _check_group_count(len(firsts), [each.grouping for each in values])
    parts = {by: np.array(names)[numbers[firsts]] for by, (names, numbers) in numbered.items()}
    return pd.DataFrame(parts), group


def _files_as_groups(files: list[tuple[str, int]]) -> tuple[pd.DataFrame, np.ndarray]:
    names, sizes = zip(*files, strict=True)
    return pd.DataFrame({"file": names}), np.repeat(np.arange(len(names)), sizes)


def _weights(table: pd.DataFrame, name: str, path: Source) -> np.ndarray:
    weights = as_numbers(table[[find(table, name, "--weight-column")]], str(path))[:, 0]
    if weights.min() < 0:
        raise InputError(
            f"{path}, data row {table.index[weights.argmin()]}: the weight {weights.min():g} is "
            "negative. Weights must be 0 or more."
        )
    return weights


def _check_group_count(count: int, by: Sequence[Grouping]) -> None:
    if count > MAX_GROUPS:
        raise InputError(
            f"--by {' and '.join(map(str, by))} makes more than {MAX_GROUPS:,} groups. Group by "
            f"another column, or by a period, as in --by {by[0].column}:month."
        )


def _joined(chunks: list[EncodedRows]) -> EncodedRows:
    """Concatenate the chunks, and empty the list."""
    posteriors = [chunk.posteriors for chunk in chunks]
    sketches = [chunk.sketch for chunk in chunks if chunk.sketch is not None]
    chunks.clear()
    return EncodedRows(_concatenated(posteriors), _concatenated(sketches) if sketches else None)


def _concatenated(chunks: list[np.ndarray]) -> np.ndarray:
    """Concatenate, freeing each chunk as it is copied, so that the rows are never held twice."""
    whole, end = np.empty((sum(map(len, chunks)), chunks[0].shape[1]), chunks[0].dtype), 0
    while chunks:
        chunk = chunks.pop(0)
        whole[end : end + len(chunk)] = chunk
        end += len(chunk)
    return whole
