"""What turns documents into vectors, and the vectors that linear models see of numbers."""

from typing import Protocol

import numpy as np

from qbench.base.documents import Documents, is_sparse
from qbench.features.numbers import Scaled
from qbench.features.tfidf import CountWeights

_MOST_FILLED = 0.1


class Features(Protocol):
    def transform(self, documents: Documents) -> Documents: ...


def fit_numbers(documents: Documents) -> tuple[Features, Documents]:
    """Word counts become TF-IDF, and other numbers standard scores."""
    features = (CountWeights if _are_word_counts(documents) else Scaled).fit(documents)
    return features, features.transform(documents)


def _are_word_counts(documents: Documents) -> bool:
    values = documents.data if is_sparse(documents) else documents[documents != 0]
    mostly_zero = len(values) < _MOST_FILLED * np.prod(documents.shape, dtype=float)
    whole = (values >= 0).all() and (values == np.round(values)).all()
    return bool(documents.ndim == 2 and mostly_zero and whole)
