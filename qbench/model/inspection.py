"""What can be told of a fitted model: its training, its accuracy, and what it goes by."""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from qbench.base.documents import Documents, mixed
from qbench.base.notices import muted
from qbench.features.tables import TableVectors
from qbench.features.vectors import Scaled
from qbench.methods.settings import Settings
from qbench.model.fitted import GUESS, Fitted, parts_within
from qbench.model.several_labels import SeveralLabels
from qbench.sampling.samples import generator
from qbench.uncertainty.choosing import errors_of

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
    seen = next(parts_within(fitted, TableVectors if columns.is_mixed else Scaled), None)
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
        return fitted.encode(documents).posteriors


class TrainingFacts(TypedDict):
    files: list[str]
    rows: int
    groups: int
    picks: int


class HeldOut(TypedDict):
    rows: int | None
    accuracy: float | None
    expected: str


class Facts(TypedDict):
    method: str
    encoder: str | None
    seed: int
    settings: Settings
    chosen: str
    training: TrainingFacts | None
    columns: dict[str, str]
    ordered: bool
    classes: dict[str, dict[str, float | None]]
    held_out: HeldOut
    words: dict[str, list[str]]
    influence: dict[str, float]
    versions: dict[str, str]


def facts_of(fitted: Fitted, saved_by: str) -> Facts:
    if isinstance(fitted, SeveralLabels):
        return _of_labels(fitted, saved_by)
    trained, held = fitted.trained, fitted.model.validation
    confusion, errors = confusion_of(fitted), errors_of(fitted.model, fitted.seed)
    expected = [errors.expectation()] if errors else []
    return {
        "method": fitted.method,
        "encoder": fitted.encoder,
        "seed": fitted.seed,
        "settings": dict(fitted.settings),
        "chosen": fitted.model.explanation,
        "training": None
        if trained is None
        else {
            "files": trained.files,
            "rows": trained.rows,
            "groups": trained.groups,
            "picks": 0 if trained.picks is None else len(trained.picks),
        },
        "columns": dict(fitted.columns.roles) if fitted.columns else {},
        "ordered": bool(held and held.ordered),
        "classes": _classes(fitted, confusion),
        "held_out": {
            "rows": len(held.labels) if held else None,
            "accuracy": _ratio(confusion.trace(), confusion.sum()),
            "expected": " ".join(expected + [GUESS] * fitted.model.is_guess),
        },
        "words": telling_words(fitted),
        "influence": telling_columns(fitted),
        "versions": {"qbench": saved_by} | (trained.versions if trained else {}),
    }


def _of_labels(fitted: SeveralLabels, saved_by: str) -> Facts:
    each = {
        name: facts_of(replace(one, columns=fitted.columns), saved_by)
        for name, one in zip(fitted.classes, fitted.by_label, strict=True)
    }
    whole = each[fitted.classes[0]].copy()
    if whole["training"] and fitted.trained:
        whole["training"]["files"] = fitted.trained.files
    whole["chosen"] = " ".join(f"{name}: {facts['chosen']}" for name, facts in each.items())
    whole["classes"] = {name: facts["classes"][name] for name, facts in each.items()}
    whole["words"] = {name: f["words"][name] for name, f in each.items() if name in f["words"]}
    whole["influence"] = {
        column: max(facts["influence"].get(column, 0) for facts in each.values())
        for column in whole["influence"]
    }
    expected = (f"{name}: {facts['held_out']['expected']}" for name, facts in each.items())
    whole["held_out"].update({"accuracy": None, "expected": " ".join(expected)})
    return whole


def confusion_of(fitted: Fitted) -> np.ndarray:
    """Held-out rows by true and by given class. None are counted if the model gives no labels."""
    counts, held = np.zeros((len(fitted.classes),) * 2, int), fitted.model.validation
    if held and (given := fitted.model.label(held.encoded)) is not None:
        np.add.at(counts, (held.labels, given), 1)
    return counts


def _classes(fitted: Fitted, confusion: np.ndarray) -> dict[str, dict[str, float | None]]:
    rows = fitted.trained.class_rows if fitted.trained else None
    return {
        str(name): {
            "rows": None if rows is None else int(rows[c]),
            "precision": _ratio(confusion[c, c], confusion[:, c].sum()),
            "recall": _ratio(confusion[c, c], confusion[c].sum()),
        }
        for c, name in enumerate(fitted.classes)
    }


def _ratio(part: int, whole: int) -> float | None:
    return round(float(part / whole), 4) if whole else None
