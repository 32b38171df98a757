"""The data whose shares are wanted: parsed once, encoded a chunk at a time, and put into groups.

`open_files` looks at the first rows, to choose the form of the model that can read them. `read`
then gives `NewData`, which holds only numbers, so that memory does not grow with the texts.
`read_enough` does the same, but spares a costly encoder most rows of a large group.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from time import monotonic
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from qbench.base.console import counting
from qbench.base.documents import Documents, is_mixed, kind_of
from qbench.base.notices import InputError, note, warn
from qbench.base.spill import Spilled
from qbench.features.blanks import counted_together, report_unreadable, unreported
from qbench.features.sharing import sharing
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
from qbench.model.large_groups import (
    Encoding,
    cheap_form,
    encode_in_part,
    is_costly,
    joined,
    large_pools,
)
from qbench.model.unused_labels import UnusedLabels
from qbench.sampling.samples import effective_sizes
from qbench.sampling.stand_ins import StandIns

# Set by hand. More groups than this mean that the column holds ids or times.
MAX_GROUPS = 10_000
# These two are set by hand. Most samples fit in one batch, and so under one progress bar.
_ROWS_A_BATCH = 40_000
_SECONDS_BETWEEN_LINES = 30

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
        reports_labels: whether to tell the user of labels in the data, since nothing uses them.
    """

    paths: list[Source]
    asked: Asked
    by: Sequence[Grouping] = ()
    weight: str | None = None
    id_column: str | None = None
    first_table: ParsedTable | None = None
    reports_labels: bool = False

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
        stand_ins: if only some rows were encoded, which of them lends each row its encoding.
    """

    rows: EncodedRows
    measured: np.ndarray
    gaps: sparse.csr_array
    group: np.ndarray
    group_keys: pd.DataFrame
    files: list[tuple[str, int]]
    weights: np.ndarray | None
    period: int | None = None
    stand_ins: StandIns | None = None

    @property
    def names(self) -> list[str]:
        """Each group's name, such as "2024-01 / north"."""
        return [" / ".join(key) for key in self.group_keys.to_numpy()]

    @property
    def members(self) -> list[np.ndarray]:
        """Each group's rows, in the order of the files."""
        return _members(self.group)

    @property
    def totals(self) -> np.ndarray:
        """Each group's sum of weights, or its number of rows if there are no weights."""
        return np.bincount(self.group, self.weights)

    def effective_sizes(self, joined_as: list[str] | None = None) -> np.ndarray:
        """Return Kish's number of rows in each group, or in all the groups that share a name."""
        group = pd.factorize(pd.Series(joined_as))[0][self.group] if joined_as else self.group
        return effective_sizes(group, self.row_weights)

    @property
    def row_weights(self) -> np.ndarray:
        """Each row's weight, which is 1 if there are no survey weights."""
        return np.ones(len(self.group)) if self.weights is None else self.weights

    @property
    def weights_as_read(self) -> np.ndarray:
        """Each row's weight with that of the rows that it stands in for, which then have none."""
        if self.stand_ins is None:
            return self.row_weights
        return np.bincount(self.stand_ins.rows, self.stand_ins.weights, len(self.group))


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
    scan = _Scan(fitted, files)
    chunks: Iterable[_Chunk] = scan.chunks()
    if is_costly(fitted):  # the rows are counted first, so that the time left is known
        chunks = _with_time_left(_spilled(fitted, chunks), scan.n_rows)
    return scan.new_data(_encode_all(fitted, chunks, on_chunk))


def read_enough(
    fitted: Fitted,
    files: DataFiles,
    checked_rows: np.ndarray | None = None,
    had_chance: np.ndarray | None = None,
) -> NewData:
    """Do as `read`, but give a costly encoder only a random part of each large group.

    Args:
        checked_rows: the numbers of the rows that have labels, which are always encoded.
        had_chance: marks the rows that those stand for (rows,). They are sampled apart.
    """
    if not is_costly(fitted):
        return read(fitted, files)
    scan = _Scan(fitted, files)
    chunks = _spilled(fitted, (chunk._replace(table=None) for chunk in scan.chunks()))

    weights = scan.row_weights
    is_free = weights > 0
    if checked_rows is not None:
        is_free[checked_rows] = False
    pool_of_row = 2 * scan.groups.group + (0 if had_chance is None else had_chance)
    free = np.flatnonzero(is_free)
    pools = [free[places] for places in _members(pool_of_row[free])]
    pools = large_pools(fitted, pools)
    if not pools:
        return scan.new_data(_encode_all(fitted, _with_time_left(chunks, scan.n_rows)))

    cheap = _encode_cheaply(fitted, chunks, scan.n_rows)
    encode = partial(_encode_some, fitted, chunks)
    return scan.new_data(*encode_in_part(fitted, encode, pools, weights, cheap))


class _Chunk(NamedTuple):
    file: int  # its place among the paths
    documents: Documents
    table: pd.DataFrame | None


