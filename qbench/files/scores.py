"""Columns that hold another classifier's probabilities."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, note, warn
from qbench.files.labels import label_key

_ROUNDING_A_COLUMN, _MOST_ROUNDING, _FLOAT_NOISE = 0.01, 0.05, 1e-6
_MOST_OVERSHOOT = 0.002  # past 0 or 1; two steps of a 16-bit float at 1
_SCORE = r"(?:p|pr|prob|proba|probability|score|conf|confidence)"
_WORDS_FOR_A_SCORE = re.compile(rf"(?i)^(?:.*?[ _.-])??{_SCORE}[ _.:-]+|(?:^|[ _.-]+){_SCORE}$")


def in_class_order(names: Sequence[str], classes: Sequence[object]) -> list[str | None]:
    """Each class's column, by its name or else its place. None takes what the other leaves."""
    keys = list(map(label_key, classes))
    found = [_class_named(name, keys) for name in names]
    named = {key: n for key, n in zip(found, names, strict=True) if key and found.count(key) == 1}
    spare = [name for name in names if name not in named.values()]
    if spare and len(named) == len(keys):
        warn(
            f"No row is labelled with the class of {listed(spare)}, so it gets no share, and a "
            "group in which it occurs gets wider intervals. To estimate it, label some rows of it."
        )
    elif len(names) != len(keys) and (len(names), len(keys)) != (1, 2):
        raise InputError(
            f"--score-columns names {len(names)} columns, but the classes are {listed(classes)}. "
            "Give one for each, or for two classes just one."
        )
    elif spare and any(map(str.isdecimal, named)):  # p_1 and p_2 may be for the classes 0 and 1
        named = dict(zip(keys, names, strict=True))
    else:
        named |= zip([key for key in keys[::-1] if key not in named], spare[::-1], strict=False)
    pairs = (f"{named[label_key(c)]!r} for {str(c)!r}" for c in classes if label_key(c) in named)
    note(f"Scores: {', '.join(pairs)}.")
    return [named.get(key) for key in keys]


def classes_named_by(names: Sequence[str]) -> list[str]:
    """Return each column's class where no label names it: "spam" for `p_spam` beside `p_ham`.

    One column stands for two classes, of which its own is the second.
    """
    bare = [_WORDS_FOR_A_SCORE.sub("", name) for name in names]
    if len(names) == 1:
        is_named = bare[0] and bare[0] != names[0]
        return [f"not {bare[0]}", bare[0]] if is_named else ["0", "1"]
    keys = set(map(label_key, bare)) - {""}
    return bare if len(keys) == len(names) else list(names)


def probabilities(
    scores: np.ndarray, columns: list[str | None], rows: pd.Index, source: str
) -> np.ndarray:
    """Scores past the classes' `columns` are of classes that had no labelled row."""
    whole = scores
    if None in columns:
        whole = np.insert(scores, columns.index(None), 1 - scores[:, 0], 1)
    whole = unrounded(whole)
    if not (is_proper := (whole >= 0).all(axis=1) & (np.abs(whole.sum(axis=1) - 1) < 0.01)).all():
        raise InputError(
            f"{source}, data row {rows[is_proper.argmin()]}: the scores "
            f"{scores[is_proper.argmin()].round(6).tolist()[:10]} are not probabilities that sum "
            "to 1. Name every class's column; or, for other scores, use --features."
        )
    known = whole[:, : len(columns)] + _FLOAT_NOISE
    return whole if known.shape == whole.shape else known / known.sum(axis=1, keepdims=True)


def unrounded(scores: np.ndarray) -> np.ndarray:
    """Rows that rounding alone keeps from being probabilities are mended. The others stay."""
    clipped = scores.clip(0, 1)
    scores = np.where(abs(scores - clipped) < _MOST_OVERSHOOT, clipped, scores)
    sums = scores.sum(axis=-1, keepdims=True)
    limit = min(_ROUNDING_A_COLUMN * scores.shape[-1], _MOST_ROUNDING) + _FLOAT_NOISE
    is_rounded = (abs(sums - 1) > _ROUNDING_A_COLUMN - _FLOAT_NOISE) & (abs(sums - 1) < limit)
    return scores / np.where(is_rounded, sums, 1)


def _class_named(column: str, keys: list[str]) -> str | None:
    """As in p_spam, probNotSpam or p_neg. The longest wins, so that p_not_spam is not spam."""
    name = f"{_spaced(column)} / {_spaced(column.lower())}"  # camel case may be the class's own
    for key in sorted(keys, key=len, reverse=True):
        words = " ?".join(map(re.escape, _spaced(key).split()))
        if match := re.search(rf"(?<!\w)(no[nt] ?)?{words}(?!\w)", name):
            return keys[1 - keys.index(key)] if match[1] and len(keys) == 2 else key
    short = [key for key in keys if key.startswith(tuple(w for w in name.split() if w[2:]))]
    return short[0] if len(short) == 1 else None


def _spaced(name: str) -> str:
    return label_key(re.sub(r"_|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_])[-.](?=[^\W\d_])", " ", name))
