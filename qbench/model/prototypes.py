"""How far a document lies from the training data, measured without keeping any training row."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qbench.base.documents import Documents, is_sparse, kind_of, text_of
from qbench.base.notices import muted
from qbench.base.storable import storable
from qbench.features.blanks import unreported
from qbench.features.sharing import shared
from qbench.features.vectors import Features

# On AG News training titles, the three nearest of 256 prototypes tell a hidden class about as well
# as the five nearest titles do.
_NEAREST = 3
_MOST_PROTOTYPES = 256
# The others are set by hand.
_PROTOTYPES_OF_A_NARROW_TABLE = 32
_MOST_VALUES = 100_000  # of all prototypes together, which then take 200 KB
_ROWS_A_PROTOTYPE = 8
_FEWEST_ROWS = 4  # a mean of fewer would come close to being a training row
_LLOYD_STEPS = 4
_ROWS_AT_ONCE = 4096


@storable("prototypes")
@dataclass(frozen=True)
class Prototypes:
    """Means of small clusters of training vectors, each of at least four different ones.

    Attributes:
        features: turns a text, or a row without one, into a vector.
        means: (prototypes, features), in half precision.
    """

    features: Features
    means: np.ndarray

    @classmethod
    def fit(
        cls, features: Features, vectors: Documents, rng: np.random.Generator
    ) -> "Prototypes | None":
        """Cluster by a few steps of k-means. Return None if the vectors are too few or too wide."""
        width = vectors.shape[1]
        if is_sparse(vectors) or width > _MOST_VALUES // _NEAREST:
            return None
        # Sorting along a random direction finds the copies, whose mean would be the row itself.
        _, distinct = np.unique((vectors * rng.random(width)).sum(axis=1), return_index=True)
        vectors = vectors[rng.permutation(distinct)]
        wanted = min(max(width, _PROTOTYPES_OF_A_NARROW_TABLE), _MOST_PROTOTYPES)
        count = min(wanted, _MOST_VALUES // width, len(vectors) // _ROWS_A_PROTOTYPE)
        if count < _NEAREST:
            return None
        means = vectors[:count]
        for _ in range(_LLOYD_STEPS):
            nearest = _distances_less_norms(vectors, means).argmin(axis=1)
            members = sparse.eye_array(len(means), dtype=np.float32, format="csr")[nearest]
            sizes = members.sum(axis=0)
            is_kept = sizes >= _FEWEST_ROWS
            means = (members.T @ vectors)[is_kept] / sizes[is_kept, None]
        return cls(features, means.astype(np.float16))

    @shared
    def distances(self, documents: Documents) -> np.ndarray:
        """Return each document's mean squared distance from its nearest prototypes."""
        return self.distances_of_vectors(vectors_of(self.features, documents))

    def distances_of_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Return the same for documents that `vectors_of` has read."""
        means = self.means.astype(np.float32)
        found = []
        for first in range(0, len(vectors), _ROWS_AT_ONCE):
            block = vectors[first : first + _ROWS_AT_ONCE]
            nearest = np.sort(_distances_less_norms(block, means), axis=1)[:, :_NEAREST]
            found.append(nearest.mean(axis=1) + np.square(block, dtype=float).sum(axis=1))
        return np.concatenate(found)


def vectors_of(features: Features, documents: Documents) -> Documents:
    """Return the vectors quietly, since the model reads the same documents and reports on them."""
    with muted(), unreported():
        return features.transform(text_of(documents) if kind_of(documents) == "text" else documents)


def _distances_less_norms(vectors: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return |v - m|² - |v|², which orders the means as the distance does: (vectors, means)."""
    return vectors @ (-2 * means.T) + np.square(means).sum(axis=1)
