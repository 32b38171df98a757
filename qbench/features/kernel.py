"""Features under which a linear model is a Gaussian kernel machine (Williams and Seeger 2001)."""

from dataclasses import dataclass

import numpy as np

from qbench.documents import Documents
from qbench.features.vectors import Features
from qbench.storable import storable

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

        fitted = Nystroem(gamma=1, n_components=min(_LANDMARKS, len(vectors)), random_state=0).fit(
            vectors
        )
        return cls(features, fitted.components_, fitted.normalization_.T.astype(np.float32))

    def transform(self, documents: Documents) -> Documents:
        return (
            np.exp(2 * self.features.transform(documents) @ self.landmarks.T - 2) @ self.whitening
        )
