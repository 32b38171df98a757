"""Linear classifiers: logistic regression with out-of-fold posteriors, and fits to other losses."""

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

_CANDIDATE_C = (0.1, 1.0, 10.0, 100.0)
_ROWS_TO_TUNE_ON = 2000
_HYBRID_ITERATIONS = 15
_ROWS_FOR_SAG = 2000  # from here on it reaches Newton's log loss in a third of the time


class LinearWeights(NamedTuple):
    coefficients: np.ndarray  # (features, classes)
    intercepts: np.ndarray  # (classes,)

    def logits(self, vectors: Documents) -> np.ndarray:
        return np.asarray(vectors @ self.coefficients + self.intercepts)

    @classmethod
    def of_scores(cls, coefficients: np.ndarray, intercepts: np.ndarray) -> "LinearWeights":
        """From scikit-learn's (classes, features) layout, where two classes share one row."""
        if len(coefficients) == 1:
            signs = np.array([-0.5, 0.5], dtype=coefficients.dtype)
            return cls(coefficients.T * signs, intercepts * signs)
        return cls(coefficients.T.copy(), intercepts)


@storable("linear")
@dataclass(frozen=True)
class Linear:
    features: Features
    coefficients: np.ndarray
    intercepts: np.ndarray

    def logits(self, documents: Documents) -> np.ndarray:
        return np.asarray(self.features.transform(documents) @ self.coefficients + self.intercepts)

    def encode(self, documents: Documents) -> Rows:
        return softmax(self.logits(documents), axis=1).astype(np.float32)


Fitter = Callable[[Documents, np.ndarray], LinearWeights]


class Regularised(Part):
    c: float = setting(0.0, "Inverse regularisation; 0 chooses it on validation data")


class _Logistic(CrossValidating, Regularised):
    name, version, reads = "logistic", 2, "linear"

    @property
    def is_balanced(self) -> bool:
        return False

    def fit(self, task: Task) -> Learned:
        (features, vectors), folds = task.vectors(), self.folds(task)
        c = self.c or chosen_c(vectors, task.labels, folds)
        fitter = partial(self.weights, c=c)
        posteriors = softmax(cross_fitted(task.labels, vectors, folds, fitter)[1], axis=1)
        model = Linear(features, *fitter(vectors, task.labels))
        validation = replace(self.out_of_fold(task, posteriors), is_balanced=self.is_balanced)
        return Learned(model, validation, f"Logistic regression with C = {c:g}.")

    def weights(self, vectors: Documents, labels: np.ndarray, c: float) -> LinearWeights:
        return logistic(vectors, labels, c, self.is_balanced)


class Logistic(_Logistic):
    class_weight: Literal["none", "balanced"] = setting("none", "In logistic regression")

    @property
    def is_balanced(self) -> bool:
        return self.class_weight == "balanced"


class HybridLogistic(_Logistic):
    """HA, a baseline of Qi and others 2020: CC of a classifier trained on a hybrid loss.

    It is logistic regression, carried on under cross-entropy + the class mean of |FPR - FNR|.

    Args:
        c: the inverse regularisation; 0 chooses it by out-of-fold log loss.
    """

    name = "hybrid logistic"

    def weights(self, vectors: Documents, labels: np.ndarray, c: float) -> LinearWeights:
        import jax

        from qbench.base.runtime import precise_jit
        from qbench.nets.losses import hybrid

        start = super().weights(vectors, labels, c)
        truth = np.eye(len(start.intercepts), dtype=np.float32)[labels]
        present = np.ones((len(labels), 1), dtype=bool)
        with_gradient = precise_jit(jax.value_and_grad(hybrid))

        def loss_of_logits(logits: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = with_gradient(logits[:, None], truth, present)
            return float(loss) * len(labels), np.asarray(gradient)[:, 0] * len(labels)

        return minimise_linear(vectors, loss_of_logits, 1 / c, start, _HYBRID_ITERATIONS)


def cross_fitted(
    labels: np.ndarray, vectors: Documents, folds: list[Fold], fitter: Fitter
) -> tuple[list[LinearWeights], np.ndarray]:
    """Each fold's weights, and every row's logits from the weights that did not see it."""

    def fit(known: np.ndarray, held: np.ndarray) -> tuple[LinearWeights, np.ndarray]:
        weights = fitter(vectors[known], labels[known])
        return weights, weights.logits(vectors[held])

    with _quiet_solvers():  # around the threads too, as they restore each other's filters
        return cross_fit(folds, fit, side_by_side=True)


@contextmanager
def _quiet_solvers() -> Iterator[None]:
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
    from sklearn.linear_model import LogisticRegression

    if sparse.issparse(vectors) and len(labels) >= _ROWS_FOR_SAG:
        model = LogisticRegression(C=c, solver="sag", tol=1e-2, random_state=0)
    else:
        model = LogisticRegression(C=c, solver="newton-cg", tol=1e-5)
    with _quiet_solvers():
        model.set_params(class_weight="balanced" if is_balanced else None).fit(vectors, labels)
    return LinearWeights.of_scores(model.coef_, model.intercept_)


def tuned_logistic(c: float, vectors: Documents, labels: np.ndarray, folds: list[Fold]) -> Fitter:
    return partial(logistic, c=c or chosen_c(vectors, labels, folds))


def chosen_c(vectors: Documents, labels: np.ndarray, folds: list[Fold]) -> float:
    """Walk along the candidates until the out-of-fold log loss rises."""
    needed = folds[: -(-_ROWS_TO_TUNE_ON // len(folds[0][1]))]
    best, least = 0.0, np.inf
    for c in _CANDIDATE_C:
        logits = cross_fitted(labels, vectors, needed, partial(logistic, c=c))[1]
        loss = log_loss(logits, labels[np.sort(np.concatenate([held for _, held in needed]))])
        if loss >= least:
            break
        best, least = c, loss
    return best


def log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    return float(-log_softmax(logits, axis=1)[np.arange(len(labels)), labels].sum())


def minimise_linear(
    vectors: Documents,
    loss_of_logits: Callable[[np.ndarray], tuple[float, np.ndarray]],
    penalty: float,
    start: LinearWeights,
    iterations: int = 200,
) -> LinearWeights:
    """Minimise loss(logits) + penalty × ||coefficients||² / 2. The loss gives its gradient too."""
    from scipy.optimize import minimize

    width = len(start.intercepts)

    def weights_of(values: np.ndarray) -> LinearWeights:
        stacked = values.reshape(-1, width).astype(np.float32)
        return LinearWeights(stacked[:-1], stacked[-1])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        loss, d_logits = loss_of_logits(weights_of(values).logits(vectors))
        weights = values[:-width]
        d_weights = np.ravel(vectors.T @ d_logits.astype(np.float32)) + penalty * weights
        return loss + penalty * weights @ weights / 2, np.append(d_weights, d_logits.sum(axis=0))

    initial = np.append(start.coefficients, start.intercepts).astype(np.float64)
    options = {"maxiter": iterations, "ftol": 1e-7}
    return weights_of(minimize(objective, initial, jac=True, method="L-BFGS-B", options=options).x)
