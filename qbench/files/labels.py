"""Labels as people write them, to class numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, warn
from qbench.files.label_cells import is_whole_number, label_key, labels_in, no_label_marks
from qbench.files.values import rejoined

MAX_CLASSES = 500
# A class must still have rows to fit on and to calibrate with after some are held out.
FEWEST_ROWS, FEW_ROWS = 3, 10


def one_label_a_row(cells: pd.Series, classes: Iterable[object] = ()) -> pd.Series:
    """Each row's label, out of any list or object around it. It is missing where there is none.

    Args:
        cells: a column of labels as written.
        classes: those that are known, which are read as they stand, whatever they look like.
    """
    known = set(map(label_key, classes))
    codes, distinct = distinct_cells(cells)
    labels = [_only_label(cell, known) for cell in distinct]
    keys = list(map(label_key, labels))
    marks = no_label_marks(keys, known)
    is_missing = np.array([key in marks for key in keys], bool)
    pairs = zip(labels, distinct, is_missing, strict=True)
    if any(label is not cell for label, cell, missing in pairs if not missing):
        unpacked = np.fromiter(labels, object, len(labels))
        cells = pd.Series(unpacked[codes], cells.index, object, cells.name)
    return cells.mask(is_missing[codes]) if is_missing.any() else cells


def distinct_cells(cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's number among the different cells, and those cells."""
    values = cells.to_numpy(object)
    try:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
    except TypeError:  # lists and objects have no hash
        codes = pd.factorize(np.array(list(map(repr, values)), object))[0]
        distinct = values[np.unique(codes, return_index=True)[1]]
    return codes, list(distinct)


def _only_label(cell: object, known: set[str]) -> object:
    if isinstance(cell, str) and label_key(cell) in known:
        return cell
    labels = labels_in(cell)
    if len(labels) > 1:
        raise _several_classes(str(cell), "|")
    return labels[0] if labels else None


def _several_classes(label: str, separator: str) -> InputError:
    return InputError(
        f"The label {label[:80]!r} lists several classes. To estimate each label's share, give "
        f"--label-separator '{separator}'."
    )


def typed(labels: pd.Series, table: pd.DataFrame) -> pd.Series:
    """A table's labels as a model file holds them.

    Whole numbers are integers, though a file has no types or a gap has made them floats.
    """
    if isinstance(labels.iloc[labels.notna().argmax()], pd.Interval | pd.Period | pd.Timedelta):
        return labels.map(str, na_action="ignore")
    if not (table.attrs.get("is_text") or (labels.dtype.kind == "f" and labels.hasnans)):
        return labels
    keys = labels.map(label_key)
    if not keys.str.fullmatch(r"(0|-?[1-9]\d{0,17})?").all():
        return labels
    return pd.Series([int(key) if key else None for key in keys], dtype=object)


def order_of(labels: object, given: Sequence[str] = ()) -> list[Any]:
    """The classes' order as given, or else an ordered Categorical's. Empty if they have none."""
    kind = getattr(labels, "dtype", None)
    is_ordered = isinstance(kind, pd.CategoricalDtype) and kind.ordered
    return list(given) or (list(kind.categories) if kind is not None and is_ordered else [])


def number_labels(
    labels: Any, order: Sequence[Any] = ()
) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """(classes in order, the class number of each labelled row, which rows have a label)."""
    codes, spellings = _factorised(labels, order)
    _check_one_class_a_row(spellings)
    counts = np.bincount(codes, minlength=len(spellings))
    variants: dict[str, Counter[Any]] = {}
    for spelling, count in zip(spellings, counts, strict=True):
        if key := label_key(spelling):
            variants.setdefault(key, Counter())[spelling] += count
    if len(variants) > MAX_CLASSES or (len(variants) > 20 and 2 * len(variants) > len(codes)):
        raise InputError(
            f"The labels have {len(variants):,} different values in {len(codes):,} rows, like ids "
            f"or free text (the limit is {MAX_CLASSES} classes). Name the right column with "
            "--label-column."
        )
    if len(variants) < 2:
        raise InputError(
            f"Two or more classes are needed, but the labels hold {listed(variants) or 'none'}. "
            "Blanks and marks such as '-', '?' and 'n/a' mean no label: if they are a class, give "
            "it a name."
        )
    keys = _as_ordered(list(variants), order) if order else in_order(list(variants))
    classes = [_commonest(variants[key]) for key in keys]
    if merged := [" = ".join(map(repr, forms)) for forms in variants.values() if len(forms) > 1]:
        warn(f"Labels that differ only in case or spaces were merged: {'; '.join(merged[:8])}.")
    return (classes, *_numbered(codes, spellings, classes))


