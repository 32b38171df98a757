"""Which row is which after a file was sorted or has grown, and which rows a round of picking met.

A pick cannot list those rows, so it holds their number and the sum of their ids' hashes. Rows are
added in some order (of the file, the ids or a date), in which the rows of one round stand together.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, muted
from qbench.files.columns import find
from qbench.files.dates import looks_like_dates, periods_of
from qbench.files.values import as_strings
from qbench.model.fitted import Fitted
from qbench.model.new_data import DataFiles
from qbench.model.trained import BITS, hashed

_MASK = np.uint64(2**BITS - 1)


def id_keys(cells: pd.Series) -> list[str]:
    """What an id shares with its spelling after a spreadsheet saved it: 007, 7 and 7.0."""
    bare = (cell.strip().lstrip("'") for cell in as_strings(cells))
    return [re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", cell) for cell in bare]


@dataclass
class Identities:
    """Of the data's rows: by `column`, or with none by their places."""

    fitted: Fitted
    data: DataFiles
    column: str | None

    @cached_property
    def keys(self) -> list[str]:
        if (name := self.column) is None:
            return list(map(str, self.data.cut(self.fitted, lambda table: table.iloc[:, :0]).index))
        cells = self.data.cut(self.fitted, lambda table: table[[find(table, name, "--id-column")]])
        keys = pd.Series(id_keys(cells.iloc[:, 0]), cells.index)
        if (is_bad := (keys == "") | keys.duplicated()).any():
            row = is_bad.idxmax()
            first = (keys == keys[row]).idxmax()
            cause = f"is {keys[row]!r}, as in row {first}" if keys[row] else "is empty"
            raise InputError(
                f"{self.data.paths[0]}, data row {row}: {name!r} {cause}. --id-column needs a "
                "column in which each row has an id of its own."
            )
        return list(keys)

    @cached_property
    def hashes(self) -> np.ndarray:
        return hashed(self.keys)

    def checksum(self, rows: np.ndarray) -> int:
        return int(self.hashes[rows].sum() & _MASK)

    def found(self, among: np.ndarray, size: int, checksum: int) -> np.ndarray | None:
        """Those `size` rows that have the checksum."""
        for rows in self._in_each_order(among) if size <= len(among) else ():
            sums = np.cumsum(np.append(np.uint64(0), self.hashes[rows]))
            if len(starts := np.flatnonzero((sums[size:] - sums[:-size]) & _MASK == checksum)):
                return rows[starts[0] : starts[0] + size]
        return None

    def _in_each_order(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        yield rows
        yield (by_id := rows[np.argsort(self._id_ranks[rows])])
        for ranks in self._date_ranks:
            yield by_id[np.argsort(ranks[by_id], kind="stable")]

    @cached_property
    def _id_ranks(self) -> np.ndarray:
        """Shorter ids first, so that t9 comes before t10."""
        return pd.factorize(pd.Series([f"{len(key):09}{key}" for key in self.keys]), sort=True)[0]

    @cached_property
    def _date_ranks(self) -> list[np.ndarray]:
        with muted():
            start = next(self.data.tables(self.fitted)).head(200)
        dated, found = [name for name in start if looks_like_dates(start[name])], []
        for _, cells in self.data.cut(self.fitted, lambda t: t.reindex(columns=dated)).items():
            codes, written = pd.factorize(as_strings(cells))
            for period in ("day", "month"):
                with suppress(InputError):
                    days = periods_of(list(written), period, self.data.asked.day_first)
                    found.append(pd.factorize(pd.Series(days) + written, sort=True)[0][codes])
                    break
        return found
