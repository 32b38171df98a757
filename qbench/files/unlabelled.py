"""New documents like the training's, a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from qbench.base.documents import Documents
from qbench.base.notices import InputError, listed, muted, note
from qbench.files import folders
from qbench.files.columns import Columns, find
from qbench.files.matrices import read_matrix
from qbench.files.roles import Asked, assign_roles
from qbench.files.sources import is_table
from qbench.files.tables import Frame, Source, check_computed, table_chunks

_ROWS_A_CHUNK = 10_000


def tables_of(path: Source) -> Sequence[Source]:
    """None, for a matrix or a folder of single documents."""
    if isinstance(path, Path) and path.is_dir():
        return folders.tables_in(path)
    return [path] if is_table(path) else []


def unlabelled_chunks(
    path: Source,
    columns: Columns | None,
    shape: tuple[int, ...],
    asked: Asked,
    beside: Sequence[str] = (),
) -> Iterator[tuple[Documents, pd.DataFrame | None]]:
    """Documents (each of `shape`), and the table that they stand in, with the columns `beside`."""
    if tables := tables_of(path):
        expected = [*beside, *asked.names, *(columns.names if columns else ())]
        for file in tables:
            chosen = None
            for table in table_chunks(file, expected, asked.encoding):
                chosen = chosen or _columns_for(table, columns, not shape, asked, beside)
                check_computed(table, chosen.names)
                yield chosen.documents(table, str(file)), table
    elif beside or isinstance(path, Frame):
        raise InputError(f"The column {beside[0]!r} needs a table, but {path} is not one.")
    elif path.is_dir():
        files = folders.document_files(path)
        for first in range(0, max(1, len(files)), _ROWS_A_CHUNK):
            yield folders.read_documents(files[first : first + _ROWS_A_CHUNK], asked.encoding), None
    else:
        documents = read_matrix(path, shape[0] if shape else None)[0]
        for first in range(0, documents.shape[0], _ROWS_A_CHUNK):
            yield documents[first : first + _ROWS_A_CHUNK], None


def _columns_for(
    table: pd.DataFrame, trained: Columns | None, is_text: bool, asked: Asked, beside: Sequence[str]
) -> Columns:
    """The training's columns, or else this table's own, if it plainly has one text column."""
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
    if columns.text is not None and len(columns.text.split()) > 3 and not asked.text:
        raise InputError(
            f"The first row, {columns.text[:40]!r}, looks like a document. Add a header row, or "
            "name the column with --text-column."
        )
    note(f"Reading {listed(columns.names)}.")
    return columns
