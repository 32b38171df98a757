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

# Both are set by hand. With fewer bags, the middle candidate for C is taken.
_TUNING_FOLDS = 3
_FEWEST_BAGS_TO_TUNE = 9


class Bags(NamedTuple):
    """Rows in bags of known class shares.

    Attributes:
        vectors: (rows, features), dense or sparse.
        bag_of_row: each row's bag number, (rows,).
        shares: each bag's label proportions, (bags, classes).
    """

    vectors: Documents
    bag_of_row: np.ndarray
    shares: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each bag, (bags,)."""
        return np.bincount(self.bag_of_row)

    def averaging(self) -> sparse.csc_matrix:
        """Return the matrix (bags, rows) whose product with per-row values gives the bag means."""
        weights = 1 / self.sizes[self.bag_of_row]
        column_starts = np.arange(len(self.bag_of_row) + 1)  # one entry in each column
        return sparse.csc_matrix((weights, self.bag_of_row, column_starts))

    def misses(self, posteriors: np.ndarray) -> np.ndarray:
        """Return each bag's mean posterior minus its known shares: (bags, classes)."""
        return self.averaging() @ posteriors - self.shares

    def only(self, kept: np.ndarray) -> "Bags":
        """Return the bags that the mask `kept` (bags,) selects, numbered again from 0."""
        rows = np.flatnonzero(kept[self.bag_of_row])
        numbers = (np.cumsum(kept) - 1)[self.bag_of_row[rows]]
        return Bags(self.vectors[rows], numbers, self.shares[kept])

    def blank_weights(self) -> LinearWeights:
        """Return a linear classifier of all zeros, for a search to start from."""
        n_classes = self.shares.shape[1]
        return LinearWeights(np.zeros((self.vectors.shape[1], n_classes)), np.zeros(n_classes))


def bag_folds(count: int, seed: int) -> np.ndarray:
    """Deal `count` bags at random into three folds, and return each bag's fold number."""
    return generator(seed, "held-out bags").permutation(count) % _TUNING_FOLDS


class MeetsShares(Part):
    """Declares the setting `share_penalty` for the methods that infer each row's label."""

    share_penalty: float = setting(
        0.0, "Weight of missing a bag's shares; 0 means they must be met"
    )


class LinearFromBags(Learner, Regularised):
    """The base of the linear LLP methods. A subclass gives `weights`, and the `candidates` for C.

    Args:
        c: C, the inverse regularisation; 0 chooses it on held-out bags.
    """

    from_bags = True
    candidates: ClassVar[tuple[float, ...]]  # for C, on rows of unit length
    tunes_on_posteriors: ClassVar[bool] = False  # whether C is judged by PCC, and not by CC

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        """Fit the method's linear classifier to these bags, at the inverse regularisation `c`."""
        raise NotImplementedError

    def fit_bags(self, task: BagTask) -> Learned:
        features, _ = task.vectors()
        weights = self.tuned_weights(task)
        return Learned(Linear(features, weights.coefficients, weights.intercepts))

    def tuned_weights(self, task: BagTask) -> LinearWeights:
        """Fit to all the bags, at the user's C or else at the best candidate."""
        _, vectors = task.vectors()
        bags = Bags(vectors, task.bag_of_row, task.shares)
        c = self.c or self._chosen_c(bags, task.seed)
        return self.weights(bags, c, task.seed)

    def scaled_candidates(self, bags: Bags) -> list[float]:
        """Divide the candidates by the rows' mean squared length, so C acts alike at any scale."""
        vectors = bags.vectors
        squares = vectors.multiply(vectors) if is_sparse(vectors) else vectors**2
        sum_of_squares = float(squares.sum()) or 1
        return [c * len(bags.bag_of_row) / sum_of_squares for c in self.candidates]

    def for_trials(self) -> "LinearFromBags":
        """Return the learner that tries the candidates, which may be cheaper than this one."""
        return self

    def _chosen_c(self, bags: Bags, seed: int) -> float:
        """Return the candidate of least squared error in held-out bags' shares, by their sizes."""
        candidates = self.scaled_candidates(bags)
        n_bags, n_classes = bags.shares.shape
        if len(candidates) == 1 or n_bags < _FEWEST_BAGS_TO_TUNE:
            return candidates[len(candidates) // 2]
        fold_of_bag = bag_folds(n_bags, seed)
        errors = np.zeros(len(candidates))
        for fold in range(_TUNING_FOLDS):
            known = bags.only(fold_of_bag != fold)
            held = bags.only(fold_of_bag == fold)
            for number, c in enumerate(candidates):
                logits = self.for_trials().weights(known, c, seed).logits(held.vectors)
                if self.tunes_on_posteriors:
                    predictions = softmax(logits, axis=1)
                else:
                    predictions = np.eye(n_classes)[logits.argmax(axis=1)]
                errors[number] += held.sizes @ np.square(held.misses(predictions)).sum(axis=1)
        return candidates[errors.argmin()]
