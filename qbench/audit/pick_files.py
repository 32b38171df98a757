"""The file of picks: its columns, what one line says, and the file as training data.

`qbench pick` writes the picked rows with all their columns, and adds these:

    label        empty, for the person to fill in
    file_row     the row's place in the data, from 1
    picked       "n of N": the round drew n rows from a frame of N
    picked_by    the groupings, such as "date:month / product"; only if there were any
    picked_from  "COLUMN:ID/FRAME": the id column, the hash of the row's id, and the checksum of its
                 frame; only with an id column or after an earlier round
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, muted, warn
from qbench.files.labels import label_key
from qbench.files.options import Asked
from qbench.files.reading import read_table
from qbench.files.roles import assign_roles, label_column
from qbench.files.sources import is_table, readable
from qbench.files.tables import Frame, Source, column_key, table_chunks
from qbench.files.values import as_strings
from qbench.model.fitted import Fitted
from qbench.model.trained import hashed

LABEL = "label"
ROW = "file_row"
PICKED = "picked"
PICKED_BY = "picked_by"
PICKED_FROM = "picked_from"
BOOKKEEPING = set(map(column_key, (LABEL, ROW, PICKED, PICKED_BY, PICKED_FROM)))
BETWEEN_GROUPINGS = " / "


@dataclass
class Pick:
    """One line of a file of picks, matched with its row of the data.

    Attributes:
        file: which of the audit's files it stands in, from 0.
        place: where it stands, in words, for messages.
        row: its row in the data as that is today, from 0.
        label: the number of its label; negative if the cell is blank.
        sample_size: n, the number of rows that its round drew from its frame.
        frame_size: N, the number of rows in its frame.
        by: the groupings of its round, as written; "" if none are.
        checksum: of its frame, in hexadecimal; "" if it has none.
        id_column: the column of the ids that the checksum sums; "" for the rows' places.
        was_given_to_fit: whether the model was trained on this very line.
        is_doubtful: whether something leaves open that it is a random row of its group.
        is_labelled: whether its row has a label, here or in another file. Set by `read_audit`.
        is_counted: whether it enters the estimates. Of a labelled row's picks the first does,
            unless the model was trained on that row. Set by `read_audit`.
        group: its row's group under the groupings of its round. Set by `find_frames`.
    """

    file: int
    place: str
    row: int
    label: int
    sample_size: int
    frame_size: int
    by: str
    checksum: str
    id_column: str
    was_given_to_fit: bool
    is_doubtful: bool
    is_labelled: bool = False
    is_counted: bool = False
    group: int = 0


def rows_of(picks: Iterable[Pick]) -> np.ndarray:
    return np.array([pick.row for pick in picks], int)


def split_by(picks: Iterable[Pick], key: Callable[[Pick], tuple[object, ...]]) -> list[list[Pick]]:
    """Return a list of picks for each value of `key`, in the order of those values."""
    parts: dict[tuple[object, ...], list[Pick]] = {}
    for pick in picks:
        parts.setdefault(key(pick), []).append(pick)
    return [parts[value] for value in sorted(parts)]


def read_picks(source: Source) -> pd.DataFrame:
    """Read a file of picks, less the apostrophes that keep text from being taken for a formula."""

    def plain(value: object) -> object:
        return re.sub(r"^'(?=\s*[=+\-@])", "", value) if isinstance(value, str) else value

    table = read_table([source], Asked(features=(ROW, LABEL))).rename(columns=plain)
    texts = table.select_dtypes(exclude=["number", "bool", "datetime", "timedelta", "category"])
    return table.assign(**{name: cells.map(plain) for name, cells in texts.items()})


def pick_hashes(table: pd.DataFrame) -> np.ndarray:
    """Hash each line's cells up to `file_row`, without its label.

    A model keeps these hashes of the picks that it was trained on, and so knows them in an audit.
    """
    keys = list(map(column_key, table))
    last = keys.index(column_key(ROW))
    places = [place for place in range(last + 1) if keys[place] != LABEL]
    lines = table.iloc[:, places].to_numpy(object)
    return hashed("\t".join(map(label_key, line)) for line in lines)


def for_training(sources: Sequence[Source], asked: Asked) -> tuple[list[Source], np.ndarray]:
    """Make files of picks look like the other training files.

    Returns:
        The sources, with each file of picks replaced by its labelled rows in the columns of the
        first ordinary table; and the `pick_hashes` of those rows. A repeated pick is taken once.
    """
    sources = readable(sources)
    starts = [_first_chunk(source, asked) for source in sources]
    template = next((start for start in starts if len(start) and not _holds_picks(start)), None)
    all_hashes = np.zeros(0, np.uint64)
    for place, source in enumerate(sources):
        if not _holds_picks(starts[place]):
            continue
        table = read_picks(source)
        label_name = asked.label if template is None else _label_column_of(template, asked)
        rows = _with_label_last(table, source, label_name or LABEL)
        hashes = pick_hashes(table)
        is_new = ~np.isin(hashes, all_hashes) & _is_filled(rows.iloc[:, -1])
        if not is_new.any():
            raise InputError(f"{source} has no further labels. Fill in its column {LABEL!r}.")
        if template is None:
            template = rows
        sources[place] = Frame(_in_columns_of(template, rows[is_new], source, asked), source.name)
        all_hashes = np.append(all_hashes, hashes[is_new])
    return sources, all_hashes


def with_origin(fitted: Fitted, sources: Sequence[Source], picks: np.ndarray) -> Fitted:
    """Record in a model the names of its training files, and the hashes from `for_training`."""
    if fitted.trained is None:
        return fitted
    trained = replace(fitted.trained, files=[source.name for source in sources], picks=picks)
    fewer = [with_origin(other, sources, picks) for other in fitted.on_fewer_columns]
    return replace(fitted, trained=trained, on_fewer_columns=fewer)


def _first_chunk(source: Source, asked: Asked) -> pd.DataFrame:
    with suppress(InputError), muted():  # reading it for training will say what is wrong
        if is_table(source):
            return next(table_chunks(source, asked.names, asked.encoding))
    return pd.DataFrame()


def _holds_picks(table: pd.DataFrame) -> bool:
    return {column_key(ROW), PICKED} <= set(map(column_key, table))


def _is_filled(cells: pd.Series) -> np.ndarray:
    return (as_strings(cells).str.strip() != "").to_numpy()


def _label_column_of(table: pd.DataFrame, asked: Asked) -> str:
    """Return the name of a training table's label column, which is seldom also its groups'."""
    asked = asked.matched_to(table)
    group = column_key(asked.grouping.column) if asked.grouping else None
    with suppress(InputError):
        return label_column(table[[name for name in table if column_key(name) != group]], asked)
    return label_column(table, asked._replace(grouping=None))


def _with_label_last(table: pd.DataFrame, source: Source, name: str) -> pd.DataFrame:
    """Return the data's own columns, and then the labels in a column called `name`.

    The person may have typed the labels under `label`, or under `name` itself.
    """
    keyed = table.rename(columns=column_key)
    typed = [keyed[key] for key in (LABEL, column_key(name)) if key in keyed]
    if not typed:
        raise InputError(f"{source} lacks the column {LABEL!r}, which `qbench pick` writes.")
    labels = typed[0] if _is_filled(typed[0]).any() else typed[-1]
    dropped = {column_key(name), *BOOKKEEPING, *(f"{key} in the file" for key in BOOKKEEPING)}
    rows = table[[column for column in table if column_key(column) not in dropped]]
    return rows.assign(**{name: labels})


def _in_columns_of(
    template: pd.DataFrame, rows: pd.DataFrame, source: Source, asked: Asked
) -> pd.DataFrame:
    """Return the rows with the template's columns. Only a feature may be lacking."""
    asked = asked.matched_to(template)
    keyed = rows.rename(columns=column_key)
    missing = [name for name in template if column_key(name) not in keyed]
    if missing:
        with muted():
            read = assign_roles(template, asked, {_label_column_of(template, asked): "label"})
        needed = [name for name in missing if name in (read.text, asked.prediction, *asked.scores)]
        if needed:
            raise InputError(f"{source} lacks {listed(needed)}. Name its columns as in the others.")
        if features := [name for name in missing if name in read.names]:
            warn(f"{source} lacks {listed(features)}, so its rows have gaps there.")
    return keyed.reindex(columns=list(map(column_key, template))).set_axis(template.columns, axis=1)
