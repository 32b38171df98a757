"""Labels as people write them, to class numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, warn
from qbench.files.name_lists import rejoined

MAX_CLASSES = 500
# A class must still have rows to fit on and to calibrate with after some are held out.
FEWEST_ROWS, FEW_ROWS = 3, 10

_WHOLE_NUMBER = re.compile(r"[+-]?\d+([.,](?!000$)0+)?")  # but 1,000 may be a thousand


def label_key(label: Any) -> str:
    """What two spellings of a label share. Empty for a missing label; 'NA' is not missing."""
    if not isinstance(label, str) and pd.isna(label):
        return ""
    text = unicodedata.normalize("NFC", str(label)).strip().casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    if whole and (whole[1] or text[0] == "+"):  # 1.0 and +1 are 1, but 01 may be a code of its own
        return str(int(text[: whole.start(1)] if whole[1] else text))
    return text


def typed(labels: pd.Series, table: pd.DataFrame) -> pd.Series:
    """A table's labels as a model file holds them.

    Whole numbers are integers, though a file has no types or a gap has made them floats.
    """
    if isinstance(labels.iloc[labels.notna().argmax()], pd.Interval | pd.Period):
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
    codes, spellings = _factorised(labels)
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
            f"Two or more classes are needed, but the labels hold {listed(variants) or 'none'}."
        )
    keys = _as_ordered(list(variants), order) if order else in_order(list(variants))
    classes = [_commonest(variants[key]) for key in keys]
    if merged := [" = ".join(map(repr, forms)) for forms in variants.values() if len(forms) > 1]:
        warn(f"Labels that differ only in case or spaces were merged: {'; '.join(merged[:8])}.")
    return (classes, *_numbered(codes, spellings, classes))


def number_test_labels(labels: Any, classes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """(the class number of each labelled row, which rows have a label)."""
    codes, spellings = _factorised(labels)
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
        warn(f"Few training rows make validation and the estimates unreliable: {few}.")


def _as_ordered(keys: list[str], order: Sequence[Any]) -> list[str]:
    wanted = list(map(label_key, rejoined(order, keys, label_key)))
    if len(set(wanted)) < len(wanted):
        raise InputError(f"--ordered names a class twice: {listed(order, 20)}.")
    if missing := [key for key in keys if key not in wanted]:
        raise InputError(f"--ordered must name every class, but lacks {listed(missing)}.")
    if unused := [key for key in wanted if key not in keys]:
        warn(f"No training row has the ordered class {listed(unused)}, so it is left out.")
    return [key for key in wanted if key in keys]


def _factorised(labels: Any) -> tuple[np.ndarray, list[Any]]:
    values = np.asarray(labels if hasattr(labels, "shape") else list(labels), dtype=object)
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"Labels must be one value a row, but their shape is {values.shape}.")
    try:
        codes, spellings = pd.factorize(values.ravel(), use_na_sentinel=False)
    except TypeError:
        raise InputError(
            "A label is a list or an object. For several labels a row, give --label-separator '|'."
        ) from None
    # A model file holds text and numbers, so a date is its text.
    return codes, [str(s) if isinstance(s, date) and pd.notna(s) else s for s in spellings]


def _check_one_class_a_row(spellings: list[Any]) -> None:
    """A name may hold a comma. It is a list if its parts are labels too, or come reordered."""
    keys = set(map(label_key, spellings))
    names = (key for key in keys if not re.search(r"\d,\d", key))
    lists = {key: frozenset(map(str.strip, re.split("[,;|]", key))) for key in names}
    spelled = Counter(lists.values())
    for key, parts in sorted(lists.items()):
        if len(parts) > 1 and (parts <= keys or spelled[parts] > 1):
            mark = next(mark for mark in "|;," if mark in key)
            raise InputError(
                f"The label {key!r} lists several classes. To estimate each label's share, give "
                f"--label-separator '{mark}'."
            )


def _numbered(
    codes: np.ndarray, spellings: list[Any], classes: Sequence[Any]
) -> tuple[np.ndarray, np.ndarray]:
    place = {label_key(name): number for number, name in enumerate(classes)}
    numbers = np.array([place.get(label_key(s), -1) for s in spellings], dtype=np.int64)[codes]
    kept = numbers >= 0
    if not kept.any():
        raise InputError("No row has a label. Name the label column with --label-column.")
    if not kept.all():
        warn(f"{int((~kept).sum()):,} of {len(kept):,} rows have no label and are left out.")
    return numbers[kept], kept


def _commonest(spellings: Counter[Any]) -> Any:
    name = spellings.most_common(1)[0][0]
    if not isinstance(name, str):
        return name
    return label_key(name) if _WHOLE_NUMBER.fullmatch(name.strip()) else name.strip()


def in_order(keys: list[str]) -> list[str]:
    try:
        return sorted(keys, key=lambda key: (float(re.sub(r",(?=\d{3})", "", key)), key))
    except ValueError:
        return sorted(keys)
