"""Linear classifiers: logistic regression with out-of-fold posteriors, and fits to other losses."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax

from qbench.base.documents import Documents
from qbench.base.storable import storable
from qbench.features.vectors import Features
from qbench.methods.contracts import Learned, Rows
from qbench.methods.settings import Part, setting
from qbench.methods.tasks import Task
from qbench.methods.validation import CrossValidating, Fold, cross_fit

# These three are set by hand.
_CANDIDATE_C = (0.1, 1.0, 10.0, 100.0)
_ROWS_TO_TUNE_ON = 2000  # C is chosen on as few folds as hold out this many rows
_HYBRID_ITERATIONS = 15  # of L-BFGS on HA's loss
# From this many sparse rows, the SAG solver reaches Newton's log loss in a third of the time.
_ROWS_FOR_SAG = 2000


class LinearWeights(NamedTuple):
    """The weights of a linear classifier, with one column for each class."""

    coefficients: np.ndarray  # (features, classes)
    intercepts: np.ndarray  # (classes,)

    def logits(self, vectors: Documents) -> np.ndarray:
        """Return the scores (rows, classes) of vectors (rows, features)."""
        return np.asarray(vectors @ self.coefficients + self.intercepts)

    @classmethod
    def of_scores(cls, coefficients: np.ndarray, intercepts: np.ndarray) -> "LinearWeights":
        """Convert scikit-learn's layout (classes, features), where two classes share one row."""
        if len(coefficients) == 1:
            signs = np.array([-0.5, 0.5], dtype=coefficients.dtype)
            return cls(coefficients.T * signs, intercepts * signs)
        return cls(coefficients.T.copy(), intercepts)


@storable("linear")
@dataclass(frozen=True)
class Linear:
    """A fitted linear classifier, whose rows are the softmax of its logits.

    Attributes:
        features: turns documents into vectors.
        coefficients: (features, classes).
        intercepts: (classes,).
    """

    features: Features
    coefficients: np.ndarray
    intercepts: np.ndarray

    def logits(self, documents: Documents) -> np.ndarray:
        return np.asarray(self.features.transform(documents) @ self.coefficients + self.intercepts)

    def encode(self, documents: Documents) -> Rows:
        return softmax(self.logits(documents), axis=1).astype(np.float32)


# Trains a linear classifier on vectors (rows, features) and their labels (rows,).
Fitter = Callable[[Documents, np.ndarray], LinearWeights]


class Regularised(Part):
    """Declares the setting `c` for every learner that has an L2 penalty."""

    c: float = setting(0.0, "Inverse regularisation; 0 chooses it on validation data")


class _Logistic(CrossValidating, Regularised):
    """Logistic regression on all rows, validated by its out-of-fold posteriors."""

    name = "logistic"
    version = 3
    reads = "linear"

    @property
    def is_balanced(self) -> bool:
        return False

    def fit(self, task: Task) -> Learned:
        features, vectors = task.vectors()
        folds = self.folds(task)
        c = self.c or chosen_c(vectors, task.labels, self._tuning_folds(task, folds))
        fold_fitter = partial(self.weights, c=self._c_of_a_fold(c, len(folds)))
        _, held_logits = cross_fitted(task.labels, vectors, folds, fold_fitter)
        validation = self.out_of_fold(task, softmax(held_logits, axis=1))
        validation = replace(validation, is_balanced=self.is_balanced)
        weights = self.weights(vectors, task.labels, c)
        model = Linear(features, weights.coefficients, weights.intercepts)
        return Learned(model, validation, f"Logistic regression with C = {c:g}.")

    def _tuning_folds(self, task: Task, folds: list[Fold]) -> list[Fold]:
        """Return the folds of groups or else shuffled ones, so that `folds_by` leaves C alone.

        In a file that is sorted by class, runs would choose a C that is too small for PCC and EMQ.
        """
        if task.groups is not None and self.use_groups:
            return folds
        return self.model_copy(update={"folds_by": "rows"}).folds(task)

    def _c_of_a_fold(self, c: float, n_folds: int) -> float:
        """Return the C that gives a fold the same penalty for each row as the final model has.

        At one C the folds' posteriors are flatter than the final ones, so PACC corrects too much.
        Shuffled folds keep one C, as the literature's protocol does.
        """
        return c if self.folds_by == "rows" else c * n_folds / (n_folds - 1)

    def weights(self, vectors: Documents, labels: np.ndarray, c: float) -> LinearWeights:
        """Train on these rows. It is called for each fold, and then for all rows."""
        return logistic(vectors, labels, c, self.is_balanced)


class Logistic(_Logistic):
    """The classifier that the classifier-based methods share on a linear encoder.

    Args:
        c: the inverse regularisation; 0 chooses it by out-of-fold log loss.
        class_weight: "balanced" weighs each class equally, and EMQ then takes its prior as uniform.
    """

    class_weight: Literal["none", "balanced"] = setting("none", "In logistic regression")

    @property
    def is_balanced(self) -> bool:
        return self.class_weight == "balanced"


