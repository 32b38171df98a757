"""What can be told of a fitted model, as plain values."""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from qbench.estimation.fitted import GUESS, Fitted
from qbench.estimation.influence import telling_columns, telling_words
from qbench.estimation.several_labels import SeveralLabels
from qbench.methods.settings import Settings
from qbench.uncertainty.choosing import errors_of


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
    confusion, errors = _confusion(fitted), errors_of(fitted.model, fitted.seed)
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


def _confusion(fitted: Fitted) -> np.ndarray:
    """Held-out rows by true and by given class. None are counted if the model gives no labels."""
    counts, held = np.zeros((len(fitted.classes),) * 2, int), fitted.model.validation
    if held and (given := fitted.model.label(held.rows)) is not None:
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
