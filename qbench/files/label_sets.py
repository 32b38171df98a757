"""Several labels a row, written in one cell."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, warn
from qbench.files.label_cells import NOT_LABELLED, label_key, labels_in, no_label_marks
from qbench.files.labels import FEWEST_ROWS, distinct_cells, in_order

MAX_LABELS = 60  # a row's labels are the bits of one integer
NO_LABEL = "none"


def label_sets(cells: Iterable[object], separator: str) -> list[list[str]]:
    """Each row's labels as written, where `NO_LABEL` is one, and marks for "no label" are not."""
    codes, contents, marks = _read(cells, separator)
    sets = [[str(x).strip() for x in labels if label_key(x) not in marks] for labels in contents]
    return [sets[code] for code in codes]


def are_labelled(cells: pd.Series, separator: str, writes_none: bool = False) -> np.ndarray:
    """Which rows somebody has labelled, if only to say that they have none of the labels.

    Each file has one way to say that: the word `NO_LABEL`, or else an empty list, or else a blank
    or a mark such as '-'. Any other cell without labels is not labelled yet.

    Args:
        cells: of one file or several, whose rows are each numbered from 1.
        writes_none: whether the word is known to be the way, though these cells may lack it.
    """
    files = cells.groupby(np.cumsum(cells.index == 1))
    return np.concatenate([_labelled_in_file(own, separator, writes_none) for _, own in files])


def _labelled_in_file(cells: pd.Series, separator: str, writes_none: bool) -> np.ndarray:
    codes, contents, marks = _read(cells, separator)
    keys = [set(map(label_key, labels)) for labels in contents]
    has_labels = np.array([not each <= marks for each in keys], bool)
    if writes_none or any(NO_LABEL in each for each in keys):
        return has_labels[codes]
    if not all(keys):
        return (has_labels | [not each for each in keys])[codes]
    ways = {key for each in keys if each <= marks for key in each} - NOT_LABELLED
    if len(ways) > 1:
        raise InputError(
            f"Rows without labels are written in several ways: {listed(sorted(ways))}. Write "
            f"{NO_LABEL!r} in those that have none of the labels, and the rest are left out."
        )
    return (has_labels | [each <= ways for each in keys])[codes]


def _read(
    cells: Iterable[object], separator: str
) -> tuple[np.ndarray, list[list[object]], frozenset[str]]:
    """Each row's number among the different cells, their labels, and the marks for "no label"."""
    if not separator:
        raise InputError("--label-separator cannot be empty. Give a mark, such as '|'.")
    codes, distinct = distinct_cells(pd.Series(list(cells), dtype=object))
    contents = [labels_in(cell, separator) for cell in distinct]
    keys = {label_key(label) for labels in contents for label in labels}
    return codes, contents, no_label_marks(keys)


def label_names(cells: Iterable[object], separator: str) -> list[str]:
    """Each label's commonest spelling, in order, but for those too rare or common to learn."""
    sets = label_sets(cells, separator)
    spellings: dict[str, Counter[str]] = {}
    for labels in sets:
        for name in labels:
            spellings.setdefault(label_key(name), Counter())[name] += 1
    spellings.pop(NO_LABEL, None)
    names = {spellings[key].most_common(1)[0][0]: key for key in in_order(list(spellings))}
    rarer = {n: min(s := spellings[key].total(), len(sets) - s) for n, key in names.items()}
    kept = [name for name in names if rarer[name] >= FEWEST_ROWS]
    if not 0 < len(kept) <= MAX_LABELS:
        raise InputError(
            f"From 1 to {MAX_LABELS} labels must each be in {FEWEST_ROWS} rows and absent from "
            f"{FEWEST_ROWS}, but {len(kept):,} are. Check --label-column and --label-separator."
        )
    if left_out := [name for name in names if name not in kept]:
        warn(
            f"Labels that under {FEWEST_ROWS} rows have, or lack, are left out: {listed(left_out)}."
        )
    return kept


def marked(cells: Iterable[object], names: Sequence[str], separator: str) -> np.ndarray:
    """1 where a row has a label: (rows, labels)."""
    keys = list(map(label_key, names))
    codes, contents, _ = _read(cells, separator)
    rows = (set(map(label_key, labels)) for labels in contents)
    return np.array([[key in row for key in keys] for row in rows], np.int64)[codes]


def two_classes(label: str) -> tuple[str, str]:
    return f"not {label}", label
