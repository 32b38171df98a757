"""alter-∝SVM (Yu and others 2013): alternate an SVM fit with relabelling each bag."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qbench.methods.aggregators.counting import Cc
from qbench.methods.classifiers.linear import LinearWeights
from qbench.methods.encoders import Terms
from qbench.methods.llp.common import Bags, LinearFromBags, MeetsShares
from qbench.methods.method import Method
from qbench.methods.settings import setting
from qbench.sampling.samples import generator

# C is annealed by these factors, which grow by half from 10⁻⁴ up to 1, against poor local minima.
_ANNEALING_FACTORS = np.append(1e-4 * 1.5 ** np.arange(23), 1)
# Both are set by hand.
_MOST_ALTERNATIONS = 5  # at each C
_STRICT_PENALTY = 100.0  # stands in for "the shares must be met"


class _Solution(NamedTuple):
    """The result of one run from random labels."""

    objective: float
    coefficients: np.ndarray  # (features,)
    intercept: float


class ProportionSvm(LinearFromBags, MeetsShares):
    """alter-∝SVM (Yu and others 2013), for two classes.

    It minimises ||w||² / 2 + C (hinge loss + penalty × Σ_bags |positives - share × size|) over both
    the weights w and the unknown labels, by holding each fixed in turn.

    Args:
        share_penalty: the penalty; 0 means 100.
        restarts: the number of runs from random labels, of which the best is kept.
    """

    name = "psvm"
    about = "alter-∝SVM"
    binary_only = True
    version = 2
    candidates = (0.1, 1.0, 10.0)

    restarts: int = setting(10, "Random restarts", 1)

    def for_trials(self) -> "ProportionSvm":
        return self.model_copy(update={"restarts": 1})

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        from sklearn import config_context
        from sklearn.exceptions import ConvergenceWarning

        vectors = bags.vectors.astype(np.float64)
        basis = None
        if not sparse.issparse(vectors) and vectors.shape[1] > vectors.shape[0]:
            # The same problem in the span of the rows, which is much smaller.
            basis, triangle = np.linalg.qr(vectors.T)
            vectors = np.ascontiguousarray(triangle.T)
        reduced = bags._replace(vectors=vectors)
        penalty = self.share_penalty or _STRICT_PENALTY
        with (
            warnings.catch_warnings(),
            config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            warnings.simplefilter("ignore", ConvergenceWarning)
            streams = (generator(seed, "restart", i) for i in range(self.restarts))
            runs = [_anneal(reduced, c, penalty, rng) for rng in streams]
        best = min(runs, key=lambda run: run.objective)
        coefficients = best.coefficients if basis is None else basis @ best.coefficients
        return LinearWeights.of_scores(coefficients[None], np.array([best.intercept]))


def relabel(bags: Bags, scores: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    """Find the labels of least hinge loss + penalty × Σ_bags |positives - share × size|.

    All rows start negative, and turn positive in the order of the hinge loss that this saves.

    Args:
        bags: the rows' bags, and their shares.
        scores: the SVM's decision values, (rows,).
        penalty: the cost of each row by which a bag misses its share.

    Returns:
        The labels (rows,), which are -1 or 1, and their cost.
    """
    loss_if_negative = np.maximum(0, 1 + scores)
    hinge_saving = loss_if_negative - np.maximum(0, 1 - scores)
    order = np.lexsort((-hinge_saving, bags.bag_of_row))
    bag = bags.bag_of_row[order]
    bag_starts = np.cumsum(bags.sizes) - bags.sizes
    positives = np.arange(len(order)) - bag_starts[bag] + 1  # in its bag, once this row has turned
    wanted = (bags.shares[:, 1] * bags.sizes)[bag]
    added_miss = np.abs(positives - wanted) - np.abs(positives - 1 - wanted)
    # The cost is convex in the count, so the best prefix is the rows that each lower it.
    saving = hinge_saving[order] - penalty * added_miss
    labels = np.empty(len(order))
    labels[order] = np.where(saving > 0, 1, -1)
    cost_if_all_negative = loss_if_negative.sum() + penalty * wanted[bag_starts].sum()
    return labels, cost_if_all_negative - saving[saving > 0].sum()


def _anneal(bags: Bags, c: float, penalty: float, rng: np.random.Generator) -> _Solution:
    """Start from random labels, and alternate SVM fits with relabelling as C grows to `c`."""
    from sklearn.svm import LinearSVC

    labels, _ = relabel(bags, rng.standard_normal(len(bags.bag_of_row)), penalty)
    for annealed_c in c * _ANNEALING_FACTORS:
        for _ in range(_MOST_ALTERNATIONS):
            if np.ptp(labels) == 0:  # no SVM can be fitted to one class
                return _Solution(np.inf, np.zeros(bags.vectors.shape[1]), intercept=labels[0])
            svm = LinearSVC(C=annealed_c, loss="hinge", tol=0.1, max_iter=100, random_state=0)
            svm.fit(bags.vectors, labels)
            coefficients = svm.coef_[0]
            intercept = svm.intercept_[0]
            previous = labels
            labels, cost = relabel(bags, bags.vectors @ coefficients + intercept, penalty)
            if (labels == previous).all():
                break
    return _Solution(coefficients @ coefficients / 2 + c * cost, coefficients, intercept)


METHODS = [Method.of(ProportionSvm, "llp", Cc, Terms)]
