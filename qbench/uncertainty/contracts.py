"""How a kind of interval is declared, and what it is once measured on a model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from qbench.methods.contracts import EncodedRows, Prediction
from qbench.methods.pipeline import Pipeline
from qbench.methods.settings import Part
from qbench.sampling.samples import Batch


class Errors(Protocol):
    """The errors that a model makes on held-out data, applied to estimates of new samples.

    In both `intervals` and `draws`, `estimated` holds the samples' estimated shares (samples,
    classes), and `sizes` their numbers of rows (samples,). The target is the share in each sample
    itself, and not in a population that it was drawn from.
    """

    @property
    def caveat(self) -> str:
        """What the intervals cover and leave out, worded to follow "95%"."""

    def expectation(self) -> str:
        """Say in a sentence what error to expect, beside the error of guessing."""

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        """Return the lower and the upper bounds: (2, samples, classes)."""

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return errors (estimate - truth) that the samples could have together.

        The shape is (draws, samples, classes). Totals and changes get their intervals from these.
        """

    def critical_value(self, level: float) -> float:
        """Return half an interval's width, in root mean squares of the draws."""


class Uncertainty(Part):
    """Declares a kind of interval that needs only a sample's estimate and size."""

    def errors(self, model: Pipeline, seed: int) -> Errors | None:
        """Measure the model's errors. Return None if it has not held out what this kind needs."""
        raise NotImplementedError


class Estimated(NamedTuple):
    """Samples, and a model's estimates of them."""

    model: Pipeline
    rows: EncodedRows  # the pool
    batches: Sequence[Batch]  # the samples, as indices into the pool
    prediction: Prediction
    sizes: np.ndarray  # of the samples, in rows
    seed: int


class FromRows(Part):
    """Declares a kind of interval that reads each sample's rows, and not just its estimate."""

    def bounds(self, estimated: Estimated, level: float) -> np.ndarray:
        """Return the lower and the upper bounds on each sample's shares: (2, samples, classes)."""
        raise NotImplementedError
