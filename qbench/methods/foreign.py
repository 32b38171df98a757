"""Adapters that fit a plugin's estimator into the four steps of a method."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from qbench.documents import Documents
from qbench.methods.aggregators import Validation
from qbench.methods.classified import Classified
from qbench.methods.classifiers import Classifier
from qbench.methods.linear import folds_of, vectors_of
from qbench.methods.task import Model, Task
from qbench.notices import TrainingError, warn


@dataclass(frozen=True)
class _Fitted:
    features: Any
    estimator: Any

    def vectors(self, documents: Documents) -> Documents:
        return documents if self.features is None else self.features.transform(documents)

    def transform(self, documents: Documents) -> np.ndarray:
        return np.asarray(self.estimator.predict_proba(self.vectors(documents)), dtype=np.float32)


@dataclass(frozen=True)
class _Quantifier(Model):
    fitted: _Fitted
    n_classes: int

    @property
    def _classifies_once(self) -> bool:
        """QuaPy's aggregative quantifiers can classify the pool once and aggregate often."""
        return all(hasattr(self.fitted.estimator, step) for step in ("classify", "aggregate"))

    def encode(self, documents: Documents) -> Any:
        vectors = self.fitted.vectors(documents)
        return self.fitted.estimator.classify(vectors) if self._classifies_once else vectors

    def aggregate(self, rows: Any, indices: np.ndarray) -> np.ndarray:
        estimator = self.fitted.estimator
        estimate = estimator.aggregate if self._classifies_once else estimator.predict
        return np.array([self._checked(estimate(rows[sample])) for sample in indices])

    def _checked(self, answer: Any) -> np.ndarray:
        shares = np.asarray(answer, dtype=float)
        if shares.shape != (self.n_classes,) or not (
            shares.min() > -1e-6 and abs(shares.sum() - 1) < 1e-3
        ):
            raise TrainingError(
                f"The plugin's predict must return {self.n_classes} shares that sum to 1, but it "
                f"returned {np.array2string(shares, precision=3, threshold=8)}."
            )
        return shares.clip(0) / shares.clip(0).sum()


def fit(task: Task, estimator: Any, aggregator: str) -> Model:
    features, vectors = vectors_of(task) if task.encoder else (None, task.documents)

    if (
        _is_classifier(estimator)
        and hasattr(estimator, "classes_")
        and not isinstance(estimator, FrozenEstimator)
    ):
        warn(
            f"The plugin's {type(estimator).__name__} is fitted already; a fresh copy is trained "
            "instead. To keep it as it is, register sklearn.frozen.FrozenEstimator(it) "
            "with raw=True."
        )

    def fitted_on(rows: np.ndarray) -> Any:
        fresh = _seeded_copy(estimator, task.seed)
        if _is_classifier(fresh) and not hasattr(fresh, "predict_proba"):
            fresh = CalibratedClassifierCV(fresh, cv=3)
        fresh.fit(vectors[rows], task.labels[rows])
        return fresh

    final = _Fitted(features, fitted_on(np.arange(len(task.labels))))
    if not _is_classifier(estimator):
        return _Quantifier(final, task.n_classes)
    posteriors = np.empty((len(task.labels), task.n_classes), dtype=np.float32)
    for fit_rows, held in folds_of(task):
        posteriors[held] = fitted_on(fit_rows).predict_proba(vectors[held])
    classifier = Classifier(final, Validation.unweighted(posteriors, task.labels), "")
    return Classified.of(classifier, [aggregator], task.settings)


def _is_classifier(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)


def _unfitted_copy(estimator: Any) -> Any:
    # QuaPy's way to say that its classifier is to stay as it is.
    if getattr(estimator, "fit_classifier", True):
        with suppress(AttributeError, RuntimeError, TypeError):  # not scikit-learn's conventions
            return clone(estimator)
    return copy.deepcopy(estimator)


def _seeded_copy(estimator: Any, seed: int) -> Any:
    fresh = _unfitted_copy(estimator)
    for name, value in fresh.get_params().items() if hasattr(fresh, "get_params") else ():
        if name.endswith("random_state") and value is None:
            fresh.set_params(**{name: seed})
    return fresh
