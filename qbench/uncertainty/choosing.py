"""The errors to expect of a pipeline: those on held-out groups, or else simulated ones."""

from typing import Protocol

import numpy as np

from qbench.base.notices import note
from qbench.methods.held_groups import HeldGroups
from qbench.methods.pipeline import Pipeline
from qbench.uncertainty.bootstrap import SimulatedErrors
from qbench.uncertainty.conformal import GroupErrors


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


def errors_of(model: Pipeline, seed: int) -> Errors | None:
    if model.held_bags is not None:
        return GroupErrors.of_bags(model.held_bags)
    if model.validation is None:
        note("This model has no held-out rows or bags, so it gives no intervals.")
        return None
    if groups := HeldGroups.of(model.validation):
        return GroupErrors.of(model, groups, seed)
    return SimulatedErrors.of(model, model.validation, seed)
