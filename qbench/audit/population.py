"""The user's table, as the population that picks are drawn from and matched with."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from qbench.audit.identities import Identities
from qbench.base.notices import InputError, muted
from qbench.files.dates import Grouping
from qbench.files.tables import Frame, Source, column_key
from qbench.files.unlabelled import ParsedTable, unlabelled_chunks
from qbench.model.fitted import Fitted
from qbench.model.new_data import DataFiles, groups_in
from qbench.model.trained import fingerprints


class Population:
    """All rows of one table, numbered from 0 as in `NewData`.

    Making one parses the table and keeps its chunks. Nothing here encodes a row, so bad picks are
    refused before that cost, and `new_data.read` afterwards encodes the same chunks.

    Args:
        fitted, files: from `new_data.open_files`.
    """

    def __init__(self, fitted: Fitted, files: DataFiles) -> None:
        table = files.first_table
        if table is None or table.start is None or len(files.paths) > 1:
            raise InputError("Checking rows needs the new data as one table, such as a CSV file.")
        table.keep()
        self.fitted = fitted
        self.files = files
        self.table = table
        self._identities: dict[str | None, Identities] = {}
        self._groups: dict[tuple[Grouping, ...], np.ndarray] = {}

    @property
    def size(self) -> int:
        return len(self.groups(()))

    def cells(self, rows: np.ndarray) -> pd.DataFrame:
        """Return these rows of the table, in the order given, and indexed from 0."""
        numbers = rows + 1
        found = self.table.select(lambda chunk: chunk[chunk.index.isin(numbers)])
        return found.loc[numbers].reset_index(drop=True)

    def columns(self, keys: list[str]) -> pd.DataFrame:
        """Return whole columns of the table, given and named by their `column_key`."""
        return self.table.select(
            lambda chunk: chunk.rename(columns=column_key).reindex(columns=keys)
        )

    def groups(self, by: Sequence[Grouping]) -> np.ndarray:
        """Return each row's group under any groupings. With none, all rows are in group 0."""
        by = tuple(by)
        if by not in self._groups:
            tables = (chunk.table for chunk in self.table.chunks())
            with muted():  # `new_data.read` gives the warnings about the user's own groupings
                group = groups_in(tables, by).group if by else np.zeros(sum(map(len, tables)), int)
            self._groups[by] = group
        return self._groups[by]

    def identities(self, column: str | None) -> Identities:
        """Return the rows' ids in a column. With None, a row's id is its place in the table."""
        if column not in self._identities:
            self._identities[column] = Identities(self.table, column, self.files.asked.day_first)
        return self._identities[column]

    def looks_trained_on(self, cells: pd.DataFrame) -> bool:
        """Return whether the model knows more of these rows than chance explains."""
        if self.fitted.trained and len(cells):
            with suppress(InputError):  # encoding the rows will say what is wrong with them
                marks = self._fingerprints(Frame(cells, ""))
                return self.fitted.trained.has_more_than_by_chance(marks)
        return False

    def fingerprints(self) -> np.ndarray:
        """Return each row's fingerprint, of the kind that a model keeps of its training rows."""
        return self._fingerprints(self.table.path, self.table)

    def _fingerprints(self, source: Source, parsed: ParsedTable | None = None) -> np.ndarray:
        fitted = self.fitted
        chunks = unlabelled_chunks(
            source,
            fitted.columns,
            fitted.document_shape,
            self.files.asked,
            self.files.beside,
            parsed,
        )
        with muted():
            return np.concatenate([fingerprints(documents) for documents, _ in chunks])
