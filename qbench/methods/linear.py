"""Linear classifiers: logistic regression with out-of-fold posteriors, and fits to other losses."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from qbench.documents import Documents
from qbench.features.vectors import fit_vectors
from qbench.methods.task import Task, Training
from qbench.sampling.splits import fold_of_row, fold_of_run
from qbench.storable import storable

_CANDIDATE_C = (0.1, 1.0, 10.0, 100.0)
_ROWS_TO_TUNE_ON = 2000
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
    features: Any
    coefficients: np.ndarray
    intercepts: np.ndarray

    def logits(self, documents: Documents) -> np.ndarray:
        return LinearWeights(self.coefficients, self.intercepts).logits(
            self.features.transform(documents)
        )

    def transform(self, documents: Documents) -> np.ndarray:
        return softmax(self.logits(documents), axis=1).astype(np.float32)


Learner = Callable[[Documents, np.ndarray], LinearWeights]


def vectors_of(task: Training) -> tuple[Any, Documents]:
    settings = task.only(["model"] if task.encoder == "pretrained" else ["max_terms", "word_pairs"])
    return task.shared.once(
        ("vectors", settings), lambda: fit_vectors(task.documents, task.encoder, settings)
    )


def folds_of(task: Task) -> list[tuple[np.ndarray, np.ndarray]]:
    """(rows to fit on, rows to predict) for each fold."""
    folds = min(task.settings["validation_folds"], len(task.labels))
    if task.settings["folds_by"] == "runs":
        fold = fold_of_run(task.labels, folds, task.seed)
    else:
        fold = fold_of_row(task.labels, folds, task.seed, "validation folds")
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def cross_fitted(
    task: Task, vectors: Documents, learn: Learner
) -> tuple[list[LinearWeights], np.ndarray]:
    """Each fold's plane, and every row's logits from the plane that did not see it."""
    planes, logits = [], np.empty((len(task.labels), task.n_classes))
    for fit_rows, held in folds_of(task):
        planes.append(learn(vectors[fit_rows], task.labels[fit_rows]))
        logits[held] = planes[-1].logits(vectors[held])
    return planes, logits


def logistic(vectors: Documents, labels: np.ndarray, c: float) -> LinearWeights:
    if sparse.issparse(vectors) and len(labels) >= _ROWS_FOR_SAG:
        model = LogisticRegression(C=c, solver="sag", tol=1e-2, random_state=0)
    else:
        model = LogisticRegression(C=c, solver="newton-cg", tol=1e-5)
    with warnings.catch_warnings():
        # Single precision stalls the last line search, well after the fit has stopped changing.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "(?i).*line search")
        model.fit(vectors, labels)
    return LinearWeights.of_scores(model.coef_, model.intercept_)


def chosen_c(task: Task, vectors: Documents) -> float:
    """The user's C, or else the candidate with the least out-of-fold log loss."""
    if task.settings["c"]:
        return task.settings["c"]
    folds = folds_of(task)
    needed = folds[: -(-_ROWS_TO_TUNE_ON // len(folds[0][1]))]

    def loss(c: float) -> float:
        total = 0.0
        for fit_rows, held in needed:
            logits = logistic(vectors[fit_rows], task.labels[fit_rows], c).logits(vectors[held])
            total -= log_softmax(logits, axis=1)[np.arange(len(held)), task.labels[held]].sum()
        return total

    return first_minimum(_CANDIDATE_C, loss)


def first_minimum(candidates: Iterable[float], loss: Callable[[float], float]) -> float:
    """Walk along the candidates until the loss rises."""
    best, least = 0.0, np.inf
    for candidate in candidates:
        if (value := loss(candidate)) >= least:
            break
        best, least = candidate, value
    return best


def minimise_linear(
    vectors: Documents,
    loss_of_logits: Callable[[np.ndarray], tuple[float, np.ndarray]],
    penalty: float,
    start: LinearWeights,
    iterations: int = 200,
) -> LinearWeights:
    """Minimise loss(logits) + penalty × ||coefficients||² / 2. The loss gives its gradient too."""
    width = len(start.intercepts)

    def plane_of(values: np.ndarray) -> LinearWeights:
        stacked = values.reshape(-1, width).astype(np.float32)
        return LinearWeights(stacked[:-1], stacked[-1])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        loss, d_logits = loss_of_logits(plane_of(values).logits(vectors))
        weights = values[:-width]
        d_weights = np.ravel(vectors.T @ d_logits.astype(np.float32)) + penalty * weights
        return loss + penalty * weights @ weights / 2, np.append(d_weights, d_logits.sum(axis=0))

    initial = np.append(start.coefficients, start.intercepts).astype(np.float64)
    options = {"maxiter": iterations, "ftol": 1e-7}
    return plane_of(minimize(objective, initial, jac=True, method="L-BFGS-B", options=options).x)
