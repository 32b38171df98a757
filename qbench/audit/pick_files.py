"""The file of picks: its columns, what one line says, and the file as training data.

`qbench pick` writes the picked rows with all their columns, and adds these:

    label        empty, for the person to fill in
    file_row     the row's place in the data, from 1
    picked       "n of N": the round drew n rows from a frame of N. With a focus it goes on with
                 ", rate R for CLASS", where R is the row's rate in `focus.py`
    picked_by    the groupings, such as "date:month / product"; only if there were any
    picked_from  "COLUMN:ID/FRAME": the id column, the hash of the row's id, and the checksum of its
                 frame; only with an id column or after an earlier round

Further labellers may add columns such as `label_2`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qbench.audit.labellers import is_labellers_header, majority, without_unsure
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
NO_FOCUS = -1


@dataclass
class Pick:
    """One line of a file of picks, matched with its row of the data.

    Attributes:
        file: which of the audit's files it stands in, from 0.
        place: where it stands, in words, for messages.
        row: its row in the data as that is today, from 0.
        votes: the numbers of its labels, one for each labeller's cell that is filled.
        sample_size: n, the number of rows that its round drew from its frame.
        frame_size: N, the number of rows in its frame.
        focus: the number of the class that its round was drawn for; `NO_FOCUS` if evenly.
        rate: at which its row was drawn, against a mean of 1 in its frame.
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
    votes: list[int]
    sample_size: int
    frame_size: int
    focus: int
    rate: float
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
    """Hash each line's cells up to `file_row`, without its labels.

    A model keeps these hashes of the picks that it was trained on, and so knows them in an audit.
    """
    keys = list(map(column_key, table))
    last = keys.index(column_key(ROW))
    labels = {LABEL, *map(column_key, _labellers_columns(table))}
    places = [place for place in range(last + 1) if keys[place] not in labels]
    lines = table.iloc[:, places].to_numpy(object)
    return hashed("\t".join(map(label_key, line)) for line in lines)


def for_training(sources: Sequence[Source], asked: Asked) -> tuple[list[Source], np.ndarray]:
    """Make files of picks look like the other training files.

    Returns:
        The sources, with each file of picks replaced by its labelled rows in the columns of the
        first ordinary table; and the `pick_hashes` of those rows. A repeated pick is taken once,
        with the majority of its labels.
    """
    sources = readable(sources)
    starts = [_first_chunk(source, asked) for source in sources]
    template = next((start for start in starts if len(start) and not _holds_picks(start)), None)
    tables = {
        place: read_picks(source)
        for place, source in enumerate(sources)
        if _holds_picks(starts[place])
    }
    all_hashes = np.zeros(0, np.uint64)
    if not tables:
        return sources, all_hashes
    name = (asked.label if template is None else _label_column_of(template, asked)) or LABEL
    classes = [] if template is None else as_strings(template[name])
    labels = _labels_by_hash([(sources[place], tables[place]) for place in tables], name, classes)

    training_sources = []
    for place, source in enumerate(sources):
        if place not in tables:
            training_sources.append(source)
            continue
        hashes = pick_hashes(tables[place])
        is_new = ~np.isin(hashes, all_hashes) & np.isin(hashes, np.array([*labels], np.uint64))
        if not is_new.any():  # as in a second labeller's copy
            continue
        rows = _own_columns(tables[place][is_new], name)
        rows[name] = [labels[each] for each in hashes[is_new].tolist()]
        if template is None:
            template = rows
        training_sources.append(Frame(_in_columns_of(template, rows, source, asked), source.name))
        all_hashes = np.append(all_hashes, hashes[is_new])
    return training_sources, all_hashes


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


def _labels_by_hash(
    files: list[tuple[Source, pd.DataFrame]], name: str, classes: Iterable[object]
) -> dict[int, object]:
    """Return the majority label of each labelled pick, as it was written, by its `pick_hashes`.

    Args:
        files: each file of picks, with its table.
        name: of the training data's label column. The person may have typed under it, or `label`.
        classes: those that the training data is known to have.
    """
    votes: dict[int, list[str]] = {}
    written: dict[str, object] = {}
    places: dict[int, str] = {}
    for source, table in files:
        columns = _labellers_columns(table)
        if not any(_is_filled(table[column]).any() for column in columns):
            columns += [column for column in table if column_key(column) == column_key(name)]
        if not columns:
            raise InputError(f"{source} lacks the column {LABEL!r}, which `qbench pick` writes.")
        answers = table[columns].set_axis(pick_hashes(table).tolist())
        places |= {
            each: f"{source}, data row {line}"
            for each, line in zip(answers.index, table.index, strict=True)
        }
        cells = without_unsure(pd.concat(cells for _, cells in answers.items()), classes)
        if not _is_filled(cells).any():
            raise InputError(f"{source} has no labels. Fill in its column {LABEL!r}.")
        filled = cells[_is_filled(cells)]
        for each, cell in zip(filled.index.tolist(), filled, strict=True):
            key = label_key(str(cell))
            votes.setdefault(each, []).append(key)
            written.setdefault(key, cell)
    return {each: written[key] for each, key in majority(votes, places.__getitem__).items()}


def _labellers_columns(table: pd.DataFrame) -> list[str]:
    """Return `label` and the like. The data's own columns stand before those that `pick` adds."""
    first_added = next(at for at, name in enumerate(table) if column_key(name) in BOOKKEEPING)
    return [name for name in table.columns[first_added:] if is_labellers_header(name)]


def _own_columns(table: pd.DataFrame, label_name: str) -> pd.DataFrame:
    """Return the data's own columns, but for the one of labels."""
    dropped = {column_key(label_name), *BOOKKEEPING, *(f"{key} in the file" for key in BOOKKEEPING)}
    dropped |= set(map(column_key, _labellers_columns(table)))
    return table[[column for column in table if column_key(column) not in dropped]].copy()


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
