"""The likelihood of each bag's class counts (Shukla and others 2023), in its normal approximation.

A loss on a bag's mean is content with posteriors that all sit at that mean. This one is not: for a
count k, it is (Σp - k)² / 2v + ln(v) / 2 with v = Σp(1 - p) + 1/4, for each class against the rest.
"""

from functools import partial

import numpy as np
from scipy.special import softmax

from qbench.base.documents import Documents
from qbench.methods.aggregators.counting import BagCounting
from qbench.methods.classifiers.linear import LinearWeights, minimise_linear
from qbench.methods.llp.common import Bags, LinearFromBags, bag_folds
from qbench.methods.llp.dllp import NetworkDllp
from qbench.methods.method import Method
from qbench.methods.tasks import BagTask

# Bags give few numbers to learn from, so wide rows are cut to their leading directions.
_RANKS = (32, 100, 256)
_MOST_ROWS_FOR_DIRECTIONS = 20_000
_ITERATIONS = 60


class LinearCounts(LinearFromBags):
    """Minimise Σ (Σp - k)² / 2v + ln(v) / 2 over bags and classes (after Shukla and others 2023).

    k is a class's count in a bag, p its posteriors there, and v = Σp(1 - p) + 1/4. The model is the
    mean of the fits at each rank and C, weighted by how they predict held-out bags.
    """

    name, about, reads = "llp-count", "The likelihood of each bag's counts", "linear"
    candidates = (3.0, 10.0, 30.0, 100.0, 300.0)

    def tuned_weights(self, task: BagTask) -> LinearWeights:
        whole = Bags(task.vectors()[1], task.bag_of_row, task.shares)
        path = [self.c] if self.c else self.scaled_candidates(whole)
        basis, fold = _directions(whole.vectors, task.seed), bag_folds(len(task.shares), task.seed)
        projected = np.asarray(whole.vectors @ basis)
        fits, errors = [], []
        for rank in sorted({min(rank, basis.shape[1]) for rank in _RANKS}):
            bags = whole._replace(vectors=np.ascontiguousarray(projected[:, :rank]))
            unused = (0, basis.shape[1] - rank), (0, 0)
            fits += [(np.pad(w.coefficients, unused), w.intercepts) for w in _along(bags, path)]
            errors.append(np.zeros(len(path)))
            for k in np.unique(fold) if fold.any() else ():
                held = bags.only(fold == k)
                for i, fit in enumerate(_along(bags.only(fold != k), path)):
                    misses = held.misses(softmax(fit.logits(held.vectors), axis=1))
                    errors[-1][i] += np.square(misses).sum()
        # With few bags their errors are noisy, and the weights stay even.
        mix = softmax(-len(fold) / 4 * np.log(np.concatenate(errors) + 1e-12))
        coefficients, intercepts = (np.tensordot(mix, part, 1) for part in zip(*fits, strict=True))
        return LinearWeights(basis @ coefficients.astype(np.float32), intercepts.astype(np.float32))


class NetworkCounts(NetworkDllp):
    """A network under the loss of `LinearCounts` (after Shukla and others 2023)."""

    name, loss = "llp-count", "count"


def count_loss(bags: Bags, logits: np.ndarray) -> tuple[float, np.ndarray]:
    """The loss, and its gradient in the logits. Halved, since two classes say the same twice."""
    posteriors, sizes = softmax(logits.astype(float), axis=1), bags.sizes[:, None]
    averaging = bags.averaging()
    variance = sizes * (averaging @ (posteriors * (1 - posteriors))) + 0.25
    miss = sizes * (averaging @ posteriors - bags.shares) / variance
    by_variance = (1 / variance - miss**2) / 2
    slope = (miss[bags.bag_of_row] + by_variance[bags.bag_of_row] * (1 - 2 * posteriors)) / 2
    gradient = posteriors * (slope - (slope * posteriors).sum(axis=1, keepdims=True))
    return (miss**2 * variance + np.log(variance)).sum() / 4, gradient


def _along(bags: Bags, path: list[float]) -> list[LinearWeights]:
    """The loss is not convex, so each fit starts from the one with the next stronger penalty."""
    loss, fits = partial(count_loss, bags), [bags.blank_weights()]
    for c in path:
        fits.append(minimise_linear(bags.vectors, loss, 1 / c, fits[-1], _ITERATIONS))
    return fits[1:]


def _directions(vectors: Documents, seed: int) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    some = vectors[:: 1 + (vectors.shape[0] - 1) // _MOST_ROWS_FOR_DIRECTIONS]
    rank = min(max(_RANKS), *some.shape)
    return randomized_svd(some, rank, n_iter=2, random_state=seed)[2].T


METHODS = [
    Method("llp-count", "llp", LinearCounts.about, (LinearCounts, NetworkCounts), BagCounting)
]
