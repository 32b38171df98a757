"""A Python caller's values, as the command line would have given them."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import pandas as pd
from pandas.api.types import is_list_like

from qbench.base.arrow import as_pandas
from qbench.base.notices import InputError, unknown
from qbench.files.tables import Frame, Source


class ArrowTable(Protocol):
    """Such as a polars DataFrame, or an Arrow Table or RecordBatch."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


File = str | PathLike[str]
Data: TypeAlias = File | pd.DataFrame | ArrowTable
Names = str | Iterable[object] | None  # a list, or one string with commas


def plain(given: object) -> Any:
    """Arrays, indexes and ranges as lists, also among a mapping's values."""
    if isinstance(given, Mapping):
        return {name: plain(value) for name, value in given.items()}
    return list(given) if isinstance(given, Iterable) and is_list_like(given) else given


def several(given: object) -> list[Any]:
    """For a flag that repeats."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def name_of(given: object) -> str | None:
    """A DataFrame's column may be called 0."""
    return None if given is None else str(given)


def names_in(given: Names) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else several(plain(given))
    return tuple(filter(None, (str(name).strip() for name in names)))


def check_choice(what: str, given: str | None, known: Sequence[str]) -> None:
    if given is not None and given not in known:
        raise unknown(what, str(given), known)


def path_of(given: File | None) -> Path | None:
    return None if given is None else Path(given)


def sources_of(given: Data | Sequence[Data] | None, name: str = "DataFrame") -> list[Source]:
    """DataFrames are called `name` in results and messages, and numbered if they are several."""
    items = list(map(as_pandas, several(given)))
    if strangers := [item for item in items if not isinstance(item, str | PathLike | pd.DataFrame)]:
        raise InputError(f"Give a path or a DataFrame, not a {type(strangers[0]).__name__}.")
    names = [f"{name} {number + 1}" for number in range(len(items))] if items[1:] else [name]
    return [
        Frame(item, called) if isinstance(item, pd.DataFrame) else Path(item)
        for item, called in zip(items, names, strict=False)
    ]
