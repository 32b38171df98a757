"""QuaPy's methods on given posteriors, and its own pipeline on texts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from quapy.method import aggregative
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

METHODS: dict[str, Any] = {
    "cc": lambda classifier, fit_classifier, val_split: aggregative.CC(classifier, fit_classifier),
    "pcc": aggregative.PCC,
    "acc": aggregative.ACC,
    "pacc": aggregative.PACC,
    "emq": lambda classifier, fit_classifier, val_split: aggregative.EMQ(
        classifier, fit_classifier
    ),
    "emq-bcts": aggregative.EMQ.EMQ_BCTS,
    "kdey": partial(aggregative.KDEyML, bandwidth=0.1),
    "dmy": aggregative.DMy,
}
BASELINES: dict[str, Any] = {
    **{name: getattr(aggregative, name.upper()) for name in ("t50", "x", "max", "ms", "ms2")},
    "dys": partial(aggregative.DyS, divergence="topsoe"),
    "edy": aggregative.EDy,
    "kdey-cs": aggregative.KDEyCS,
    "emq-ts": partial(aggregative.EMQ, calib="ts"),
    "emq-vs": partial(aggregative.EMQ, calib="vs"),
}


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its own posteriors."""

    def fit(self, posteriors: np.ndarray, labels: np.ndarray) -> "Given":
        self.classes_ = np.unique(labels)
        return self

    def predict_proba(self, posteriors: np.ndarray) -> np.ndarray:
        return posteriors

    def decision_function(self, posteriors: np.ndarray) -> np.ndarray:
        return np.log(posteriors[:, 1] + 1e-300) - np.log(posteriors[:, 0] + 1e-300)

    def predict(self, posteriors: np.ndarray) -> np.ndarray:
        return posteriors.argmax(axis=1)


def aggregator(
    method: str, posteriors: np.ndarray, labels: np.ndarray, remember: bool = False
) -> Callable[[np.ndarray], np.ndarray]:
    """From one sample's posteriors to its shares, calibrated on validation posteriors.

    `remember` gives the same answers sooner, so it is for comparing errors and never times.
    """
    validation = posteriors.astype(float), labels
    fitted = (METHODS | BASELINES)[method](
        Given().fit(*validation), fit_classifier=False, val_split=validation
    )
    fitted.fit(*validation)
    for density in fitted.mix_densities if remember and method == "kdey" else ():
        density.score_samples = _remembering(density.score_samples)
    return fitted.predict


def _remembering(score: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    known: dict[bytes, float] = {}

    def remembered(points: np.ndarray) -> np.ndarray:
        keys = [point.tobytes() for point in points]
        if new := [row for row, key in enumerate(keys) if key not in known]:
            known.update(zip([keys[row] for row in new], score(points[new]), strict=True))
        return np.array([known[key] for key in keys])

    return remembered


def tfidf_posteriors(
    texts: np.ndarray, labels: np.ndarray, pool: np.ndarray, pairs: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(five-fold validation posteriors, the pool's posteriors), as QuaPy's `fit` makes them."""
    words = TfidfVectorizer(sublinear_tf=True, min_df=2, ngram_range=(1, 1 + pairs))
    vectors, classifier = words.fit_transform(texts), LogisticRegression(C=10, max_iter=1000)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    validation = cross_val_predict(classifier, vectors, labels, cv=folds, method="predict_proba")
    return validation, classifier.fit(vectors, labels).predict_proba(words.transform(pool))
