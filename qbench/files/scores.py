"""Columns that hold another classifier's probabilities."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, note
from qbench.files.labels import label_key

_SUM_TOLERANCE = 0.01


def in_class_order(names: Sequence[str], classes: Sequence[object]) -> list[str | None]:
    """Each class's column, by its name or else its place. None takes what the other leaves."""
    keys = list(map(label_key, classes))
    if len(names) != len(keys) and (len(names), len(keys)) != (1, 2):
        raise InputError(
            f"--score-columns names {len(names)} columns, but the classes are {listed(classes)}. "
            "Give one for each, or for two classes just one."
        )
    named = {_class_named(name, keys): name for name in names}
    if None in named or len(named) < len(names):
        named = dict(zip(keys[-len(names) :], names, strict=True))
    pairs = (f"{named[label_key(c)]!r} for {str(c)!r}" for c in classes if label_key(c) in named)
    note(f"Scores: {', '.join(pairs)}.")
    return [named.get(key) for key in keys]


def probabilities(
    scores: np.ndarray, columns: list[str | None], rows: pd.Index, source: str
) -> np.ndarray:
    whole = scores
    if None in columns:
        whole = np.insert(scores, columns.index(None), 1 - scores[:, 0], 1)
    is_proper = (whole >= 0).all(axis=1) & (np.abs(whole.sum(axis=1) - 1) < _SUM_TOLERANCE)
    if not is_proper.all():
        raise InputError(
            f"{source}, data row {rows[is_proper.argmin()]}: the scores "
            f"{scores[is_proper.argmin()].round(4).tolist()[:10]} are not probabilities that sum "
            "to 1. For other scores, use --features."
        )
    return whole


def _class_named(column: str, keys: list[str]) -> str | None:
    """As in p_spam or "spam score"; the longest wins, so that p_not_spam is not spam."""
    name = label_key(column)
    found = (key for key in keys if re.search(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", name))
    return max(found, key=len, default=None)
