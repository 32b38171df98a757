"""A table's values as numbers, texts and lists of names. An ambiguous spelling is never guessed."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from qbench.base.notices import InputError

SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#error!")
BLANKS = ("", "na", "nan", "nat", "n/a", "null", "none", "?", "-", *SHEET_ERRORS)
# With the marks of SAS and Stata, MySQL, pandas and JSON. In a column of categories those are
# categories of their own, which is how stored models know them.
MISSING = (*BLANKS, ".", "\\n", "<na>", "(null)", "n.a.", "--", "–", "—", "[]", "{}")
_BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}

_NUMBER = r"[+\-−]?(\d[\d.,'\s]*|[.,]\d+)([eE][+-]?\d+)?%?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d*)?%?"
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF"
_UNIT = r"(?:[^\W\d_]|[°$€£¥₹₩₽])[^\d\s]{0,7}"
_AMOUNT = re.compile(rf"([+\-−]?)(?:({_CURRENCY})\s?)?({_NUMBER})\s?({_UNIT})?")
# A terminal's colour codes, and halves of emoji that were cut in two.
_NOT_TEXT = re.compile(r"\x1b\[[\d;]*m|[\ud800-\udfff]")


def as_strings(column: pd.Series) -> pd.Series:
    texts = column.astype(object).to_numpy()
    if pd.api.types.infer_dtype(texts, skipna=False) != "string":
        texts = list(map(str, np.where(column.notna(), texts, "")))
    if not (joined := "".join(texts)).isascii() or "\x1b" in joined:
        texts = [_NOT_TEXT.sub("", text) for text in texts]
    return pd.Series(texts, column.index, object, column.name)


def is_blank(column: pd.Series) -> pd.Series:
    return as_strings(column).str.strip().str.casefold().isin(MISSING)


def share_of_numbers(column: pd.Series) -> float:
    """Among the filled values."""
    if pd.api.types.is_numeric_dtype(column):
        return 1.0
    values = as_strings(column[~is_blank(column)]).str.strip()
    if len(values) and values.str.casefold().isin(_BOOLEANS).all():
        return 1.0
    is_number = values.str.fullmatch(_NUMBER) & ~values.str.fullmatch(r"\d{1,2}\.\d{1,2}\.\d{2,4}")
    return float(is_number.mean()) if len(values) else 0.0


def without_unit(cell: str) -> tuple[str, str]:
    """The number in "12 kg" or "-$5", and the unit. Any other cell comes back whole."""
    if not (match := _AMOUNT.fullmatch(cell.strip())):
        return cell, ""
    sign, currency, number, *_, unit = match.groups("")
    number = re.sub(r",(?=\d{3})", "", number) if currency in ("$", "£", "¥") else number
    return sign + number, currency + re.sub(r"(?<=\w{3})s$", "", unit.lower())


def as_numbers(table: pd.DataFrame, source: str, gaps: bool = False) -> np.ndarray:
    """(rows, columns), with decimal points or decimal commas. With `gaps`, a blank is NaN."""
    has_semicolons = table.attrs.get("separator") == ";"
    numbers, blank = _plain(table) if not has_semicolons else None, None
    if numbers is None:
        codes, values = pd.factorize(as_strings(pd.Series(table.to_numpy(dtype=object).ravel())))
        numbers = _spelled(pd.Series(values), source, has_semicolons)[codes].reshape(table.shape)
        blank = is_blank(pd.Series(values)).to_numpy()[codes].reshape(table.shape)
    is_usable = np.abs(numbers) <= np.finfo(np.float32).max
    if gaps:
        is_usable |= np.isnan(numbers) if blank is None else blank
    if not is_usable.all():
        row, column = np.argwhere(~is_usable)[0]
        raise InputError(
            f"{source}, data row {table.index[row]}, column {table.columns[column]!r}: "
            f"{str(table.iat[row, column])[:40]!r} is not a finite number. Correct that row."
        )
    return numbers


def _plain(table: pd.DataFrame) -> np.ndarray | None:
    try:
        return table.to_numpy(dtype=np.float64)
    except (TypeError, ValueError):
        return None


def _spelled(values: pd.Series, source: str, has_semicolons: bool) -> np.ndarray:
    values = values.astype(object).str.normalize("NFKC").str.replace(r"[\s'’]", "", regex=True)
    values = values.str.casefold().str.replace("−", "-").replace(_BOOLEANS)
    numeric = values[values.str.fullmatch(_NUMBER)]
    marked = {mark: numeric[numeric.str.contains(mark, regex=False)] for mark in ",."}
    # A mark that cannot be grouping thousands must be the decimal mark.
    is_decimal = {
        mark: not marked[mark].str.fullmatch(_GROUPED.format(f"[{mark}]", f"[{other}]")).all()
        for mark, other in (",.", ".,")
    }
    # Semicolons between cells come with decimal commas, and so with points between thousands.
    for mark in ",." if has_semicolons else ",":
        if len(marked[mark]) and is_decimal[","] == is_decimal["."]:
            raise InputError(
                f"{source}: the {mark!r} in {marked[mark].iloc[0]!r} could mark decimals or "
                "thousands. Save it with commas between cells, and no thousands separator."
            )
    if is_decimal[","]:
        values = values.str.replace(".", "", regex=False).str.replace(",", ".")
    plain = pd.to_numeric(values.str.replace(",", "").str.removesuffix("%"), errors="coerce")
    return plain.to_numpy(dtype=np.float64) / np.where(values.str.endswith("%"), 100, 1)


def rejoined(
    pieces: Sequence[object], names: Iterable[object], key: Callable[[object], str]
) -> list[str]:
    """The pieces, with each longest run that spells one of the names replaced by that name.

    A list that was not split, or whose pieces are all different names, stays as it is.
    """

    def spelling(written: Iterable[object]) -> tuple[str, ...]:
        return tuple(filter(None, map(key, ",".join(map(str, written)).split(","))))

    known, rest = {key(name): str(name) for name in names}, list(map(str, pieces))
    if "," in "".join(rest) or len(known.keys() & set(map(key, rest))) == len(rest):
        return rest
    with_commas = {spelling([name]): name for name in known.values() if "," in name}
    longest, found = max(map(len, with_commas), default=0), []
    while rest:
        ends = range(min(longest, len(rest)), 0, -1)
        end = next((end for end in ends if spelling(rest[:end]) in with_commas), 1)
        found.append(with_commas.get(spelling(rest[:end]), rest[0]))
        del rest[:end]
    return found
