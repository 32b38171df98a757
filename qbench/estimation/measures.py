"""What is estimated of a group. Each *measure* is a weighted sum of its class shares."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, unknown
from qbench.files.labels import label_key
from qbench.files.values import rejoined
from qbench.model.fitted import Fitted
from qbench.model.several_labels import SeveralLabels

MEAN = "(mean)"


class Measures(NamedTuple):
    """The classes, then any merged classes, and last the mean of the classes if they are ordered.

    The mean is scaled to lie from 0 to 1, like a share.
    """

    names: list[str]  # of the classes and the merged classes, but not of the mean
    weights: np.ndarray  # (classes, measures), from 0 to 1
    class_values: np.ndarray | None  # the number that each class stands for, if they are ordered

    @classmethod
    def of(cls, fitted: Fitted, merges: Mapping[str, Sequence[str]]) -> "Measures":
        """Return a model's measures. `merges` has the members of each merged class."""
        if merges and isinstance(fitted, SeveralLabels):
            raise InputError("--merge adds shares up, and a row may have several of these labels.")
        classes = [str(name) for name in fitted.classes]
        names = list(classes)
        weights = [np.eye(len(classes))]
        for name, members in merges.items():
            if label_key(name) in map(label_key, [*names, MEAN]):
                raise InputError(f"--merge {name}: that is a class's name. Choose another.")
            weights.append(_member_marks(name, members, classes))
            names.append(name)
        values = _class_values(fitted)
        if values is not None:
            weights.append((values - values.min()) / np.ptp(values))
        return cls(names, np.column_stack(weights), values)

    @property
    def n_classes(self) -> int:
        return len(self.weights)

    @property
    def merged(self) -> range:
        """The numbers of the measures that are merged classes."""
        return range(self.n_classes, len(self.names))


def _member_marks(name: str, members: Sequence[str], classes: list[str]) -> np.ndarray:
    """Return 1 for each class that is a member of the merged class `name`: (classes,)."""
    class_keys = list(map(label_key, classes))
    members = rejoined(members, classes, label_key)
    for member in members:
        if label_key(member) not in class_keys:
            raise unknown("class", member.strip(), classes, f"Correct --merge {name}.")
    member_keys = list(map(label_key, members))
    if not 0 < len(set(member_keys)) < len(classes):
        raise InputError(f"--merge {name} must name some of {listed(classes, 20)}, but not all.")
    return np.isin(class_keys, member_keys).astype(float)


def _class_values(fitted: Fitted) -> np.ndarray | None:
    """Return the names of ordered classes if those are numbers, and otherwise 1, 2, ..."""
    validation = fitted.model.validation
    if validation is None or not validation.ordered:
        return None
    if len(fitted.classes) > validation.n_classes:  # a new class has no place in the order
        return None
    named = pd.to_numeric(pd.Series(fitted.classes), errors="coerce").to_numpy(float)
    if np.isfinite(named).all() and np.ptp(named) > 0:
        return named
    return np.arange(1.0, len(named) + 1)
