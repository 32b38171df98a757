"""New, unlabelled documents, read a chunk at a time in the form that a model was trained on."""

import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import pandas as pd

from qbench.base.documents import Documents
from qbench.base.notices import InputError, listed, muted, note
from qbench.files import folders
from qbench.files.columns import Columns, find
from qbench.files.matrices import read_matrix
from qbench.files.options import Asked
from qbench.files.roles import assign_roles
from qbench.files.sources import is_table
from qbench.files.tables import Frame, Source, check_computed, table_chunks

# Both are set by hand, and only bound the memory that is used.
_DOCUMENTS_A_CHUNK = 10_000
_MOST_BYTES_KEPT_IN_MEMORY = 32 * 2**20
# A column name of more words than this is taken for a document. Set by hand.
_MOST_WORDS_IN_A_NAME = 3


def unlabelled_chunks(
    path: Source,
    columns: Columns | None,
    shape: tuple[int, ...],
    asked: Asked,
    beside: Sequence[str] = (),
    parsed: "ParsedTable | None" = None,
) -> Iterator[tuple[Documents, pd.DataFrame | None]]:
    """Yield chunks of documents, each with the rows of the table that it stands in, if any.

    Args:
        path: a table, a folder of tables, a folder of single documents, or a matrix file.
        columns: those that the model was trained on; None if it was not trained on a table.
        shape: of one document; empty for texts and image files.
        asked: the user's column options.
        beside: other columns that are needed, such as the groups' and the weights'.
        parsed: the table at `path`, if it is open already.
    """
    if parsed is None:
        parsed = ParsedTable(path, columns, asked, beside)
    if parsed.start is None:
        for documents in _documents_outside_tables(path, shape, asked, beside):
            yield documents, None
        return
    columns_by_file: dict[Source, Columns] = {}
    for file, table in parsed.chunks():
        if file not in columns_by_file:
            columns_by_file[file] = _columns_for(table, columns, not shape, asked, beside)
        chosen = columns_by_file[file]
        check_computed(table, chosen.names)
        yield chosen.documents(table, str(file)), table


def tables_of(path: Source) -> Sequence[Source]:
    """Return the tables at a path. A matrix has none, and nor has a folder of single documents."""
    if isinstance(path, Path) and path.is_dir():
        return folders.tables_in(path)
    return [path] if is_table(path) else []


class TableChunk(NamedTuple):
    file: Source
    table: pd.DataFrame  # indexed by data row in that file, from 1


class ParsedTable:
    """A table, or a folder of tables, that is parsed once.

    Its chunks stream past a single time, and are then gone. Picking and auditing go through them
    several times, and so call `keep` first.

    The arguments are those of `unlabelled_chunks`. The columns' names help to find the header.

    Attributes:
        start: the first chunk's rows; None if there is no table at the path.
    """

    def __init__(
        self, path: Source, columns: Columns | None, asked: Asked, beside: Sequence[str]
    ) -> None:
        self.path = path
        expected = [*beside, *asked.names, *(columns.names if columns else ())]
        self._unread: Iterator[TableChunk] | None = (
            TableChunk(file, table)
            for file in tables_of(path)
            for table in table_chunks(file, expected, asked.encoding)
        )
        self._first = next(self._unread, None)
        self._kept: Iterable[TableChunk] | None = None

    @property
    def start(self) -> pd.DataFrame | None:
        return None if self._first is None else self._first.table

    def chunks(self) -> Iterator[TableChunk]:
        if self._kept is not None:
            yield from self._kept
            return
        unread = self._unread
        assert unread is not None, "A table that was not kept can be read only once."
        self._unread = None
        if self._first is not None:
            yield self._first
        yield from unread

    def keep(self) -> None:
        """Parse the whole table, so that its chunks can be gone through any number of times."""
        if self._kept is None:
            # A DataFrame's chunks are views of it, which take no memory of their own.
            store = list if isinstance(self.path, Frame) else _SpilledChunks
            self._kept = store(self.chunks())

    def select(self, part: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        """Return some rows or columns of the whole table, indexed by row from 1 over all files.

        Args:
            part: takes what is wanted from one chunk, which has that index.
        """
        parts = []
        first = 1
        for _, table in self.chunks():
            parts.append(part(table.set_axis(pd.RangeIndex(first, first + len(table)))))
            first += len(table)
        return pd.concat(parts)


class _SpilledChunks:
    """Parsed chunks in a temporary file, so that a large table's texts are not held in memory.

    The file has no name and only this process can open it, so what is unpickled is its own.
    """

    def __init__(self, chunks: Iterable[TableChunk]) -> None:
        self._file = SpooledTemporaryFile(_MOST_BYTES_KEPT_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = []
        for chunk in chunks:
            self._offsets.append(self._file.tell())
            pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[TableChunk]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)


def _documents_outside_tables(
    path: Source, shape: tuple[int, ...], asked: Asked, beside: Sequence[str]
) -> Iterator[Documents]:
    """Yield the documents of a folder that has one in each file, or of a matrix."""
    if beside or isinstance(path, Frame):
        raise InputError(f"The column {beside[0]!r} needs a table, but {path} is not one.")
    if path.is_dir():
        files = folders.document_files(path)
        # An empty folder is read too, which refuses it.
        for first in range(0, max(1, len(files)), _DOCUMENTS_A_CHUNK):
            yield folders.read_documents(files[first : first + _DOCUMENTS_A_CHUNK], asked.encoding)
    else:
        documents = read_matrix(path, shape[0] if shape else None)[0]
        for first in range(0, documents.shape[0], _DOCUMENTS_A_CHUNK):
            yield documents[first : first + _DOCUMENTS_A_CHUNK]


def _columns_for(
    table: pd.DataFrame, trained: Columns | None, is_text: bool, asked: Asked, beside: Sequence[str]
) -> Columns:
    """Return the training's columns, or else this table's own, if it plainly has one text."""
    if trained is not None and trained.image:
        return replace(trained, image=asked.image or trained.image)
    if trained is not None:
        trained = trained.with_text(asked.text)
        if asked.text or trained.names != [trained.text] or not trained.missing_from(table):
            return trained
    with muted():
        found = assign_roles(table, asked, {find(table, name, "--by"): "group" for name in beside})
    if found.image:
        return found
    if is_text and found.text is None:
        raise InputError("The model reads text, but no column looks like it. Use --text-column.")
    columns = Columns(found.text, []) if is_text else Columns(None, found.features)
    if columns.text and len(columns.text.split()) > _MOST_WORDS_IN_A_NAME and not asked.text:
        raise InputError(
            f"The first row, {columns.text[:40]!r}, looks like a document. Add a header row, or "
            "name the column with --text-column."
        )
    note(f"Reading {listed(columns.names)}.")
    return columns