def number_test_labels(labels: Any, classes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """(the class number of each labelled row, which rows have a label)."""
    codes, spellings = _factorised(labels, classes)
    known = {"", *map(label_key, classes)}
    if strangers := [spelling for spelling in spellings if label_key(spelling) not in known]:
        raise InputError(
            f"The test set has labels that the training set lacks: {listed(strangers)}. "
            "Add training rows for them, or drop those test rows."
        )
    return _numbered(codes, spellings, classes)


def check_class_sizes(labels: np.ndarray, classes: Sequence[Any]) -> None:
    sizes = np.bincount(labels, minlength=len(classes))

    def under(limit: int) -> str:
        small = np.flatnonzero(sizes < limit)[:8]
        return ", ".join(f"{str(classes[c])!r} has {sizes[c]}" for c in small)

    if too_few := under(FEWEST_ROWS):
        raise InputError(
            f"Every class needs {FEWEST_ROWS} or more training rows, to fit and to validate: "
            f"{too_few}. Add rows, or merge or drop the class."
        )
    if few := under(FEW_ROWS):
        warn(f"Few training rows make the estimates and their stated error unreliable: {few}.")


def _as_ordered(keys: list[str], order: Sequence[Any]) -> list[str]:
    wanted = list(map(label_key, rejoined(order, keys, label_key)))
    if len(set(wanted)) < len(wanted):
        raise InputError(f"--ordered names a class twice: {listed(order, 20)}.")
    if missing := [key for key in keys if key not in wanted]:
        raise InputError(f"--ordered must name every class, but lacks {listed(missing)}.")
    if unused := [key for key in wanted if key not in keys]:
        warn(f"No training row has the ordered class {listed(unused)}, so it is left out.")
    return [key for key in wanted if key in keys]


def _factorised(labels: Any, classes: Iterable[object]) -> tuple[np.ndarray, list[Any]]:
    if hasattr(labels, "shape"):
        values = np.asarray(labels, dtype=object)
    else:
        values = np.fromiter(labels, object)
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"Labels must be one value a row, but their shape is {values.shape}.")
    cells = pd.Series(values.ravel(), dtype=object)
    codes, spellings = distinct_cells(one_label_a_row(cells, classes))
    # A model file holds text and numbers, so a date is its text.
    return codes, [str(s) if isinstance(s, date) and pd.notna(s) else s for s in spellings]


def _check_one_class_a_row(spellings: list[Any]) -> None:
    """A name may hold a comma. It is a list if its parts are labels too, or come reordered."""
    written = set(map(label_key, spellings))
    keys = {key.strip("[]{}") for key in written} - {""}
    # A comma between digits is a decimal mark, except in a list.
    names = (key.strip("[]{}") for key in written if not re.search(r"^[^\[]*\d,\d", key))
    lists = {key: frozenset(map(str.strip, re.split("[,;|#]", key))) for key in names}
    spelled = Counter(lists.values())
    for key, parts in sorted(lists.items()):
        if len(parts) > 1 and (parts <= keys or spelled[parts] > 1):
            raise _several_classes(key, next(mark for mark in "|;,#" if mark in key))


def _numbered(
    codes: np.ndarray, spellings: list[Any], classes: Sequence[Any]
) -> tuple[np.ndarray, np.ndarray]:
    place = {label_key(name): number for number, name in enumerate(classes)}
    numbers = np.array([place.get(label_key(s), -1) for s in spellings], dtype=np.int64)[codes]
    kept = numbers >= 0
    if not kept.any():
        raise InputError("No row has a label. Name the label column with --label-column.")
    warn_of_unlabelled(kept)
    return numbers[kept], kept


def warn_of_unlabelled(is_labelled: np.ndarray) -> None:
    if count := np.count_nonzero(~is_labelled):
        warn(f"{count:,} of {len(is_labelled):,} rows have no label and are left out.")


def _commonest(spellings: Counter[Any]) -> Any:
    name = spellings.most_common(1)[0][0]
    if not isinstance(name, str):
        return name
    return label_key(name) if is_whole_number(name) else name.strip()


def in_order(keys: list[str]) -> list[str]:
    try:
        return sorted(keys, key=lambda key: (float(re.sub(r",(?=\d{3})", "", key)), key))
    except ValueError:
        return sorted(keys)
