"""The kinds of warning that an estimate can carry."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np


class Flag(StrEnum):
    """A kind of warning, from the most severe down. Its value stands in the column `warnings`."""

    GUESS = "a guess"
    UNCHECKED = "unchecked"
    COPIED_TRAINING = "copied training"
    UNLIKE_TRAINING = "unlike the training data"
    MISSING_VALUES = "missing values"
    RECURRING_TEXTS = "recurring texts"
    CONFUSED_CLASSES = "confused classes"
    FEWER_COLUMNS = "fewer columns"
    PARTLY_AUDITED = "partly audited"
    UNFINISHED_AUDIT = "unfinished audit"
    FEW_CHECKED_ROWS = "few checked rows"


class GroupWarning(NamedTuple):
    """One warning about some groups.

    A call's list of these feeds the terminal, the column `warnings`, the page and `--strict`.
    """

    flag: Flag
    groups: np.ndarray  # marks the groups that it is about: (groups,)
    message: str | None  # for the terminal; None if it was said when the files were read


def most_severe(warnings: list[GroupWarning], n_groups: int) -> np.ndarray:
    """Return each group's most severe flag as text, or an empty text if it has none."""
    flags = np.full(n_groups, "", object)
    for warning in sorted(warnings, key=lambda each: -list(Flag).index(each.flag)):
        flags[warning.groups] = warning.flag.value
    return flags.astype(str)
