"""What is estimated of a group: each class's share, those of merged classes, and their mean."""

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
    names: list[str]  # of the classes, and then of the merged ones
    columns: np.ndarray  # (classes, measures), from 0 to 1; the last is the mean, if there is one
    values: np.ndarray | None  # of ordered classes

    @classmethod
    def of(cls, fitted: Fitted, merges: Mapping[str, Sequence[str]]) -> "Measures":
        names, values = [str(name) for name in fitted.classes], _class_values(fitted)
        columns = [np.eye(len(names))]
        if merges and isinstance(fitted, SeveralLabels):
            raise InputError("--merge adds shares up, and a row may have several of these labels.")
        for name, members in merges.items():
            if label_key(name) in map(label_key, [*names, MEAN]):
                raise InputError(f"--merge {name}: that is a class's name. Choose another.")
            columns.append(_marked(name, members, names[: len(fitted.classes)]))
            names.append(name)
        if values is not None:
            columns.append((values - values.min()) / np.ptp(values))
        return cls(names, np.column_stack(columns), values)

    @property
    def merged(self) -> range:
        return range(len(self.columns), len(self.names))


def _marked(name: str, members: Sequence[str], classes: list[str]) -> np.ndarray:
    keys, members = list(map(label_key, classes)), rejoined(members, classes, label_key)
    if strangers := [member for member in members if label_key(member) not in keys]:
        raise unknown("class", strangers[0].strip(), classes, f"Correct --merge {name}.")
    wanted = list(map(label_key, members))
    if not 0 < len(set(wanted)) < len(keys):
        raise InputError(f"--merge {name} must name some of {listed(classes, 20)}, but not all.")
    return 1.0 * np.isin(keys, wanted)


def _class_values(fitted: Fitted) -> np.ndarray | None:
    """Their names if those are numbers, and else 1, 2, ..."""
    if not (held := fitted.model.validation) or not held.ordered:
        return None
    named = pd.to_numeric(pd.Series(fitted.classes), errors="coerce").to_numpy(float)
    return named if np.isfinite(named).all() and np.ptp(named) else np.arange(1.0, len(named) + 1)
