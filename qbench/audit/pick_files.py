"""The columns of a file of picks, and such a file as training data."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, muted, warn
from qbench.files.labels import label_key
from qbench.files.reading import read_table
from qbench.files.roles import Asked, assign_roles, label_column
from qbench.files.sources import is_table, readable
from qbench.files.tables import Frame, Source, column_key, table_chunks
from qbench.files.values import as_strings
from qbench.model.fitted import Fitted
from qbench.model.trained import hashed

LABEL, ROW, PICKED, PICKED_BY = "label", "file_row", "picked", "picked_by"
# COLUMN:ROW/FRAME, with the hash of the row's id and the checksum of the rows that it was among.
PICKED_FROM = "picked_from"
BOOKKEEPING = set(map(column_key, (LABEL, ROW, PICKED, PICKED_BY, PICKED_FROM)))
BETWEEN_GROUPINGS = " / "


def read_picks(source: Source) -> pd.DataFrame:
    """Without the apostrophes that keep a spreadsheet from taking text for a formula."""

    def plain(value: object) -> object:
        return re.sub(r"^'(?=\s*[=+\-@])", "", value) if isinstance(value, str) else value

    table = read_table([source], Asked(features=(ROW, LABEL))).rename(columns=plain)
    texts = table.select_dtypes(exclude=["number", "bool", "datetime", "timedelta", "category"])
    return table.assign(**{name: cells.map(plain) for name, cells in texts.items()})


def pick_hashes(picks: pd.DataFrame) -> np.ndarray:
    """Of the cells that `pick` filled, up to the row's number."""
    keys = list(map(column_key, picks))
    places = [n for n in range(keys.index(column_key(ROW)) + 1) if keys[n] != LABEL]
    return hashed("\t".join(map(label_key, row)) for row in picks.iloc[:, places].to_numpy(object))


def for_training(sources: Sequence[Source], asked: Asked) -> tuple[list[Source], np.ndarray]:
    """With each file of picks in the columns of the other files; and those picks' hashes."""
    sources, hashes = readable(sources), np.zeros(0, np.uint64)
    starts = [_start(source, asked) for source in sources]
    are_picks = [{column_key(ROW), PICKED} <= set(map(column_key, start)) for start in starts]
    like = next((s for s, are in zip(starts, are_picks, strict=True) if len(s) and not are), None)
    for place in np.flatnonzero(are_picks):
        picks = read_picks(source := sources[place])
        rows = _with_label(picks, source, asked.label if like is None else _label_of(like, asked))
        is_new = ~np.isin(marks := pick_hashes(picks), hashes) & _is_filled(rows.iloc[:, -1])
        if not is_new.any():
            raise InputError(f"{source} has no further labels. Fill in its column {LABEL!r}.")
        like = rows if like is None else like
        sources[place] = Frame(_aligned(rows[is_new], source, like, asked), source.name)
        hashes = np.append(hashes, marks[is_new])
    return sources, hashes


def with_origin(fitted: Fitted, sources: Sequence[Source], picks: np.ndarray) -> Fitted:
    if fitted.trained is None:
        return fitted
    trained = replace(fitted.trained, files=[source.name for source in sources], picks=picks)
    fewer = [with_origin(other, sources, picks) for other in fitted.on_fewer_columns]
    return replace(fitted, trained=trained, on_fewer_columns=fewer)


def _start(source: Source, asked: Asked) -> pd.DataFrame:
    with suppress(InputError), muted():  # reading it for training will say what is wrong
        if is_table(source):
            return next(table_chunks(source, asked.names, asked.encoding))
    return pd.DataFrame()


def _is_filled(cells: pd.Series) -> np.ndarray:
    return (as_strings(cells).str.strip() != "").to_numpy()


def _label_of(table: pd.DataFrame, asked: Asked) -> str:
    asked = asked.matched_to(table)
    group = column_key(asked.grouping.column) if asked.grouping else None
    with suppress(InputError):
        return label_column(table[[name for name in table if column_key(name) != group]], asked)
    return label_column(table, asked._replace(grouping=None))


def _with_label(picks: pd.DataFrame, source: Source, name: str | None) -> pd.DataFrame:
    """The data's columns, and last the labels under `name`, where they may have been typed too."""
    keyed, name = picks.rename(columns=column_key), name or LABEL
    typed = [keyed[key] for key in (LABEL, column_key(name)) if key in keyed]
    if not typed:
        raise InputError(f"{source} lacks the column {LABEL!r}, which `qbench pick` writes.")
    spent = {column_key(name), *BOOKKEEPING, *(f"{key} in the file" for key in BOOKKEEPING)}
    rows = picks[[column for column in picks if column_key(column) not in spent]]
    return rows.assign(**{name: typed[0] if _is_filled(typed[0]).any() else typed[-1]})


def _aligned(rows: pd.DataFrame, source: Source, like: pd.DataFrame, asked: Asked) -> pd.DataFrame:
    asked, keyed = asked.matched_to(like), rows.rename(columns=column_key)
    if missing := [name for name in like if column_key(name) not in keyed]:
        with muted():
            read = assign_roles(like, asked, {_label_of(like, asked): "label"})
        if needed := [n for n in missing if n in (read.text, asked.prediction, *asked.scores)]:
            raise InputError(f"{source} lacks {listed(needed)}. Name its columns as in the others.")
        if features := [name for name in missing if name in read.names]:
            warn(f"{source} lacks {listed(features)}, so its rows have gaps there.")
    return keyed.reindex(columns=list(map(column_key, like))).set_axis(like.columns, axis=1)
