"""The data whose shares are wanted: parsed once, encoded a chunk at a time, and put into groups.

`open_files` looks at the first rows, to choose the form of the model that can read them. `read`
then gives `NewData`, which holds only numbers, so that memory does not grow with the texts.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from qbench.base.documents import Documents
from qbench.base.notices import InputError, warn
from qbench.features.blanks import counted_together
from qbench.files.columns import find
from qbench.files.dates import MISSING_GROUP, Grouping
from qbench.files.gaps import check_no_column_is_empty
from qbench.files.labels import order_of
from qbench.files.options import Asked
from qbench.files.tables import Source, column_key
from qbench.files.unlabelled import ParsedTable, unlabelled_chunks
from qbench.files.values import as_numbers, as_strings
from qbench.methods.contracts import EncodedRows
from qbench.model.fitted import Fitted
from qbench.sampling.samples import effective_sizes

# Set by hand. More groups than this mean that the column holds ids or times.
MAX_GROUPS = 10_000

# Is shown a chunk's documents, their encoding, and the rows of their table if they stand in one.
ChunkListener = Callable[[Documents, EncodedRows, pd.DataFrame | None], None]


@dataclass(frozen=True)
class DataFiles:
    """Where the new data is, and which of its columns have a role.

    Attributes:
        paths: files, folders or DataFrames.
        asked: the user's column options.
        by: the groupings. Without any, each path is a group.
        weight: the column of survey weights.
        id_column: the column in which each row has an id of its own.
        first_table: the table at the first path, once `open_files` has opened it.
    """

    paths: list[Source]
    asked: Asked
    by: Sequence[Grouping] = ()
    weight: str | None = None
    id_column: str | None = None
    first_table: ParsedTable | None = None

    def __post_init__(self) -> None:
        distinct = {(column_key(grouping.column), grouping.period) for grouping in self.by}
        if len(distinct) < len(self.by):
            raise InputError("--by names one column twice. Give it once.")

    @property
    def beside(self) -> list[str]:
        """The columns that are needed beside those that the model reads."""
        grouped_by = [grouping.column for grouping in self.by]
        return grouped_by + [name for name in (self.weight, self.id_column) if name]

    @property
    def period(self) -> int | None:
        """The place in `by` of the first grouping that runs in time."""
        return next((place for place, grouping in enumerate(self.by) if grouping.period), None)


@dataclass
class NewData:
    """The encoded rows of all files, one after another, and their groups.

    Attributes:
        rows: the model's encoding of each row.
        measured: what the check for unfamiliar rows reads of each row.
        gaps: (rows, columns), marking the cells that the model cannot read.
        group: (rows,), each row's group, numbered from 0.
        group_keys: (groups, groupings), each group's name under each grouping.
        files: each file's name and number of rows.
        weights: (rows,), the survey weights, if there are any.
        period: the place of the column of `group_keys` that runs in time, if one does.
    """

    rows: EncodedRows
    measured: np.ndarray
    gaps: sparse.csr_array
    group: np.ndarray
    group_keys: pd.DataFrame
    files: list[tuple[str, int]]
    weights: np.ndarray | None
    period: int | None = None

    @property
    def names(self) -> list[str]:
        """Each group's name, such as "2024-01 / north"."""
        return [" / ".join(key) for key in self.group_keys.to_numpy()]

    @property
    def members(self) -> list[np.ndarray]:
        """Each group's rows, in the order of the files."""
        ends = np.cumsum(np.bincount(self.group))
        return np.split(np.argsort(self.group, kind="stable"), ends[:-1])

    @property
    def totals(self) -> np.ndarray:
        """Each group's sum of weights, or its number of rows if there are no weights."""
        return np.bincount(self.group, self.weights)

    def effective_sizes(self, joined_as: list[str] | None = None) -> np.ndarray:
        """Return Kish's number of rows in each group, or in all the groups that share a name."""
        joined = pd.factorize(pd.Series(joined_as))[0][self.group] if joined_as else self.group
        return effective_sizes(joined, self.row_weights)

    @property
    def row_weights(self) -> np.ndarray:
        """Each row's weight, which is 1 if there are no survey weights."""
        return np.ones(len(self.group)) if self.weights is None else self.weights


class GroupedRows(NamedTuple):
    """The groups of some rows. The fields are those of `NewData`."""

    group_keys: pd.DataFrame
    group: np.ndarray


def open_files(fitted: Fitted, files: DataFiles) -> tuple[Fitted, DataFiles]:
    """Start to parse the first file, and choose the form of the model that reads its columns.

    Returns:
        The model, or its fit to fewer columns; and the files, with `first_table` open.
    """
    table = ParsedTable(files.paths[0], fitted.columns, files.asked, files.beside)
    serving = fitted.serving(table.start, files.asked.text, files.beside)
    return serving, replace(files, first_table=table)


