"""What an estimate rests on: the model, each group's own checked rows, or those of all groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from qbench.audit.ppi import DRAWS, CheckedSample, PpiEstimate, wilson_interval
from qbench.estimation.measures import Measures
from qbench.uncertainty.contracts import Errors


class Evidence(Protocol):
    @property
    def shares(self) -> np.ndarray:
        """(samples, measures)."""

    def bounds(self, level: float) -> np.ndarray:
        """(2, samples, measures). A mean's are left to its margins."""

    def draws(self, level: float, rng: np.random.Generator) -> np.ndarray:
        """Joint errors (draws, samples, measures), whose root mean square is half a width."""


@dataclass
class ByModel:
    of_classes: np.ndarray
    sizes: np.ndarray
    errors: Errors | None
    measures: Measures

    @property
    def shares(self) -> np.ndarray:
        return self.of_classes @ self.measures.columns

    def bounds(self, level: float) -> np.ndarray:
        if self.errors is None:
            return np.full((2, *self.shares.shape), np.nan)
        ends = self.errors.intervals(self.of_classes, self.sizes, level)
        bounds = ends @ self.measures.columns
        for merged in self.measures.merged:
            is_in = self.measures.columns[:, merged] > 0
            # The other classes' sum has the same error, and the fewer the terms, the better known.
            is_fewer = 2 * is_in.sum() <= len(is_in)
            terms = is_in if is_fewer else ~is_in
            below, above = self._of_sum(np.abs(ends - self.of_classes)[..., terms], terms)
            reach = [-below, above] if is_fewer else [-above, below]
            bounds[..., merged] = self.shares[:, merged] + reach
        return bounds

    def draws(self, level: float, rng: np.random.Generator) -> np.ndarray:
        if self.errors is None:
            return np.full((DRAWS, *self.shares.shape), np.nan)
        return self._draws @ self.measures.columns * self.errors.reach(level)

    @cached_property
    def _draws(self) -> np.ndarray:
        assert self.errors is not None
        return self.errors.draws(self.of_classes, self.sizes)

    def _of_sum(self, distances: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """The terms' distances to their bounds, added as their errors correlate (MOVER)."""
        drawn = self._draws[..., terms] + 1e-12
        return half_width(np.einsum("dst,est->des", drawn / half_width(drawn), distances))


@dataclass
class Separate:
    tallies: list[CheckedSample]
    measures: Measures

    @cached_property
    def _alone(self) -> list[PpiEstimate]:
        return [tally.ppi() for tally in self.tallies]

    @property
    def shares(self) -> np.ndarray:
        return np.array([audit.shares for audit in self._alone]) @ self.measures.columns

    def bounds(self, level: float) -> np.ndarray:
        columns = self.measures.columns
        bounds = np.stack([audit.bounds(level) for audit in self._alone], axis=1) @ columns
        for merged in self.measures.merged:
            or_not = np.column_stack([columns[:, merged], 1 - columns[:, merged]])
            worth = [tally.of_measures(or_not).ppi().effective_labels[0] for tally in self.tallies]
            bounds[..., merged] = wilson_interval(
                self.shares[:, merged].clip(0, 1), np.array(worth), level
            )
        return bounds

    def draws(self, level: float, rng: np.random.Generator) -> np.ndarray:
        drawn = np.stack([audit.draws(level, rng) for audit in self._alone], axis=1)
        return drawn @ self.measures.columns


@dataclass
class Widened:
    """Other evidence, with intervals that reach further where the model has a blind spot."""

    evidence: Evidence
    reach: np.ndarray  # down and up: (2, samples, measures)

    @property
    def shares(self) -> np.ndarray:
        return self.evidence.shares

    def bounds(self, level: float) -> np.ndarray:
        signs = np.array([-1, 1])[:, None, None]
        return (self.evidence.bounds(level) + signs * self.reach).clip(0, 1)

    def draws(self, level: float, rng: np.random.Generator) -> np.ndarray:
        margins = self.evidence.draws(level, rng)
        if not self.reach.any():
            return margins
        # The samples may all err alike or each in its own way, so both errors are drawn in full.
        # Then neither a total over the samples nor a change between two looks surer than it is.
        shared = rng.normal(size=(len(margins), 1, 1))
        own = rng.normal(size=margins.shape)
        return margins + self.reach.max(axis=0) * (shared + own)


def half_width(margins: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(margins).mean(axis=0))
