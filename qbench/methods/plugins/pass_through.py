"""A scikit-learn classifier whose input is posteriors already. Importing it is slow."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from qbench.solvers.calibration import log_of


class PassThrough(ClassifierMixin, BaseEstimator):
    """Stands in for a quantifier's own classifier, and hands on the posteriors (rows, classes)."""

    def fit(self, posteriors: np.ndarray, labels: np.ndarray) -> Self:
        self.classes_ = np.arange(posteriors.shape[1])
        return self

    def predict_proba(self, posteriors: np.ndarray) -> np.ndarray:
        return posteriors.astype(float)

    def predict(self, posteriors: np.ndarray) -> np.ndarray:
        return posteriors.argmax(axis=1)

    def decision_function(self, posteriors: np.ndarray) -> np.ndarray:
        """Return the logits or, as scikit-learn does for two classes, the log odds (rows,)."""
        logits = log_of(posteriors)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits
