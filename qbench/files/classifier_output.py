"""A table of another classifier's scores or answers, which may have no labels beside them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed
from qbench.files.columns import Columns, category_keys, find
from qbench.files.labels import MAX_CLASSES, in_order, label_key, one_label_a_row
from qbench.files.options import Asked
from qbench.files.roles import called, has_few_values
from qbench.files.scores import classes_named_by, in_class_order
from qbench.files.tables import LABEL_NAMES, check_computed, column_key
from qbench.files.values import as_numbers, as_strings

# A column that shares no name with the answers holds labels only if it is at least this closely
# tied to them (Cramér's V). It is the customary mark of a moderate tie, and any useful classifier
# passes it.
_LEAST_ASSOCIATION = 0.3


def lacks_labels(table: pd.DataFrame, asked: Asked) -> bool:
    """Return whether the column of labels is empty or missing.

    Any column of few values could hold labels, but it may as well hold a trial's arms. So one that
    is not named like labels must have to do with the classifier's answers.
    """
    asked = asked.matched_to(table)
    if asked.label is not None:
        named = [find(table, asked.label, "--label-column")]
    else:
        spoken_for = (asked if asked.needs_groups else asked._replace(grouping=None)).names
        others = [name for name in table if column_key(name) not in map(column_key, spoken_for)]
        named = called(others, LABEL_NAMES)
    if named:
        check_computed(table, named)
        return all(one_label_a_row(table[name], asked.order).isna().all() for name in named)
    answers = answers_in(table, asked)
    return not any(_follows(table[name], answers) for name in others if has_few_values(table[name]))


def answers_in(table: pd.DataFrame, asked: Asked) -> np.ndarray:
    """Return the key of each row's answer, or of the class with its highest score; "" if blank."""
    names = _names(table, asked)
    if asked.prediction:
        return category_keys(table[names[0]])
    scores = np.nan_to_num(as_numbers(table[names], "The scores", gaps=True))
    # A rare class may never be the likeliest, so a single score is set against its mean.
    best = scores.argmax(axis=1) if names[1:] else 1 * (scores[:, 0] > scores.mean())
    return np.array(list(map(label_key, classes_named_by(names))), object)[best]


def output_columns(
    table: pd.DataFrame, asked: Asked, known: Sequence[object] = ()
) -> tuple[Columns, list[Any]]:
    """Return the columns of a classifier's output, and the classes that the output itself names.

    Args:
        known: classes that labels show. They name the scores' classes, if they are as many.
    """
    asked = asked.matched_to(table)
    names = _names(table, asked)
    check_computed(table, names)
    roles = dict.fromkeys(table, "unused")
    if asked.label is not None:
        roles[find(table, asked.label, "--label-column")] = "label"
    roles |= dict.fromkeys(names, "score" if asked.scores else "prediction")
    if asked.prediction:
        return Columns(None, [], names, roles=roles), _typed(_distinct_answers(table[names[0]]))
    if len(known) == max(2, len(names)):
        classes = list(known)
        by_class = in_class_order(names, classes)
    else:
        classes = _typed(classes_named_by(names))
        by_class = [*names] if names[1:] else [None, *names]
    return Columns(None, list(filter(None, by_class)), roles=roles, scores=by_class), classes


def _names(table: pd.DataFrame, asked: Asked) -> list[str]:
    flag = "--score-columns" if asked.scores else "--prediction-column"
    names = [find(table, name, flag) for name in asked.scores or [str(asked.prediction)]]
    if len(set(names)) < len(names):
        raise InputError(f"{flag} names a column twice. Give each once.")
    return names


def _follows(column: pd.Series, answers: np.ndarray) -> bool:
    keys = category_keys(column)
    if (set(keys) & set(answers)) - {""}:
        return True
    observed = pd.crosstab(keys[keys != ""], answers[keys != ""]).to_numpy()
    if min(observed.shape) < 2:
        return False
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    chi_square = (np.square(observed - expected) / expected).sum()
    return bool(chi_square / observed.sum() / (min(observed.shape) - 1) >= _LEAST_ASSOCIATION**2)


def _distinct_answers(column: pd.Series) -> list[str]:
    """Return the answers in order, each as it is first spelled."""
    spellings = as_strings(column).str.strip().groupby(category_keys(column)).first()
    spellings = spellings.drop("", errors="ignore")
    is_free_text = len(spellings) > MAX_CLASSES or len(spellings) > max(20, len(column) / 2)
    if len(spellings) < 2 or is_free_text:
        raise InputError(
            f"With no labels, the answers in {column.name!r} must be the names of 2 to "
            f"{MAX_CLASSES} classes, but they are {listed(spellings, 4) or 'blank'}. Label some "
            "rows, or name the labels with --label-column."
        )
    return list(spellings[in_order(list(spellings.index))])


def _typed(classes: list[str]) -> list[Any]:
    """Classes that are all plain whole numbers are integers, as they are where labels name them."""
    keys = pd.Series(classes).map(label_key)
    return list(map(int, keys)) if keys.str.fullmatch(r"0|-?[1-9]\d{0,17}").all() else classes