class HybridLogistic(_Logistic):
    """HA, a baseline of Qi and others 2020: CC of a classifier trained on a hybrid loss.

    It starts as logistic regression, and is trained further on the cross-entropy plus the mean over
    classes of |FPR - FNR|, which is small when a class's two kinds of error cancel.

    Args:
        c: the inverse regularisation; 0 chooses it by out-of-fold log loss.
    """

    name = "hybrid logistic"

    def weights(self, vectors: Documents, labels: np.ndarray, c: float) -> LinearWeights:
        import jax

        from qbench.base.runtime import precise_jit
        from qbench.nets.losses import hybrid

        start = super().weights(vectors, labels, c)
        one_hot = np.eye(len(start.intercepts), dtype=np.float32)[labels]
        present = np.ones((len(labels), 1), dtype=bool)
        loss_and_gradient = precise_jit(jax.value_and_grad(hybrid))

        def loss_of_logits(logits: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = loss_and_gradient(logits[:, None], one_hot, present)
            return float(loss) * len(labels), np.asarray(gradient)[:, 0] * len(labels)

        return minimise_linear(vectors, loss_of_logits, 1 / c, start, _HYBRID_ITERATIONS)


def cross_fitted(
    labels: np.ndarray, vectors: Documents, folds: list[Fold], fitter: Fitter
) -> tuple[list[LinearWeights], np.ndarray]:
    """Train a linear classifier on each fold.

    Args:
        labels: the class numbers, (rows,).
        vectors: (rows, features), dense or sparse.
        folds: each fold's training rows and held-out rows.
        fitter: trains one classifier.

    Returns:
        Each fold's weights, and the logits (held-out rows, classes) from the weights that did not
        see each row, in the order of the rows.
    """

    def fit(known: np.ndarray, held: np.ndarray) -> tuple[LinearWeights, np.ndarray]:
        weights = fitter(vectors[known], labels[known])
        return weights, weights.logits(vectors[held])

    with _quiet_solvers():  # around the threads too, as they restore each other's filters
        return cross_fit(folds, fit, side_by_side=True)


@contextmanager
def _quiet_solvers() -> Iterator[None]:
    """Silence those warnings of scikit-learn's solvers that a user cannot act on."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        # Single precision stalls the last line search, well after the fit has stopped changing.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "(?i).*line search")
        warnings.filterwarnings("ignore", "'C' was deprecated")  # its successor needs version 1.10
        yield


def logistic(
    vectors: Documents, labels: np.ndarray, c: float, is_balanced: bool = False
) -> LinearWeights:
    """Fit multinomial logistic regression with scikit-learn.

    Args:
        vectors: (rows, features), dense or sparse.
        labels: the class numbers, (rows,).
        c: the inverse strength of the L2 penalty.
        is_balanced: whether each class has the same total weight.
    """
    from sklearn.linear_model import LogisticRegression

    if sparse.issparse(vectors) and len(labels) >= _ROWS_FOR_SAG:
        model = LogisticRegression(C=c, solver="sag", tol=1e-2, random_state=0)
    else:
        model = LogisticRegression(C=c, solver="newton-cg", tol=1e-5)
    with _quiet_solvers():
        model.set_params(class_weight="balanced" if is_balanced else None).fit(vectors, labels)
    return LinearWeights.of_scores(model.coef_, model.intercept_)


def tuned_logistic(c: float, vectors: Documents, labels: np.ndarray, folds: list[Fold]) -> Fitter:
    """Return a fitter of logistic regression at this `c`, or at the best one if `c` is 0."""
    return partial(logistic, c=c or chosen_c(vectors, labels, folds))


def chosen_c(vectors: Documents, labels: np.ndarray, folds: list[Fold]) -> float:
    """Choose C by trying ascending candidates until the out-of-fold log loss rises."""
    _, first_held = folds[0]
    tuning_folds = folds[: math.ceil(_ROWS_TO_TUNE_ON / len(first_held))]
    held_rows = np.sort(np.concatenate([held for _, held in tuning_folds]))
    best_c = 0.0
    least_loss = np.inf
    for c in _CANDIDATE_C:
        _, logits = cross_fitted(labels, vectors, tuning_folds, partial(logistic, c=c))
        loss = log_loss(logits, labels[held_rows])
        if loss >= least_loss:
            break
        best_c = c
        least_loss = loss
    return best_c


def log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the cross-entropy of logits (rows, classes), summed over the rows."""
    return float(-log_softmax(logits, axis=1)[np.arange(len(labels)), labels].sum())


def minimise_linear(
    vectors: Documents,
    loss_of_logits: Callable[[np.ndarray], tuple[float, np.ndarray]],
    penalty: float,
    start: LinearWeights,
    iterations: int = 200,
) -> LinearWeights:
    """Minimise loss(logits) + penalty × ||coefficients||² / 2 by L-BFGS.

    Args:
        vectors: (rows, features), dense or sparse.
        loss_of_logits: from logits (rows, classes) to the loss and its gradient (rows, classes).
        penalty: 1 / C. The intercepts are not penalised.
        start: the weights that the search starts from.
        iterations: the most steps that it takes.
    """
    from scipy.optimize import minimize

    n_classes = len(start.intercepts)

    def weights_of(values: np.ndarray) -> LinearWeights:
        stacked = values.reshape(-1, n_classes).astype(np.float32)
        return LinearWeights(stacked[:-1], stacked[-1])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        loss, logit_gradient = loss_of_logits(weights_of(values).logits(vectors))
        coefficients = values[:-n_classes]
        gradient = np.ravel(vectors.T @ logit_gradient.astype(np.float32)) + penalty * coefficients
        penalised_loss = loss + penalty * coefficients @ coefficients / 2
        return penalised_loss, np.append(gradient, logit_gradient.sum(axis=0))

    initial = np.append(start.coefficients, start.intercepts).astype(np.float64)
    options = {"maxiter": iterations, "ftol": 1e-7}
    return weights_of(minimize(objective, initial, jac=True, method="L-BFGS-B", options=options).x)
