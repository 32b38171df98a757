"""How a kind of interval is declared, and what it is once measured on a model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from qbench.methods.contracts import EncodedRows, Prediction
from qbench.methods.pipeline import Pipeline
from qbench.methods.settings import Part
from qbench.sampling.samples import Batch


class Errors(Protocol):
    @property
    def caveat(self) -> str:
        """What the intervals leave out, to follow "95%"."""

    def expectation(self) -> str:
        """The error to expect beside that of guessing, in a sentence."""

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        """Lower and upper bounds on each sample's own shares: (2, samples, classes)."""

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Errors that the samples could have together: (draws, samples, classes)."""

    def reach(self, level: float) -> float:
        """Half an interval's width, in root mean squares of the draws."""


class Uncertainty(Part):
    """Declares a kind of interval."""

    def errors(self, model: Pipeline, seed: int) -> Errors | None:
        """None if the model has not held out what this kind needs."""
        raise NotImplementedError


class Estimated(NamedTuple):
    """Samples, and a model's estimates of them."""

    model: Pipeline
    rows: EncodedRows
    batches: Sequence[Batch]
    prediction: Prediction
    sizes: np.ndarray
    seed: int


class FromRows(Part):
    """Declares a kind of interval that reads each sample's rows, and not just its estimate."""

    def bounds(self, estimated: Estimated, level: float) -> np.ndarray:
        """Lower and upper bounds on each sample's own shares: (2, samples, classes)."""
        raise NotImplementedError
