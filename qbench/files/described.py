"""Texts whose classes the user names, and of which few or none may be labelled."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, muted
from qbench.files.columns import find
from qbench.files.labels import MAX_CLASSES, label_key, one_label_a_row
from qbench.files.reading import Read, labelled_table, read_table
from qbench.files.roles import Asked, assign_roles
from qbench.files.sources import readable
from qbench.files.tables import Source, column_key
from qbench.files.values import as_strings


def checked_descriptions(pairs: Sequence[tuple[object, str]]) -> dict[object, str]:
    """By class. One without a description is described by its name."""
    keys = [label_key(name) for name, _ in pairs]
    if not 2 <= len(keys) <= MAX_CLASSES or "" in keys:
        raise InputError(
            f"Name 2 to {MAX_CLASSES} classes, each with its own --class NAME=DESCRIPTION."
        )
    described = {name: text.strip() or str(name).replace("_", " ") for name, text in pairs}
    for what, values in {
        "name": keys,
        "description": [*map(label_key, described.values())],
    }.items():
        if repeated := [value for value in values if values.count(value) > 1]:
            raise InputError(f"Two classes have the {what} {repeated[0]!r}. Give each its own.")
    return described


def read_described(paths: Sequence[Source], asked: Asked, classes: Sequence[object]) -> Read:
    """The texts alone, with their class numbers as labels: -1 where there is none."""
    table, keys = read_table(readable(paths), asked), list(map(label_key, classes))
    asked = asked.matched_to(table)
    if (label := _label_column(table, asked, keys)) is None:
        table = table.assign(**{(label := "(none)"): ""})
    with muted():
        columns = assign_roles(table, asked, {label: "label"})
    if not columns.texts:
        raise InputError("--class needs texts, but no column looks like one. Use --text-column.")
    asked = asked._replace(label=label, text=columns.text, features=tuple(columns.texts))
    read = labelled_table(table, paths[0].name, asked._replace(order=tuple(keys)), None)
    written = as_strings(pd.Series(read.labels)).map(label_key)
    if strangers := sorted(set(written) - {"", *keys}):
        raise InputError(
            f"Column {label!r} has labels that no --class names: {listed(strangers)}. Name them "
            "too, or leave the column out with --ignore."
        )
    return read._replace(labels=np.asarray(pd.Index(keys).get_indexer(written)))


def _label_column(table: pd.DataFrame, asked: Asked, keys: list[str]) -> str | None:
    """Unasked, the one called "label", or else one that mostly holds the classes' names."""
    if asked.label is not None:
        return find(table, asked.label, "--label-column")
    free = [name for name in table if column_key(name) not in map(column_key, asked.names)]
    found = [name for name in free if column_key(name) == "label"]
    for name in () if found else free:
        cells = as_strings(table[name].dropna()).str.slice(0, 200).str.strip()
        with suppress(InputError):  # its lists or objects are not labels
            written = one_label_a_row(cells[cells != ""], keys).dropna()
            if written.head(200).map(label_key).isin(keys).mean() > 0.5:
                found.append(name)
    if found[1:]:
        raise InputError(f"The labels could be in {listed(found)}. Name one with --label-column.")
    return found[0] if found else None
