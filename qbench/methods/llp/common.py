"""What the label-proportion methods share: bag means, and tuning on held-out bags."""

from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from qbench.base.documents import Documents, is_sparse
from qbench.methods.classifiers.linear import Linear, LinearWeights, Regularised
from qbench.methods.contracts import Learned, Learner
from qbench.methods.settings import Part, setting
from qbench.methods.tasks import BagTask
from qbench.sampling.samples import generator

_TUNING_FOLDS = 3
_FEWEST_BAGS_TO_TUNE = 9


class Bags(NamedTuple):
    vectors: Documents
    bag_of_row: np.ndarray
    shares: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.bag_of_row)

    def averaging(self) -> sparse.csc_matrix:
        """The (bags, rows) matrix that takes bag means."""
        columns = np.arange(len(self.bag_of_row) + 1)
        return sparse.csc_matrix((1 / self.sizes[self.bag_of_row], self.bag_of_row, columns))

    def misses(self, posteriors: np.ndarray) -> np.ndarray:
        """Each bag's mean posterior less its shares."""
        return self.averaging() @ posteriors - self.shares

    def only(self, kept: np.ndarray) -> "Bags":
        """The bags where `kept` is true, numbered again."""
        rows = np.flatnonzero(kept[self.bag_of_row])
        numbers = (np.cumsum(kept) - 1)[self.bag_of_row[rows]]
        return Bags(self.vectors[rows], numbers, self.shares[kept])

    def blank_weights(self) -> LinearWeights:
        n_classes = self.shares.shape[1]
        return LinearWeights(np.zeros((self.vectors.shape[1], n_classes)), np.zeros(n_classes))


def bag_folds(count: int, seed: int) -> np.ndarray:
    return generator(seed, "held-out bags").permutation(count) % _TUNING_FOLDS


class MeetsShares(Part):
    share_penalty: float = setting(
        0.0, "Weight of missing a bag's shares; 0 means they must be met"
    )


class LinearFromBags(Learner, Regularised):
    """From vectors (n, d) and their bags' prevalences (bags, classes) to weights (d, classes).

    Args:
        c: C, the inverse regularisation; 0 leaves it to held-out bags.
    """

    from_bags = True
    candidates: ClassVar[tuple[float, ...]]  # for C, on rows of unit length
    tunes_on_posteriors: ClassVar[bool] = False

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        raise NotImplementedError

    def fit_bags(self, task: BagTask) -> Learned:
        return Learned(Linear(task.vectors()[0], *self.tuned_weights(task)))

    def tuned_weights(self, task: BagTask) -> LinearWeights:
        bags = Bags(task.vectors()[1], task.bag_of_row, task.shares)
        return self.weights(bags, self.c or self._chosen_c(bags, task.seed), task.seed)

    def scaled_candidates(self, bags: Bags) -> list[float]:
        """Rows of unit length and standardised rows need very different C for the same effect."""
        vectors = bags.vectors
        squares = vectors.multiply(vectors) if is_sparse(vectors) else vectors**2
        return [c * len(bags.bag_of_row) / (float(squares.sum()) or 1) for c in self.candidates]

    def for_trials(self) -> "LinearFromBags":
        return self

    def _chosen_c(self, bags: Bags, seed: int) -> float:
        """The candidate that best predicts the shares of held-out bags."""
        scaled, (count, n_classes) = self.scaled_candidates(bags), bags.shares.shape
        if len(scaled) == 1 or count < _FEWEST_BAGS_TO_TUNE:
            return scaled[len(scaled) // 2]
        fold = bag_folds(count, seed)
        errors = np.zeros(len(scaled))
        for k in range(_TUNING_FOLDS):
            known, held = bags.only(fold != k), bags.only(fold == k)
            for i, c in enumerate(scaled):
                logits = self.for_trials().weights(known, c, seed).logits(held.vectors)
                votes = np.eye(n_classes)[logits.argmax(axis=1)]
                predicted = softmax(logits, 1) if self.tunes_on_posteriors else votes
                errors[i] += held.sizes @ np.square(held.misses(predicted)).sum(axis=1)
        return scaled[errors.argmin()]
