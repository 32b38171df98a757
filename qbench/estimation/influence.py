"""The words and columns that move a model's posteriors most, found by giving it made-up rows."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass

import numpy as np

from qbench.base.documents import Documents, mixed
from qbench.base.notices import muted
from qbench.estimation.fitted import Fitted
from qbench.features.numbers import Scaled
from qbench.features.tables import TableVectors
from qbench.sampling.draws import generator

_WORDS_A_CLASS, _MADE_UP_ROWS, _MOST_COLUMNS = 10, 300, 300


def telling_words(fitted: Fitted) -> dict[str, list[str]]:
    """By class, the common training words that raise its posterior most as a text of their own."""
    words = fitted.profile.reference if fitted.profile else None
    if not isinstance(words, list) or not fitted.model.gives_posteriors:
        return {}
    documents: Documents = np.array(words, object)
    if fitted.columns and fitted.columns.is_mixed:
        count, columns = len(words), fitted.columns
        gaps = np.full((count, len(columns.features)), np.nan)
        documents = mixed(gaps, [np.full(count, "", object)] * len(columns.categories), documents)
    scores = _posteriors(fitted, documents)
    lift = scores - np.median(scores, axis=0)
    return {
        str(name): [words[w] for w in np.argsort(-of_class)[:_WORDS_A_CLASS] if of_class[w] > 1e-3]
        for name, of_class in zip(fitted.classes, lift.T, strict=True)
    }


def telling_columns(fitted: Fitted) -> dict[str, float]:
    """How much of the posterior moves when one column is drawn anew, on average; largest first.

    The rows are made up, column by column, since a model does not keep its training rows.
    """
    columns, rng = fitted.columns, generator(fitted.seed, "made-up rows")
    names = columns.features + columns.categories if columns and not columns.scores else []
    if not (columns and fitted.model.gives_posteriors and 0 < len(names) <= _MOST_COLUMNS):
        return {}
    seen = next(_within(fitted, TableVectors if columns.is_mixed else Scaled), None)
    if not isinstance(seen, TableVectors | Scaled):
        return {}
    scaled, kinds = (seen.scaled, seen.categories) if isinstance(seen, TableVectors) else (seen, [])
    shape = 2, _MADE_UP_ROWS
    moments = zip(scaled.mean, scaled.scale, strict=True) if scaled else []
    drawn = [rng.normal(mean, scale, shape) for mean, scale in moments]
    drawn += [rng.choice(np.array(known or [""], object), shape) for known in kinds]

    def with_another(changed: int) -> np.ndarray:
        values = [both[int(place == changed)] for place, both in enumerate(drawn)]
        count = len(columns.features)
        numbers = np.reshape(values[:count], (count, _MADE_UP_ROWS)).T
        texts = np.full(_MADE_UP_ROWS, "", object) if columns.texts else None
        documents = mixed(numbers, values[count:], texts) if columns.is_mixed else numbers
        return _posteriors(fitted, documents)

    usual = with_another(-1)
    moved = [np.abs(with_another(n) - usual).sum(axis=1).mean() / 2 for n in range(len(names))]
    return {names[n]: round(float(moved[n]), 3) for n in np.argsort(moved)[::-1]}


def _posteriors(fitted: Fitted, documents: Documents) -> np.ndarray:
    with muted():
        return fitted.model.without_sketch(fitted.encode(documents))


def _within(part: object, kind: type) -> Iterator[object]:
    """The model's parts of this kind."""
    if isinstance(part, kind):
        yield part
    elif isinstance(part, Fitted):  # the profile's scaling is of the columns as they were given
        yield from _within([part.profile, part.model], kind)
    elif is_dataclass(part) or isinstance(part, list):
        inner = part if isinstance(part, list) else [getattr(part, f.name) for f in fields(part)]
        yield from (found for each in inner for found in _within(each, kind))
