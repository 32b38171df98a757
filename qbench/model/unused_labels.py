"""The label column of new data, which the model's estimates do not use."""

from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from qbench.base.notices import InputError, muted, note, warn
from qbench.files.tables import column_key
from qbench.files.values import as_strings
from qbench.model.fitted import Fitted


@dataclass
class UnusedLabels:
    """Counts the rows that have a label, a chunk at a time.

    Attributes:
        spoken_for: the columns that the user has given another role.
    """

    fitted: Fitted
    spoken_for: list[str]
    column: str | None = None
    count: int = 0

    def add(self, table: pd.DataFrame) -> None:
        inputs = self.fitted.columns.names if self.fitted.columns else []
        column = label_column_in(table, self.fitted, [*self.spoken_for, *inputs])
        if column is None:
            return
        self.column = column
        counts = as_strings(table[column]).value_counts()
        with suppress(InputError), muted():  # cells that are no labels are no concern here
            numbers, is_unknown = self.fitted.numbered(counts.index.to_series())
            self.count += int(counts[(numbers >= 0) & ~is_unknown].sum())

    def report(self, n_rows: int) -> None:
        """A column that is mostly filled is likely the truth of a test, and gets no warning."""
        if self.count:
            say = warn if 2 * self.count <= n_rows else note
            say(
                f"Column {self.column!r} labels {self.count:,} of {n_rows:,} rows, which these "
                "shares do not use. If those rows are random, `qbench estimate` uses them."
            )


def label_column_in(table: pd.DataFrame, fitted: Fitted, excluded: list[str]) -> str | None:
    """Return the column that held the labels in training, or else the one called `label`."""
    return first_present(trained_with_role(fitted, "label") or ["label"], table, excluded)


def trained_with_role(fitted: Fitted, wanted: str) -> list[str]:
    """Return the columns that had this role in the training table."""
    roles = fitted.columns.roles if fitted.columns else {}
    return [name for name, role in roles.items() if role == wanted]


def first_present(names: list[str], table: pd.DataFrame, excluded: list[str]) -> str | None:
    """Return the first of these columns that the table has, as it spells it."""
    spelling = {column_key(name): name for name in table}
    for name in excluded:
        spelling.pop(column_key(name), None)
    return next((spelling[key] for key in map(column_key, names) if key in spelling), None)
