"""A labelled data set, with or without a fixed test split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qbench.base.documents import Documents, content_hash, kind_of
from qbench.base.notices import InputError, warn
from qbench.files.copies import copies_of_known
from qbench.files.label_sets import label_names, marked, two_classes
from qbench.files.labels import number_labels, number_test_labels, order_of


class Labelled(NamedTuple):
    documents: Documents
    labels: np.ndarray  # class numbers; or, with several labels a row, marks (rows, labels)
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
        separator: str | None = None,
    ) -> "Dataset":
        """Test classes are matched by name."""
        if test is not None:
            known = train.documents
            new = test.documents
            if kind_of(known) != kind_of(new) or known.shape[1:] != new.shape[1:]:
                raise InputError(f"The training and test rows of {name} have different columns.")
        if separator is not None:
            return cls.of_label_sets(name, train, test, note, separator)
        order = order_of(train.labels, order)
        classes, *numbered = number_labels(train.labels, order)
        training = _labelled(train, *numbered)
        testing = None
        if test is not None:
            testing = _labelled(test, *number_test_labels(test.labels, classes))
        return cls(name, tuple(map(str, classes)), training, testing, note, ordered=bool(order))

    @classmethod
    def of_label_sets(
        cls, name: str, train: Named, test: Named | None, note: str | None, separator: str
    ) -> "Dataset":
        names = label_names(pd.Series(train.labels), separator)

        def labelled(named: Named) -> Labelled:
            return Labelled(
                named.documents, marked(pd.Series(named.labels), names, separator), named.groups
            )

        return cls(name, tuple(names), labelled(train), labelled(test) if test else None, note)

    def without_training_rows_in_test(self) -> "Dataset":
        """Leave out the test rows that are copies of training rows."""
        assert self.test is not None
        is_copy = copies_of_known(self.train.documents, self.test.documents)
        said = f"{is_copy.sum():,} of {len(is_copy):,} test rows are copies of training rows"
        if is_copy.all():
            raise InputError(f"{said}. Give other test rows, or --keep-copies.")
        if not is_copy.any():
            return self
        warn(f"{said}, so they are left out. If they are separate cases, give --keep-copies.")
        return replace(self, test=self.test.take(np.flatnonzero(~is_copy)))

    def by_label(self) -> list["Dataset"]:
        """Itself or, with several labels a row, a set of two classes for each label."""
        if self.train.labels.ndim == 1:
            return [self]
        return [
            replace(
                self,
                name=f"{self.name}: {label}",
                classes=two_classes(label),
                train=self.train._replace(labels=self.train.labels[:, place]),
                test=self.test and self.test._replace(labels=self.test.labels[:, place]),
            )
            for place, label in enumerate(self.classes)
        ]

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
