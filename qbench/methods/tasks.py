"""What a representation is fitted on: a `Task` of labelled rows, or a `BagTask` of bags."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np

from qbench.base.documents import Documents, is_mixed
from qbench.base.notices import overhearing, tell
from qbench.data.dataset import GivenSamples
from qbench.features.tables import fit_mixed
from qbench.features.vectors import Features
from qbench.methods.encoders import Encoder

T = TypeVar("T")
OnEpoch = Callable[[int, int, float], None]  # epochs done, epochs in all, validation error


class _Done(NamedTuple):
    result: object
    seconds: float
    notices: list[tuple[str, str]]  # the level and the message of each


class WorkCache:
    """Work that methods with the same training data and seed do only once.

    Attributes:
        label_free: the cache for work that needs no labels, such as TF-IDF. Tasks that differ only
            in their labels share it.
        seconds_spared: the time that reuse has saved, so that `timed` can charge it all the same.
    """

    def __init__(self, label_free: "WorkCache | None" = None) -> None:
        self.label_free = label_free or self
        self.seconds_spared = 0.0
        self._done: dict[Hashable, _Done] = {}

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, which is called only when `key` is first seen."""
        if key in self._done:
            self.seconds_spared += self._done[key].seconds
            # The work may first have been done in a muted trial, so its notices are told again.
            for level, message in self._done[key].notices:
                tell(level, message)
        else:
            with overhearing() as notices:
                result, seconds = self.timed(compute)
            self._done[key] = _Done(result, seconds, notices)
        return cast(T, self._done[key].result)

    def timed(self, compute: Callable[[], T]) -> tuple[T, float]:
        """Return the result, and the seconds that it would have taken with nothing shared."""
        start = perf_counter() + self.seconds_spared
        result = compute()
        return result, perf_counter() + self.seconds_spared - start


@dataclass(frozen=True, kw_only=True)
class Training:
    """What both kinds of task have.

    Attributes:
        documents: the n training documents.
        n_classes: the number of classes.
        seed: of all that is random in the fit.
        encoder: how the learner is to read the documents; `pipeline.learn` fills it in.
        cache: shared by all methods that are fitted on this data.
        on_epoch: is told of a network's progress.
        checkpoint: the file from which a network's interrupted training goes on.
    """

    documents: Documents
    n_classes: int
    seed: int
    encoder: Encoder = field(default_factory=Encoder)
    cache: WorkCache = field(default_factory=WorkCache)
    on_epoch: OnEpoch = lambda epoch, epochs, error: None
    checkpoint: Path | None = None

    def vectors(self, encoder: Encoder | None = None) -> tuple[Features, Documents]:
        """Return an encoder's fitted transform, and the training vectors (n, features)."""
        encoder = encoder or self.encoder
        cache = self.cache.label_free
        if is_mixed(self.documents):
            return cache.once(encoder, lambda: fit_mixed(self.documents, encoder.vectors))
        return cache.once(encoder, lambda: encoder.vectors(self.documents))

    def seen_through(self, view: Features) -> Self:
        """Return the task on the view's output, with a cache that belongs to that view."""
        key = (type(view), getattr(view, "identity", ""))
        label_free = self.cache.label_free.once(key, WorkCache)
        cache = label_free
        if self.cache.label_free is not self.cache:
            cache = self.cache.once(key, lambda: WorkCache(label_free))
        return replace(self, documents=view.transform(self.documents), cache=cache)


class Described(NamedTuple):
    """A linear classifier made from descriptions of the classes, and from no label."""

    features: Features
    coefficients: np.ndarray
    intercepts: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Task(Training):
    """Labelled training data. Labels are class numbers."""

    labels: np.ndarray
    groups: np.ndarray | None = None  # each row's real group, under any name
    ordered: bool = False
    development: GivenSamples | None = None  # of known shares, and never those that are scored
    tune_for: str | None = None  # the error that tuning lowers, if not the usual one
    described: Described | None = None  # a further member for `auto`'s stack


@dataclass(frozen=True, kw_only=True)
class BagTask(Training):
    """Training data in bags of known class shares. There is no field for a document's label."""

    bag_of_row: np.ndarray  # (documents,), numbered from 0
    shares: np.ndarray  # (bags, classes)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.bag_of_row)
