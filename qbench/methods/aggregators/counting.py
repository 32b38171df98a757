"""Counting methods: CC and PCC, their adjusted forms ACC and PACC, and RLLS."""

from dataclasses import dataclass

import numpy as np

from qbench.base.storable import storable
from qbench.methods.classifiers.trees import Forest
from qbench.methods.contracts import Aggregation, Learned, OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples
from qbench.solvers.least_squares import unmix
from qbench.solvers.shares import checked, histograms, normalised, sample_means

# RLLS's bound on the sampling error fails with this probability. It is QuaPy's default for δ.
_RLLS_DELTA = 0.05
# The search for RLLS's ridge spans these logarithms: from no effect to no shift, within rounding.
_LEAST_LOG_RIDGE = -25.0
_MOST_LOG_RIDGE = 15.0


@storable("count")
@dataclass(frozen=True)
class Count:
    """A fitted CC, PCC, ACC or PACC: the sample's mean prediction, adjusted or not.

    Attributes:
        hard: whether a row's prediction is its most probable class, and not its posterior.
        confusion: (classes, classes). Column j is the mean prediction of held-out rows of class j.
            With None, the mean prediction is the estimate.
    """

    hard: bool
    confusion: np.ndarray | None

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        if self.hard:
            predicted_labels = rows.argmax(axis=1)[:, None]
            mean_predictions = histograms(predicted_labels, rows.shape[1], samples)[:, 0]
        else:
            mean_predictions = sample_means(rows, samples)
        if self.confusion is None:
            return normalised(mean_predictions)

        shares, converged = unmix(self.confusion, mean_predictions)
        return checked("least-squares", shares, converged)


class Cc(OnPosteriors):
    """Classify and count (Forman 2005): p_c is the share of rows predicted to be of class c."""

    name = "cc"
    about = "Classify and count"
    calibrates = False

    def fit(self, learned: Learned, seed: int) -> Count:
        return Count(hard=True, confusion=None)


class Pcc(OnPosteriors):
    """Probabilistic classify and count (Bella and others 2010): p is the mean posterior."""

    name = "pcc"
    about = "Probabilistic CC: the mean posterior"
    calibrates = False

    def calibrate(self, validation: Validation) -> Count:
        return Count(hard=False, confusion=None)


class Acc(OnPosteriors):
    """Adjusted classify and count (Forman 2005).

    p = argmin ||Mp - q|| on the simplex, where q is CC's estimate and M_ij is the held-out rate
    P(predicted i | true j). With two classes, that is (q - fpr) / (tpr - fpr), clipped to [0, 1].
    """

    name = "acc"
    about = "Counts, adjusted for prior shift by the confusion matrix"

    def calibrate(self, validation: Validation) -> Count:
        predicted_labels = validation.rows.argmax(axis=1)
        one_hot = np.eye(validation.n_classes, dtype=np.float32)[predicted_labels]
        confusion = validation.class_means(one_hot).T
        return Count(hard=True, confusion=confusion.astype(np.float32))


class Pacc(OnPosteriors):
    """Probabilistic adjusted classify and count (Bella and others 2010).

    p = argmin ||Mp - q|| on the simplex, where q is the sample's mean posterior and column j of M
    is the mean posterior of the held-out rows of class j.
    """

    name = "pacc"
    about = "Mean posterior, adjusted likewise"

    def calibrate(self, validation: Validation) -> Count:
        confusion = validation.class_means(validation.rows).T
        return Count(hard=False, confusion=confusion.astype(np.float32))


class BagCounting(Aggregation):
    """Unadjusted counting, for classifiers that were learned from label proportions.

    No held-out labels exist to adjust by. A forest's votes are counted as in CC. The posteriors of
    `llp-count` are sharp already, so they are averaged as in PCC.
    """

    name = "bag counting"

    def fit(self, learned: Learned, seed: int) -> Count:
        return Count(hard=isinstance(learned.representation, Forest), confusion=None)


@storable("rlls")
@dataclass(frozen=True)
class ImportanceWeights:
    """A fitted RLLS, which estimates the importance weights w = p / π.

    Attributes:
        joint: J, (classes, classes). J_ij is the held-out mean of posterior i × [the label is j],
            so its columns sum to π.
        penalty: αρ, the weight of ||w - 1||.
    """

    joint: np.ndarray
    penalty: float

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        mean_posteriors = normalised(sample_means(rows, samples))
        weights = np.array([self._importance_weights(mean) for mean in mean_posteriors])
        shares = weights * self.joint.sum(axis=0)
        return shares / shares.sum(axis=1, keepdims=True)

    def _importance_weights(self, mean_posterior: np.ndarray) -> np.ndarray:
        """Return the w ≥ 0 of least ||Jw - μ|| + αρ ||w - 1||, for one sample's mean posterior μ.

        These norms are not squared. The minimum is still that of a ridge regression, at the ridge k
        where k ||w - 1|| = αρ ||Jw - μ||, so a root finder searches for that k.
        """
        from scipy.optimize import brentq, nnls

        no_shift = np.ones(len(mean_posterior))

        def ridge_solution(log_ridge: float) -> np.ndarray:
            root = np.exp(log_ridge / 2) * no_shift
            design = np.vstack([self.joint, np.diag(root)])
            weights, _ = nnls(design, np.append(mean_posterior, root))
            return weights

        def excess(log_ridge: float) -> float:
            weights = ridge_solution(log_ridge)
            shift = np.linalg.norm(weights - 1)
            residual = np.linalg.norm(self.joint @ weights - mean_posterior)
            return float(np.exp(log_ridge) * shift - self.penalty * residual)

        if excess(_LEAST_LOG_RIDGE) >= 0:
            return ridge_solution(_LEAST_LOG_RIDGE)
        if excess(_MOST_LOG_RIDGE) <= 0:
            return no_shift
        return ridge_solution(brentq(excess, _LEAST_LOG_RIDGE, _MOST_LOG_RIDGE, xtol=1e-5))


class Rlls(OnPosteriors):
    """Regularised learning under label shift (Azizzadenesheli and others 2019).

    p ∝ π (1 + θ), with θ = argmin ||Jθ - (μ - μ_held)|| + αρ ||θ|| over θ ≥ -1. Here μ is the
    sample's mean posterior, μ_held that of the n held-out rows, and J their joint confusion matrix.
    For C classes, ρ = 3 (2L / 3n + √(2L / n)) with L = ln(2C / δ) bounds the sampling error of J.

    Args:
        rlls_alpha: α. At 0 there is no penalty, and a large value gives the training prevalences.
    """

    name = "rlls"
    about = "Importance weights, regularised towards no shift"

    rlls_alpha: float = setting(0.01, "Weight of RLLS's penalty")

    def calibrate(self, validation: Validation) -> ImportanceWeights:
        n_rows = validation.weights.sum()
        joint = validation.class_means(validation.rows).T * validation.class_weights / n_rows
        log_term = np.log(2 * validation.n_classes / _RLLS_DELTA)
        rho = 3 * (2 * log_term / (3 * n_rows) + np.sqrt(2 * log_term / n_rows))
        return ImportanceWeights(joint, penalty=float(self.rlls_alpha * rho))
