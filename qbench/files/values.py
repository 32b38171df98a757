"""A table's values to numbers and texts. An ambiguous spelling is never guessed."""

import numpy as np
import pandas as pd

from qbench.notices import InputError

BLANKS = ("", "na", "nan", "nat", "n/a", "#n/a", "null", "none", "?", "-")

_NUMBER = r"[+\-−]?(\d[\d.,'\s]*|[.,]\d+)([eE][+-]?\d+)?%?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d*)?%?"


def as_strings(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), "").map(str).astype(object)


def share_of_numbers(column: pd.Series) -> float:
    """Among the filled values."""
    if pd.api.types.is_numeric_dtype(column):
        return 1.0
    values = as_strings(column).str.strip()
    values = values[~values.str.casefold().isin(BLANKS)]
    is_number = values.str.fullmatch(_NUMBER) & ~values.str.fullmatch(r"\d{1,2}\.\d{1,2}\.\d{2,4}")
    return float(is_number.mean()) if len(values) else 0.0


def as_numbers(table: pd.DataFrame, source: str) -> np.ndarray:
    """(rows, columns) of finite numbers, with decimal points or decimal commas."""
    try:
        numbers = table.to_numpy(dtype=np.float64)
    except (TypeError, ValueError):
        values = as_strings(pd.Series(table.to_numpy(dtype=object).ravel()))
        numbers = _spelled(values, source).reshape(table.shape)
    if not np.isfinite(numbers).all():
        row, column = np.argwhere(~np.isfinite(numbers))[0]
        raise InputError(
            f"{source}, data row {table.index[row]}, column {table.columns[column]!r}: "
            f"{str(table.iat[row, column])[:40]!r} is not a finite number. Fill or drop that row."
        )
    return numbers


def _spelled(values: pd.Series, source: str) -> np.ndarray:
    values = values.str.replace(r"[\s']", "", regex=True).str.replace("−", "-")
    numeric = values[values.str.fullmatch(_NUMBER)]
    # A mark that cannot be grouping thousands must be the decimal mark.
    decimal = {
        mark: numeric[
            numeric.str.contains(mark, regex=False)
            & ~numeric.str.fullmatch(_GROUPED.format(f"[{mark}]", f"[{other}]"))
        ]
        for mark, other in (",.", ".,")
    }
    with_comma = numeric[numeric.str.contains(",")]
    if len(with_comma) and bool(len(decimal[","])) == bool(len(decimal["."])):
        raise InputError(
            f"{source}: the comma in {with_comma.iloc[0]!r} could mark decimals or thousands. "
            "Save the numbers with one decimal mark and no thousands separator."
        )
    if len(decimal[","]):
        values = values.str.replace(".", "", regex=False).str.replace(",", ".")
    plain = pd.to_numeric(values.str.replace(",", "").str.removesuffix("%"), errors="coerce")
    return plain.to_numpy(dtype=np.float64) / np.where(values.str.endswith("%"), 100, 1)
