"""A labelled data set, with or without a fixed test split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qbench.base.documents import Documents, content_hash, kind_of
from qbench.base.notices import InputError
from qbench.files.labels import number_labels, number_test_labels, order_of


class Labelled(NamedTuple):
    documents: Documents
    labels: np.ndarray  # class numbers
    groups: np.ndarray | None = None  # each row's, by name

    def take(self, rows: np.ndarray) -> "Labelled":
        groups = None if self.groups is None else self.groups[rows]
        return Labelled(self.documents[rows], self.labels[rows], groups)


class Named(NamedTuple):
    """Documents with their labels and groups as written."""

    documents: Documents
    labels: ArrayLike
    groups: np.ndarray | None = None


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
    ordered: bool = False
    development: GivenSamples | None = None  # for tuning alone

    @classmethod
    def of(
        cls,
        name: str,
        train: Named,
        test: Named | None = None,
        note: str | None = None,
        order: Sequence[str] = (),
    ) -> "Dataset":
        """Test classes are matched by name."""
        order = order_of(train.labels, order)
        classes, *numbered = number_labels(train.labels, order)
        training, testing = _labelled(train, *numbered), None
        if test is not None:
            known, new = train.documents, test.documents
            if kind_of(known) != kind_of(new) or known.shape[1:] != new.shape[1:]:
                raise InputError(f"The training and test rows of {name} have different columns.")
            testing = _labelled(test, *number_test_labels(test.labels, classes))
        return cls(name, tuple(map(str, classes)), training, testing, note, ordered=bool(order))

    @classmethod
    def stratified(
        cls, name: str, documents: Documents, labels: np.ndarray, train: float, order: Sequence[str]
    ) -> "Dataset":
        """`train` is a share of the rows, or their number."""
        from sklearn.model_selection import train_test_split

        parts = train_test_split(
            documents, labels, train_size=train, stratify=labels, random_state=0
        )
        return cls.of(name, Named(*parts[::2]), Named(*parts[1::2]), order=order)

    @cached_property
    def fingerprint(self) -> str:
        parts = [
            np.array(self.classes, object),
            *self.train,
            *(self.test or ()),
            *(self.given or ()),
        ]
        return content_hash(*(p for p in parts if p is not None), *[np.ones(1)] * self.ordered)


def _labelled(named: Named, numbers: np.ndarray, kept: np.ndarray) -> Labelled:
    documents = named.documents if kept.all() else named.documents[np.flatnonzero(kept)]
    return Labelled(documents, numbers, None if named.groups is None else named.groups[kept])
