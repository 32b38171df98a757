"""alter-∝SVM (Yu and others 2013): alternate an SVM fit with relabelling each bag."""

import warnings

import numpy as np
from scipy import sparse

from qbench.methods.aggregators.counting import Cc
from qbench.methods.classifiers.linear import LinearWeights
from qbench.methods.encoders import Terms
from qbench.methods.llp.common import Bags, LinearFromBags, MeetsShares
from qbench.methods.method import Method
from qbench.methods.settings import setting
from qbench.sampling.samples import generator

_ANNEALING = np.append(1e-4 * 1.5 ** np.arange(23), 1)
_ALTERNATIONS = 5


class ProportionSvm(LinearFromBags, MeetsShares):
    """Minimise ||w||²/2 + C (hinge loss + penalty × |count - share × size|) over w and labels
    (Yu and others 2013).

    Args:
        share_penalty: the penalty; 0 means 100.
        restarts: runs from random labels, of which the best is kept.
    """

    name, about, binary_only = "psvm", "alter-∝SVM", True
    version, candidates = 2, (0.1, 1.0, 10.0)

    restarts: int = setting(10, "Random restarts", 1)

    def for_trials(self) -> "ProportionSvm":
        return self.model_copy(update={"restarts": 1})

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        from sklearn import config_context
        from sklearn.exceptions import ConvergenceWarning

        vectors, basis = bags.vectors.astype(np.float64), None
        if not sparse.issparse(vectors) and vectors.shape[1] > vectors.shape[0]:
            # The same problem in the span of the rows, which is much smaller.
            basis, triangle = np.linalg.qr(vectors.T)
            vectors = np.ascontiguousarray(triangle.T)
        small, penalty = bags._replace(vectors=vectors), self.share_penalty or 100.0
        with (
            warnings.catch_warnings(),
            config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            warnings.simplefilter("ignore", ConvergenceWarning)
            streams = (generator(seed, "restart", i) for i in range(self.restarts))
            runs = [_anneal(small, c, penalty, rng) for rng in streams]
        _, weights, bias = min(runs, key=lambda run: run[0])
        weights = weights if basis is None else basis @ weights
        return LinearWeights.of_scores(weights[None], np.array([bias]))


def relabel(bags: Bags, scores: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    """The ±1 labels of least hinge loss + penalty × |count - share × size|, and that sum."""
    as_negative, sizes = np.maximum(0, 1 + scores), bags.sizes
    gain = as_negative - np.maximum(0, 1 - scores)
    order = np.lexsort((-gain, bags.bag_of_row))
    bag, starts = bags.bag_of_row[order], np.cumsum(sizes) - sizes
    count, wanted = np.arange(len(order)) - starts[bag] + 1, (bags.shares[:, 1] * sizes)[bag]
    # The cost is convex in the count, so the best prefix is the rows that each lower it.
    saving = gain[order] - penalty * (np.abs(count - wanted) - np.abs(count - 1 - wanted))
    labels = np.empty(len(order))
    labels[order] = np.where(saving > 0, 1, -1)
    all_negative = as_negative.sum() + penalty * wanted[starts].sum()
    return labels, all_negative - saving[saving > 0].sum()


def _anneal(
    bags: Bags, c: float, penalty: float, rng: np.random.Generator
) -> tuple[float, np.ndarray, float]:
    """One restart: (objective, weights, bias)."""
    from sklearn.svm import LinearSVC

    labels = relabel(bags, rng.standard_normal(len(bags.bag_of_row)), penalty)[0]
    for annealed_c in c * _ANNEALING:
        for _ in range(_ALTERNATIONS):
            if np.ptp(labels) == 0:
                return np.inf, np.zeros(bags.vectors.shape[1]), labels[0]
            svm = LinearSVC(C=annealed_c, loss="hinge", tol=0.1, max_iter=100, random_state=0)
            weights, bias = svm.fit(bags.vectors, labels).coef_[0], svm.intercept_[0]
            previous, (labels, cost) = labels, relabel(bags, bags.vectors @ weights + bias, penalty)
            if (labels == previous).all():
                break
    return weights @ weights / 2 + c * cost, weights, bias


METHODS = [Method.of(ProportionSvm, "llp", Cc, Terms)]
