"""Several labels a row: a two-class fit for each label, all on the same features."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from qbench.base.documents import Documents
from qbench.base.notices import listed, listening, note, tell
from qbench.base.storable import storable
from qbench.features.sharing import sharing
from qbench.files.label_cells import NOT_LABELLED, label_key, labels_in, no_label_marks
from qbench.files.label_sets import NO_LABEL, label_names, marked, two_classes
from qbench.methods.contracts import EncodedRows, Shares
from qbench.methods.tasks import WorkCache
from qbench.model.fitted import Fitted
from qbench.model.fitting import Recipe
from qbench.model.profile import Unfamiliar, most_unfamiliar
from qbench.sampling.samples import Samples

APART = "Each label is estimated on its own, so the shares need not sum to 1."


@storable("several-labels")
@dataclass(frozen=True)
class SeveralLabels(Fitted):
    """Its classes are the labels, and a row of it is those of the labels' fits side by side."""

    by_label: list[Fitted] = field(default_factory=list)  # the inherited model is the first one's
    separator: str = "|"

    def apart(self, side_by_side: np.ndarray) -> list[tuple[Fitted, np.ndarray]]:
        return list(zip(self.by_label, np.hsplit(side_by_side, len(self.classes)), strict=True))

    def rows_apart(self, rows: EncodedRows) -> list[tuple[Fitted, EncodedRows]]:
        """Return each label's fit, with its own part of the encoded rows."""
        count = len(self.classes)
        sketches = [None] * count if rows.sketch is None else np.hsplit(rows.sketch, count)
        parts = map(EncodedRows, np.hsplit(rows.posteriors, count), sketches)
        return list(zip(self.by_label, parts, strict=True))

    @property
    def is_binary(self) -> bool:
        return False

    @property
    def answers(self) -> str:
        return f"{super().answers} (with {self.separator!r} between several, or {NO_LABEL!r})"

    def numbered(self, answers: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """A number has a bit for each label.

        An answer such as '-' or '[]' could mean "none" or "not checked". It is understood only
        where other answers say `NO_LABEL`.
        """
        keys = set(map(label_key, self.classes))
        given = [set(map(label_key, labels_in(cell, self.separator))) for cell in answers]
        numbers = marked(answers, self.classes, self.separator) @ 2 ** np.arange(len(keys))
        if any(NO_LABEL in each for each in given):
            marks = no_label_marks((), keys)
            is_unchecked = np.array([each <= marks for each in given])
        else:
            marks = (NOT_LABELLED - keys) | {""}
            is_unchecked = np.array([bool(each) and each <= marks for each in given])
        is_understood = np.array([bool(each) and each <= keys | {NO_LABEL} for each in given])
        return np.where(is_unchecked, -1, numbers), ~(is_unchecked | is_understood)

    def posteriors(self, rows: EncodedRows) -> None:
        return None

    def encode(self, documents: Documents) -> EncodedRows:
        with sharing():
            first = super().encode(documents)
            parts = [first, *(each.encode(documents) for each in self.by_label[1:])]
        posteriors = np.hstack([part.posteriors for part in parts])
        sketches = [part.sketch for part in parts if part.sketch is not None]
        return EncodedRows(posteriors, np.hstack(sketches) if sketches else None)

    def _measure(self, documents: Documents, rows: EncodedRows) -> np.ndarray:
        return np.hstack([each._measure(documents, part) for each, part in self.rows_apart(rows)])

    def unfamiliar(self, measured: np.ndarray, weights: np.ndarray) -> Unfamiliar | None:
        found = (each.unfamiliar(part, weights) for each, part in self.apart(measured))
        return most_unfamiliar(found)

    @property
    def is_guess(self) -> bool:
        return all(each.is_guess for each in self.by_label)

    def shares(self, rows: EncodedRows, sample: Samples) -> Shares:
        return np.array([each.shares(part, sample)[1] for each, part in self.rows_apart(rows)])

    def interval(self, rows: EncodedRows, sample: Samples, level: float) -> np.ndarray:
        by_label = [each.interval(part, sample, level) for each, part in self.rows_apart(rows)]
        return np.column_stack([interval[:, 1] for interval in by_label])

    def labels(self, rows: EncodedRows) -> np.ndarray:
        has = np.column_stack([e.labels(part) == e.classes[1] for e, part in self.rows_apart(rows)])
        return np.array([self.separator.join(self.class_array[row]) or NO_LABEL for row in has])


@contextmanager
def naming_labels(names: list[str]) -> Iterator[Callable[[str], AbstractContextManager[None]]]:
    """Say each thing once, at the end, with the labels that it is about unless it is about all."""
    about: dict[tuple[str, str], list[str]] = {}
    yield lambda name: listening(lambda *said: about.setdefault(said, []).append(name))
    for (level, message), repeated in about.items():
        labels = dict.fromkeys(repeated)
        tell(level, message if len(labels) == len(names) else f"{listed(labels)}: {message}")


def fit_several(
    recipe: Recipe,
    documents: Documents,
    cells: Iterable[object],
    groups: np.ndarray | None,
    separator: str,
) -> SeveralLabels:
    names, features, by_label = label_names(cells, separator), WorkCache(), []
    with sharing(), naming_labels(names) as speaking_of:
        for name, labels in zip(names, marked(cells, names, separator).T, strict=True):
            task = replace(recipe.task(documents, labels, groups, False), cache=WorkCache(features))
            with speaking_of(name):
                by_label.append(recipe.fit(task, list(two_classes(name))))
    note(APART)
    first = vars(replace(by_label[0], classes=names))
    return SeveralLabels(**first, by_label=by_label, separator=separator)
