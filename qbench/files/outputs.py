"""Where results may be written. All is checked before the work is done."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from qbench.base.notices import InputError, listed, muted
from qbench.files.tables import LABEL_NAMES, column_key, table_chunks
from qbench.files.values import as_strings

_FORMAT_SUFFIXES = (
    *(".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xls", ".xlsx", ".ods"),
    *(".pdf", ".png", ".svg", ".jpg", ".html", ".htm", ".xml"),
    *(".docx", ".md", ".tex", ".gz", ".zip"),
)
# Tables that qbench writes have a column `class` or `label`, beside one of these.
_MARKS_OF_RESULTS = ({"prevalence", "group"}, {"change", "against"}, {"row", "probability"})


def format_for(output: Path | None, by_suffix: dict[str, str]) -> str:
    """The format that an output's name implies."""
    suffix = output.suffix.lower() if output else ""
    if suffix in _FORMAT_SUFFIXES and suffix not in by_suffix:
        raise InputError(f"This command writes no {suffix} files. Use one of {listed(by_suffix)}.")
    return by_suffix.get(suffix, "table")


def check_distinct(*outputs: Path | None) -> None:
    paths = [path.resolve() for path in outputs if path]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"Two outputs would go to {path}. Give each its own path.")


def check_writable(path: Path | None, *inputs: object, is_folder: bool = False) -> None:
    if path is None:
        return
    if path.exists() and path.is_dir() != is_folder:
        raise InputError(
            f"{path} is not a {'folder' if is_folder else 'file'}. Choose another path."
        )
    if path.exists() and not (path.is_file() or path.is_dir()):  # a device or a pipe
        return
    files = (Path(source) for source in inputs if isinstance(source, str | os.PathLike))
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise InputError(f"{path} is one of the inputs. Choose another path for the output.")
    folder = path if is_folder else path.resolve().parent
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {path}. Choose another path.")


def check_unlabelled(path: Path | None) -> None:
    """Results replace other results, and never picks or a labelled table."""
    filled = _filled_columns(path) if path else set()
    is_result = any(marks <= filled for marks in _MARKS_OF_RESULTS)
    if "file row" in filled or not (is_result or filled.isdisjoint(LABEL_NAMES)):
        raise _may_hold_labels(path)


def check_unlabelled_picks(path: Path, columns: Iterable[str]) -> None:
    """Only picks that nobody has worked on, in any column, may be replaced by others."""
    if path.is_file() and path.stat().st_size:
        filled = _filled_columns(path)
        if "file row" not in filled or filled - (
            {*map(_key, columns), "picked by", "picked from"} - {"label"}
        ):
            raise _may_hold_labels(path)


def _filled_columns(path: Path) -> set[str]:
    filled: set[str] = set()
    with suppress(InputError), muted():
        for table in table_chunks(path, ["file_row"]) if path.is_file() else ():
            filled |= {_key(name) for name in table if as_strings(table[name]).str.strip().any()}
    return filled


def _key(name: str) -> str:
    return column_key(name).lstrip("'")


def _may_hold_labels(path: Path | None) -> InputError:
    return InputError(f"{path} exists, and may hold your labels. Choose another path.")
