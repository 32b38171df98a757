"""How a kind of interval is declared, and what it is once measured on a model."""

from typing import Protocol

import numpy as np

from qbench.methods.pipeline import Pipeline
from qbench.methods.settings import Part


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
