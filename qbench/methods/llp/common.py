"""What the label-proportion methods share: bag means, tuning on held-out bags, and counting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from qbench.documents import Documents
from qbench.methods.counting import Count
from qbench.methods.linear import Linear, LinearWeights, vectors_of
from qbench.methods.task import BagTask, Model
from qbench.sampling.draws import generator
from qbench.storable import storable

_TUNING_FOLDS = 3
_FEWEST_BAGS_TO_TUNE = 9


@storable("labeller")
@dataclass(frozen=True)
class Labeller(Model):
    """Label each document, then count. With no labelled rows there is nothing to adjust by."""

    classifier: Any

    def encode(self, documents: Documents) -> np.ndarray:
        return self.classifier.transform(documents)

    def aggregate(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return Count(hard=True, confusion=None).aggregate(rows, indices)

    def label(self, rows: np.ndarray) -> np.ndarray:
        return rows.argmax(axis=1)


class Bags(NamedTuple):
    vectors: Documents
    bag_of_row: np.ndarray
    shares: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.bag_of_row)

    def averaging(self) -> sparse.csr_matrix:
        """The (bags, rows) matrix that takes bag means."""
        entries = (self.bag_of_row, np.arange(len(self.bag_of_row)))
        return sparse.csr_matrix((1 / self.sizes[self.bag_of_row], entries))

    def only(self, kept: np.ndarray) -> "Bags":
        """The bags where `kept` is true, numbered again."""
        rows = np.flatnonzero(kept[self.bag_of_row])
        return Bags(
            self.vectors[rows], (np.cumsum(kept) - 1)[self.bag_of_row[rows]], self.shares[kept]
        )

    def blank_plane(self) -> LinearWeights:
        n_classes = self.shares.shape[1]
        return LinearWeights(np.zeros((self.vectors.shape[1], n_classes)), np.zeros(n_classes))


BagLearner = Callable[[Bags, float], LinearWeights]


def bags_of(task: BagTask) -> Bags:
    return Bags(vectors_of(task)[1], task.bag_of_row, task.shares)


def tuned_c(
    task: BagTask, learn: BagLearner, candidates: Sequence[float], soft: bool = False
) -> float:
    """The user's C, or the candidate that best predicts the shares of held-out bags."""
    bags = bags_of(task)
    # Rows of unit length and standardised rows need very different C for the same effect.
    squares = (
        bags.vectors.multiply(bags.vectors) if sparse.issparse(bags.vectors) else bags.vectors**2
    )
    scaled = [c * len(bags.bag_of_row) / (float(squares.sum()) or 1) for c in candidates]
    if task.settings["c"] or len(scaled) == 1 or len(bags.shares) < _FEWEST_BAGS_TO_TUNE:
        return task.settings["c"] or scaled[len(scaled) // 2]
    fold = generator(task.seed, "held-out bags").permutation(len(bags.shares)) % _TUNING_FOLDS
    errors = np.zeros(len(scaled))
    for k in range(_TUNING_FOLDS):
        known, held = bags.only(fold != k), bags.only(fold == k)
        for i, c in enumerate(scaled):
            logits = learn(known, c).logits(held.vectors)
            predicted = (
                softmax(logits, axis=1) if soft else np.eye(task.n_classes)[logits.argmax(axis=1)]
            )
            errors[i] += held.sizes @ np.square(held.averaging() @ predicted - held.shares).sum(
                axis=1
            )
    return scaled[errors.argmin()]


def linear_labeller(task: BagTask, plane: LinearWeights) -> Labeller:
    return Labeller(Linear(vectors_of(task)[0], *plane))
