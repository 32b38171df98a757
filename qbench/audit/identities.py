"""Which row is which after a table was sorted or has grown, and which rows were in a frame.

A pick cannot list the rows of its frame, so it holds their number and a checksum: the sum of their
ids' hashes. Rows are added to a table in some order (of the file, of the ids, or of a date), and in
that order the rows of one frame stand together. A window of the frame's size is slid along each
order until its sum is the checksum.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qbench.base.notices import InputError
from qbench.files.columns import find
from qbench.files.dates import looks_like_dates, periods_of
from qbench.files.unlabelled import ParsedTable
from qbench.files.values import as_strings
from qbench.model.trained import BITS, hashed

# The first rows of a column show whether it holds dates. Set by hand.
ROWS_TO_SEE_DATES = 200
# Checksums are sums modulo 2 ** BITS.
_MASK = np.uint64(2**BITS - 1)


@dataclass
class Identities:
    """The ids of a table's rows. Rows are numbered from 0.

    Attributes:
        table: one that is kept.
        column: the column of ids. With None, a row's id is its place in the table, from 1.
        day_first: how to read a date such as 01/02/2024.
    """

    table: ParsedTable
    column: str | None
    day_first: bool | None

    @cached_property
    def keys(self) -> list[str]:
        """Each row's id, as `id_keys` spells it. An empty or repeated id is refused."""
        name = self.column
        if name is None:
            places = self.table.select(lambda chunk: chunk.iloc[:, :0]).index
            return list(map(str, places))
        cells = self.table.select(lambda chunk: chunk[[find(chunk, name, "--id-column")]])
        keys = pd.Series(id_keys(cells.iloc[:, 0]), cells.index)
        is_bad = (keys == "") | keys.duplicated()
        if is_bad.any():
            row = is_bad.idxmax()
            first = (keys == keys[row]).idxmax()
            cause = f"is {keys[row]!r}, as in row {first}" if keys[row] else "is empty"
            raise InputError(
                f"{self.table.path}, data row {row}: {name!r} {cause}. --id-column needs a "
                "column in which each row has an id of its own."
            )
        return list(keys)

    @cached_property
    def hashes(self) -> np.ndarray:
        """The hash of each row's id."""
        return hashed(self.keys)

    def checksum(self, rows: np.ndarray) -> int:
        """Return the sum of these rows' hashes, which does not depend on their order."""
        return int(self.hashes[rows].sum() & _MASK)

    def find_frame(self, among: np.ndarray, size: int, checksum: int) -> np.ndarray | None:
        """Return the rows of a frame, or None if they stand together in no known order.

        Args:
            among: the rows that the frame's group has today, in the order of the file.
            size: the number of rows in the frame.
            checksum: of those rows.
        """
        if size > len(among):
            return None
        for rows in self._in_each_order(among):
            running_sums = np.cumsum(np.append(np.uint64(0), self.hashes[rows]))
            window_sums = (running_sums[size:] - running_sums[:-size]) & _MASK
            starts = np.flatnonzero(window_sums == checksum)
            if len(starts):
                return rows[starts[0] : starts[0] + size]
        return None

    def _in_each_order(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the rows in the order of the file, of the ids, and of each column of dates."""
        yield rows
        by_id = rows[np.argsort(self._id_ranks[rows])]
        yield by_id
        for ranks in self._date_ranks:
            yield by_id[np.argsort(ranks[by_id], kind="stable")]

    @cached_property
    def _id_ranks(self) -> np.ndarray:
        """Each row's rank by id. Shorter ids come first, so that t9 is before t10."""
        sortable = pd.Series([f"{len(key):09}{key}" for key in self.keys])
        return pd.factorize(sortable, sort=True)[0]

    @cached_property
    def _date_ranks(self) -> list[np.ndarray]:
        """For each column of dates that can be read, each row's rank in time."""
        start = next(self.table.chunks()).table.head(ROWS_TO_SEE_DATES)
        dated = [name for name in start if looks_like_dates(start[name])]
        all_ranks = []
        for _, cells in self.table.select(lambda chunk: chunk.reindex(columns=dated)).items():
            codes, written = pd.factorize(as_strings(cells))
            for period in ("day", "month"):
                with suppress(InputError):
                    periods = periods_of(list(written), period, self.day_first)
                    # Within one period the cell's own text decides, as it may hold a time.
                    ranks = pd.factorize(pd.Series(periods) + written, sort=True)[0]
                    all_ranks.append(ranks[codes])
                    break
        return all_ranks


def id_keys(cells: pd.Series) -> list[str]:
    """Spell ids so that saving in a spreadsheet does not change them: 007, 7 and 7.0 are all 7."""
    bare = (cell.strip().lstrip("'") for cell in as_strings(cells))
    return [re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", cell) for cell in bare]
