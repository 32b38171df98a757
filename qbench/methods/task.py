"""What a method is given, and what it returns."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from qbench.documents import Documents

T = TypeVar("T")
Settings = dict[str, Any]


class Shared:
    """Work that methods with the same training data and seed do only once."""

    def __init__(self) -> None:
        self._done: dict[str, tuple[Any, float]] = {}
        self.seconds_spared = 0.0  # so that each method is still charged its full cost

    def once(self, key: object, compute: Callable[[], T]) -> T:
        name = json.dumps(key, sort_keys=True)
        if name in self._done:
            self.seconds_spared += self._done[name][1]
        else:
            result, seconds = self.timed(compute)
            self._done[name] = (result, seconds)
        return self._done[name][0]

    def timed(self, compute: Callable[[], T]) -> tuple[T, float]:
        """The result, and the seconds it would have taken with nothing shared."""
        start = perf_counter() + self.seconds_spared
        result = compute()
        return result, perf_counter() + self.seconds_spared - start


@dataclass(frozen=True, kw_only=True)
class Training:
    documents: Documents
    n_classes: int
    encoder: str | None
    settings: Settings
    seed: int
    shared: Shared = field(default_factory=Shared)
    on_epoch: Callable[[int, int, float], None] = lambda epoch, epochs, error: None
    checkpoint: Path | None = None

    def only(self, names: Iterable[str]) -> Settings:
        return {name: self.settings[name] for name in names if name in self.settings}


@dataclass(frozen=True, kw_only=True)
class Task(Training):
    """Labelled training data. Labels are class numbers."""

    labels: np.ndarray


@dataclass(frozen=True, kw_only=True)
class BagTask(Training):
    """Training data in bags of known class shares. There is no field for a document's label."""

    bag_of_row: np.ndarray  # (documents,), numbered from 0
    shares: np.ndarray  # (bags, classes)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.bag_of_row)


class HeldOut(NamedTuple):
    """Encoded documents that the encoder was not fitted on, with their labels."""

    rows: Any
    labels: np.ndarray


class Model:
    """A fitted method. Only `encode` reads documents; samples are indices into its rows."""

    def encode(self, documents: Documents) -> Any:
        """One row a document, which depends on that document alone."""
        raise NotImplementedError

    def aggregate(self, rows: Any, indices: np.ndarray) -> np.ndarray:
        """Class shares of each sample: (samples, n) indices -> (samples, classes)."""
        raise NotImplementedError

    def label(self, rows: Any) -> np.ndarray | None:
        """Each document's class number, where the method classifies."""
        return None

    def held_out(self) -> HeldOut | None:
        return None

    def recalibrated(self, weights: np.ndarray) -> "Model | None":
        """Calibrated again with these weights on the held-out rows; None if nothing changes."""
        return None

    def encoder_identity(self) -> object:
        """Models with the same object here encode alike, so a pool is encoded once for all."""
        return self

    def account(self) -> str:
        """What training chose, in a sentence, if it chose anything."""
        return ""
