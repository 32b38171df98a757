"""A few coordinates of each document, in which drift can be measured."""

from dataclasses import dataclass

import numpy as np

from qbench.base.documents import Documents, is_sparse
from qbench.base.storable import storable
from qbench.features.blanks import unreported
from qbench.features.vectors import Features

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
