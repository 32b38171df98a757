"""The real groups among the validation rows, on which choices are made and errors measured."""

from functools import partial
from typing import NamedTuple

import numpy as np

from qbench import metrics
from qbench.methods.contracts import Aggregator, Shares, Validation
from qbench.sampling.bags import shares_of_bags
from qbench.sampling.samples import Batch, Samples, gathered, of_groups

FEWEST_GROUPS, FEWEST_ROWS = 3, 10


class HeldGroups(NamedTuple):
    validation: Validation
    rows: np.ndarray  # places among the validation rows
    group_of_row: np.ndarray

    @classmethod
    def of(cls, validation: Validation, fewest: int = FEWEST_GROUPS) -> "HeldGroups | None":
        """Those large enough to have shares worth the name, if there are enough of them."""
        if validation.groups is None:
            return None
        is_large = np.bincount(validation.groups) >= FEWEST_ROWS
        rows = np.flatnonzero(is_large[validation.groups])
        numbers = (np.cumsum(is_large) - 1)[validation.groups[rows]]
        return cls(validation, rows, numbers) if is_large.sum() >= fewest else None

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.group_of_row)

    @property
    def shares(self) -> Shares:
        labels = self.validation.labels[self.rows]
        return shares_of_bags(self.group_of_row, labels, self.validation.n_classes)

    @property
    def batches(self) -> list[Batch]:
        """As samples of the validation rows."""
        placed = of_groups(self.group_of_row)
        return [(at, Samples.of(self.rows[some.indices], some.weights)) for at, some in placed]

    def estimates(self, aggregator: Aggregator) -> Shares:
        return gathered(partial(aggregator.aggregate, self.validation.rows), self.batches)

    def error(self, aggregator: Aggregator) -> float:
        return self.error_of(self.estimates(aggregator))

    def error_of(self, estimated: Shares) -> float:
        """NMD for ordered classes, and otherwise MAE."""
        measure = metrics.nmd if self.validation.ordered else metrics.mae
        return float(measure(self.shares, estimated).mean())