class _Scan:
    """One pass over the files, which gathers all of `NewData` that needs no encoding."""

    def __init__(self, fitted: Fitted, files: DataFiles) -> None:
        self._fitted = fitted
        self._files = files
        self._gaps: list[sparse.csr_array] = []
        self._weights: list[np.ndarray] = []
        self._file_sizes = [0] * len(files.paths)
        self._group_columns = [_GroupColumn(grouping) for grouping in files.by]
        self._labels = UnusedLabels(fitted, [*files.asked.names, *files.beside])

    def chunks(self) -> Iterator[_Chunk]:
        """Parse the files. The other members may be used once this has ended."""
        fitted = self._fitted
        files = self._files
        for place, path in enumerate(files.paths):
            parsed = files.first_table if place == 0 else None
            for documents, table in unlabelled_chunks(
                path, fitted.columns, fitted.document_shape, files.asked, files.beside, parsed
            ):
                yield _Chunk(place, documents, table)
                self._file_sizes[place] += documents.shape[0]
                self._gaps.append(fitted.gaps(documents))
                if table is None:
                    continue
                for column in self._group_columns:
                    column.add(table)
                if files.weight:
                    self._weights.append(_weights_in(table, files.weight, path))
                if files.reports_labels:
                    self._labels.add(table)
        self._labels.report(self.n_rows)

    @property
    def n_rows(self) -> int:
        return sum(self._file_sizes)

    @property
    def row_weights(self) -> np.ndarray:
        return np.concatenate(self._weights) if self._weights else np.ones(self.n_rows)

    @cached_property
    def groups(self) -> GroupedRows:
        if self._files.by:
            return _crossed(self._group_columns)
        return _files_as_groups(_distinct_names(self._files.paths), self._file_sizes)

    def new_data(self, encoding: Encoding, stand_ins: StandIns | None = None) -> NewData:
        data = NewData(
            rows=encoding.rows,
            measured=encoding.measured,
            gaps=sparse.vstack(self._gaps, "csr"),
            group=self.groups.group,
            group_keys=self.groups.group_keys,
            files=list(zip(_distinct_names(self._files.paths), self._file_sizes, strict=True)),
            weights=self.row_weights if self._weights else None,
            period=self._files.period,
            stand_ins=stand_ins,
        )
        check_no_column_is_empty(data.gaps, self._fitted.columns)
        if not data.totals.all():
            raise InputError(f"All weights of group {data.names[data.totals.argmin()]!r} are 0.")
        return data


def _spilled(fitted: Fitted, chunks: Iterable[_Chunk]) -> Spilled[_Chunk]:
    """Set all chunks aside, and refuse at once any that are of the wrong kind."""

    def checked(chunk: _Chunk) -> _Chunk:
        fitted.as_input(chunk.documents)
        return chunk

    return Spilled(map(checked, chunks))


def _encode_all(
    fitted: Fitted, chunks: Iterable[_Chunk], on_chunk: ChunkListener | None = None
) -> Encoding:
    encodings = []
    for _, of_file in groupby(chunks, lambda chunk: chunk.file):
        with counted_together():
            for _, documents, table in of_file:
                encodings.append(Encoding(*fitted.encode_and_measure(documents, table)))
                if on_chunk:
                    on_chunk(documents, encodings[-1].rows, table)
    return joined(encodings)


def _encode_cheaply(fitted: Fitted, chunks: Iterable[_Chunk], n_rows: int) -> EncodedRows | None:
    """Encode every row with the model's cheap members, if it has any, and count the blank texts."""
    cheap = cheap_form(fitted)
    encodings = []
    with counting("Scanning rows", n_rows if cheap else 0) as advance:
        for _, of_file in groupby(chunks, lambda chunk: chunk.file):
            with counted_together():
                for _, documents, _ in of_file:
                    if cheap:
                        with sharing():
                            encodings.append(Encoding(cheap.encode(documents), np.empty(0)))
                        advance(len(documents))
                    elif kind_of(documents) == "text" and not is_mixed(documents):
                        lengths = np.array([len(text.strip()) for text in documents])
                        report_unreadable(lengths, "are empty")
    return joined(encodings).rows if cheap else None


def _encode_some(fitted: Fitted, chunks: Iterable[_Chunk], rows: np.ndarray) -> Encoding:
    """Encode the rows of these numbers, which are in rising order."""

    def batches() -> Iterator[_Chunk]:
        batch: list[Documents] = []
        first = 0
        for _, documents, _ in chunks:
            start, end = np.searchsorted(rows, [first, first + len(documents)])
            if start < end:
                if sum(map(len, batch)) >= _ROWS_A_BATCH:
                    yield _Chunk(0, np.concatenate(batch), None)
                    batch = []
                batch.append(documents[rows[start:end] - first])
            first += len(documents)
        yield _Chunk(0, np.concatenate(batch), None)

    with unreported():  # the blank texts of all rows have been counted
        return joined(
            [
                Encoding(*fitted.encode_and_measure(documents, None))
                for _, documents, _ in _with_time_left(batches(), len(rows))
            ]
        )


def _with_time_left(chunks: Iterable[_Chunk], n_rows: int) -> Iterator[_Chunk]:
    """Say now and then how far the whole has come. An encoder's own bar knows only one chunk."""
    began = said_at = monotonic()
    done = 0
    for chunk in chunks:
        if done and monotonic() - said_at > _SECONDS_BETWEEN_LINES:
            said_at = monotonic()
            minutes = math.ceil((said_at - began) / done * (n_rows - done) / 60)
            note(f"Encoded {done:,} of {n_rows:,} rows; about {minutes:,} min left in all.")
        yield chunk
        done += chunk.documents.shape[0]


def _members(group: np.ndarray) -> list[np.ndarray]:
    """Return the places of each group's rows, in rising order."""
    ends = np.cumsum(np.bincount(group))
    return np.split(np.argsort(group, kind="stable"), ends[:-1])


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
