"""Shares for each group of a user's files, read and encoded a chunk at a time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from qbench.features.blanks import counted_together
from qbench.files.columns import find
from qbench.files.dates import MISSING_GROUP
from qbench.files.roles import Asked
from qbench.files.tables import table_chunks
from qbench.files.unlabelled import tables_of, unlabelled_chunks
from qbench.files.values import as_strings
from qbench.inference.fitted import UNLIKE, Fitted
from qbench.methods.contracts import Rows
from qbench.methods.intervals import Errors
from qbench.notices import InputError, listed, muted, warn
from qbench.sampling.samples import of_groups

MAX_GROUPS = 10_000


@dataclass
class Encoded:
    """One entry a document, over all files."""

    rows: Rows
    binned: np.ndarray  # for the check of drift; no columns if the model makes none
    group: np.ndarray
    names: list[str]  # of the groups
    files: list[tuple[str, int]]  # each file's name and number of documents


def model_for(fitted: Fitted, path: Path, asked: Asked) -> Fitted:
    if not fitted.on_fewer_columns or fitted.columns is None:
        return fitted
    with muted():
        expected = asked.names + fitted.columns.names
        starts = (next(table_chunks(own, expected, asked.encoding)) for own in tables_of(path))
        start = next(starts, None)
    return fitted.serving(start, asked.text)


def encode_files(fitted: Fitted, paths: list[Path], asked: Asked) -> Encoded:
    """Without a grouping, each file is a group."""
    grouping = asked.grouping
    rows, binned, sizes = [], [], []
    codes: list[np.ndarray] = []
    by = [grouping.column] if grouping else []
    code_of: dict[str, int] = {}
    for path in paths:
        first = len(codes)
        name = path.name if len({p.name for p in paths}) == len(paths) else str(path)
        chunks = unlabelled_chunks(path, fitted.columns, fitted.document_shape, asked, by)
        with counted_together():
            for documents, table in chunks:
                rows.append(fitted.encode(documents))
                binned.append(fitted.binned(documents, rows[-1]))
                written = [name] * len(rows[-1])
                if by and table is not None:
                    written = as_strings(table[find(table, by[0], "--by")])
                numbered = [code_of.setdefault(value, len(code_of)) for value in written]
                codes.append(np.array(numbered, np.int32))
                if grouping and not grouping.period:
                    _check_group_count(len(code_of), grouping.column)
        sizes.append((name, sum(map(len, codes[first:]))))
    names, group_of_code = list(code_of), np.arange(len(code_of))
    if grouping:
        names, group_of_code = grouping.numbered(names)
        _check_group_count(len(names), grouping.column)
    group = group_of_code[np.concatenate(codes)]
    if grouping and MISSING_GROUP in names:
        count = (group == names.index(MISSING_GROUP)).sum()
        warn(f"{count:,} of {len(group):,} rows have no {grouping.column!r}; see {MISSING_GROUP}.")
    return Encoded(_joined(rows), np.concatenate(binned), group, names, sizes)


def estimate_groups(
    fitted: Fitted, encoded: Encoded, errors: Errors | None, level: float
) -> pd.DataFrame:
    """The columns group, class, prevalence, lower, upper, n; no bounds without `errors`."""
    sizes = np.bincount(encoded.group)
    members = np.split(np.argsort(encoded.group, kind="stable"), np.cumsum(sizes)[:-1])
    shares = fitted.shares(encoded.rows, of_groups(encoded.group))
    is_unlike = [fitted.is_unlike(encoded.binned[own]) for own in members]
    if any(is_unlike):
        warn(f"Group {listed(np.array(encoded.names)[is_unlike])} {UNLIKE}.")
    lower, upper = np.full((2, *shares.shape), np.nan)
    if errors is not None:
        lower, upper = errors.intervals(shares, sizes, level)
    n_classes = len(fitted.classes)
    return pd.DataFrame(
        {
            "group": np.repeat(encoded.names, n_classes),
            "class": np.tile([str(name) for name in fitted.classes], len(sizes)),
            "prevalence": shares.ravel(),
            "lower": lower.ravel(),
            "upper": upper.ravel(),
            "n": np.repeat(sizes, n_classes),
        }
    )


def document_labels(fitted: Fitted, encoded: Encoded) -> pd.DataFrame:
    """Rows are numbered from 1 in each file, not counting its header and empty rows."""
    names, sizes = zip(*encoded.files, strict=True)
    return pd.DataFrame(
        {
            "file": np.repeat(np.array(names, dtype=object), sizes),
            "row": np.concatenate([np.arange(1, size + 1) for size in sizes]),
            "label": fitted.labels(encoded.rows),
        }
    )


def _check_group_count(count: int, column: str) -> None:
    if count > MAX_GROUPS:
        raise InputError(
            f"Column {column!r} makes more than {MAX_GROUPS:,} groups. Group by another column, or "
            f"by a period, as in --by {column}:month."
        )


def _joined(chunks: list[np.ndarray]) -> np.ndarray:
    """Concatenate, freeing each chunk as it is copied, so that the rows are never held twice."""
    whole, end = np.empty((sum(map(len, chunks)), chunks[0].shape[1]), chunks[0].dtype), 0
    while chunks:
        chunk = chunks.pop(0)
        whole[end : end + len(chunk)] = chunk
        end += len(chunk)
    return whole
