"""What a representation is fitted on."""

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


class WorkCache:
    """Work that methods with the same training data and seed do only once."""

    def __init__(self, label_free: "WorkCache | None" = None) -> None:
        self.label_free = label_free or self  # for work that other labels of these rows share
        self._done: dict[Hashable, tuple[object, float, list[tuple[str, str]]]] = {}
        self.seconds_spared = 0.0  # so that each method is still charged its full cost

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key in self._done:
            self.seconds_spared += self._done[key][1]
            for said in self._done[key][2]:  # it may first have been done in a muted trial
                tell(*said)
        else:
            with overhearing() as heard:
                self._done[key] = *self.timed(compute), heard
        return cast(T, self._done[key][0])

    def timed(self, compute: Callable[[], T]) -> tuple[T, float]:
        """The result, and the seconds it would have taken with nothing shared."""
        start = perf_counter() + self.seconds_spared
        result = compute()
        return result, perf_counter() + self.seconds_spared - start


@dataclass(frozen=True, kw_only=True)
class Training:
    documents: Documents
    n_classes: int
    seed: int
    encoder: Encoder = field(default_factory=Encoder)
    cache: WorkCache = field(default_factory=WorkCache)
    on_epoch: OnEpoch = lambda epoch, epochs, error: None
    checkpoint: Path | None = None

    def vectors(self, encoder: Encoder | None = None) -> tuple[Features, Documents]:
        encoder, cache = encoder or self.encoder, self.cache.label_free
        if is_mixed(self.documents):
            return cache.once(encoder, lambda: fit_mixed(self.documents, encoder.vectors))
        return cache.once(encoder, lambda: encoder.vectors(self.documents))

    def seen_through(self, view: Features) -> Self:
        """With other documents, and so with other work to share."""
        key = type(view), getattr(view, "identity", "")
        cache = label_free = self.cache.label_free.once(key, WorkCache)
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
    described: Described | None = None


@dataclass(frozen=True, kw_only=True)
class BagTask(Training):
    """Training data in bags of known class shares. There is no field for a document's label."""

    bag_of_row: np.ndarray  # (documents,), numbered from 0
    shares: np.ndarray  # (bags, classes)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.bag_of_row)
