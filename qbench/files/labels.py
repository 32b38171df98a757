"""Labels as people write them, to class numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from qbench.notices import InputError, listed, warn

MAX_CLASSES = 500
# A class must still have rows to fit on and to calibrate with after some are held out.
FEWEST_ROWS, FEW_ROWS = 3, 10

_WHOLE_NUMBER = re.compile(r"[+-]?\d+([.,]0+)?")


def label_key(label: Any) -> str:
    """What two spellings of a label share. Empty for a missing label; 'NA' is not missing."""
    if not isinstance(label, str) and pd.isna(label):
        return ""
    text = unicodedata.normalize("NFC", str(label)).strip().casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    if whole and (whole[1] or text[0] == "+"):  # 1.0 and +1 are 1, but 01 may be a code of its own
        return str(int(text[: whole.start(1)] if whole[1] else text))
    return text


def number_labels(labels: Any) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """(classes in order, the class number of each labelled row, which rows have a label)."""
    codes, spellings = _factorised(labels)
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
    classes = [_commonest(variants[key]) for key in in_order(list(variants))]
    if merged := [" = ".join(map(repr, own)) for own in variants.values() if len(own) > 1]:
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


def _factorised(labels: Any) -> tuple[np.ndarray, list[Any]]:
    values = np.asarray(labels if hasattr(labels, "shape") else list(labels), dtype=object)
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"Labels must be one value a row, but their shape is {values.shape}.")
    codes, spellings = pd.factorize(values.ravel(), use_na_sentinel=False)
    return codes, list(spellings)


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
        return sorted(keys, key=lambda key: (float(key), key))
    except ValueError:
        return sorted(keys)