def read(fitted: Fitted, files: DataFiles, on_chunk: ChunkListener | None = None) -> NewData:
    """Encode every row of the files, and find its group and its weight.

    Args:
        fitted: the model.
        files: the data.
        on_chunk: is shown each chunk before its documents are dropped.
    """
    encoded: list[EncodedRows] = []
    measured = []
    gaps = []
    weights = []
    file_sizes = []
    group_columns = [_GroupColumn(grouping) for grouping in files.by]
    for place, path in enumerate(files.paths):
        parsed = files.first_table if place == 0 else None
        chunks = unlabelled_chunks(
            path, fitted.columns, fitted.document_shape, files.asked, files.beside, parsed
        )
        size = 0
        with counted_together():
            for documents, table in chunks:
                rows, measures = fitted.encode_and_measure(documents, table)
                size += len(rows.posteriors)
                encoded.append(rows)
                gaps.append(fitted.gaps(documents))
                measured.append(measures)
                if on_chunk:
                    on_chunk(documents, rows, table)
                if table is None:
                    continue
                for column in group_columns:
                    column.add(table)
                if files.weight:
                    weights.append(_weights_in(table, files.weight, path))
        file_sizes.append(size)

    file_names = _distinct_names(files.paths)
    groups = _crossed(group_columns) if files.by else _files_as_groups(file_names, file_sizes)
    data = NewData(
        rows=_joined(encoded),
        measured=np.concatenate(measured),
        gaps=sparse.vstack(gaps, "csr"),
        group=groups.group,
        group_keys=groups.group_keys,
        files=list(zip(file_names, file_sizes, strict=True)),
        weights=np.concatenate(weights) if weights else None,
        period=files.period,
    )
    check_no_column_is_empty(data.gaps, fitted.columns)
    if not data.totals.all():
        raise InputError(f"All weights of group {data.names[data.totals.argmin()]!r} are 0.")
    return data


def groups_in(tables: Iterable[pd.DataFrame], by: Sequence[Grouping]) -> GroupedRows:
    """Return the groups of a table's rows, given its chunks and at least one grouping."""
    columns = [_GroupColumn(grouping) for grouping in by]
    for table in tables:
        for column in columns:
            column.add(table)
    return _crossed(columns)


@dataclass
class _GroupColumn:
    """The column of one grouping, gathered as codes so that each value's text is kept once."""

    grouping: Grouping
    code_of: dict[str, int] = field(default_factory=dict)  # by value, as it is written
    codes: list[np.ndarray] = field(default_factory=list)  # by chunk
    order: Sequence[object] = ()  # of the values, if the column is an ordered Categorical

    def add(self, table: pd.DataFrame) -> None:
        column = table[find(table, self.grouping.column, "--by")]
        self.order = order_of(column)
        codes = [self.code_of.setdefault(value, len(self.code_of)) for value in as_strings(column)]
        self.codes.append(np.array(codes, np.int32))
        if not self.grouping.period:  # many dates may fall into a few periods
            _check_group_count(len(self.code_of), [self.grouping])

    def numbered(self) -> tuple[list[str], np.ndarray]:
        """Return the groups' names in order, and each row's place among them."""
        names, number_of_code = self.grouping.numbered(list(self.code_of), self.order)
        numbers = number_of_code[np.concatenate(self.codes)]
        if MISSING_GROUP in names:
            lacking = (numbers == names.index(MISSING_GROUP)).sum()
            warn(
                f"{lacking:,} of {len(numbers):,} rows have no {self.grouping.column!r}; see "
                f"{MISSING_GROUP}."
            )
        return names, numbers


def _crossed(columns: list[_GroupColumn]) -> GroupedRows:
    """Make a group of each combination of values that occurs, sorted by column after column."""
    numbered = {str(column.grouping): column.numbered() for column in columns}
    group = np.zeros(1, int)
    for names, numbers in numbered.values():
        combined = group * len(names) + numbers
        _, first_rows, group = np.unique(combined, return_index=True, return_inverse=True)
    _check_group_count(len(first_rows), [column.grouping for column in columns])
    keys = {by: np.array(names)[numbers[first_rows]] for by, (names, numbers) in numbered.items()}
    return GroupedRows(pd.DataFrame(keys), group)


def _files_as_groups(names: list[str], sizes: list[int]) -> GroupedRows:
    return GroupedRows(pd.DataFrame({"file": names}), np.repeat(np.arange(len(names)), sizes))


def _distinct_names(paths: list[Source]) -> list[str]:
    """Return the files' names, or their whole paths if two have the same name."""
    names = [path.name for path in paths]
    return names if len(set(names)) == len(names) else [str(path) for path in paths]


def _weights_in(table: pd.DataFrame, name: str, path: Source) -> np.ndarray:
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
    whole = np.empty((sum(map(len, chunks)), *chunks[0].shape[1:]), chunks[0].dtype)
    end = 0
    while chunks:
        chunk = chunks.pop(0)
        whole[end : end + len(chunk)] = chunk
        end += len(chunk)
    return whole
