"""A Python caller's values, as the command line would have given them."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

import pandas as pd
from pandas.api.types import is_list_like

from qbench.base.arrow import as_pandas
from qbench.base.notices import InputError, unknown
from qbench.files.options import COLUMN_OPTIONS, Asked, OptionField
from qbench.files.tables import Frame, Source


class ArrowTable(Protocol):
    """Such as a polars DataFrame, or an Arrow Table or RecordBatch."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


File = str | PathLike[str]
Data: TypeAlias = File | pd.DataFrame | ArrowTable
Names = str | Iterable[object] | None  # a list, or one string with commas

P = ParamSpec("P")
R = TypeVar("R")

_DOCSTRING_WIDTH = 100


def with_column_options(
    fields: Mapping[str, OptionField],
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Show these column options in the place of a function's `**columns`.

    They replace it in the signature and in the docstring. Any other keyword is refused.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        signature = signature.replace(parameters=[*own, *map(_parameter, fields.values())])

        @wraps(function)
        def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
            for keyword in keywords:
                if keyword not in signature.parameters:
                    raise unknown("keyword", keyword, signature.parameters)
            return function(*arguments, **keywords)

        def documented(line: re.Match[str]) -> str:
            return "\n".join(_documentation(field, line["indent"]) for field in fields.values())

        checked.__signature__ = signature  # type: ignore[attr-defined]
        checked.__doc__ = re.sub(
            r"(?P<indent> *)\*\*columns:.*", documented, function.__doc__ or ""
        )
        return checked

    return decorate


def _parameter(field: OptionField) -> inspect.Parameter:
    return inspect.Parameter(
        field.option.keyword,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if field.is_list else field.default,
        annotation=Names if field.is_list else field.type,
    )


def _documentation(field: OptionField, indent: str) -> str:
    meaning = field.option.help
    return textwrap.fill(
        f"{field.option.keyword}: {meaning[0].lower()}{meaning[1:]}",
        _DOCSTRING_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "    ",
    )


def asked_in(columns: Mapping[str, Any]) -> Asked:
    """Convert the column options that a caller gave, by keyword."""
    values: dict[str, object] = {}
    for keyword, given in columns.items():
        if COLUMN_OPTIONS[keyword].is_list:
            values[keyword] = names_in(given)
        elif COLUMN_OPTIONS[keyword].is_switch:
            values[keyword] = given
        else:
            values[keyword] = name_of(given)
    return Asked.of(values)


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
