"""A labelled data set, with or without a fixed test split."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qbench.documents import Documents, content_hash, kind_of
from qbench.files.labels import number_labels, number_test_labels
from qbench.notices import InputError


class Labelled(NamedTuple):
    documents: Documents
    labels: np.ndarray  # class numbers

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.documents[rows], self.labels[rows])


class GivenSamples(NamedTuple):
    """Test samples that come ready made, with their shares but no labels, as in LeQua."""

    documents: Documents  # the samples end to end, all of one size
    shares: np.ndarray

    @property
    def size(self) -> int:
        return len(self.documents) // len(self.shares)


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: tuple[str, ...]
    train: Labelled
    test: Labelled | None  # None: evaluated by folds
    note: str | None = None  # how this copy differs from the published set
    given: GivenSamples | None = None

    @classmethod
    def of(
        cls,
        name: str,
        train: tuple[Documents, Any],
        test: tuple[Documents, Any] | None = None,
        note: str | None = None,
    ) -> "Dataset":
        """From documents and their labels' names. Test classes are matched by name."""
        classes, numbers, kept = number_labels(train[1])
        training, testing = Labelled(_only(train[0], kept), numbers), None
        if test is not None:
            if kind_of(test[0]) != kind_of(train[0]) or test[0].shape[1:] != train[0].shape[1:]:
                raise InputError(f"The training and test rows of {name} have different columns.")
            numbers, kept = number_test_labels(test[1], classes)
            testing = Labelled(_only(test[0], kept), numbers)
        return cls(name, tuple(map(str, classes)), training, testing, note)

    @property
    def kind(self) -> str:
        return kind_of(self.train.documents)

    @cached_property
    def fingerprint(self) -> str:
        parts = (*self.train, *(self.test or ()), *(self.given or ()))
        return content_hash(np.array(self.classes, dtype=object), *parts)


def _only(documents: Documents, kept: np.ndarray) -> Documents:
    return documents if kept.all() else documents[np.flatnonzero(kept)]
