"""`llp-count`: the likelihood of each bag's class counts (after Shukla and others 2023).

A loss on a bag's mean posterior is satisfied by posteriors that all equal the bag's shares. The
likelihood of its counts is not, because confident posteriors make the right count more probable.
A count is a sum of Bernoulli variables, whose distribution is approximated here by a normal one.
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

# All of these are set by hand. Bags give few numbers to learn from, so wide rows are projected on
# their leading singular directions, at each of these ranks.
_RANKS = (32, 100, 256)
_MOST_ROWS_FOR_DIRECTIONS = 20_000
_ITERATIONS = 60  # of L-BFGS, at each C
_LEAST_VARIANCE = 0.25  # keeps the loss finite when every posterior is 0 or 1


class LinearCounts(LinearFromBags):
    """Minimise Σ (Σp - k)² / 2v + ln(v) / 2 over bags and classes (after Shukla and others 2023).

    k is a class's count in a bag, p its posteriors there, and v = Σp(1 - p) + 1/4. The model is the
    mean of the fits at each rank and C, weighted by how they predict held-out bags.
    """

    name = "llp-count"
    about = "The likelihood of each bag's counts"
    reads = "linear"
    candidates = (3.0, 10.0, 30.0, 100.0, 300.0)

    def tuned_weights(self, task: BagTask) -> LinearWeights:
        _, vectors = task.vectors()
        whole = Bags(vectors, task.bag_of_row, task.shares)
        path = [self.c] if self.c else self.scaled_candidates(whole)
        basis = _leading_directions(vectors, task.seed)
        projected = np.asarray(vectors @ basis)
        full_rank = basis.shape[1]
        fold_of_bag = bag_folds(len(task.shares), task.seed)

        coefficients = []
        intercepts = []
        errors = []
        for rank in sorted({min(rank, full_rank) for rank in _RANKS}):
            bags = whole._replace(vectors=np.ascontiguousarray(projected[:, :rank]))
            for fit in _regularisation_path(bags, path):
                coefficients.append(np.pad(fit.coefficients, ((0, full_rank - rank), (0, 0))))
                intercepts.append(fit.intercepts)
            errors.append(_held_out_errors(bags, path, fold_of_bag))

        # A fit's weight is its error to the power -bags / 4. With few bags the errors are noisy,
        # and the weights stay nearly even.
        mix = softmax(-len(task.shares) / 4 * np.log(np.concatenate(errors) + 1e-12))
        mean_coefficients = np.tensordot(mix, coefficients, axes=1).astype(np.float32)
        mean_intercepts = np.tensordot(mix, intercepts, axes=1).astype(np.float32)
        return LinearWeights(basis @ mean_coefficients, mean_intercepts)


class NetworkCounts(NetworkDllp):
    """A network under the loss of `LinearCounts` (after Shukla and others 2023)."""

    name = "llp-count"
    loss = "count"


def count_loss(bags: Bags, logits: np.ndarray) -> tuple[float, np.ndarray]:
    """Return half the loss of `LinearCounts`, and its gradient in the logits (rows, classes).

    It is halved because, with two classes, both classes' terms say the same.
    """
    posteriors = softmax(logits.astype(float), axis=1)
    sizes = bags.sizes[:, None]
    averaging = bags.averaging()
    variance = sizes * (averaging @ (posteriors * (1 - posteriors))) + _LEAST_VARIANCE
    scaled_miss = sizes * (averaging @ posteriors - bags.shares) / variance  # (Σp - k) / v
    loss = (scaled_miss**2 * variance + np.log(variance)).sum() / 4

    # A posterior moves both the expected count and its variance.
    via_count = scaled_miss[bags.bag_of_row]
    variance_gradient = (1 / variance - scaled_miss**2) / 2
    via_variance = variance_gradient[bags.bag_of_row] * (1 - 2 * posteriors)
    slope = (via_count + via_variance) / 2
    logit_gradient = posteriors * (slope - (slope * posteriors).sum(axis=1, keepdims=True))
    return loss, logit_gradient


def _regularisation_path(bags: Bags, path: list[float]) -> list[LinearWeights]:
    """Fit at each ascending C. The loss is not convex, so each fit starts from the one before."""
    loss = partial(count_loss, bags)
    weights = bags.blank_weights()
    fits = []
    for c in path:
        weights = minimise_linear(bags.vectors, loss, 1 / c, weights, _ITERATIONS)
        fits.append(weights)
    return fits


def _held_out_errors(bags: Bags, path: list[float], fold_of_bag: np.ndarray) -> np.ndarray:
    """Return, for each C, the summed squared error of held-out bags' mean posteriors."""
    errors = np.zeros(len(path))
    if len(fold_of_bag) == 1:  # a single bag cannot be held out
        return errors
    for fold in np.unique(fold_of_bag):
        known = bags.only(fold_of_bag != fold)
        held = bags.only(fold_of_bag == fold)
        for number, fit in enumerate(_regularisation_path(known, path)):
            posteriors = softmax(fit.logits(held.vectors), axis=1)
            errors[number] += np.square(held.misses(posteriors)).sum()
    return errors


def _leading_directions(vectors: Documents, seed: int) -> np.ndarray:
    """Return the leading right singular vectors of evenly spaced rows: (features, rank)."""
    from sklearn.utils.extmath import randomized_svd

    stride = 1 + (vectors.shape[0] - 1) // _MOST_ROWS_FOR_DIRECTIONS
    some_rows = vectors[::stride]
    rank = min(max(_RANKS), *some_rows.shape)
    _, _, directions = randomized_svd(some_rows, rank, n_iter=2, random_state=seed)
    return directions.T


METHODS = [
    Method("llp-count", "llp", LinearCounts.about, (LinearCounts, NetworkCounts), BagCounting)
]
