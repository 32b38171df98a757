"""Labels that are none of the model's classes: new classes, or slips of the keys.

A slip that passed for a class would take rows from the class that was meant, and so give a wrong
share. So a label is a new class only if it is used more than once and resembles no other.
"""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

from qbench.files.labels import label_key


class UnknownLabels(NamedTuple):
    """What is made of the labels that a model does not know."""

    new_classes: list[str]  # from the commonest down, each as it is most often spelled
    advice: dict[str, str]  # for each of the others, by its `label_key`: a sentence for the user


def judge_labels(unknown: list[str], n_known: int, classes: Iterable[object]) -> UnknownLabels:
    """Tell new classes from slips.

    Args:
        unknown: every cell whose label is none of the classes.
        n_known: the number of cells whose label is one of them.
        classes: the model's.
    """
    keys = list(map(label_key, classes))
    spellings = {label_key(cell): cell.strip() for cell, _ in Counter(unknown).most_common()[::-1]}
    judged = UnknownLabels([], {})
    for key, count in Counter(map(label_key, unknown)).most_common():
        if hint := hint_at_class(key, keys):
            judged.advice[key] = f"{hint} If it is a class of its own, give it a name unlike that."
        elif len(unknown) > n_known:  # as when "yes" and "no" are written for 1 and 0
            judged.advice[key] = "Most of the labels are none of them. Use the model's names."
        elif count == 1:
            judged.advice[key] = "It stands only once, so it is not taken for a new class."
        else:
            judged.new_classes.append(spellings[key])
            keys.append(key)
    return judged


def hint_at_class(key: str, classes: Iterable[object]) -> str:
    """Name the class that a label misspells, shortens or holds among other words, if any."""
    keys = list(map(label_key, classes))
    words = re.findall(r"\w+", key)
    alike = get_close_matches(key, keys, 1)
    alike += [name for name in keys if name.startswith(key) or name in words]
    return f"Is it {alike[0]!r}?" if alike else ""
