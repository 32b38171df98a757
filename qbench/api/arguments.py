"""A Python caller's values, as the command line would have given them."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from qbench.base.notices import InputError
from qbench.files.tables import Frame, Source

File = str | PathLike[str]
Data: TypeAlias = File | pd.DataFrame
Names = str | Iterable[object] | None  # a list, or one string with commas


def several(given: object) -> list[Any]:
    """For a flag that repeats."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def names_in(given: Names) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else () if given is None else given
    return tuple(filter(None, (str(name).strip() for name in names)))


def path_of(given: File | None) -> Path | None:
    return None if given is None else Path(given)


def sources_of(given: Data | Sequence[Data] | None, name: str = "DataFrame") -> list[Source]:
    """DataFrames are called `name` in results and messages, and numbered if they are several."""
    items = several(given)
    if strangers := [item for item in items if not isinstance(item, str | PathLike | pd.DataFrame)]:
        raise InputError(f"Give a path or a DataFrame, not a {type(strangers[0]).__name__}.")
    names = [f"{name} {number + 1}" for number in range(len(items))] if items[1:] else [name]
    return [
        Frame(item, called) if isinstance(item, pd.DataFrame) else Path(item)
        for item, called in zip(items, names, strict=False)
    ]
