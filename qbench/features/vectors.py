"""The vectors that linear models see, for any kind of document."""

from typing import Any

import numpy as np
from scipy import sparse

from qbench.documents import Documents, kind_of
from qbench.features.numbers import Scaled
from qbench.features.pretrained import SentenceEncoder
from qbench.features.tfidf import CountWeights, Tfidf

_MOST_FILLED = 0.1


def fit_vectors(
    documents: Documents, encoder: str | None, settings: dict[str, Any]
) -> tuple[Any, Documents]:
    """A fitted transform and the training vectors.

    Texts become TF-IDF or sentence embeddings, word counts TF-IDF, and other numbers standard
    scores.
    """
    features: Any
    if encoder == "pretrained":
        features = SentenceEncoder.named(settings["model"])
    elif kind_of(documents) == "text":
        return Tfidf.fit_transform(documents, settings["max_terms"], settings["word_pairs"])
    elif _are_word_counts(documents):
        features = CountWeights.fit(sparse.csr_matrix(documents))
    else:
        features = Scaled.fit(documents)
    return features, features.transform(documents)


def _are_word_counts(documents: Documents) -> bool:
    values = documents.data if sparse.issparse(documents) else documents[documents != 0]
    mostly_zero = len(values) < _MOST_FILLED * np.prod(documents.shape, dtype=float)
    whole = (values >= 0).all() and (values == np.round(values)).all()
    return bool(documents.ndim == 2 and mostly_zero and whole)
