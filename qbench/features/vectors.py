"""Vectors of numbers: their scaling, kernel features, and the sketch in which drift is measured."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from qbench.base.documents import Documents, flattened, is_sparse
from qbench.base.storable import storable
from qbench.features.blanks import unreported
from qbench.features.sharing import shared
from qbench.features.tfidf import CountWeights


@storable("scaled")
@dataclass(frozen=True)
class Scaled:
    """Standardised columns. Sparse input is scaled but not centred, and stays sparse."""

    mean: np.ndarray
    scale: np.ndarray
    keep_sparse: bool

    @classmethod
    def fit(cls, documents: Documents) -> "Scaled":
        from sklearn.preprocessing import StandardScaler

        flat = flattened(documents)
        if is_sparse(flat):
            # A rare column has a tiny deviation, and dividing by that would blow it up.
            largest = abs(flat).max(axis=0).toarray().ravel()
            return cls(np.zeros_like(largest), np.where(largest > 0, largest, 1), True)
        if documents.ndim > 2:  # pixels share one scale, or a blank border would be amplified
            ones = np.ones(flat.shape[1])
            return cls(ones * flat.mean(), ones * (flat.std() or 1), False)
        scaler = StandardScaler().fit(flat)
        return cls(scaler.mean_, scaler.scale_, False)

    def transform(self, documents: Documents) -> Documents:
        """(documents, features), as float32."""
        flat = flattened(documents)
        if self.keep_sparse:
            return (sparse.csr_matrix(flat) @ sparse.diags(1 / self.scale)).astype(np.float32)
        dense = flat.toarray() if is_sparse(flat) else flat
        return ((dense - self.mean) / self.scale).astype(np.float32)


@storable("unscaled")
@dataclass(frozen=True)
class Unscaled:
    """The numbers as they are, for trees."""

    def transform(self, documents: Documents) -> Documents:
        return flattened(documents).astype(np.float32)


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


_LANDMARKS = 800


@storable("landmarks")
@dataclass(frozen=True)
class Landmarks:
    """Whitened kernels exp(-||x - l||²) to some training vectors l, all of unit length."""

    features: Features
    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, features: Features, vectors: Documents) -> "Landmarks":
        from sklearn.kernel_approximation import Nystroem

        count = min(_LANDMARKS, len(vectors))
        fitted = Nystroem(gamma=1, n_components=count, random_state=0).fit(vectors)
        return cls(features, fitted.components_, fitted.normalization_.T.astype(np.float32))

    @shared
    def transform(self, documents: Documents) -> Documents:
        cosines = self.features.transform(documents) @ self.landmarks.T
        return np.exp(2 * cosines - 2) @ self.whitening


WIDTH = 48
# Directions fit the rows that they were found on better than new rows, which would look like
# drift. So they are found on a part of the rows only.
_ONE_ROW_IN, _MOST_ROWS = 4, 5000
_LARGEST = 5  # standard scores; in a longer tail, a few rows would move a mean as drift does


@storable("sketch")
@dataclass(frozen=True)
class Sketch:
    features: Features
    directions: np.ndarray | None  # (features, WIDTH); None where there are no more than that

    @classmethod
    def fit(cls, features: Features, vectors: Documents, rng: np.random.Generator) -> "Sketch":
        from sklearn.utils.extmath import randomized_svd

        if (rows := vectors.shape[0]) and vectors.shape[1] <= WIDTH:
            return cls(features, None)
        some = vectors[rng.permutation(rows)[: min(_MOST_ROWS, -(-rows // _ONE_ROW_IN))]]
        directions = randomized_svd(_bounded(some), WIDTH, n_iter=3, random_state=0)[2]
        return cls(features, directions.T.astype(np.float32))

    def transform(self, documents: Documents) -> np.ndarray:
        with unreported():
            return self.of_vectors(self.features.transform(documents))

    def of_vectors(self, vectors: Documents) -> np.ndarray:
        vectors = _bounded(vectors)
        if self.directions is not None:
            return np.asarray(vectors @ self.directions, np.float32)
        return np.asarray(vectors.toarray() if is_sparse(vectors) else vectors, np.float32)


def _bounded(vectors: Documents) -> Documents:
    return vectors if is_sparse(vectors) else vectors.clip(-_LARGEST, _LARGEST)
