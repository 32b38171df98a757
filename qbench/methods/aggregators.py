"""The second half of a classifier-based method: from posteriors to class shares."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Validation:
    """Posteriors of documents that the classifier was not fitted on."""

    posteriors: np.ndarray  # (rows, classes), float32
    labels: np.ndarray
    weights: np.ndarray  # all 1, except in a bootstrap resample
    prior: np.ndarray | None = None  # the classifier's training shares, where these rows' differ

    @classmethod
    def unweighted(cls, posteriors: np.ndarray, labels: np.ndarray) -> "Validation":
        return cls(posteriors, labels, np.ones(len(labels)))

    @property
    def n_classes(self) -> int:
        return self.posteriors.shape[1]

    @property
    def class_weights(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.n_classes)

    def class_means(self, values: np.ndarray) -> np.ndarray:
        """(rows, d) -> (classes, d)."""
        sums = [np.bincount(self.labels, self.weights * v, self.n_classes) for v in values.T]
        return np.stack(sums, axis=1) / self.class_weights[:, None]


class Aggregator(Protocol):
    def aggregate(self, posteriors: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Pool (rows, classes) and indices (samples, n) -> shares (samples, classes)."""
        ...
